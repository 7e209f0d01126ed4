"""Who the caller is to a pool: its account on a daemon's own machine, and its login through the broker."""

import os
from collections.abc import Sequence

from roost.base.errors import UserError
from roost.config import Config
from roost.config.settings import pool
from roost.protocol.addresses import Role, account_name, login, user_and_host

from .connection import runs_here


def user_name(config: Config) -> str:
    """The Owner of the jobs that the caller submits to the configuration's own schedd."""
    return account_name(os.getuid()) if runs_here(config, "schedd") else user_and_host(own_login(config))[0]


def own_login(config: Config, roles: Sequence[Role] = (Role.USER,)) -> str:
    """In a shared pool, the login whose secret belongs to the caller, in the first role that has one."""
    from pathlib import Path

    account = account_name(os.getuid())
    usual = f"{account}@{config[pool.FULL_HOSTNAME]}"
    if not config[pool.SHARED_POOL]:
        return login(Role.USER, usual)
    folder = Path(config[pool.LOGINS_DIR])
    for path in (path for role in roles for path in sorted(folder.glob(f"{role}.*"))):
        if path.stat().st_uid == os.getuid():
            return path.name
    raise UserError(
        f"This needs a login at the pool's broker, and {account} has none in {folder}.",
        hint=f"Ask the administrator for `roost login add user {usual}`, and give that to `roost join`.",
    )
