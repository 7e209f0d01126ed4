"""List, add, stop, start and kill the nodes of a running pool."""

import argparse
import json
import os

from roost.base.errors import UserError
from roost.base.text import read_text
from roost.client.admin.personal_pool import PersonalPool
from roost.daemons.master.control import DaemonStatus

from ...common.entry import warn
from ._pool import add_dir_option, pool_parser, print_table

_CHANGES = {
    "stop": (PersonalPool.stop_node, "Stopped", "shut nodes down; their jobs go back to the queue at once"),
    "start": (PersonalPool.start_node, "Started", "start nodes that were stopped or killed"),
    "kill": (PersonalPool.kill_node, "Killed", "kill nodes and their jobs unannounced, as a power cut would"),
    "remove": (PersonalPool.remove_node, "Removed", "stop and forget nodes that were added"),
}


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
    elif options.json:
        nodes = [{"host": node.host, "state": _state(node), "pid": node.pid or None} for node in pool.nodes()]
        print(json.dumps(nodes, indent=2))
    else:
        print_table(("HOST", "STATE", "PID"), *((n.host, _state(n), n.pid or "-") for n in pool.nodes()))
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = pool_parser("node", "Change the nodes of a pool that runs on this machine.")
    parser.set_defaults(json=False)
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    listing = actions.add_parser("list", help="show each node and whether it runs (the default)")
    listing.add_argument(
        "--json", action="store_true", help="print a list of objects with host, state and pid"
    )
    add = actions.add_parser("add", help="add a node, which stays until it is removed")
    add.add_argument("host", metavar="HOST", help="the node's name")
    add.add_argument("settings", metavar="NAME=VALUE", nargs="*", help="its settings, such as NUM_CPUS=8")
    add.add_argument("--file", "--config", help="a file of settings, read before those")
    for name, (_, _, summary) in _CHANGES.items():
        actions.add_parser(name, help=summary).add_argument("hosts", metavar="HOST", nargs="+")
    for action in actions.choices.values():
        add_dir_option(action, argparse.SUPPRESS)
    return parser


def _node_text(options: argparse.Namespace) -> str:
    for setting in options.settings:
        if "=" not in setting:
            hint = f"To read a file: --file {setting}" if os.path.exists(setting) else ""
            raise UserError(f"'{setting}' is not a setting.", expected="NAME=VALUE", hint=hint)
    return "\n".join([*([read_text(options.file)] if options.file else []), *options.settings, ""])


def _state(node: DaemonStatus) -> str:
    if node.wanted:
        return "running" if node.pid else "restarting"
    return "stopping" if node.pid else "stopped"
