"""Evaluating the machine's policy and resource limits for an active run. No function here changes state."""

from roost.classads import ClassAd, Expr
from roost.jobs import attributes as attr
from roost.jobs.hold_codes import HoldCode, VacateCode
from roost.protocol.core import NEVER
from roost.protocol.messages.claims import DEFAULT_LEASE_S
from roost.protocol.messages.common import Failure

from ...execution.limits.failures import memory_failure
from .state import SlotRun

DISK_SUBCODE = 104

DRAINING = "The machine is being drained"
PREEMPTED = "The machine's PREEMPT expression became true"
OUTRANKED = "Preempted for a job with a better right to the slot"
SHUTTING_DOWN = "The node is shutting down"
ALLOCATION_ENDING = "The node's allocation is ending"
LEASE_EXPIRED = "The job's lease ran out while its schedd was out of reach"
WORKLIFE_OVER = "CLAIM_WORKLIFE is over"
CHECKPOINTED = (
    "Rescheduling self-checkpoint job after checkpoint upload because"
    " reactivating the claim would have failed."
)
_VACATE_CODES = {
    CHECKPOINTED: VacateCode.SUCCESSFUL_CHECKPOINT,
    DRAINING: VacateCode.STARTD_DRAINING,
    PREEMPTED: VacateCode.STARTD_PREEMPT_EXPRESSION,
    OUTRANKED: VacateCode.STARTD_PREEMPTING_CLAIM_USER_PRIO,
    SHUTTING_DOWN: VacateCode.STARTD_SHUTDOWN,
    ALLOCATION_ENDING: VacateCode.STARTD_SHUTDOWN,
    LEASE_EXPIRED: VacateCode.RECONNECT_FAILED,
}


def vacate_code(run: SlotRun, now: float) -> int:
    """The VacateReasonCode of a run that did not exit by itself."""
    slot = run.claim.slot.ad
    if run.reason == OUTRANKED and slot.real("PreemptingRank", now, 0.0) > slot.real("CurrentRank", now, 0.0):
        return VacateCode.STARTD_PREEMPTING_CLAIM_RANK
    return _VACATE_CODES.get(run.reason, VacateCode.STARTER_ERROR)


def is_true(run: SlotRun, expression: str, now: float, default: bool = False) -> bool:
    """Evaluate a policy expression of the slot's ad against the run's job."""
    return run.claim.slot.ad.boolean(expression, now, default, run.job)


def lease_s(job: ClassAd, now: float) -> float:
    seconds = job.real("JobLeaseDuration", now, 0.0)
    return seconds if seconds > 0 else DEFAULT_LEASE_S


def worklife_s(slot: ClassAd, job: ClassAd, now: float) -> float:
    seconds = slot.integer("CLAIM_WORKLIFE", now, -1, job)
    return NEVER if seconds < 0 else seconds


def retirement_left_s(run: SlotRun, now: float) -> float:
    """The retirement time that remains to a run.

    A job may ask for less than the machine offers. Time spent suspended does not count.
    """
    slot = run.claim.slot.ad
    offered = slot.integer("MaxJobRetirementTime", now, 0, run.job)
    allowed = min(offered, run.job.integer("MaxJobRetirementTime", now, offered, slot))
    ran_s = (now if run.paused_at is None else run.paused_at) - run.started.at if run.started else 0
    return max(allowed - (ran_s - run.paused_s), 0)


def vacate_s(run: SlotRun, now: float) -> float:
    """The time between a run's soft kill signal and SIGKILL.

    A job gets more than the machine offers only out of its retirement time.
    """
    slot, job = run.claim.slot.ad, run.job
    offered = slot.integer("MachineMaxVacateTime", now, 0, job)
    asked = job.integer("JobMaxVacateTime", now, job.integer("KillSigTimeout", now, offered, slot), slot)
    return max(min(asked, max(offered, retirement_left_s(run, now))), 0)


def hold_by_policy(run: SlotRun, now: float) -> Failure | None:
    if not is_true(run, "WANT_HOLD", now):
        return None
    slot = run.claim.slot.ad
    reason = slot.string("WANT_HOLD_REASON", now, "", run.job) or (
        "The startd put this job on hold. (At preemption time, WANT_HOLD evaluated to true: "
        f"WANT_HOLD = {Expr.of(slot['WANT_HOLD']).text(old=True)})"
    )
    return Failure(reason, HoldCode.STARTD_HELD_JOB, slot.integer("WANT_HOLD_SUBCODE", now, 0, run.job))


def disk_overrun_kib(run: SlotRun, now: float) -> float:
    return run.job.integer("DiskUsage", now, 0) - run.claim.slot.amounts["Disk"]


def resource_limit_failure(run: SlotRun, disk_overrun_mib: int, now: float) -> Failure | None:
    """The hold for a job that uses more memory or disk than it may, if it does.

    A job is kept strictly within its slot if it has said how much to ask for next, or if it has a
    request_disk that the node enforces. Enforced memory limits are checked in `execution.limits`.
    """
    memory_mib, used_mib = run.claim.slot.amounts["Memory"], run.job.integer("MemoryUsage", now, 0)
    if "RetryRequestMemory" in run.job and used_mib > memory_mib:
        return memory_failure(used_mib, int(memory_mib))
    is_enforced = "disk=" in run.claim.slot.ad.string("EnforcedLimits", now, "")
    is_stated = isinstance(run.job.get(attr.REQUEST_DISK), int)
    allowed_mib = 0 if "RetryRequestDisk" in run.job or (is_enforced and is_stated) else disk_overrun_mib
    if 0 <= allowed_mib * 1024 < disk_overrun_kib(run, now):
        return disk_failure(run.job.integer("DiskUsage", now, 0), run.claim.slot.amounts["Disk"])
    return None


def disk_failure(used_kib: float, slot_kib: float, disk_is_short: bool = False) -> Failure:
    circumstance = ", on a node whose disk is nearly full" if disk_is_short else ""
    return Failure(
        f"The job's sandbox, with its standard output and error, grew to {used_kib / 1024:.0f} MB, and its "
        f"slot has {slot_kib / 1024:.0f} MB of disk{circumstance}. Write less, or raise request_disk.",
        HoldCode.JOB_OUT_OF_RESOURCES,
        DISK_SUBCODE,
    )


def is_for_disk(failure: Failure | None) -> bool:
    return bool(failure and failure.code == HoldCode.JOB_OUT_OF_RESOURCES and failure.subcode == DISK_SUBCODE)
