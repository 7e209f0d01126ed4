"""List, add, stop, start and forget the nodes of a running pool."""

import argparse
import json
import os
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from roost.base.errors import UserError
from roost.base.text import read_text
from roost.client.admin import nodes
from roost.client.admin.personal_pool import PersonalPool
from roost.client.pool import Pool
from roost.daemons.master.control import DaemonStatus, NotPoolOwner, NotRunning
from roost.matching.explain.findings import escape_controls
from roost.protocol.messages.administration import Order

from ...common.entry import warn
from ._pool import add_dir_option, pool_parser, print_table

_CHANGES = {
    "stop": (PersonalPool.stop_node, "Stopped", "shut nodes down; their jobs go back to the queue at once"),
    "start": (PersonalPool.start_node, "Started", "start nodes that were stopped or killed"),
    "kill": (PersonalPool.kill_node, "Killed", "kill nodes and their jobs unannounced, as a power cut would"),
    "remove": (PersonalPool.remove_node, "Removed", "stop and forget nodes that were added"),
}


class _Node(NamedTuple):
    host: str
    state: str
    pid: int | None = None
    down_since: int | None = None

    def cells(self) -> tuple[object, ...]:
        since = f"{datetime.fromtimestamp(self.down_since):%Y-%m-%d %H:%M:%S}" if self.down_since else ""
        return self.host, self.state, self.pid or "-", since


def run(arguments: list[str]) -> int:
    options = make_parser().parse_args(arguments)
    pool = PersonalPool(options.dir)
    if options.action == "add":
        warn(pool.add_node(options.host, _node_text(options)))
        print(f"Added {options.host}.")
    elif options.action in _CHANGES:
        change, done, _ = _CHANGES[options.action]
        for node in pool.select("startd", options.hosts):
            change(pool, node.host)
            print(f"{done} {node.host}.")
        if options.action == "kill":
            print("Its jobs go back to the queue when their lease runs out, or when it is started again.")
    elif options.action == "forget":
        with Pool(pool.config()) as client:
            print(f"Forgot {', '.join(nodes.forget_nodes(client, options.hosts))}.")
    elif options.action == "log":
        if options.lines < 1:
            raise UserError(f"-n {options.lines} is not a number of lines.", expected="1 or more")
        order = Order("master_log" if options.master else "startd_log", options.lines)
        with Pool(pool.config()) as client:
            nodes.check_reports(answer := nodes.order_nodes(client, order, [options.host]))
        for line in (line for report in answer.reports.values() for line in report.log.splitlines()):
            print(escape_controls(line))
    elif options.json:
        print(json.dumps([node._asdict() for node in _listing(pool)], indent=2))
    else:
        print_table(("HOST", "STATE", "PID", "DOWN SINCE"), *(node.cells() for node in _listing(pool)))
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = pool_parser("node", "List and look after a pool's nodes, and change those of this machine.")
    parser.set_defaults(json=False)
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    listing = actions.add_parser("list", help="show each node and whether it runs (the default)")
    listing.add_argument(
        "--json", action="store_true", help="print a list of objects with host, state, pid and down_since"
    )
    add = actions.add_parser("add", help="add a node, which stays until it is removed")
    add.add_argument("host", metavar="HOST", help="the node's name")
    add.add_argument("settings", metavar="NAME=VALUE", nargs="*", help="its settings, such as NUM_CPUS=8")
    add.add_argument("--file", "--config", help="a file of settings, read before those")
    for name, (_, _, summary) in _CHANGES.items():
        actions.add_parser(name, help=summary).add_argument("hosts", metavar="HOST", nargs="+")
    forget = actions.add_parser("forget", help="stop listing nodes that are down and will not return")
    forget.add_argument("hosts", metavar="HOST", nargs="+")
    log = actions.add_parser("log", help="print the end of a node's log, from any machine")
    log.add_argument("host", metavar="HOST")
    log.add_argument("-n", "--lines", type=int, default=50, help="how many lines (default: %(default)s)")
    log.add_argument("--master", action="store_true", help="the master's log, in place of the startd's")
    for action in actions.choices.values():
        add_dir_option(action, argparse.SUPPRESS)
    return parser


def _node_text(options: argparse.Namespace) -> str:
    for setting in options.settings:
        if "=" not in setting:
            hint = f"To read a file: --file {setting}" if os.path.exists(setting) else ""
            raise UserError(f"'{setting}' is not a setting.", expected="NAME=VALUE", hint=hint)
    return "\n".join([*([read_text(options.file)] if options.file else []), *options.settings, ""])


def _listing(pool: PersonalPool) -> list[_Node]:
    """The collector's nodes, with what this machine's master knows of its own."""
    local: list[DaemonStatus] = []
    with suppress(NotRunning, NotPoolOwner):
        local = pool.nodes()
    found: dict[str, _Node] = {}
    try:
        with Pool(pool.config()) as client:
            found |= {host: _Node(host, "running") for host in nodes.up_hosts(client)}
            found |= {
                host: _Node(host, "down", None, n.since) for host, n in nodes.down_nodes(client).items()
            }
    except UserError as error:
        if not local:
            raise
        warn([f"Only this machine's nodes are listed. {error}"])
    for daemon in local:
        since = found[daemon.host].down_since if daemon.host in found else None
        found[daemon.host] = _Node(daemon.host, _state(daemon, since is not None), daemon.pid or None, since)
    return sorted(found.values())


def _state(node: DaemonStatus, is_silent: bool) -> str:
    if not node.wanted:
        return "stopping" if node.pid else "stopped"
    if not node.pid:
        return "restarting"
    return "down" if is_silent else "running"
