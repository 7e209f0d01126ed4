"""Get this container's logins, write its condor_config, and become its main process, under tini."""

import os
import pwd
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from roost.base.errors import UserError
from roost.client.admin.shared_pool import directory
from roost.config import load
from roost.daemons.master.pool_setup import config_path
from roost.protocol.addresses import Role, role_of, user_and_host

from ..common.entry import command
from . import registrar

POOL_DIR = Path(directory.SHARED_DIR)
SETTINGS_DIR = Path("/etc/roost")
SUBMIT = "submit"
DASHBOARD = "dashboard"
HUMAN_UIDS = range(1000, 60_000)


def run(arguments: list[str]) -> int:
    # In the submit container an ordinary user may run this through sudo, which must work only this once.
    if os.getpid() != 1 or len(arguments) != 1:
        raise UserError("This must be a container's first process, and be given the name of its service.")
    (service,) = arguments
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # A first process has no default actions.
    directory.make_daemons_dir(POOL_DIR)
    shutil.rmtree(POOL_DIR / "run", ignore_errors=True)  # The health checks must not see the last run's.
    if service == SUBMIT:
        _make_homes()
    if service == registrar.BROKER_SERVICE:
        _configure(service, service)
        if not os.fork():
            registrar.serve(load(config_path(str(POOL_DIR)), "BROKER"))
    else:
        _configure(service, _install_logins(service))
    if service == DASHBOARD:
        _switch_user(DASHBOARD)
        _exec_roost("dashboard", "--host", "0.0.0.0", "--port", os.environ["ROOST_DASHBOARD_PORT"])
    _exec_roost("up", "--foreground", "--dir", str(POOL_DIR))


def _people() -> list[pwd.struct_passwd]:
    return [account for account in pwd.getpwall() if account.pw_uid in HUMAN_UIDS]


def _make_homes() -> None:
    """Make the missing homes. /home is a volume, which Docker fills from the image only when it is new."""
    for account in _people():
        if not os.path.lexists(account.pw_dir):
            subprocess.run(["/sbin/mkhomedir_helper", account.pw_name, "077"], check=True)
        elif (uid := os.lstat(account.pw_dir).st_uid) not in (account.pw_uid, 0):
            raise UserError(
                f"{account.pw_dir} belongs to uid {uid}, but {account.pw_name} now has uid {account.pw_uid}.",
                hint="Uids follow the order of the accounts in the Dockerfile, so add new ones at the end.",
            )


def _install_logins(service: str) -> str:
    """Fetch and store this container's logins, and return its name in the pool."""
    people = [account.pw_name for account in _people()]
    users = {SUBMIT: ["root", *people], DASHBOARD: [DASHBOARD]}.get(service, [])
    grant = registrar.request_logins(registrar.LoginRequest(service, users))
    for login, secret in grant.secrets.items():
        holder = pwd.getpwnam(user_and_host(login)[0] if role_of(login) == Role.USER else "root")
        directory.store_secret(POOL_DIR, login, secret, holder.pw_uid, holder.pw_gid)
    return grant.host


def _configure(service: str, host: str) -> None:
    files = (str(SETTINGS_DIR / f"{name}.conf") for name in ("pool", service))
    directory.write_config(POOL_DIR, "docker compose up", {"NETWORK_HOSTNAME": host}, *files)


def _switch_user(name: str) -> None:
    account = pwd.getpwnam(name)
    os.initgroups(name, account.pw_gid)
    os.setgid(account.pw_gid)
    os.setuid(account.pw_uid)


def _exec_roost(*arguments: str) -> NoReturn:
    os.execvp("tini", ["tini", "--", os.path.join(sys.prefix, "bin", "roost"), *arguments])


if __name__ == "__main__":
    sys.exit(command(run)())
