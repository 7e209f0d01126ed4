"""How a job's first process puts itself under the job's limits."""

import resource
from contextlib import suppress
from typing import NamedTuple

from .cgroups import read, write


class LimitEntry(NamedTuple):
    """It is plain data, so that it can be sent to the spawner."""

    oom_score_adj: int
    cgroup_files: tuple[tuple[str, str], ...] = ()
    """For each cgroup, its folder and the file through which a process joins it."""
    max_account_processes: int | None = None

    def enter(self) -> None:
        """Call it before giving up root."""
        for folder, name in self.cgroup_files:
            write(folder, name, 0)
        if limit := self.max_account_processes:
            soft, _ = resource.getrlimit(resource.RLIMIT_NPROC)
            limit = limit if soft < 0 else min(soft, limit)
            resource.setrlimit(resource.RLIMIT_NPROC, (limit, limit))
        with suppress(OSError):
            # Lowering the score takes a privilege.
            if self.oom_score_adj > int(read("/proc/self", "oom_score_adj") or 0):
                write("/proc/self", "oom_score_adj", self.oom_score_adj)
