"""Issuing and revoking logins. A change is on disk, and the broker has been told, when a call returns."""

import hashlib
import os
import secrets
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager

from roost.base.errors import UserError
from roost.config import Config
from roost.protocol.addresses import ANYONE, plain_topic, topic

from ...common.audit_log import record_command
from .folder import ACL, PASSWORDS, BrokerFolder

# What mosquitto_passwd uses. A secret is random, so more rounds would add nothing.
_SALT_BYTES = 12
_ROUNDS = 101


class Logins:
    """The logins of a shared pool, as kept in Mosquitto's password and ACL files."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._folder = BrokerFolder(config)

    def names(self) -> list[str]:
        return sorted(self._read())

    def issue(self, login: str, replace: bool = False) -> str:
        """Return a new secret, which is kept nowhere. `replace` cuts off whoever has the old one."""
        secret = secrets.token_hex()
        with self._editing() as hashes:
            if login in hashes and not replace:
                raise UserError(
                    f"There is already a login {login}.",
                    hint="To cut off its holder and issue it again, use `roost login add --replace`.",
                )
            action = "login_replace" if login in hashes else "login_add"
            hashes[login] = _hashed(secret)
        record_command(self._config, action, login=login)
        return secret

    def revoke(self, login: str) -> None:
        with self._editing() as hashes:
            if hashes.pop(login, None) is None:
                raise UserError(f"There is no login {login}.", hint="`roost login list` shows them.")
        record_command(self._config, "login_revoke", login=login)

    def write_files(self) -> None:
        """Write the password file and the ACL, as a broker that is about to start needs them."""
        with self._folder.locked():
            self._write(self._read())

    def _read(self) -> dict[str, str]:
        return dict(line.split(":", 1) for line in self._folder.read(PASSWORDS).split())

    def _write(self, hashes: dict[str, str]) -> None:
        self._folder.write(PASSWORDS, "".join(f"{login}:{hashed}\n" for login, hashed in hashes.items()))
        self._folder.write(ACL, "".join(map(_acl_entry, hashes)))

    @contextmanager
    def _editing(self) -> Iterator[dict[str, str]]:
        with self._folder.locked():
            yield (hashes := self._read())
            self._write(hashes)
        self._folder.reload_broker()


def _acl_entry(login: str) -> str:
    """A login reads only its own inbox, and writes only under its own name."""
    own = f"{login}/+"
    rules = (
        f"topic read {spell(own, ANYONE)}\ntopic write {spell(ANYONE, own)}\n"
        for spell in (topic, plain_topic)
    )
    return f"user {login}\n{''.join(rules)}\n"


def _hashed(secret: str) -> str:
    salt = os.urandom(_SALT_BYTES)
    digest = hashlib.pbkdf2_hmac("sha512", secret.encode(), salt, _ROUNDS)
    return f"$7${_ROUNDS}${b64encode(salt).decode()}${b64encode(digest).decode()}"
