"""DIR/broker: the files that Mosquitto reads once it has given up root."""

import fcntl
import os
import pwd
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from roost.base.atomic_write import replace_file
from roost.base.errors import UserError
from roost.config import Config, pool_paths
from roost.config.settings import pool

ACCOUNT = "mosquitto"
PASSWORDS, ACL = "passwords", "acl"
CERTIFICATE, KEY = "broker.crt", "broker.key"


def broker_account() -> pwd.struct_passwd:
    """Mosquitto's account. Without it Mosquitto would fall back on `nobody`, which other services share."""
    try:
        return pwd.getpwnam(ACCOUNT)
    except KeyError:
        raise UserError(
            f"This machine has no account {ACCOUNT} for the broker to run as.",
            hint=f"Install Mosquitto from the system's packages, or run `useradd --system {ACCOUNT}`.",
        ) from None


def write_secret(path: Path, text: str, uid: int, gid: int) -> None:
    """Replace a file, whole and durably, with one that only this account can read."""
    replace_file(path, text.encode(), 0o600, owner=(uid, gid))


class BrokerFolder:
    """Reads, writes and locks DIR/broker. Only root can create one."""

    def __init__(self, config: Config) -> None:
        if os.geteuid() != 0:
            raise UserError("Only root can run a shared pool's broker, or manage its logins.")
        self.path = Path(config[pool.LOCAL_DIR], "broker")
        self._pid_path = pool_paths.pid_path(config[pool.LOCAL_DIR], "broker")
        self._account = broker_account()
        self.path.mkdir(mode=0o750, exist_ok=True)
        os.chown(self.path, 0, self._account.pw_gid)
        self.path.chmod(0o750)

    def read(self, name: str) -> str:
        """A file's text, or "" if it is missing."""
        path = self.path / name
        return path.read_text(encoding="utf-8") if path.exists() else ""

    def write(self, name: str, text: str) -> None:
        write_secret(self.path / name, text, self._account.pw_uid, self._account.pw_gid)

    def reload_broker(self) -> None:
        """Have Mosquitto read these files again. It drops each client whose password no longer holds."""
        if pid := pool_paths.lock_holder(self._pid_path):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGHUP)

    @contextmanager
    def locked(self) -> Iterator[None]:
        descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)
