"""condor_restart: stop daemons and start them again with the present settings."""

from roost.client.admin.personal_pool import PersonalPool

from ..common.entry import command
from ..common.options import Flag, Parser
from .daemon_commands import TARGET_FLAGS, confirm, target_daemons

_DRAIN_FIRST = "Run condor_drain first, and restart when the node is empty."

PARSER = Parser(
    "condor_restart [options] [HOST...]\n"
    "Jobs run on while the schedd restarts. A node that restarts evicts its jobs.",
    *TARGET_FLAGS,
    Flag("f|ast"),
    Flag("g|raceful"),
    Flag("pe|aceful", refused=_DRAIN_FIRST),
    Flag("dr|ain", refused=_DRAIN_FIRST),
)


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    pool = PersonalPool()
    pool.restart(target_daemons(pool, options))
    confirm("Restart", options)
    return 0


main = command(run)
