"""The jobs of a cluster that have not entered the queue.

Jobs enter in order of id. The next ones are *dormant*: made, checked and stored, and seen by nobody. Those
after them are *unmade*: only their rows are stored, in the cluster's recipe.
"""

import math
from bisect import bisect_left
from collections import Counter, deque
from typing import TYPE_CHECKING

from roost.jobs.status import FactoryMode, Status

from ..storage.records import FactoryRecord

if TYPE_CHECKING:
    from .job import Job


class Factory:
    """A cluster with max_materialize or max_idle has one for good, and a large one until its jobs are in."""

    __slots__ = ("counts", "dormant", "has_failed", "is_making", "record", "size")

    def __init__(self, size: int, record: FactoryRecord) -> None:
        self.size = size
        self.record = record
        self.dormant: deque[Job] = deque()
        self.counts = Counter[Status]()
        """The cluster's jobs in the queue, by status."""
        self.is_making = False
        self.has_failed = False
        """Whether the first unmade job could not be made. It is tried again when its turn comes."""

    @property
    def has_more(self) -> bool:
        return bool(self.dormant or self.record.unmade)

    @property
    def first_unmade(self) -> int:
        return self.size - self.record.unmade

    @property
    def next_row(self) -> int:
        """How many rows the jobs that have entered came from."""
        return math.ceil(self.record.next_proc / self.record.jobs_per_row) if self.record.jobs_per_row else 0

    @property
    def mode(self) -> FactoryMode:
        """The state that users see."""
        if self.record.is_removed:
            return FactoryMode.REMOVED
        if not self.has_more:
            return FactoryMode.DONE
        return FactoryMode.HELD if self.record.pause_reason else FactoryMode.RUNNING

    def find(self, proc: int) -> "Job | None":
        """The dormant job with this ProcId."""
        place = bisect_left(self.dormant, proc, key=lambda job: job.id.proc)
        return (
            self.dormant[place] if place < len(self.dormant) and self.dormant[place].id.proc == proc else None
        )

    def awaits(self, proc: int) -> bool:
        """Whether this job is still to enter the queue."""
        return self.first_unmade <= proc < self.size or self.find(proc) is not None
