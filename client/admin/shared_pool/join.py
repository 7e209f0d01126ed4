"""`roost join`: install an invitation. DIR is unchanged until the broker has accepted the new login.

A DIR holds at most one node, one schedd, and one user's login for each account. What it runs follows from
the logins that it holds, so that invitations can be taken in any order.
"""

import asyncio
import os
import pwd
import tempfile
from contextlib import suppress
from pathlib import Path

from roost.base.atomic_write import replace_file
from roost.base.errors import UserError
from roost.base.text import read_text
from roost.config import load
from roost.daemons.broker.mosquitto.certificates import AUTHORITY
from roost.daemons.master import pool_setup
from roost.protocol.addresses import Role, name_of, role_of, user_and_host
from roost.protocol.transport.mqtt import check_login

from ...transport.remote import check_release
from . import directory
from .invitation import Invitation

_COMMAND = "roost join"


def join(pool_dir: Path, invitation: Invitation) -> None:
    """Try the invitation's login from a temporary folder, and only then install it in `pool_dir`."""
    _check_no_other_pool(pool_dir, invitation)
    with tempfile.TemporaryDirectory() as trial:
        _install(Path(trial), invitation)
        config = load(pool_setup.config_path(trial))
        asyncio.run(check_login(config, invitation.login))
        check_release(config, invitation.login)
    if invitation.role == Role.USER:
        pool_dir.mkdir(parents=True, exist_ok=True)
    else:
        directory.make_daemons_dir(pool_dir)
    _install(pool_dir, invitation)


def _check_no_other_pool(pool_dir: Path, invitation: Invitation) -> None:
    path = pool_setup.config_path(str(pool_dir))
    if os.path.exists(path) and not read_text(path).startswith(directory.heading(_COMMAND)):
        raise UserError(f"There is already another pool in {pool_dir}.", hint="Choose another --dir.")
    if _daemon_names(pool_dir) and read_text(pool_dir / AUTHORITY) != invitation.authority:
        raise UserError(
            f"The daemons in {pool_dir} belong to another pool.",
            hint="Choose another --dir, or stop them and delete that folder.",
        )


def _install(pool_dir: Path, invitation: Invitation) -> None:
    uid, gid = _secret_owner(pool_dir, invitation)
    directory.store_secret(pool_dir, invitation.login, invitation.secret, uid, gid)
    for path in directory.logins_dir(pool_dir).glob(f"{invitation.role}.*"):
        if path.name != invitation.login and path.stat().st_uid == uid:
            path.unlink()
    replace_file(pool_dir / AUTHORITY, invitation.authority.encode())
    settings = {str(name): value for name, value in invitation.settings.items()}
    settings |= {"BROKER_CA_FILE": f"$(CONFIG_ROOT)/{AUTHORITY}", "DAEMON_LIST": "MASTER"}
    daemons = _daemon_names(pool_dir)
    if schedd := daemons.get(Role.SCHEDD):
        settings |= {"DAEMON_LIST": "MASTER SCHEDD", "SCHEDD_NAME": schedd, "NETWORK_HOSTNAME": schedd}
    if node := daemons.get(Role.NODE):
        settings |= {"DAEMON_LIST": f"{settings['DAEMON_LIST']} STARTD", "NETWORK_HOSTNAME": node}
    directory.write_config(pool_dir, _COMMAND, settings)


def _daemon_names(pool_dir: Path) -> dict[str, str]:
    """The name under which each role's daemon runs here."""
    logins = (path.name for path in directory.logins_dir(pool_dir).glob("[!.]*"))
    return {role_of(login): name_of(login) for login in logins if role_of(login) != Role.USER}


def _secret_owner(pool_dir: Path, invitation: Invitation) -> tuple[int, int]:
    """The uid and gid for the secret: the caller's, unless root adds a user to a machine with daemons."""
    if invitation.role == Role.USER and _daemon_names(pool_dir):
        with suppress(KeyError):
            account = pwd.getpwnam(user_and_host(invitation.login)[0])
            return account.pw_uid, account.pw_gid
    return os.getuid(), os.getgid()
