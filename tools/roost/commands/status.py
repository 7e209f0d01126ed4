"""List the pool's processes."""

import argparse
import json
from contextlib import suppress
from pathlib import Path

from roost.base.errors import UserError
from roost.client.admin.personal_pool import PersonalPool
from roost.config import pool_paths
from roost.config.settings.pool import BROKER_URL, DAEMON_LIST
from roost.config.settings.sharing import MOSQUITTO_LISTEN
from roost.daemons.master.control import NotRunning
from roost.daemons.master.pidfiles import PoolProcess

from ...common.entry import warn
from ._pool import check_certificates, pool_parser, print_table


def run(arguments: list[str]) -> int:
    options = make_parser().parse_args(arguments)
    pool = PersonalPool(options.dir)
    processes = pool.processes()
    enforced = _enforced_limits(pool, processes)
    if options.json:
        extras = {process: {"enforced_limits": limits} for process, limits in enforced.items()}
        print(json.dumps([process._asdict() | extras.get(process, {}) for process in processes], indent=2))
    if not processes:
        raise _why_none(pool)
    if not options.json:
        print_table(("NAME", "HOST", "PID"), *processes)
        for process, limits in enforced.items():
            print(f"The {process.name} on {process.host} enforces: {limits.replace(',', ', ')}")
        warn(pool.daemon_warnings())
    check_certificates(pool)
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = pool_parser(
        "status",
        "List the pool's processes. Exits with 1 if there are none, or if a certificate has expired.",
    )
    parser.add_argument("--json", action="store_true", help="print a list of objects with name, host and pid")
    return parser


def _why_none(pool: PersonalPool) -> UserError:
    with suppress(UserError, OSError):
        config = pool.config()
        is_elsewhere = config[BROKER_URL] and not config[MOSQUITTO_LISTEN]
        if is_elsewhere and set(map(str.lower, config[DAEMON_LIST])) == {"master"}:
            return UserError(
                f"{pool.dir} holds a login to a pool on other machines, and has no processes of its own.",
                hint="`roost doctor` checks that pool, and `condor_status` shows its nodes.",
            )
    return NotRunning(pool.dir)


def _enforced_limits(pool: PersonalPool, processes: list[PoolProcess]) -> dict[PoolProcess, str]:
    found = {}
    with suppress(UserError, OSError):  # A mistake in the settings must not hide the processes.
        config = pool.config()
        for process in processes:
            path = Path(pool_paths.limits_path(config, process.title))
            if path.exists() and (limits := path.read_text()):
                found[process] = limits
    return found
