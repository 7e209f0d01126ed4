"""condor_reconfig: have the daemons read their settings again. A mistake in them changes nothing."""

import sys

from ..client.personal import PersonalPool
from .daemon_orders import TARGET_FLAGS, chosen, confirm
from .entry import command
from .options import Flag, Parser

PARSER = Parser("condor_reconfig [options] [HOST...]", *TARGET_FLAGS, Flag("fu|ll"))


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    pool = PersonalPool()
    warnings = pool.reconfigure(chosen(pool, options))
    confirm("Reconfig", options)
    for warning in warnings:
        print(f"WARNING: {warning}", file=sys.stderr)
    return 0


main = command(run)
