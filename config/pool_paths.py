"""The paths of a pool's sockets, pid files, logs and secrets, and whether it runs. Nothing is created."""

import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from roost.base.errors import UserError
from roost.base.system import require_linux

from .settings import pool
from .values import Config

POOL_SECRET = "pool"
"""The file in LOGINS_DIR that holds a personal pool's one secret."""
PROVISIONER = "provisioner"

_FLOCK = struct.Struct("hhqqi4x")


def socket_path(config: Config, daemon: str) -> str:
    """The Unix socket of "collector", "negotiator" or "schedd". Bind and connect through `socket_address`."""
    return os.path.join(config[pool.RUN], f"{daemon}.sock")


@contextmanager
def socket_address(path: str) -> Iterator[str]:
    """An address for the socket at `path` that fits the kernel's 108 bytes, however long the path is."""
    require_linux()
    folder, name = os.path.split(path)
    descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{name}"
    finally:
        os.close(descriptor)


def online_path(config: Config, name: str) -> str:
    """The file that a daemon keeps while the collector answers it."""
    return os.path.join(config[pool.RUN], f"{name}.online")


def limits_path(config: Config, name: str) -> str:
    """The file in which a startd or schedd says which limits it enforces. It is empty if there are none."""
    return os.path.join(config[pool.RUN], f"{name}.limits")


def state_dir(config: Config, name: str) -> str:
    """The folder for what a daemon keeps across restarts. `name` is "schedd", say, or "startd.HOST"."""
    return os.path.join(config[pool.SPOOL], name)


def has_provisioner(config: Config) -> bool:
    """Whether the pool borrows nodes, or once did and so may still have allocations to cancel."""
    return bool(config.text("GROW")) or os.path.isdir(state_dir(config, PROVISIONER))


def master_dir(pool_dir: str) -> str:
    """The folder of the pid files and the master's socket. No setting moves it, so it is found even if the
    configuration is broken."""
    return os.path.join(pool_dir, "master")


def pid_path(pool_dir: str, name: str) -> str:
    """The file that a daemon keeps locked for as long as it lives."""
    return os.path.join(master_dir(pool_dir), f"{name}.pid")


def pid_file_names(pool_dir: str) -> list[str]:
    folder = master_dir(pool_dir)
    files = os.listdir(folder) if os.path.isdir(folder) else []
    return [name.removesuffix(".pid") for name in files if name.endswith(".pid")]


class PidRecord(NamedTuple):
    """The lines of a pid file. `host` is the daemon's name for its machine, and `nodename` the kernel's."""

    pid: str = ""
    host: str = ""
    nodename: str = ""
    boot_id: str = ""


def read_pid_file(path: str) -> PidRecord:
    with open(path, encoding="utf-8", errors="replace") as file:
        return PidRecord(*file.read().splitlines()[: len(PidRecord._fields)])


def boot_id() -> str:
    """The kernel's boot id, which tells machines apart even if they have the same host name."""
    return _first_line("/proc/sys/kernel/random/boot_id", "the kernel's id")


def check_pool_is_local(pool_dir: str) -> None:
    """Raise UserError if the folder is shared, and its pool runs on another machine or in another container.

    Only a file that is still locked counts, so a pool that has crashed may start anywhere.
    """
    require_linux()
    for name in pid_file_names(pool_dir):
        if (pid := lock_holder(path := pid_path(pool_dir, name))) is None:
            continue
        record = read_pid_file(path)
        if pid <= 0 or record.boot_id not in ("", boot_id()):
            host = record.nodename or record.host
            raise UserError(
                f"The pool in {pool_dir} is running on {host}, another host that shares this folder.",
                hint=f"Run this command on {host}, or start a pool here with `roost up --dir OTHER_DIR`.",
            )


def lock_holder(path: str) -> int | None:
    """The pid that has this file locked, or 0 if it is in another container.

    Never call this on a file that this process has locked: closing the file would release the lock.
    """
    require_linux()
    try:
        with open(path, "rb") as file:
            answer = fcntl.fcntl(file, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0))
    except (FileNotFoundError, NotADirectoryError):
        return None
    kind, *_, pid = _FLOCK.unpack(answer)
    return None if kind == fcntl.F_UNLCK else int(pid)


def pool_is_running(config: Config) -> bool:
    """Whether there is a master, which would restart a missing daemon. See `check_pool_is_local`."""
    check_pool_is_local(config[pool.LOCAL_DIR])
    return lock_holder(pid_path(config[pool.LOCAL_DIR], "master")) is not None


def log_path(config: Config, name: str) -> str:
    return os.path.join(config[pool.LOG], f"{name}.log")


def broker_url_path(config: Config) -> str:
    """The file in which the master notes the embedded broker's address."""
    return os.path.join(config[pool.RUN], "broker.url")


def broker_url(config: Config) -> str:
    """BROKER_URL, or else the address of the embedded broker."""
    return config[pool.BROKER_URL] or _first_line(broker_url_path(config), "the broker's address")


def secret_path(config: Config, login: str) -> str:
    own = os.path.join(config[pool.LOGINS_DIR], login)
    if config[pool.SHARED_POOL] or os.path.exists(own):
        return own
    return os.path.join(config[pool.LOGINS_DIR], POOL_SECRET)


def broker_secret(config: Config, login: str) -> str:
    return _first_line(secret_path(config, login), f"the secret of the login {login}")


def _first_line(path: str, what: str) -> str:
    try:
        with open(path, encoding="utf-8") as file:
            return file.readline().strip()
    except OSError as error:
        raise UserError(f"Cannot read {what} from {path}: {error.strerror}.") from None
