"""The DIR of a machine in a shared pool."""

import os
from collections.abc import Mapping
from pathlib import Path

from roost.base.atomic_write import replace_file
from roost.base.errors import UserError
from roost.base.permissions import closed_parent
from roost.daemons.broker.mosquitto.folder import write_secret
from roost.daemons.master import pool_setup

SHARED_DIR = "/var/lib/roost"
OWN_SETTINGS = "pool.conf"


def make_daemons_dir(pool_dir: Path) -> None:
    """Create a DIR that root owns, in which users can reach the sockets and jobs their sandboxes."""
    if os.geteuid() != 0:
        raise UserError(
            "The daemons of a shared pool must be set up by root, to run each job under its own account.",
            hint="Run this with sudo. For a pool of your own, `roost up` needs no root.",
        )
    if closed := closed_parent(pool_dir):
        raise UserError(
            f"Users and jobs could not reach {pool_dir}, since {closed} is closed to them.",
            hint=f"Choose another --dir, such as {SHARED_DIR}.",
        )
    pool_dir.mkdir(parents=True, exist_ok=True)
    if pool_dir.stat().st_uid != 0:
        raise UserError(f"{pool_dir} must belong to root, since root's daemons do what its files say.")
    pool_dir.chmod(0o755)


def heading(command: str) -> str:
    return f"# Written by `{command}`. Settings of your own go in {OWN_SETTINGS}, beside this file.\n"


def write_config(pool_dir: Path, command: str, settings: Mapping[str, object], *includes: str) -> None:
    lines = [f"{name} = {value}" for name, value in {"SHARED_POOL": "true", **settings}.items()]
    lines += [f"include : {path}" for path in includes]
    lines += [f"include ifexist : $(CONFIG_ROOT)/{OWN_SETTINGS}", ""]
    replace_file(pool_setup.config_path(str(pool_dir)), (heading(command) + "\n".join(lines)).encode())


def logins_dir(pool_dir: Path) -> Path:
    return pool_dir / "logins"


def store_secret(pool_dir: Path, login: str, secret: str, uid: int, gid: int) -> None:
    """Store a login's secret. Its folder is readable by all, so that a tool can find its user's login."""
    logins_dir(pool_dir).mkdir(exist_ok=True)
    write_secret(logins_dir(pool_dir) / login, secret + "\n", uid, gid)
