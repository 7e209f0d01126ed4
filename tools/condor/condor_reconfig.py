"""condor_reconfig: have the daemons read their settings again. A mistake in them changes nothing."""

import os

from roost.client.admin import nodes
from roost.client.admin.personal_pool import PersonalPool
from roost.client.pool import Pool
from roost.config.settings import administration
from roost.protocol.messages.administration import Order

from ..common.entry import command, warn
from ..common.options import Flag, Parser
from .daemon_commands import TARGET_FLAGS, confirm, targets_of

PARSER = Parser("condor_reconfig [options] [HOST...]", *TARGET_FLAGS, Flag("fu|ll"))


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    pool = PersonalPool()
    daemons, hosts = targets_of(pool, options)
    if daemons:
        warn(pool.reconfigure(daemons))
    if hosts:
        _ask_nodes(pool, Order("reconfigure"), hosts)
    elif any(daemon.name == "collector" for daemon in daemons) and _has_central_settings(pool):
        _ask_nodes(pool, Order("report"), [])  # The collector has sent them the settings by now.
    confirm("Reconfig", options)
    return 0


def _has_central_settings(pool: PersonalPool) -> bool:
    return os.path.exists(pool.config()[administration.ALL_NODES_CONFIG_FILE])


def _ask_nodes(pool: PersonalPool, order: Order, hosts: list[str]) -> None:
    with Pool(pool.config()) as client:
        answer = nodes.order_nodes(client, order, hosts)
    warn(nodes.report_warnings(answer))
    nodes.check_reports(answer, "A node that refused goes on with its old settings. The others have the new.")


main = command(run)
