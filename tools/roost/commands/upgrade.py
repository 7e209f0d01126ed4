"""Switch a running pool to this installation of Roost, and leave its nodes' jobs running."""

import argparse
from contextlib import suppress

from roost.base.errors import UserError
from roost.base.version import VERSION
from roost.client.admin.nodes import down_nodes
from roost.client.admin.personal_pool import PersonalPool, poll
from roost.client.pool import Pool
from roost.client.transport.connection import runs_here

from ...common.entry import warn
from ._pool import pool_parser

NODES_RETURN_TIMEOUT_S = 60


def run(arguments: list[str]) -> int:
    pool = PersonalPool(make_parser().parse_args(arguments).dir)
    was_down = _down_nodes(pool)
    report = pool.upgrade()
    warn(report.warnings)
    # A new collector takes every node to be down until it hears from it.
    if not poll(lambda: _down_nodes(pool) <= was_down, NODES_RETURN_TIMEOUT_S):
        warn(["Some nodes have not returned yet. `roost node list` shows which."])
    print(f"The pool in {pool.dir} now runs Roost {VERSION}.")
    if any(daemon.name == "startd" for daemon in report.daemons):
        print("Its nodes keep their jobs and their old code, until `condor_restart -startd`.")
    return 0


def _down_nodes(pool: PersonalPool) -> set[str]:
    """Empty unless the collector runs here and answers."""
    with suppress(UserError):
        if runs_here(config := pool.config(), "collector"):
            with Pool(config) as client:
                return set(down_nodes(client))
    return set()


def make_parser() -> argparse.ArgumentParser:
    return pool_parser(
        "upgrade",
        "Restart the master and every daemon but the startds, from the Roost that this command is of.",
    )
