"""The CPU time and memory that a job's processes have used."""

import os
import resource
from collections.abc import Iterable

from roost.protocol.messages.common import WireAd

from .process_tags import stat_fields

_TICKS_PER_S = os.sysconf("SC_CLK_TCK")
_PAGE_KIB = os.sysconf("SC_PAGE_SIZE") // 1024
_USER, _SYSTEM, _CHILDREN_USER, _CHILDREN_SYSTEM, _VIRTUAL_BYTES, _RESIDENT_PAGES = 11, 12, 13, 14, 20, 21
_MIN_RATE_INTERVAL_S = 0.5
MEMORY_USAGE = b"((ResidentSetSize + 1023) / 1024)"


class Usage:
    """Totals and peaks over a run's live and reaped processes. No figure but `cpus` ever goes down."""

    def __init__(self, now_s: float) -> None:
        self.user_s = self.system_s = 0.0
        self.resident_kib = self.image_kib = self._largest_kib = 0
        self.processes = 0
        self.cpus = 0.0
        """Cores in use between the last two samples."""
        self._reaped_user_s = self._reaped_system_s = 0.0
        self._rate_baseline = (now_s, 0.0)

    def sample(self, pids: Iterable[int], now_s: float, resident_kib: int | None = None) -> None:
        """Measure living processes. `resident_kib` replaces the sum of their resident sets."""
        rows = [fields for pid in pids if (fields := stat_fields(pid))]

        def total(*columns: int) -> int:
            return sum(int(row[column]) for row in rows for column in columns)

        self.processes = len(rows)
        self._count_cpu(
            total(_USER, _CHILDREN_USER) / _TICKS_PER_S, total(_SYSTEM, _CHILDREN_SYSTEM) / _TICKS_PER_S
        )
        if resident_kib is None:
            resident_kib = total(_RESIDENT_PAGES) * _PAGE_KIB
        self.resident_kib = max(self.resident_kib, resident_kib)
        self.image_kib = max(self.image_kib, total(_VIRTUAL_BYTES) // 1024)
        self._update_rate(now_s)

    def record(
        self, user_s: float, system_s: float, used_kib: int, peak_kib: int | None, now_s: float
    ) -> None:
        """Take a cgroup's figures. Its `peak_kib` includes the page cache, so it serves only as a ceiling."""
        self._count_cpu(user_s, system_s)
        largest_kib = self._largest_kib if peak_kib is None else min(self._largest_kib, peak_kib)
        self.resident_kib = max(self.resident_kib, used_kib, largest_kib)
        self._update_rate(now_s)

    def begin_tree(self) -> None:
        """A run that restarts from a checkpoint counts on from where its last tree ended."""
        self._reaped_user_s, self._reaped_system_s = self.user_s, self.system_s

    def add_reaped(self, used: resource.struct_rusage) -> None:
        self._reaped_user_s += used.ru_utime
        self._reaped_system_s += used.ru_stime
        self._count_cpu(0.0, 0.0)
        self.note_size(used)
        self.resident_kib = max(self.resident_kib, self._largest_kib)

    def note_size(self, used: resource.struct_rusage) -> None:
        """Remember a dead process's peak, which no sample may have seen."""
        # A child starts with the daemon's peak as its own, so only a higher peak is the job's.
        if used.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + 1024:
            self._largest_kib = max(self._largest_kib, used.ru_maxrss)

    def attributes(self) -> WireAd:
        usage: WireAd = {
            "RemoteUserCpu": round(self.user_s, 2),
            "RemoteSysCpu": round(self.system_s, 2),
            "CpusUsage": self.cpus,
            "ResidentSetSize": self.resident_kib,
            "MemoryUsage": MEMORY_USAGE,
        }
        if image_kib := max(self.image_kib, self.resident_kib):
            usage["ImageSize"] = image_kib
        return usage

    def _update_rate(self, now_s: float) -> None:
        since_s, used_s = self._rate_baseline
        if now_s - since_s >= _MIN_RATE_INTERVAL_S:
            self.cpus = round((self.user_s + self.system_s - used_s) / (now_s - since_s), 2)
            self._rate_baseline = (now_s, self.user_s + self.system_s)

    def _count_cpu(self, living_user_s: float, living_system_s: float) -> None:
        self.user_s = max(self.user_s, self._reaped_user_s + living_user_s)
        self.system_s = max(self.system_s, self._reaped_system_s + living_system_s)
