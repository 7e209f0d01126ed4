"""The jobs that a DAG has in the queue, by cluster, with running totals."""

from collections.abc import Iterable

from roost.jobs.dag.nodes_log import NodeJobs
from roost.jobs.events import JobEvent

from .states import NodeProgress


class QueuedJobs:
    """A DAG's queued jobs. `idle` includes `held`; `submitted` and `succeeded` count all attempts' jobs."""

    def __init__(self) -> None:
        self.idle = self.running = self.held = 0
        self.submitted = self.succeeded = 0
        self._watched: dict[int, tuple[NodeProgress, NodeJobs]] = {}

    def count_earlier(self, clusters: Iterable[NodeJobs]) -> None:
        for jobs in clusters:
            self.submitted += jobs.size * jobs.is_known
            self._count_ended(jobs, 1)

    def watch(self, progress: NodeProgress, jobs: NodeJobs) -> None:
        self._watched[jobs.cluster] = progress, jobs
        self._count_queued(jobs, 1)

    def forget(self, jobs: NodeJobs) -> None:
        if self._watched.pop(jobs.cluster, None):
            self._count_queued(jobs, -1)

    def apply(self, event: JobEvent) -> NodeProgress | None:
        """Apply a job event. Returns its node, or None if the event is a repeat or is of no tracked job."""
        if event.cluster not in self._watched:
            return None
        progress, jobs = self._watched[event.cluster]
        self._count_queued(jobs, -1)
        self._count_ended(jobs, -1)
        is_new = jobs.apply(event)
        self._count_queued(jobs, 1)
        self._count_ended(jobs, 1)
        return progress if is_new else None

    def _count_queued(self, jobs: NodeJobs, sign: int) -> None:
        self.idle += sign * jobs.idle
        self.running += sign * len(jobs.running)
        self.held += sign * len(jobs.held)

    def _count_ended(self, jobs: NodeJobs, sign: int) -> None:
        self.succeeded += sign * (len(jobs.exits) - jobs.failures)
