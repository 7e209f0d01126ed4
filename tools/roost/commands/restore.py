"""Bring a pool back from a backup, on this machine or another."""

import argparse
import os
import time

from roost.base.wording import counted
from roost.client.admin.backups.restore import restore
from roost.client.admin.personal_pool import PersonalPool
from roost.matching.explain.wording import past_moment, span

from ...common.entry import warn
from ._pool import pool_parser


def run(arguments: list[str]) -> int:
    options = make_parser().parse_args(arguments)
    pool = PersonalPool(options.dir)
    os.umask(0o022)
    restored = restore(options.file, pool.dir, wait=not options.no_wait)
    warn(restored.warnings)
    taken = past_moment(restored.taken_at, time.time())
    print(f"Restored the pool of {taken}, with {counted(restored.jobs, 'job')} in its queue.")
    if restored.held:
        print("The old pool is still running, so the unfinished jobs are held here.")
        print("This copy is cut off from the pool's other machines.")
        print("To move the pool, stop the old one, and then back it up and restore it again.")
    else:
        print("The old pool must stay off from now on, or both would run the same jobs.")
    if restored.wait_s and not restored.held:
        print(f"Those jobs wait up to {span(restored.wait_s)}, until any run on a node has lost its lease.")
    print(f"To start it: roost up --dir {pool.dir}")
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = pool_parser("restore", "Unpack a backup into a new or empty folder. It does not start the pool.")
    parser.add_argument("file", metavar="FILE", help="what `roost backup` wrote")
    parser.add_argument(
        "--no-wait",
        action="store_true",
        help="let jobs start at once, since you know that no node still runs one of them",
    )
    return parser
