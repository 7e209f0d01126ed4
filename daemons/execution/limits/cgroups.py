"""What cgroup v1 and v2 have in common: their files, killing a cgroup's members, and removing it.

A daemon lists its cgroups in its state folder before it makes them. Its master or its successor can then
remove them, even from another cgroup.
"""

import errno
import os
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from fcntl import LOCK_EX, flock
from functools import partial
from glob import escape, glob

from roost.base.cgroups import own_cgroups

DAEMONS_CGROUP = "roost.daemons"
"""Version 2 allows no process in a cgroup whose children have controllers, so the daemons move here."""
REMOVAL_TIMEOUT_S = 5.0
_RECORD = "cgroups"
_READ_BYTES = 8192


def read(folder: str, name: str) -> str:
    """Empty if the kernel has no such file."""
    try:
        descriptor = os.open(f"{folder}/{name}", os.O_RDONLY)
    except FileNotFoundError:
        return ""
    try:
        return b"".join(iter(partial(os.read, descriptor, _READ_BYTES), b"")).decode()
    finally:
        os.close(descriptor)


def read_counters(folder: str, name: str) -> dict[str, int]:
    """A file of `name number` lines."""
    words = read(folder, name).split()
    return dict(zip(words[::2], map(int, words[1::2]), strict=True))


def write(folder: str, name: str, value: object) -> None:
    descriptor = os.open(f"{folder}/{name}", os.O_WRONLY)
    try:
        os.write(descriptor, str(value).encode())
    finally:
        os.close(descriptor)


def write_if_present(folder: str, name: str, value: object) -> None:
    with suppress(FileNotFoundError):
        write(folder, name, value)


def members(folder: str) -> list[int]:
    """A process outside this one's pid namespace is listed as 0, which `kill` would take for our group."""
    return [pid for pid in map(int, read(folder, "cgroup.procs").split()) if pid]


def hit_process_limit(folder: str, limit: int) -> bool:
    """Some kernels also count a fork that an ancestor's limit refused. The peak tells the two apart."""
    refused = read_counters(folder, "pids.events").get("max", 0)
    return refused > 0 and int(read(folder, "pids.peak") or limit) >= limit


def kill_members(folder: str) -> list[int]:
    """Forbid forks first, so that no process slips in behind the list."""
    write_if_present(folder, "pids.max", 0)
    pids = members(folder)
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    write_if_present(folder, "freezer.state", "THAWED")  # In version 1 a frozen process cannot die.
    return pids


def remove(folders: Iterable[str]) -> bool:
    """Returns false if one of the cgroups is still in use."""
    all_gone = True
    for folder in folders:
        try:
            os.rmdir(folder)
        except OSError as error:
            all_gone &= error.errno == errno.ENOENT
    return all_gone


@contextmanager
def locked(folder: str) -> Iterator[None]:
    """Keep other daemons from rearranging this cgroup."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        flock(descriptor, LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def move_members(source: str, target: str) -> None:
    for pid in members(source):
        with suppress(ProcessLookupError):
            write(target, "cgroup.procs", pid)


def record(state_dir: str, folders: Iterable[str]) -> None:
    with open(os.path.join(state_dir, _RECORD), "wb") as file:
        file.writelines(os.fsencode(folder) + b"\n" for folder in folders)


def remove_recorded(state_dir: str) -> set[int]:
    """Kill all that is in a daemon's cgroups and remove them. Returns the pids that it killed."""
    try:
        with open(path := os.path.join(state_dir, _RECORD), "rb") as file:
            roots = [os.fsdecode(line[:-1]) for line in file if line.endswith(b"\n")]
    except (FileNotFoundError, NotADirectoryError):
        return set()
    killed = _remove_trees(roots)
    if not any(map(os.path.exists, roots)):  # Otherwise the record stays for the next attempt.
        with suppress(FileNotFoundError):
            os.unlink(path)
    return killed


def own_name(base: str) -> str:
    """The name of this daemon's cgroup."""
    return f"{base}.roost-{os.getpid()}"


def remove_made_by(pids: Iterable[int]) -> None:
    """Remove the cgroups of these daemons, which share this process's cgroup, when no record is left."""
    parents = [escape(cgroup.path.removesuffix(f"/{DAEMONS_CGROUP}")) for cgroup in own_cgroups()]
    _remove_trees([root for pid in pids for parent in parents for root in glob(f"{parent}/*.roost-{pid}")])


def _remove_trees(roots: list[str]) -> set[int]:
    killed: set[int] = set()
    deadline = time.monotonic() + REMOVAL_TIMEOUT_S
    while folders := [folder for root in roots for folder, _, _ in os.walk(root, topdown=False)]:
        for folder in folders:
            with suppress(OSError):
                killed.update(kill_members(folder))
        if not remove(folders):
            if time.monotonic() > deadline:
                return killed
            time.sleep(0.002)
    for root in roots:
        with suppress(OSError):
            _restore(os.path.dirname(root))
    return killed


def _restore(parent: str) -> None:
    """Once the last daemon's cgroup is gone, put the processes back in the cgroup that they came from."""
    with locked(parent):
        if [entry.name for entry in os.scandir(parent) if entry.is_dir()] == [DAEMONS_CGROUP]:
            for controller in read(parent, "cgroup.subtree_control").split():
                write(parent, "cgroup.subtree_control", f"-{controller}")
            move_members(leaf := f"{parent}/{DAEMONS_CGROUP}", parent)
            os.rmdir(leaf)
