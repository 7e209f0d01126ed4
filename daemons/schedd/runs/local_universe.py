"""Starting the jobs that run beside the schedd: the local and scheduler universes."""

from bisect import bisect_left, insort
from heapq import merge
from typing import NamedTuple

from roost.classads import ClassAd, is_true
from roost.jobs.status import Universe
from roost.matching.priority import priority_of
from roost.protocol.messages.common import JobId

from ..effects import SpawnLocal
from ..eligibility.throttles import Throttles
from ..phases import RunPhase
from ..queue.dag_cleanup import CLEANUP_RUNS
from ..queue.job import Job, Run
from ..settings import ScheddSettings
from ..step import ScheddStep
from ..storage.records import RunRecord
from .runs import Runs

RETRY_S = 1.0
MAX_REFUSALS = 200
"""Past this many jobs that may not start, later ones of the same owner and universe are skipped."""
MAX_STARTS_PER_STEP = 50


class _Entry(NamedTuple):
    """A ready job. These sort in the order of starting: highest priority first, then oldest."""

    negated_priority: int
    id: JobId
    job: Job


class LocalJobs:
    """Starts ready local and scheduler universe jobs, in order of priority."""

    def __init__(self, step: ScheddStep, settings: ScheddSettings, throttles: Throttles, runs: Runs) -> None:
        self._step = step
        self._settings = settings
        self._throttles = throttles
        self._runs = runs
        self._running: dict[Job, None] = {}
        self._ready: dict[tuple[str, object], list[_Entry]] = {}
        """The ready jobs by owner and universe, so that refused ones delay only their own kind."""
        self._entries: dict[Job, _Entry] = {}

    @property
    def has_ready(self) -> bool:
        return bool(self._ready)

    def offer(self, job: Job) -> None:
        self.withdraw(job)
        entry = self._entries[job] = _Entry(-priority_of(job.ad, self._step.now), job.id, job)
        insort(self._ready.setdefault(_ready_key(job), []), entry)

    def withdraw(self, job: Job) -> None:
        if entry := self._entries.pop(job, None):
            entries = self._ready[_ready_key(job)]
            del entries[bisect_left(entries, entry)]
            if not entries:
                del self._ready[_ready_key(job)]

    def counts(self) -> dict[str, int]:
        self._running = {job: None for job in self._running if job.run}
        local = sum(job.ad.lookup("jobuniverse") == Universe.LOCAL for job in self._running)
        return {"TotalLocalJobsRunning": local, "TotalSchedulerJobsRunning": len(self._running) - local}

    def may_start(self, job: Job, schedd: ClassAd) -> bool:
        """Whether policy lets the job start. Undefined Requirements pass, as they ask about a slot."""
        settings, now = self._settings, self._step.now
        is_local = job.ad.lookup("jobuniverse") == Universe.LOCAL
        rule = settings.start_local if is_local else settings.start_scheduler
        is_allowed = is_true(rule.evaluate(schedd, job.ad, now)) and not self.is_owner_at_limit(job)
        return is_allowed and job.ad.boolean("Requirements", now, True, schedd)

    def is_owner_at_limit(self, job: Job) -> bool:
        limit, key = self._settings.max_scheduler_jobs_per_owner, _ready_key(job)
        if limit < 0 or key[1] != Universe.SCHEDULER:
            return False
        return sum(bool(each.run) and _ready_key(each) == key for each in self._running) >= limit

    def start(self) -> None:
        schedd, started = ClassAd(self.counts()), 0
        for _, _, job in merge(*(entries[:MAX_REFUSALS] for entries in self._ready.values())):
            if started == MAX_STARTS_PER_STEP:
                return
            if self._throttles.capacity(job.queue_name, on_machine=False) and self.may_start(job, schedd):
                self._spawn(job)
                schedd, started = ClassAd(self.counts()), started + 1

    def start_cleanup(self, job: Job) -> None:
        """Run a removed DAG's job, whatever the throttles say, for as long as it would have to vacate."""
        job.add(CLEANUP_RUNS, 1)
        # A signal would kill a process that is still starting. DAGMan reads its JobStatus instead.
        self._runs.stop_without_signal(self._spawn(job))

    def _spawn(self, job: Job) -> Run:
        self.withdraw(job)
        job.last_attempt += 1
        run = self._runs.add(job, RunRecord(None), None)
        self._runs.enter(run, RunPhase.SENT)
        self._runs.begin(run, {}, self._step.now)
        self._running[job] = None
        self._step.do(SpawnLocal(run.id, run.ad(), job.cluster.host))
        return run


def _ready_key(job: Job) -> tuple[str, object]:
    return job.cluster.owner, job.ad.lookup("jobuniverse")
