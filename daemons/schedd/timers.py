"""Jobs to be looked at again at a time on the pool's clock."""

from heapq import heapify, heappop, heappush

from ...protocol.core import NEVER
from ...protocol.message import JobId
from .job import Job
from .queue import JobQueue


class Timers:
    """Keeps only each job's earliest time: its review then asks again for whatever is still ahead."""

    def __init__(self, queue: JobQueue) -> None:
        self._queue = queue
        self._due: dict[JobId, float] = {}
        self._heap: list[tuple[float, JobId]] = []

    @property
    def next_at(self) -> float:
        return self._heap[0][0] if self._heap else NEVER

    def review_at(self, moment: float, job: Job) -> None:
        if moment < self._due.get(job.id, NEVER):
            self._due[job.id] = moment
            heappush(self._heap, (moment, job.id))

    def cancel(self, job: Job) -> None:
        if self._due.pop(job.id, None) is not None and len(self._heap) > 2 * len(self._due):
            self._heap = [(moment, job_id) for job_id, moment in self._due.items()]
            heapify(self._heap)

    def fire(self, now: float) -> None:
        while self._heap and self._heap[0][0] <= now:
            moment, job_id = heappop(self._heap)
            if self._due.get(job_id) == moment:
                del self._due[job_id]
                self._queue.review(filter(None, [self._queue.get(job_id)]))
