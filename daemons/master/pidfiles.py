"""Pid files: finding a pool's running processes, and stopping them.

Each daemon keeps its pid file locked. The kernel drops the lock when the process ends and says who holds it,
so there are no stale or reused pids, no daemon runs twice, and none of this needs a master.
"""

import errno
import fcntl
import os
import select
import signal
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import NamedTuple

from roost.config import pool_paths

from ..common.pidfds import open_pidfd, send_signal

START_ORDER = ("master", "broker", "collector", "negotiator", "schedd", "startd", "provisioner")
STOP_STAGES = (("startd", "provisioner"), ("schedd", "negotiator"), ("collector",), ("broker",))
"""Startds and borrowed nodes stop first, while the schedd can still record their evictions."""
KEPT_IN_UPGRADE = ("startd", "provisioner")
"""Restarting these would end jobs."""

_KILL_TIMEOUT_S = 10
_MAX_POLL_S = 2**31 // 1000
"""About 25 days: poll takes its milliseconds as a C int."""


class PoolProcess(NamedTuple):
    name: str
    host: str
    pid: int

    @property
    def title(self) -> str:
        return title(self.name, self.host)


def title(name: str, host: str) -> str:
    """A daemon's unique name under its master, as used for its pid file and its log."""
    return f"{name}.{host}" if name == "startd" else name


def claim(pool_dir: str, daemon_title: str) -> int | None:
    """Lock a pid file until this process ends, and return its descriptor. None if another process has it."""
    descriptor = os.open(pool_paths.pid_path(pool_dir, daemon_title), os.O_RDWR | os.O_CREAT, 0o644)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(descriptor)
        return None
    write_record(descriptor, "")  # At once, since the file may still name another machine.
    return descriptor


def write_record(descriptor: int, host: str) -> None:
    record = pool_paths.PidRecord(str(os.getpid()), host, os.uname().nodename, pool_paths.boot_id())
    os.ftruncate(descriptor, os.pwrite(descriptor, os.fsencode("\n".join(record) + "\n"), 0))


def is_deleted(pool_dir: str, daemon_title: str, descriptor: int) -> bool:
    """Whether the pid file that this process claimed has left its path, so that no command can find it."""
    try:
        return not os.path.samestat(
            os.stat(pool_paths.pid_path(pool_dir, daemon_title)), os.fstat(descriptor)
        )
    except OSError as error:  # Other errors may pass, as when a file server is away.
        return error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ESTALE)


def find(pool_dir: str, daemon_title: str) -> PoolProcess | None:
    path = pool_paths.pid_path(pool_dir, daemon_title)
    if not (pid := pool_paths.lock_holder(path)):
        return None
    name, _, host = daemon_title.partition(".")
    return PoolProcess(name, host or pool_paths.read_pid_file(path).host, pid)


def running(pool_dir: str, *, with_master: bool = True) -> list[PoolProcess]:
    """The running processes, in start order.

    The master must leave itself out: looking at its own lock would drop it.
    """
    titles = pool_paths.pid_file_names(pool_dir)
    found = (find(pool_dir, name) for name in titles if with_master or name != "master")
    return sorted(filter(None, found), key=lambda process: (START_ORDER.index(process.name), process.host))


def stop_in_order(processes: list[PoolProcess], timeout_s: float) -> list[PoolProcess]:
    """Stop daemons stage by stage, and return those that had to be killed."""
    killed = []
    for stage in STOP_STAGES:
        killed += stop([process for process in processes if process.name in stage], timeout_s)
    return killed


def stop(processes: Iterable[PoolProcess], timeout_s: float) -> list[PoolProcess]:
    """Ask processes to end and wait until they have. Returns those that had to be killed."""
    with ExitStack() as stack:
        handles = _open(processes, stack)
        for handle in handles:
            ask_to_stop(handle)
        survivors = _alive_after(handles, timeout_s)
        for handle in survivors:
            send_signal(handle, signal.SIGKILL)
        _alive_after(survivors, _KILL_TIMEOUT_S)
        return [handles[handle] for handle in survivors]


def ask_to_stop(pidfd: int) -> None:
    send_signal(pidfd, signal.SIGTERM)
    send_signal(pidfd, signal.SIGCONT)


def _open(processes: Iterable[PoolProcess], stack: ExitStack) -> dict[int, PoolProcess]:
    handles = {}
    for process in processes:
        with suppress(ProcessLookupError):
            handle = open_pidfd(process.pid)
            stack.callback(os.close, handle)
            handles[handle] = process
    return handles


def _alive_after(handles: Iterable[int], timeout_s: float) -> list[int]:
    deadline, alive = time.monotonic() + min(timeout_s, _MAX_POLL_S), []
    for handle in handles:
        poller = select.poll()
        poller.register(handle, select.POLLIN)
        if not poller.poll(max(deadline - time.monotonic(), 0) * 1000):
            alive.append(handle)
    return alive
