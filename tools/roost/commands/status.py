"""List the pool's processes."""

import argparse
import json

from roost.client.admin.personal_pool import PersonalPool
from roost.daemons.master.control import NotPoolOwner, NotRunning

from ...common.entry import warn
from ._pool import pool_parser, print_table


def run(arguments: list[str]) -> int:
    options = make_parser().parse_args(arguments)
    pool = PersonalPool(options.dir)
    processes = pool.processes()
    if options.json:
        print(json.dumps([process._asdict() for process in processes], indent=2))
    if not processes:
        raise NotRunning(pool.dir)
    if not options.json:
        print_table(("NAME", "HOST", "PID"), *processes)
        warn(_daemon_warnings(pool))
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = pool_parser("status", "List the pool's processes. Exits with 1 if there are none.")
    parser.add_argument("--json", action="store_true", help="print a list of objects with name, host and pid")
    return parser


def _daemon_warnings(pool: PersonalPool) -> list[str]:
    try:
        daemons = pool.daemons()
    except NotRunning:
        return [f"The master is gone, so nothing is restarted. `roost up --dir {pool.dir}` adopts the rest."]
    except NotPoolOwner:
        return []
    return [
        f"The {daemon.name} on {daemon.host} has died {daemon.failures} times in a row. See its log."
        for daemon in daemons
        if daemon.wanted and not daemon.pid and daemon.failures
    ]
