"""CPU shares without cgroups: a job that keeps more threads running than it has cores is made nicer.

Its threads together then weigh about as much as one thread for each of its cores. On an idle machine it loses
nothing.
"""

import math
import os
from collections.abc import Mapping
from contextlib import suppress

from ..process_tags import stat_fields

CHECK_INTERVAL_S = 1.0
WEIGHT_RATIO, MAX_NICE = 1.25, 19
"""Each step of nice divides a thread's weight by this ratio. See sched(7)."""
_STATE, _NICE = 0, 16


class Renicer:
    """Watches one job. A nice value is inherited, and the job cannot lower it again."""

    def __init__(self, cpus: int) -> None:
        self._cpus = cpus
        self._running = 0
        self._next_check_at = 0.0

    def check(self, uids: Mapping[int, int], now_s: float) -> None:
        """`uids` has the owner of each of the job's processes."""
        if now_s < self._next_check_at:
            return
        self._next_check_at = now_s + CHECK_INTERVAL_S
        threads = [
            (tid, uid, row) for pid, uid in uids.items() for tid in _tids(pid) if (row := stat_fields(tid))
        ]
        before, self._running = self._running, sum(row[_STATE] == b"R" for _, _, row in threads)
        # One check may catch a burst, and one thread more is usual in a pipeline.
        if (running := min(before, self._running)) > self._cpus + 1:
            nice = min(round(math.log(running / self._cpus, WEIGHT_RATIO)), MAX_NICE)
            if owners := {tid: uid for tid, uid, row in threads if int(row[_NICE]) < nice}:
                with suppress(OSError):  # If no process can be made now, the next check tries again.
                    _renice(owners, nice)


def _tids(pid: int) -> list[int]:
    try:
        return list(map(int, os.listdir(f"/proc/{pid}/task")))
    except OSError:
        return []


def _renice(owners: Mapping[int, int], nice: int) -> None:
    """Root in a container may do this only as the owner, and a change of uid would reach all our threads."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        for tid, uid in owners.items():
            with suppress(OSError):
                os.seteuid(os.getuid())
                os.seteuid(uid)
                os.setpriority(os.PRIO_PROCESS, tid, nice)
    finally:
        os._exit(0)
