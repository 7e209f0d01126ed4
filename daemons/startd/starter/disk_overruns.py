"""Which job is to blame when the sandboxes' disk fills up: the one furthest beyond its slot's disk."""

import time

from .sandbox import Sandbox

BLAME_LASTS_S = 5.0
"""A job that was stopped has freed its space, but others may still fail of the writes that they lost."""


class DiskOverruns:
    def __init__(self) -> None:
        self.slot_kib: dict[Sandbox, float] = {}
        """The running jobs' sandboxes, each with its slot's disk."""
        self._blamed_kib = self._blamed_until = 0.0

    @property
    def blamed_kib(self) -> float:
        """The overrun of a job that has just filled the disk, or 0."""
        return self._blamed_kib if time.monotonic() < self._blamed_until else 0.0

    def blame(self, overrun_kib: float) -> None:
        self._blamed_kib = max(overrun_kib, self.blamed_kib)
        self._blamed_until = time.monotonic() + BLAME_LASTS_S

    async def largest_kib(self, besides: Sandbox) -> float:
        others = [(sandbox, kib) for sandbox, kib in self.slot_kib.items() if sandbox is not besides]
        return max([*[await sandbox.disk_kib() - kib for sandbox, kib in others], self.blamed_kib])
