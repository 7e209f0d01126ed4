"""condor_restart: stop daemons and start them again with the present settings."""

from roost.client.admin.nodes import check_reports, order_nodes
from roost.client.admin.personal_pool import PersonalPool
from roost.client.pool import Pool
from roost.protocol.messages.administration import Order

from ..common.entry import command
from ..common.options import Flag, Parser
from .daemon_commands import TARGET_FLAGS, confirm, targets_of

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
    daemons, hosts = targets_of(pool, options)
    if hosts:
        with Pool(pool.config()) as client:
            check_reports(order_nodes(client, Order("restart"), hosts), "Any other nodes are restarting.")
    if daemons:
        pool.restart(daemons)
    confirm("Restart", options)
    return 0


main = command(run)
