"""Whose a process is, wherever it has moved in the process tree.

A job's processes inherit a tag in their soft RLIMIT_LOCKS, which Linux does not use and which survives
`setsid` and `env -i`. Its high half names the daemon, and its low half the job.
"""

import os
import resource
import signal
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress

RLIMIT_LOCKS = 10
SWEEP_TIMEOUT_S = 5.0


def daemon_mark(state_dir: str) -> int:
    """The high half for the daemon that keeps its state in this folder: the same after a restart."""
    return zlib.crc32(os.fsencode(os.path.realpath(state_dir))) >> 2 | 1 << 30


def make_tag(mark: int, serial: int) -> int:
    return mark << 32 | serial % 2**32


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def tagged(mark: int, pids: Iterable[int]) -> dict[int, list[int]]:
    """Those of the pids that are one daemon's, zombies included, by tag."""
    found: dict[int, list[int]] = {}
    for pid in pids:
        try:
            tag = resource.prlimit(pid, RLIMIT_LOCKS)[0]
        except ProcessLookupError:
            continue
        except PermissionError:
            tag = _foreign_tag(pid)
        if tag >> 32 == mark:
            found.setdefault(tag, []).append(pid)
    return found


def _foreign_tag(pid: int) -> int:
    """Root in a container may signal another user's process, but not ask the kernel for its limits."""
    if os.geteuid() == 0:
        with suppress(OSError, ValueError, IndexError), open(f"/proc/{pid}/limits", "rb") as limits:
            return int(limits.read().partition(b"Max file locks")[2].split()[0])
    return 0


def signal_all(pids: Iterable[int], number: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def stat_fields(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat from the third, the state, on. Empty if the process is gone."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as stat:
            return stat.read(4096).rpartition(b") ")[2].split()
    except OSError:
        return []


def sweep(state_dir: str) -> int:
    """Kill all that a dead daemon's jobs left, wait until they are dead, and say how many there were."""
    mark, deadline = daemon_mark(state_dir), time.monotonic() + SWEEP_TIMEOUT_S
    killed: set[int] = set()
    while time.monotonic() < deadline:
        pids = [pid for pids in tagged(mark, all_pids()).values() for pid in pids]
        signal_all(pids, signal.SIGKILL)
        if not (living := [pid for pid in pids if stat_fields(pid)[:1] not in ([], [b"Z"])]):
            break
        killed.update(living)
        time.sleep(0.002)
    return len(killed)
