"""Which of a pool's processes live, and stopping them.

Each daemon keeps its pid file locked. The kernel drops the lock when the process ends and says who holds it,
so there are no stale or reused pids, no daemon runs twice, and none of this needs a master.
"""

import fcntl
import os
import select
import signal
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import NamedTuple

from ...config import layout

START_ORDER = ("master", "broker", "collector", "negotiator", "schedd", "startd")
STOP_STAGES = (("startd",), ("schedd", "negotiator"), ("collector",), ("broker",))
"""Startds go while the schedd can still record their evictions."""

_KILL_TIMEOUT_S = 10


class Process(NamedTuple):
    name: str
    host: str
    pid: int

    @property
    def title(self) -> str:
        return title(self.name, self.host)


def title(name: str, host: str) -> str:
    """What tells a daemon from the master's others, in the names of its pid file and its log."""
    return f"{name}.{host}" if name == "startd" else name


def claim(pool_dir: str, daemon_title: str) -> int | None:
    """Lock a pid file until this process ends, and give its descriptor. None if another process has it."""
    descriptor = os.open(layout.pid_path(pool_dir, daemon_title), os.O_RDWR | os.O_CREAT, 0o644)
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        os.close(descriptor)
        return None
    return descriptor


def sign(descriptor: int, host: str) -> None:
    os.ftruncate(descriptor, os.pwrite(descriptor, f"{os.getpid()}\n{host}\n".encode(), 0))


def find(pool_dir: str, daemon_title: str) -> Process | None:
    path = layout.pid_path(pool_dir, daemon_title)
    if not (pid := layout.lock_holder(path)):
        return None
    name, _, host = daemon_title.partition(".")
    with open(path, encoding="utf-8") as file:
        return Process(name, host or file.read().partition("\n")[2].strip(), pid)


def running(pool_dir: str, *, with_master: bool = True) -> list[Process]:
    """In the order of starting. The master must leave itself out: looking at its own lock would drop it."""
    folder = layout.master_dir(pool_dir)
    files = os.listdir(folder) if os.path.isdir(folder) else []
    titles = [name.removesuffix(".pid") for name in files if name.endswith(".pid")]
    found = (find(pool_dir, name) for name in titles if with_master or name != "master")
    return sorted(filter(None, found), key=lambda process: (START_ORDER.index(process.name), process.host))


def stop_in_order(processes: list[Process], timeout_s: float) -> list[Process]:
    """Stop daemons stage by stage, and return those that had to be killed."""
    killed = []
    for stage in STOP_STAGES:
        killed += stop([process for process in processes if process.name in stage], timeout_s)
    return killed


def stop(processes: Iterable[Process], timeout_s: float) -> list[Process]:
    """Ask processes to end and wait until they have. Returns those that had to be killed."""
    with ExitStack() as stack:
        handles = _open(processes, stack)
        for handle in handles:
            ask_to_stop(handle)
        stubborn = _outlasting(handles, timeout_s)
        for handle in stubborn:
            send(handle, signal.SIGKILL)
        _outlasting(stubborn, _KILL_TIMEOUT_S)
        return [handles[handle] for handle in stubborn]


def ask_to_stop(pidfd: int) -> None:
    send(pidfd, signal.SIGTERM)
    send(pidfd, signal.SIGCONT)


def send(pidfd: int, number: int) -> None:
    with suppress(ProcessLookupError):
        signal.pidfd_send_signal(pidfd, number)


def _open(processes: Iterable[Process], stack: ExitStack) -> dict[int, Process]:
    handles = {}
    for process in processes:
        with suppress(ProcessLookupError):
            handle = os.pidfd_open(process.pid)
            stack.callback(os.close, handle)
            handles[handle] = process
    return handles


def _outlasting(handles: Iterable[int], timeout_s: float) -> list[int]:
    deadline, alive = time.monotonic() + timeout_s, []
    for handle in handles:
        poller = select.poll()
        poller.register(handle, select.POLLIN)
        if not poller.poll(max(deadline - time.monotonic(), 0) * 1000):
            alive.append(handle)
    return alive
