"""condor_reconfig: have the daemons read their settings again. A mistake in them changes nothing."""

from roost.client.admin.personal_pool import PersonalPool

from ..common.entry import command, warn
from ..common.options import Flag, Parser
from .daemon_commands import TARGET_FLAGS, confirm, target_daemons

PARSER = Parser("condor_reconfig [options] [HOST...]", *TARGET_FLAGS, Flag("fu|ll"))


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    pool = PersonalPool()
    warnings = pool.reconfigure(target_daemons(pool, options))
    confirm("Reconfig", options)
    warn(warnings)
    return 0


main = command(run)
