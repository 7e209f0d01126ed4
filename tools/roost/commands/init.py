"""Make this machine the centre of a pool that other machines and users can join."""

import argparse
import os
from pathlib import Path

from roost.client.admin.personal_pool import PersonalPool
from roost.client.admin.shared_pool.directory import SHARED_DIR
from roost.client.admin.shared_pool.init import create_pool
from roost.config.broker_url import TLS_PORT, Endpoint
from roost.daemons.common.pidfds import check_kernel

from ...common.entry import warn
from ._pool import export_line


def run(arguments: list[str]) -> int:
    options = make_parser().parse_args(arguments)
    check_kernel()
    pool = PersonalPool(options.dir)
    os.umask(0o022)
    listener = Endpoint(options.listen, options.port, secure=True)
    create_pool(Path(pool.dir), options.name, listener, options.with_node)
    if options.no_start:
        print(f"The pool is set up in {pool.dir}. To start it: roost up --dir {pool.dir}")
    else:
        warn(pool.start().warnings)
        print(f"The pool is up in {pool.dir}, at {listener._replace(host=options.name)}.")
    print(f"To use it on this machine: {export_line(pool)}")
    print("To add a machine or a user: roost login add node HOST, or roost login add user USER@HOST")
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="roost init",
        description="Set up and start a shared pool's Mosquitto, collector, negotiator and schedd, as root.",
    )
    parser.add_argument("--dir", default=SHARED_DIR, help="the pool's folder (default: %(default)s)")
    parser.add_argument(
        "--name",
        default=os.uname().nodename,
        help="the name or IPv4 address by which other machines reach this one (default: its host name)",
    )
    parser.add_argument(
        "--port", type=port, default=TLS_PORT, help="the broker's port (default: %(default)s)"
    )
    parser.add_argument("--listen", default="", metavar="ADDRESS", help="listen only on this IP address")
    parser.add_argument("--with-node", action="store_true", help="also run jobs on this machine")
    parser.add_argument("--no-start", action="store_true", help="leave starting it to a service manager")
    return parser


def port(text: str) -> int:
    if not 0 < int(text) < 1 << 16:
        raise ValueError(text)
    return int(text)
