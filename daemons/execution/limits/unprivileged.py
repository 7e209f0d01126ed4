"""Limits without cgroups, as in a container: measuring often, nice values, `ulimit -u` and OOM scores.

A job can pass its limit until the next measurement. If the machine runs out of memory meanwhile, the scores
make the kernel choose the job that is furthest beyond its limit.
"""

import re
import signal
import time

from roost.protocol.messages.claims import ProcessExit

from ..process_tags import signal_all
from ..usage import Usage
from .entry import LimitEntry
from .interface import Breach, JobGroup, Limiter, Limits
from .proc_access import proportional_kib
from .renicing import Renicer

POLLING = "polling"
MAX_DIVISION_TIME_SHARE = 0.02
_KILLED_CHILD = 128 + signal.SIGKILL
"""The exit code of a shell whose command was killed."""
_STATUS = re.compile(rb"^(Uid|Gid|RssAnon|RssShmem|VmSwap|Threads):\s+(\d+)", re.M)


class Unprivileged(Limiter):
    check_interval_s = 0.05

    def __init__(self, total: Limits) -> None:
        self.means = {"memory": POLLING, "cpu": "nice", "processes": POLLING}
        self._max_account_processes = total.processes // 2

    def apply(self, limits: Limits, name: str) -> JobGroup:
        return _Group(limits, max(self._max_account_processes, limits.processes + 1))


class _Group(JobGroup):
    limits: Limits

    def __init__(self, limits: Limits, max_account_processes: int) -> None:
        self.limits = limits
        # The kernel counts all of an account's processes, so this only keeps some pids free for others.
        self.entry = LimitEntry(limits.oom_score_adj, max_account_processes=max_account_processes)
        self._memory_kib = self._shared_kib = self._threads = 0
        self._next_division_at = 0.0
        self._renicer = Renicer(limits.cpus)
        self._oom_kills = self._earlier_oom_kills = _machine_oom_kills()

    def measure(self, usage: Usage, tagged: list[int], now_s: float) -> None:
        rows = {pid: row for pid in tagged if (row := dict(_STATUS.findall(_read(f"/proc/{pid}/status"))))}
        self._threads = sum(int(row[b"Threads"]) for row in rows.values())
        if self._threads <= self.limits.processes:
            self._measure_memory(rows, now_s)
            self._renicer.check({pid: int(row[b"Uid"]) for pid, row in rows.items()}, now_s)
        usage.sample(tagged, now_s, self._memory_kib)

    def _measure_memory(self, rows: dict[int, dict[bytes, bytes]], now_s: float) -> None:
        """Forked processes share pages, and dividing those up is slow.

        So it takes a bounded share of the time, unless it has to confirm that the job is over its limit.
        """
        summed_kib = sum(map(_private_kib, rows.values()))
        if len(rows) <= 1:
            self._memory_kib, self._shared_kib = summed_kib, 0
        elif now_s >= self._next_division_at or self._is_over(summed_kib - self._shared_kib):
            began_s = time.thread_time()
            self._memory_kib = sum(_proportional_kib(pid, row) for pid, row in rows.items())
            self._shared_kib = summed_kib - self._memory_kib
            self._next_division_at = now_s + (time.thread_time() - began_s) / MAX_DIVISION_TIME_SHARE

    def _is_over(self, used_kib: int) -> bool:
        return self.limits.memory_mib is not None and used_kib > self.limits.memory_mib * 1024

    def breach(self, usage: Usage, ended: ProcessExit | None) -> Breach | None:
        if self._threads > self.limits.processes:
            return Breach.PROCESSES
        if self._is_over(self._memory_kib):
            return Breach.MEMORY
        # A process takes a while to die, so a kill since the last check but one counts.
        before = self._earlier_oom_kills
        self._earlier_oom_kills, self._oom_kills = self._oom_kills, _machine_oom_kills()
        was_killed = ended and ended.code == (signal.SIGKILL if ended.by_signal else _KILLED_CHILD)
        if was_killed and self._oom_kills > before:
            return Breach.MEMORY if self._is_over(usage.resident_kib) else Breach.MACHINE_MEMORY
        return None

    def kill(self, tagged: list[int]) -> None:
        signal_all(tagged, signal.SIGSTOP)  # Or each death would make room for another fork.
        signal_all(tagged, signal.SIGKILL)


def _private_kib(status: dict[bytes, bytes]) -> int:
    """A process's memory without the page cache. A zombie has none."""
    return sum(int(status.get(name, 0)) for name in (b"RssAnon", b"RssShmem", b"VmSwap"))


def _proportional_kib(pid: int, status: dict[bytes, bytes]) -> int:
    return _private_kib(status) if (kib := proportional_kib(pid)) is None else kib


def _machine_oom_kills() -> int:
    found = re.search(rb"^oom_kill (\d+)", _read("/proc/vmstat"), re.M)
    return int(found[1]) if found else 0


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""
