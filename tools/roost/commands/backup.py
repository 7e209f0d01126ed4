"""Copy a pool's queue, history, spool, usage, settings, logins and certificates into one file."""

import argparse
import os

from roost.client.admin.backups.backup import back_up
from roost.client.admin.personal_pool import PersonalPool

from ...common.entry import warn
from ...output import units
from ._pool import pool_parser


def run(arguments: list[str]) -> int:
    options = make_parser().parse_args(arguments)
    pool = PersonalPool(options.dir)
    warn(back_up(pool, options.file))
    size = " ".join(units.size(os.path.getsize(options.file)).split())
    print(f"Saved the pool in {pool.dir} to {options.file}, {size}. It holds the pool's secrets.")
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = pool_parser("backup", "Take a consistent copy of a pool, which may be running. Jobs go on.")
    parser.add_argument("file", metavar="FILE", help="the file to write or replace, readable by you alone")
    return parser
