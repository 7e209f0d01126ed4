"""The changes of a job's status, each with its attributes and its event.

None of these touches a run. The `Reconciler` sees that a held or removed job still has one, and stops it.
"""

from collections.abc import Sequence
from functools import lru_cache

from roost.classads import ClassAd, Expr, portable
from roost.jobs import attributes as attr
from roost.jobs.clock_moves import set_date
from roost.jobs.events import build
from roost.jobs.file_transfer import is_spooled
from roost.jobs.hold_codes import HoldCode
from roost.jobs.policy import Verdict
from roost.jobs.status import ENDED_MARK, Status
from roost.protocol.messages.common import Failure

from ..settings import ScheddSettings
from ..step import ScheddStep
from ..storage.job_usage import job_usage
from ..storage.user_log import UserLogs
from .job import Job
from .job_queue import JobQueue

MAX_REASON_CHARACTERS = 4000
HOLD_ATTRIBUTES = (attr.HOLD_REASON, attr.HOLD_REASON_CODE, attr.HOLD_REASON_SUBCODE)

# By lower-case name, the Last* attribute that keeps a value once it no longer applies.
_LAST_HOLD_NAMES = {name.lower(): f"Last{name}" for name in HOLD_ATTRIBUTES}
_LAST_RELEASE_NAMES = {"releasereason": "LastReleaseReason"}


class Lifecycle:
    """Holds, releases, removes, completes and requeues jobs."""

    def __init__(
        self, settings: ScheddSettings, step: ScheddStep, queue: JobQueue, user_logs: UserLogs
    ) -> None:
        self._settings = settings
        self._step = step
        self._queue = queue
        self._user_logs = user_logs

    def hold(self, jobs: Sequence[Job], why: Failure) -> None:
        values = (why.reason[:MAX_REASON_CHARACTERS], why.code, why.subcode)
        self._enter(jobs, Status.HELD, dict(zip(HOLD_ATTRIBUTES, values, strict=True)), _LAST_RELEASE_NAMES)
        for job in jobs:
            count_hold(job.ad, why.code, self._step.now)
        self._user_logs.record_alike(jobs, build.held)

    def release(self, jobs: Sequence[Job], reason: str) -> None:
        self._enter(jobs, Status.IDLE, {"ReleaseReason": reason[:MAX_REASON_CHARACTERS]}, _LAST_HOLD_NAMES)
        self._user_logs.record_alike(jobs, build.released)

    def release_spooled(self, jobs: Sequence[Job]) -> None:
        """Release those of the jobs that waited for their inputs, and have them."""
        waiting = (
            job
            for job in jobs
            if job.status is Status.HELD and job.ad.get(attr.HOLD_REASON_CODE) == HoldCode.SPOOLING_INPUT
        )
        if spooled := [job for job in waiting if is_spooled(job.ad)]:
            self.release(spooled, "Data files spooled")

    def remove(self, jobs: Sequence[Job], reason: str) -> None:
        """Mark jobs as removed. `mark_ended` logs the event, once nothing of the job runs."""
        self._enter(jobs, Status.REMOVED, {"RemoveReason": reason[:MAX_REASON_CHARACTERS]}, _LAST_HOLD_NAMES)

    def complete(self, job: Job, at: float) -> None:
        set_date(job.ad, "CompletionDate", at)
        self._queue.set_status(job, Status.COMPLETED, at)

    def complete_unrun(self, job: Job) -> None:
        """Complete a noop_job with the exit code or signal that it asks for."""
        now = self._step.now
        if signal := job.ad.integer("NoopJobExitSignal", now, 0):
            job.ad.update({attr.EXIT_BY_SIGNAL: True, attr.EXIT_SIGNAL: signal})
        else:
            job.ad.update(
                {attr.EXIT_BY_SIGNAL: False, attr.EXIT_CODE: job.ad.integer("NoopJobExitCode", now, 0)}
            )
        self.complete(job, now)

    def skip(self, job: Job) -> None:
        """Complete a job whose outputs are up to date."""
        job.ad.update({attr.EXIT_BY_SIGNAL: False, attr.EXIT_CODE: 0})
        self._user_logs.record(job, build.dataflow_skipped)
        self.complete(job, self._step.now)

    def requeue(self, job: Job) -> None:
        self._queue.set_status(job, Status.IDLE, self._step.now)

    def mark_ended(self, job: Job) -> None:
        """Record the one terminal event, and add the job to the usage totals."""
        job.ad[ENDED_MARK] = int(self._step.now)
        if self._settings.keeps_reports:
            self._queue.pending.usage.append(job_usage(job.ad, job.attempts))
        if job.status is Status.COMPLETED:
            self._user_logs.record(job, build.terminated, job.last_run)
        else:
            self._user_logs.record(job, build.aborted)
        self._queue.save([job])

    def apply(self, job: Job, verdict: Verdict, ended_at: float | None = None) -> None:
        job.ad.update(verdict.changes)
        match verdict.action:
            case "complete":
                self.complete(job, ended_at or self._step.now)
            case "hold":
                self.hold([job], Failure(verdict.reason, verdict.code, verdict.subcode))
            case "release":
                self.release([job], verdict.reason)
            case "remove":
                self.remove([job], verdict.reason)
            case "requeue" | "vacate":
                self.requeue(job)

    def _enter(
        self, jobs: Sequence[Job], status: Status, values: dict[str, object], outdated: dict[str, str]
    ) -> None:
        changes = dict(ClassAd(values).items())  # Converted once, for all the jobs.
        for job in jobs:
            ad = job.ad
            for key, name in outdated.items():
                if key in ad.attrs:
                    ad[name] = ad.pop(key)
            ad.update(changes)
            self._queue.set_status(job, status, self._step.now)


def count_hold(job: ClassAd, code: int, now: float) -> None:
    job["NumHolds"] = min(job.integer("NumHolds", now, 0), 2**62) + 1
    job["NumHoldsByReason"] = with_one_more(job.lookup("numholdsbyreason"), code)


@lru_cache(maxsize=64)
def with_one_more(earlier: object, code: int) -> Expr:
    """Return counts by reason with one more for `code`. Cached, as a whole cluster is often held at once."""
    value = earlier.evaluate(None, None, 0) if isinstance(earlier, Expr) else None
    counts = value.flattened() if isinstance(value, ClassAd) else ClassAd()
    name = HoldCode.name_of(code)
    counts[name] = min(counts.integer(name, 0, 0), 2**62) + 1
    return Expr.of(portable(counts))
