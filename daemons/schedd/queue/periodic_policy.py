"""Running periodic policy on just the jobs that it could affect.

A job whose policy reads only its own ad is checked when that changes. One whose policy reads the time is
swept, a slice in each step, and the pause between sweeps stretches with the work that they take.
"""

from roost.classads import spent
from roost.jobs import attributes as attr
from roost.jobs.hold_codes import HoldCode
from roost.jobs.policy import CheckFrequency
from roost.jobs.status import ACTIVE, FINAL, Status
from roost.protocol.core import NEVER

from ..phases import RunPhase
from ..runs.runs import Runs
from ..settings import ScheddSettings
from ..step import ScheddStep
from .job import Job, Run
from .job_queue import JobQueue
from .lifecycle import Lifecycle

SLICE_COST = 200_000
COST_PER_JOB = 30
COST_PER_SECOND = 300_000
"""Keeps sweeping to about a twentieth of a core."""


class PeriodicPolicy:
    """Evaluates periodic_hold, periodic_release, periodic_remove and the like, and enforces them."""

    def __init__(
        self, step: ScheddStep, settings: ScheddSettings, queue: JobQueue, lifecycle: Lifecycle, runs: Runs
    ) -> None:
        self._step = step
        self._settings = settings
        self._queue = queue
        self._lifecycle = lifecycle
        self._runs = runs
        self._timed: dict[Job, None] = {}
        self._due: dict[Job, None] = {}
        self._recently_enforced: dict[Job, None] = {}
        """Jobs that policy acted on since the last sweep. Rules that undo each other do so once a sweep."""
        self._sweep_at = -NEVER
        self._cost = 0

    @property
    def wake_at(self) -> float:
        return -NEVER if self._due else self._sweep_at if self._timed or self._recently_enforced else NEVER

    def note(self, job: Job) -> bool:
        """Check a changed job and schedule its later checks. Returns false if policy changed it again."""
        is_too_costly = (
            job.status is Status.HELD and job.ad.get(attr.HOLD_REASON_CODE) == HoldCode.EXPRESSIONS_TOO_COSTLY
        )
        frequency = CheckFrequency.NONE if is_too_costly else self._settings.policy.check_frequency(job.ad)
        is_timed = frequency is CheckFrequency.ALWAYS or (
            frequency is CheckFrequency.RUNNING and job.status in ACTIVE
        )
        if is_timed or job.status in FINAL:
            self._timed[job] = None
        else:
            self._timed.pop(job, None)
        return frequency is CheckFrequency.NONE or job in self._recently_enforced or not self._enforce(job)

    def forget(self, job: Job) -> None:
        for jobs in (self._timed, self._due, self._recently_enforced):
            jobs.pop(job, None)

    def sweep_now(self) -> None:
        self._sweep_at = -NEVER

    def sweep(self) -> None:
        if not self._due:
            if self._step.steady < self._sweep_at or not (self._timed or self._recently_enforced):
                return
            self._due, self._recently_enforced, self._cost = self._timed | self._recently_enforced, {}, 0
        start, visits = spent(), 0
        while self._due and spent() - start + visits * COST_PER_JOB < SLICE_COST:
            job, _ = self._due.popitem()
            visits += 1
            if job.status in FINAL:
                self._queue.reconcile([job])
            else:
                self._enforce(job)
        self._cost += spent() - start + visits * COST_PER_JOB
        self._sweep_at = self._step.steady + max(
            self._settings.policy.interval_s, self._cost / COST_PER_SECOND
        )

    def _enforce(self, job: Job) -> bool:
        run = job.run
        if run and job.status in ACTIVE and (run.verdict or run.phase is RunPhase.SAVING):
            return False
        verdict = self._settings.policy.periodic(job.ad, self._step.now)
        if verdict is None:
            return False
        if not self._recently_enforced and not self._due:
            self._sweep_at = max(self._sweep_at, self._step.steady + self._settings.policy.interval_s)
        self._recently_enforced[job] = None
        if run and run.decides_outcome and (self._is_starting(run) or self._runs.is_out_of_touch(run)):
            return False
        if run and job.status not in (Status.HELD, Status.REMOVED) and not run.record.stop:
            self._runs.stop_for(run, verdict)
        elif verdict.action != "vacate":
            self._lifecycle.apply(job, verdict)
        return True

    def _is_starting(self, run: Run) -> bool:
        return run.record.started is None and self._step.steady < run.start_due
