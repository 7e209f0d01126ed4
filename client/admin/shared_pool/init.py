"""`roost init` and `roost login add`: set up a pool's central manager, and issue invitations."""

import os
import socket
from pathlib import Path
from typing import get_args

from roost.base.errors import UserError
from roost.config import Config, load
from roost.config.broker_url import Endpoint, is_address, public_endpoint
from roost.config.node_files import check_host
from roost.config.settings import pool, sharing
from roost.daemons.broker.mosquitto.certificates import AUTHORITY, ensure_certificates
from roost.daemons.broker.mosquitto.logins import Logins
from roost.daemons.broker.mosquitto.main import check_machine
from roost.daemons.master import pool_setup
from roost.daemons.master.plan import read_plan
from roost.protocol.addresses import Role

from . import directory
from .invitation import Invitation, PoolSetting, checked_login


def create_pool(pool_dir: Path, name: str, listener: Endpoint, with_node: bool) -> None:
    """Set up a broker, collector, negotiator and schedd, on a machine that others reach as `name`."""
    check_host(name)
    if os.path.exists(path := pool_setup.config_path(str(pool_dir))):
        raise UserError(
            f"There is already a pool in {pool_dir}.", hint=f"Start it with `roost up --dir {pool_dir}`."
        )
    check_machine()
    _check_can_listen(listener)
    directory.make_daemons_dir(pool_dir)
    listens_on_all_addresses = listener.host in ("", "0.0.0.0", "::")
    settings = {
        "DAEMON_LIST": "MASTER COLLECTOR NEGOTIATOR SCHEDD" + " STARTD" * with_node,
        "NETWORK_HOSTNAME": name,
        "MOSQUITTO_LISTEN": listener,
        "BROKER_PUBLIC_URL": listener._replace(host=name),
        "BROKER_URL": listener._replace(host="localhost") if listens_on_all_addresses else listener,
        "BROKER_CA_FILE": f"$(CONFIG_ROOT)/{AUTHORITY}",
    }
    directory.write_config(pool_dir, "roost init", settings)
    try:
        plan = read_plan(str(pool_dir))
        ensure_certificates(plan.config)
        logins = Logins(plan.config)
        for spec in plan.specs:
            if spec.name != "broker":
                directory.store_secret(pool_dir, spec.login, logins.issue(spec.login, replace=True), 0, 0)
    except BaseException:
        os.unlink(path)
        raise


def central_config(pool_dir: str | None) -> Config:
    """The configuration in DIR, or in the usual one, if that is where a shared pool's broker runs."""
    if not pool_dir:
        pool_dir = pool_setup.selected_dir() if os.environ.get("CONDOR_CONFIG") else directory.SHARED_DIR
    path = pool_setup.config_path(pool_dir)
    if not os.path.exists(path) or not (config := load(path, "BROKER"))[sharing.MOSQUITTO_LISTEN]:
        raise UserError(
            f"{pool_dir} is not the folder of a shared pool's broker.",
            hint="Run this on the machine where `roost init` was run, with the same --dir.",
        )
    return config


def invite(config: Config, role: Role, name: str, replace: bool = False) -> Invitation:
    """Issue a login, and return the invitation that holds its secret."""
    login = checked_login(role, name)
    settings: dict[PoolSetting, str] = {
        setting: value for setting in get_args(PoolSetting) if (value := config.text(setting))
    }
    endpoint = public_endpoint(config)
    settings |= {"BROKER_URL": str(endpoint), "SCHEDD_NAME": config[pool.SCHEDD_NAME]}
    if endpoint.secure:
        settings.pop("BROKER_NETWORK_IS_PRIVATE", None)
    authority = ensure_certificates(config)
    return Invitation(role, name, Logins(config).issue(login, replace), authority, settings)


def _check_can_listen(listener: Endpoint) -> None:
    if listener.host and not is_address(listener.host):
        raise UserError(f"Cannot listen on '{listener.host}'.", expected="one of this machine's IP addresses")
    family = socket.AF_INET6 if ":" in listener.host else socket.AF_INET
    try:
        socket.create_server((listener.host, listener.port), family=family).close()
    except OSError as error:
        raise UserError(
            f"Cannot listen on {listener}: {os.strerror(error.errno or 0)}.",
            hint="Choose another --port or --listen.",
        ) from None
