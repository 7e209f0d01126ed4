"""Switch a running pool to this installation of Roost, and leave its nodes' jobs running."""

import argparse

from roost.base.version import VERSION
from roost.client.admin.personal_pool import PersonalPool

from ...common.entry import warn
from ._pool import pool_parser


def run(arguments: list[str]) -> int:
    pool = PersonalPool(make_parser().parse_args(arguments).dir)
    report = pool.upgrade()
    warn(report.warnings)
    print(f"The pool in {pool.dir} now runs Roost {VERSION}.")
    if any(daemon.name == "startd" for daemon in report.daemons):
        print("Its nodes keep their jobs and their old code, until `condor_restart -startd`.")
    return 0


def make_parser() -> argparse.ArgumentParser:
    return pool_parser(
        "upgrade",
        "Restart the master and every daemon but the startds, from the Roost that this command is of.",
    )
