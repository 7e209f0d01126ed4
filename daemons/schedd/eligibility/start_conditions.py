"""What an idle job must wait for before it is offered to machines: a time, other jobs, or a pause."""

from roost.jobs import attributes as attr
from roost.jobs.cron import CRON_ATTRIBUTES, next_cron_time
from roost.jobs.hold_codes import HoldCode
from roost.protocol.core import NEVER
from roost.protocol.messages.common import Failure
from roost.protocol.messages.requests import WaitReason

from ..queue.job import Job
from ..queue.job_queue import JobQueue
from ..step import ScheddStep
from . import back_off, cool_down
from .dependencies import Dependencies
from .throttles import local_time

DEFERRAL_GRACE_S = 10
"""Added to DeferralWindow. HTCondor claims a slot ahead of the time, and Roost only when it has come."""
MAX_DEPENDENCIES_SHOWN = 10

_CONDITION_ATTRIBUTES = frozenset(
    {"startafter", "oldrunsend", "deferraltime", "dependson", cool_down.EXPIRATION.lower(), *CRON_ATTRIBUTES}
)


class StartConditions:
    """Checks a job's start_after, deferral time, cron schedule, dependencies, cool-down and back-off."""

    def __init__(self, step: ScheddStep, queue: JobQueue, dependencies: Dependencies) -> None:
        self._step = step
        self._queue = queue
        self._dependencies = dependencies

    def waits(self, job: Job) -> list[WaitReason] | Failure:
        """Return why the job must wait, or a failure if it can never start. Schedules its next check."""
        waits = self._back_off(job) if job.attempts else []
        own, shared = job.ad.attrs.keys(), job.cluster.ad.attrs.keys()
        if own.isdisjoint(_CONDITION_ATTRIBUTES) and shared.isdisjoint(_CONDITION_ATTRIBUTES):
            return waits
        for condition in (
            self._start_after,
            self._old_runs,
            self._cool_down,
            self._deferral,
            self._dependency,
        ):
            found = condition(job)
            if isinstance(found, Failure):
                return found
            if found:
                waits.append(found)
        return waits

    def _wait_until(self, job: Job, wait: WaitReason) -> WaitReason | None:
        if wait.until is None or wait.until <= self._step.now:
            return None
        self._queue.reconcile_at(wait.until, job)
        return wait

    def _start_after(self, job: Job) -> WaitReason | None:
        moment = job.ad.integer("StartAfter", self._step.now, 0)
        return self._wait_until(
            job, WaitReason("start_after", f"it may not start before {local_time(moment)}", moment)
        )

    def _cool_down(self, job: Job) -> WaitReason | None:
        moment = job.ad.integer(cool_down.EXPIRATION, self._step.now, 0)
        text = f"it cools down after its last run, until {local_time(moment)}"
        return self._wait_until(job, WaitReason("start_after", text, moment))

    def _old_runs(self, job: Job) -> WaitReason | None:
        moment = job.ad.integer(attr.OLD_RUNS_END, self._step.now, 0)
        text = f"it was restored from a backup, and a node may have a run of it until {local_time(moment)}"
        return self._wait_until(job, WaitReason("start_after", text, moment))

    def _deferral(self, job: Job) -> WaitReason | Failure | None:
        ad, now = job.ad, self._step.now
        moment = ad.integer("DeferralTime", now, None)
        window_s = ad.integer("DeferralWindow", now, 0)
        is_spent = moment is not None and ad.integer("JobCurrentStartExecutingDate", now, -1) >= moment
        is_missed = moment is not None and now > moment + window_s + DEFERRAL_GRACE_S
        if moment is None or is_spent or is_missed:
            try:
                following = next_cron_time(ad, now)
            except ValueError as error:
                return Failure(str(error), HoldCode.INVALID_CRON_SETTINGS)
            if following is None and is_missed and not is_spent:
                return Failure(_missed(moment or 0, window_s), HoldCode.MISSED_DEFERRED_EXECUTION_TIME)
            if following is None:
                return None
            ad["DeferralTime"] = moment = following
            self._queue.save([job])
        self._queue.reconcile_at(moment + window_s + DEFERRAL_GRACE_S + 1, job)
        return self._wait_until(
            job, WaitReason("deferral", f"it is deferred until {local_time(moment)}", moment)
        )

    def _dependency(self, job: Job) -> WaitReason | Failure | None:
        try:
            unmet = self._dependencies.unmet(job, self._step.now, MAX_DEPENDENCIES_SHOWN)
        except ValueError as error:
            return Failure(f"The dependency {error}", HoldCode.DEPENDENCY_NEVER_MET)
        names = ", ".join(map(str, unmet))
        return WaitReason("dependency", f"it depends on jobs that have not ended: {names}") if unmet else None

    def _back_off(self, job: Job) -> list[WaitReason]:
        step = self._step
        until = back_off.avoided_until(job, step)
        everywhere = max(until.pop("", -NEVER), back_off.paused_until(job, step))
        if until:
            inherited = filter(None, job.cluster.ad.get("AvoidedMachines", "").split(","))
            job.ad["AvoidedMachines"] = ",".join(sorted({*until, *inherited}))
            self._queue.reconcile_at_steady(min(until.values()), job)
        else:
            job.ad.pop("AvoidedMachines")
        if everywhere <= step.steady:
            return []
        self._queue.reconcile_at_steady(everywhere, job)
        return [WaitReason("back_off", "its last runs ended at once, so it pauses", step.to_pool(everywhere))]


def _missed(moment: int, window_s: int) -> str:
    return (
        f"Job missed deferred execution time of {local_time(moment)} by more than its deferral_window"
        f" of {window_s} seconds"
    )
