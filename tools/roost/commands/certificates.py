"""Show when a shared pool's certificates end, and renew them."""

import argparse
import time

from roost.client.admin.shared_pool.init import central_config
from roost.daemons.broker.mosquitto.certificates import AUTHORITY, certificate_ends, ensure_certificates
from roost.daemons.broker.mosquitto.folder import BrokerFolder
from roost.daemons.common.audit_log import record_command

from ._pool import CENTRAL_DIR_HELP, print_table


def run(arguments: list[str]) -> int:
    options = make_parser().parse_args(arguments)
    config = central_config(options.dir)
    ends = before = certificate_ends(config)
    if options.action == "renew":
        ensure_certificates(config, renew=True)
        BrokerFolder(config).reload_broker()
        record_command(config, "renew_certificates")
        ends = certificate_ends(config)
    days = ((path, time.strftime("%Y-%m-%d", time.localtime(end))) for path, end in ends.items())
    print_table(("CERTIFICATE", "ENDS"), *days)
    for path in ends:
        if path.name == AUTHORITY and ends[path] != before.get(path):
            print(f"Copy {path}, which is no secret, over the {AUTHORITY} of every other machine and user.")
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="roost certificates",
        description="List or renew the certificates, as root beside the broker. No connection is dropped.",
    )
    parser.add_argument("action", nargs="?", choices=("list", "renew"), default="list", help="what to do")
    parser.add_argument("--dir", help=CENTRAL_DIR_HELP)
    return parser
