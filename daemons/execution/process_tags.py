"""Whose a process is, wherever it has moved in the process tree.

A job's processes inherit a tag in soft resource limits, which survive `setsid` and `env -i`. Its high half
names the daemon, and its low half the job. A site or a job may lower any one limit, so the tag goes into each
of three that has room for it. Linux ignores two of them, and as a real-time budget a tag is never reached.
"""

import os
import resource
import signal
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress

from roost.base.errors import UserError

_RLIMIT_RSS, _RLIMIT_LOCKS, _RLIMIT_RTTIME = 5, 10, 15
_TAG_LIMITS = {
    _RLIMIT_LOCKS: b"Max file locks",
    _RLIMIT_RSS: b"Max resident set",
    _RLIMIT_RTTIME: b"Max realtime timeout",
}
"""Each with its label in /proc/PID/limits."""
SWEEP_TIMEOUT_S = 5.0


def daemon_mark(state_dir: str) -> int:
    """The high half for the daemon that keeps its state in this folder: the same after a restart."""
    return zlib.crc32(os.fsencode(os.path.realpath(state_dir))) >> 2 | 1 << 30


def make_tag(mark: int, serial: int) -> int:
    return mark << 32 | serial % 2**32


def tag_limits() -> list[int]:
    """The limits in which this process can hand down a tag. Raises UserError if there is none."""
    if usable := [which for which in _TAG_LIMITS if resource.getrlimit(which)[1] == resource.RLIM_INFINITY]:
        return usable
    raise UserError(
        "The hard limits `ulimit -x`, `-m` and `-R` are all finite, so jobs' processes cannot be tracked.",
        hint="Have one of them set to unlimited: locks, rss or rttime in limits.conf or the service's unit.",
    )


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def tagged(mark: int, pids: Iterable[int]) -> dict[int, list[int]]:
    """Those of the pids that are one daemon's, zombies included, by tag."""
    found: dict[int, list[int]] = {}
    for pid in pids:
        for tag in _soft_limits(pid):
            if tag >> 32 == mark:
                found.setdefault(tag, []).append(pid)
                break
    return found


def _soft_limits(pid: int) -> list[int]:
    try:
        return [resource.prlimit(pid, which)[0] for which in _TAG_LIMITS]
    except ProcessLookupError:
        return []
    except PermissionError:
        return _foreign_soft_limits(pid)


def _foreign_soft_limits(pid: int) -> list[int]:
    """Root in a container may signal another user's process, but not ask the kernel for its limits."""
    if os.geteuid() == 0:
        with suppress(OSError, IndexError), open(f"/proc/{pid}/limits", "rb") as file:
            table = file.read()
            values = (table.partition(label)[2].split()[0] for label in _TAG_LIMITS.values())
            return [int(value) for value in values if value.isdigit()]
    return []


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
