"""Add, list and revoke the logins of a shared pool."""

import argparse
import json
import os
import sys
from contextlib import suppress

from roost.base.errors import UserError
from roost.client.admin.shared_pool.init import central_config, invite
from roost.client.pool import Pool
from roost.config import Config, pool_paths
from roost.daemons.broker.mosquitto.logins import Logins
from roost.protocol.addresses import Role, login, name_of, role_of
from roost.protocol.messages.administration import ForgetNodes
from roost.protocol.messages.common import Done

from ._pool import CENTRAL_DIR_HELP, print_table

_ROLES = ("node", "user", "schedd")


def run(arguments: list[str]) -> int:
    options = make_parser().parse_args(arguments)
    config = central_config(options.dir)
    if options.action == "add":
        _refuse_own(config, login(Role(options.role), options.name))
        invitation = invite(config, Role(options.role), options.name, options.replace)
        print(invitation)
        command = "roost join" if options.role == Role.USER else "sudo roost join"
        where = options.name.rpartition("@")[2]
        print(
            f"Added {invitation.login}. On {where}, run `{command}` and paste that secret.", file=sys.stderr
        )
    elif options.action == "revoke":
        name = login(Role(options.role), options.name)
        _refuse_own(config, name)
        Logins(config).revoke(name)
        print(f"Revoked {name}.")
        if options.role == Role.NODE:
            with suppress(UserError), Pool(config) as pool:  # A pool that is down lists it until `forget`.
                pool.call("collector", ForgetNodes([options.name]), Done)
    else:
        rows = [{"role": role_of(name), "name": name_of(name)} for name in Logins(config).names()]
        if options.json:
            print(json.dumps(rows, indent=2))
        else:
            print_table(("ROLE", "NAME"), *(list(row.values()) for row in rows))
    return 0


def _refuse_own(config: Config, name: str) -> None:
    if os.path.exists(pool_paths.secret_path(config, name)):
        raise UserError(f"{name} is the login of one of this machine's own daemons.")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="roost login",
        description="Manage who can reach a shared pool. Run it as root, beside the broker.",
    )
    parser.set_defaults(json=False, dir=None)
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    listing = actions.add_parser("list", help="show the logins (the default)")
    listing.add_argument("--json", action="store_true", help="print a list of objects with role and name")
    add = actions.add_parser("add", help="issue a login, and print the invitation for `roost join`")
    add.add_argument(
        "--replace", action="store_true", help="if it exists, cut off its holder and issue it anew"
    )
    revoke = actions.add_parser("revoke", help="delete a login, and cut off its holder at once")
    for action in (add, revoke):
        action.add_argument("role", choices=_ROLES)
        action.add_argument("name", metavar="NAME", help="the machine's name, or USER@HOST for a user")
    for each in (parser, listing, add, revoke):
        each.add_argument(
            "--dir",
            default=argparse.SUPPRESS,
            help=CENTRAL_DIR_HELP,
        )
    return parser
