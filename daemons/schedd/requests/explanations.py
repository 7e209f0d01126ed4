"""The schedd's answers to `roost why` and `roost queues`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from msgspec import structs

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.jobs.status import Status
from roost.jobs.times import DAY_S
from roost.protocol.messages import requests
from roost.protocol.messages.common import WHOLE_CLUSTER, Failure, JobId

from ..claims.autoclusters import Autoclusters
from ..eligibility import back_off
from ..eligibility.start_conditions import StartConditions
from ..eligibility.throttles import Throttles, local_time
from ..queue.job import Job, Run
from ..queue.job_queue import JobQueue
from ..runs.local_universe import LocalJobs
from ..settings import ScheddSettings
from ..step import ScheddStep
from ..storage.history import History
from .queries import with_ads
from .selector import MaySee, Selector

MAX_JOBS_TABULATED = 20_000


@dataclass(eq=False, repr=False)
class Explanations:
    """Explains why a job waits, with the same checks that keep it from being offered."""

    _step: ScheddStep
    _settings: ScheddSettings
    _queue: JobQueue
    _history: History
    _autoclusters: Autoclusters
    _start_conditions: StartConditions
    _throttles: Throttles
    _local: LocalJobs

    def explain(self, job_id: JobId, may_see: MaySee) -> requests.Explanation:
        selection, now, name = requests.Selection([job_id]), self._step.now, self._settings.name
        selector = Selector(selection, may_see)
        if job := next(self._queue.scan(selector), None):
            attempts = _shown(job.attempts, may_see(job.cluster.owner))
            wire = selector.view(job.ad, job.cluster.owner).flattened().to_wire()
            explanation = requests.Explanation(wire, True, now, attempts, schedd=name)
            if job.status is Status.IDLE and not job.run:
                explanation.waits = self._waits(job)
                explanation.request = job.offer.id if job.offer else None
                explanation.ahead = self._autoclusters.ahead_of(job)
            elif job.status is Status.IDLE and job.run:
                explanation.waits = [_wait_for_last_run(job.run)]
            return explanation
        for entry, ad in with_ads(self._history.entries(selection, None, False)):
            attempts = _shown(entry.job.attempts, may_see(entry.cluster.owner))
            wire = selector.view(ad, entry.cluster.owner).flattened().to_wire()
            return requests.Explanation(wire, False, now, attempts, schedd=name)
        cluster = self._queue.clusters.get(job_id.cluster)
        if cluster and cluster.factory and cluster.awaits(job_id.proc):
            paused = cluster.factory.record.pause_reason if may_see(cluster.owner) else ""
            cause = (
                f"its factory is paused. {paused}" if paused else "max_materialize or max_idle holds it back."
            )
            raise UserError(f"Job {job_id} is not in the queue yet: {cause}")
        raise UserError(f"Job {job_id} is in neither the queue nor the history.", hint="See `condor_q`.")

    def attempts(self, number: int, may_see: MaySee) -> requests.Attempts:
        selection = requests.Selection([JobId(number, WHOLE_CLUSTER)])
        named = self._queue.scan(Selector(selection, may_see))
        queued = ((job.id, job.cluster.owner, job.attempts) for job in named)
        entries = self._history.entries(selection, None, False)
        gone = ((entry.id, entry.cluster.owner, entry.job.attempts) for entry in entries)
        tried = (found for jobs in (queued, gone) for found in jobs if found[2])
        return requests.Attempts(
            {
                job.proc: _shown(attempts, may_see(owner))
                for job, owner, attempts in islice(tried, MAX_JOBS_TABULATED)
            }
        )

    def queues(self) -> requests.QueueList:
        now, queues = self._step.now, self._settings.queues
        counts: dict[str, Counter[int]] = {queue.name: Counter() for queue in queues}
        for job in self._queue if queues else ():
            if job.queue_name in counts:
                counts[job.queue_name][job.status] += 1
        states = [
            requests.QueueState(
                queue.name,
                dict(counts[queue.name]),
                queue is queues.default,
                queue.name.lower() in self._throttles.paused,
                queue.dispatch.is_open(now),
                queue.dispatch.next_change(now),
                list(queue.dispatch.open_spans(now - DAY_S, now + 7 * DAY_S)),
                list(queue.routes_to),
            )
            for queue in queues
        ]
        return requests.QueueList(states, now, self._settings.timezone)

    def _waits(self, job: Job) -> list[requests.WaitReason]:
        start_conditions = self._start_conditions.waits(job)
        waits = [] if isinstance(start_conditions, Failure) else start_conditions
        waits += self._throttles.waits(job.queue_name, not job.is_local)
        if job.is_local and not self._local.may_start(job, ClassAd(self._local.counts())):
            causes = "START_LOCAL_UNIVERSE, START_SCHEDULER_UNIVERSE or its own requirements"
            if self._local.is_owner_at_limit(job):
                causes = "MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER"
            waits.append(requests.WaitReason("local_limit", f"it is kept back by {causes}"))
        for machine, steady in back_off.avoided_until(job, self._step).items():
            if machine:
                until = self._step.to_pool(steady)
                text = f"it ended at once on {machine}, and stays off that machine until {local_time(until)}"
                waits.append(requests.WaitReason("back_off", text, until))
        return waits


def _wait_for_last_run(run: Run) -> requests.WaitReason:
    """A job that was held and then released is idle while its run is still being stopped."""
    if run.claim and not run.claim.node.is_synced:
        lease = f"its lease of {run.record.lease_s:g} s"
        return requests.WaitReason(
            "node", f"its last run is on {run.machine}, which is silent, and waits out {lease}"
        )
    return requests.WaitReason("node", "its last run is being stopped")


def _shown(attempts: Iterable[requests.Attempt], in_full: bool) -> list[requests.Attempt]:
    if in_full:
        return list(attempts)
    return [structs.replace(attempt, stderr_tail="", left_behind=[]) for attempt in attempts]
