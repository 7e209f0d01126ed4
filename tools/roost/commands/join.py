"""Join a shared pool, as a node, a schedd or a user."""

import argparse
import os
import sys
from getpass import getpass
from pathlib import Path

from roost.base.system import require_linux
from roost.base.text import read_text
from roost.client.admin.personal_pool import PersonalPool
from roost.client.admin.shared_pool.directory import SHARED_DIR
from roost.client.admin.shared_pool.invitation import MAX_INVITATION_CHARS, PREFIX, read_invitation
from roost.client.admin.shared_pool.join import join
from roost.config.predefined import default_pool_dir
from roost.protocol.addresses import Role

from ...common.entry import warn
from ._pool import export_line, is_selected


def run(arguments: list[str]) -> int:
    options = make_parser().parse_args(arguments)
    require_linux()
    invitation = read_invitation(_invitation_text(options.invitation))
    is_user = invitation.role == Role.USER
    pool = PersonalPool(options.dir or (default_pool_dir() if is_user else SHARED_DIR))
    os.umask(0o022)
    join(Path(pool.dir), invitation)
    print(f"Joined the pool at {invitation.settings['BROKER_URL']} as {invitation.login}.")
    if is_user:
        if not is_selected(pool):
            print(f"To use it: {export_line(pool)}")
    elif options.no_start:
        print(f"To start the {invitation.role}: roost up --dir {pool.dir}")
    else:
        # A daemon that runs already reads its secret again each time that it tries the broker.
        warn(pool.reconfigure() if pool.processes() else pool.start().warnings)
        print(f"The {invitation.role} is up in {pool.dir}.")
    return 0


def _invitation_text(source: str) -> str:
    if source.startswith(PREFIX):
        return source
    if source != "-":
        return read_text(source)
    if sys.stdin.isatty():
        return getpass("Paste the invitation, which will not be shown: ")
    return sys.stdin.buffer.read(2 * MAX_INVITATION_CHARS).decode(errors="replace")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="roost join",
        description="Take an invitation from `roost login add`. A node or schedd needs root, and starts.",
    )
    parser.add_argument(
        "invitation",
        nargs="?",
        default="-",
        help="a file that holds it, or the invitation itself (default: read it from standard input)",
    )
    parser.add_argument(
        "--dir", help=f"where to keep the login (default: {SHARED_DIR}, or a user's default pool)"
    )
    parser.add_argument("--no-start", action="store_true", help="leave starting it to a service manager")
    return parser
