"""Tags that tell which job a process belongs to, wherever it has moved in the process tree.

A job's processes inherit a tag in soft resource limits, which survive `setsid` and `env -i`. Its high half
(the prefix) names the daemon, and its low half the job. A site or a job may lower any one limit, so the tag
goes into each of three whose hard limit allows it. Linux ignores two of them, and as a real-time budget a tag
is never reached.
"""

import os
import resource
import signal
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress

from roost.base.errors import UserError

from .limits.cgroups import remove_recorded

NO_TAG = 0
_PARENT, _SESSION = 1, 3
_RLIMIT_RSS, _RLIMIT_LOCKS, _RLIMIT_RTTIME = 5, 10, 15
_TAG_LIMITS = {
    _RLIMIT_LOCKS: b"Max file locks",
    _RLIMIT_RSS: b"Max resident set",
    _RLIMIT_RTTIME: b"Max realtime timeout",
}
"""The limits that carry a tag, each with its label in /proc/PID/limits."""
KILL_LEFTOVERS_TIMEOUT_S = 5.0


def tag_prefix(state_dir: str) -> int:
    """The high half of the tags of the daemon with this state folder. It is the same after a restart."""
    return zlib.crc32(os.fsencode(os.path.realpath(state_dir))) >> 2 | 1 << 30


def make_tag(prefix: int, serial: int) -> int:
    return prefix << 32 | serial % 2**32


def tag_limits() -> list[int]:
    """The limits in which this process can pass on a tag. Raises UserError if there is none."""
    if usable := [which for which in _TAG_LIMITS if resource.getrlimit(which)[1] == resource.RLIM_INFINITY]:
        return usable
    raise UserError(
        "The hard limits `ulimit -x`, `-m` and `-R` are all finite, so jobs' processes cannot be tracked.",
        hint="Have one of them set to unlimited: locks, rss or rttime in limits.conf or the service's unit.",
    )


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def pids_by_tag(prefix: int, pids: Iterable[int]) -> dict[int, list[int]]:
    """Group by tag those pids, zombies included, whose tag has this prefix."""
    found: dict[int, list[int]] = {}
    for pid in pids:
        for tag in _soft_limits(pid):
            if tag >> 32 == prefix:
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
    """Read the limits from /proc: root in a container may signal any process, but not call prlimit on it."""
    if os.geteuid() == 0:
        with suppress(OSError, IndexError), open(f"/proc/{pid}/limits", "rb") as file:
            table = file.read()
            values = (table.partition(label)[2].split()[0] for label in _TAG_LIMITS.values())
            return [int(value) for value in values if value.isdigit()]
    return []


def pids_by_ancestry(prefix: int) -> dict[int, list[int]]:
    """As `pids_by_tag` for all pids, but a process that has dropped its tag counts with its parent.

    If that is this daemon, and the process is in another session, it is an orphan and is listed under NO_TAG.
    """
    stats = {pid: fields for pid in all_pids() if (fields := stat_fields(pid))}
    children: dict[int, list[int]] = {}
    for pid, fields in stats.items():
        children.setdefault(int(fields[_PARENT]), []).append(pid)
    found: dict[int, list[int]] = {}
    own_session = os.getsid(0)
    for child in children.get(os.getpid(), ()):
        if (tag := next(iter(pids_by_tag(prefix, [child])), NO_TAG)) or int(
            stats[child][_SESSION]
        ) != own_session:
            family = [child]
            for pid in family:
                family += children.pop(pid, ())
            found.setdefault(tag, []).extend(family)
    return found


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


def real_uid(pid: int) -> int | None:
    """None if the process is gone."""
    with suppress(OSError, IndexError), open(f"/proc/{pid}/status", "rb") as status:
        return int(status.read().partition(b"\nUid:")[2].split()[0])
    return None


def kill_leftovers(state_dir: str) -> int:
    """Kill all that a dead daemon's jobs left, wait until they are dead, and return how many there were."""
    prefix, deadline = tag_prefix(state_dir), time.monotonic() + KILL_LEFTOVERS_TIMEOUT_S
    killed = remove_recorded(state_dir)
    while time.monotonic() < deadline:
        pids = [pid for pids in pids_by_tag(prefix, all_pids()).values() for pid in pids]
        signal_all(pids, signal.SIGKILL)
        if not (alive := [pid for pid in pids if stat_fields(pid)[:1] not in ([], [b"Z"])]):
            break
        killed.update(alive)
        time.sleep(0.002)
    return len(killed)
