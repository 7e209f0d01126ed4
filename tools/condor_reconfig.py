"""condor_reconfig: have the daemons read their settings again. A mistake in them changes nothing."""

from ..client.personal import PersonalPool
from .daemon_orders import TARGET_FLAGS, chosen, confirm
from .entry import command, warn
from .options import Flag, Parser

PARSER = Parser("condor_reconfig [options] [HOST...]", *TARGET_FLAGS, Flag("fu|ll"))


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    pool = PersonalPool()
    warnings = pool.reconfigure(chosen(pool, options))
    confirm("Reconfig", options)
    warn(warnings)
    return 0


main = command(run)
