"""Late materialization: under max_materialize or max_idle, jobs stay dormant until the queue has space."""

from collections import deque
from collections.abc import Callable

from roost.jobs.events import build
from roost.jobs.status import MATERIALIZE_LIMITS
from roost.protocol.addresses import contact

from ..settings import ScheddSettings
from ..step import ScheddStep
from ..storage.user_log import UserLogs
from .job import Cluster, Job
from .job_queue import JobQueue

_PAUSE_MODE, _REMOVED = "JobMaterializePaused", 3
"""HTCondor's mark of a removed factory. Each remaining job has it, because any of them may leave last."""


class JobFactory:
    """Puts new jobs in the queue, at once or as their cluster's limits allow."""

    def __init__(
        self, step: ScheddStep, settings: ScheddSettings, queue: JobQueue, user_logs: UserLogs
    ) -> None:
        self._step = step
        self._host = contact(settings.machine)
        self._queue = queue
        self._user_logs = user_logs

    def enter(self, jobs: list[Job]) -> None:
        """Put jobs of one cluster in the queue, with their submit events."""
        for job in jobs:
            self._queue.add(job)
        self._queue.save(jobs)
        self._user_logs.record_alike(jobs, build.submitted, self._host)

    def open(self, cluster: Cluster, jobs: list[Job]) -> None:
        """Add a cluster's jobs as dormant, and materialize the first ones."""
        for job in jobs:
            self._queue.add_dormant(job)
        self._queue.save(jobs)
        self._user_logs.record(jobs[0], lambda _, now: build.cluster_submitted(cluster.id, now, self._host))
        self.materialize(cluster)

    def materialize(self, cluster: Cluster) -> None:
        if not cluster.dormant:
            return
        ad, now = cluster.dormant[0].ad, self._step.now
        max_materialized, max_idle = (
            max(1, ad.integer(name, now, cluster.size)) for name in MATERIALIZE_LIMITS
        )
        count = min(max_materialized - len(cluster.jobs), max_idle - cluster.waiting, len(cluster.dormant))
        if count > 0:
            self._queue.dormant_totals[cluster.owner] -= count
            self.enter([cluster.dormant.popleft() for _ in range(count)])

    def discard(self, cluster: Cluster, is_unwanted: Callable[[Job], bool]) -> None:
        if cluster.dormant:
            verdicts = [(job, is_unwanted(job)) for job in cluster.dormant]
            cluster.dormant = deque(job for job, unwanted in verdicts if not unwanted)
            for job in (job for job, unwanted in verdicts if unwanted):
                self._queue.discard(job)
            if len(cluster.dormant) < len(verdicts):
                for job in cluster.members():
                    job.ad[_PAUSE_MODE] = _REMOVED
                self._queue.save(cluster.members())

    def close(self, cluster: Cluster, last: Job) -> None:
        """Log the cluster's removal: "Complete" if every job was materialized, however the jobs ended."""
        complete = last.ad.get(_PAUSE_MODE) != _REMOVED
        self._user_logs.record(
            last, lambda _, now: build.cluster_removed(cluster.id, now, cluster.size, 0, complete)
        )
