"""The jobs and runs that ended lately. Each update asks only for what is new since the last.

A job's ad tells of its last run alone, so for one that ran more than once the schedd's attempts are fetched.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from heapq import nlargest
from itertools import islice
from typing import NamedTuple

from roost.classads import ClassAd
from roost.client.jobs.batches import BatchGroup
from roost.client.jobs.ids import id_of
from roost.client.pool import ALL_JOBS, Pool, Refused
from roost.jobs import attributes as attr
from roost.jobs.status import ACTIVE, Status
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId
from roost.protocol.messages.requests import Selection

from . import progress
from .job_fields import NAME_READS, START_READS, State, start_of, state_of, state_of_attempt

MAX_ENDED_JOBS = 2_000
MAX_RUNS = 2_000
MAX_RERUNS_LISTED = 500
MAX_JOBS_ASKED_AT_ONCE = 40
FIRST_PAGE_JOBS = 20

_ENDED_READS = (
    *progress.READS,
    *NAME_READS,
    *START_READS,
    *(attr.JOB_STATUS, "GlobalJobId", "LastRemoteHost", attr.ENTERED_CURRENT_STATUS),
)
_HAS_EARLIER_RUNS = f"NumJobStarts > ({' || '.join(f'JobStatus == {status:d}' for status in ACTIVE)} ? 1 : 0)"


class TimelineRun(NamedTuple):
    slot: str
    started: float
    ended: float
    state: State


Bar = tuple[str, int, str, float, float, State]
"""A job, its batch, and then the fields of a TimelineRun."""


class Timeline:
    """The recently ended jobs and runs, kept between snapshots."""

    def __init__(self) -> None:
        self.ended: deque[BatchGroup] = deque(maxlen=MAX_ENDED_JOBS)
        """The end of the history, oldest first."""
        self._runs: dict[JobId, list[TimelineRun]] = {}
        self._attempts_to_fetch: dict[JobId, None] = {}
        """Jobs whose attempts are yet to be fetched."""
        self._runs_known: dict[JobId, int] = {}
        """How many finished runs each queued job had at the last update."""

    def update(self, pool: Pool, queued: Iterable[BatchGroup]) -> None:
        for job in reversed(self._newly_ended(pool)):
            self._note_ended(job, pool.now)
        self._note_reruns(pool, queued)
        for job_id in list(islice(reversed(self._attempts_to_fetch), MAX_JOBS_ASKED_AT_ONCE)):
            with suppress(Refused):  # It has dropped out of the history.
                self._runs[job_id] = list(_attempts(pool, job_id))
            del self._attempts_to_fetch[job_id]
        self._attempts_to_fetch = dict.fromkeys(list(self._attempts_to_fetch)[-MAX_RUNS:])
        self._runs = dict(nlargest(MAX_RUNS, self._runs.items(), key=lambda each: _last_end(each[1])))

    @property
    def is_full(self) -> bool:
        """Whether there may be earlier runs than those that are known."""
        return len(self.ended) == MAX_ENDED_JOBS or sum(map(len, self._runs.values())) >= MAX_RUNS

    def runs(self, batch_of: Mapping[int, int]) -> list[Bar]:
        """The known runs, latest first."""
        runs = ((job, run) for job, runs in self._runs.items() for run in runs)
        latest = nlargest(MAX_RUNS, runs, key=lambda each: each[1].ended)
        return [(str(job), batch_of.get(job.cluster, job.cluster), *run) for job, run in latest]

    def _newly_ended(self, pool: Pool) -> list[ClassAd]:
        """Jobs that ended since the last update, latest first. After a gap, the older ones are forgotten."""
        known = self.ended[-1].ad.get("GlobalJobId") if self.ended else None
        for limit in (FIRST_PAGE_JOBS, MAX_ENDED_JOBS):
            ended: list[ClassAd] = []
            for job in pool.history(ALL_JOBS, _ENDED_READS, limit):
                if known and job.get("GlobalJobId") == known:
                    return ended
                ended.append(job)
            if len(ended) < limit:
                break
        if known:
            for record in (self.ended, self._runs, self._runs_known):
                record.clear()
        return ended

    def _note_ended(self, job: ClassAd, now: float) -> None:
        self.ended.append(BatchGroup.of_job(job))
        starts, slot = job.integer(attr.NUM_JOB_STARTS, now, 0), job.string("LastRemoteHost", now, "")
        if not (starts and slot):
            return
        if job.get(attr.JOB_STATUS) == Status.COMPLETED:
            ended = job.integer(attr.ENTERED_CURRENT_STATUS, now, 0)
            run = TimelineRun(slot, start_of(job, now) or ended, ended, state_of(job, now))
            self._runs.setdefault(id_of(job), [run])
        if starts > 1 or job.get(attr.JOB_STATUS) != Status.COMPLETED or id_of(job) in self._runs_known:
            self._attempts_to_fetch[id_of(job)] = None

    def _note_reruns(self, pool: Pool, queued: Iterable[BatchGroup]) -> None:
        """Find queued jobs with new finished runs. The summary limits the search to their clusters."""
        clusters = {
            JobId(group.first.cluster, WHOLE_CLUSTER)
            for group in queued
            if any(_finished_runs(group.ad, status, pool.now) > 0 for status in group.counts)
        }
        selection = Selection(list(clusters), constraint=_HAS_EARLIER_RUNS)
        jobs = (
            pool.jobs(selection, [attr.NUM_JOB_STARTS, attr.JOB_STATUS], MAX_RERUNS_LISTED)
            if clusters
            else ()
        )
        known = {id_of(job): _finished_runs(job, job[attr.JOB_STATUS], pool.now) for job in jobs}
        self._attempts_to_fetch |= {
            job: None for job, count in known.items() if self._runs_known.get(job) != count
        }
        self._runs_known = known


def _finished_runs(job: ClassAd, status: int, now: float) -> int:
    return job.integer(attr.NUM_JOB_STARTS, now, 0) - (status in ACTIVE)


def _attempts(pool: Pool, job_id: JobId) -> Iterator[TimelineRun]:
    explanation = pool.explain(job_id)
    job = ClassAd.from_wire(explanation.ad)
    for attempt in explanation.attempts:
        if attempt.slot:
            state = state_of_attempt(attempt, job, explanation.now)
            yield TimelineRun(attempt.slot, round(attempt.started, 1), round(attempt.ended, 1), state)


def _last_end(runs: list[TimelineRun]) -> float:
    return runs[-1].ended if runs else 0
