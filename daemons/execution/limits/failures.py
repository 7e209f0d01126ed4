"""What the user is told of a job that went over a limit."""

from roost.jobs.hold_codes import HoldCode
from roost.protocol.messages.common import Failure

from .interface import Breach, Limits

MEMORY_SUBCODE, PROCESSES_SUBCODE = 102, 0
MACHINE_OUT_OF_MEMORY = "The machine ran out of memory and killed the job, which was within its request"
_MEMORY_STEP_MIB = 128


def failure_of(breach: Breach | None, limits: Limits | None, peak_kib: int) -> Failure | None:
    """None unless the job is at fault."""
    if breach is Breach.MEMORY and limits and limits.memory_mib:
        return memory_failure(-(-peak_kib // 1024), limits.memory_mib)
    if breach is Breach.PROCESSES and limits:
        return Failure(
            f"Job has gone over its limit of {limits.processes} processes and threads. "
            "Start fewer at once, or raise request_cpus.",
            HoldCode.JOB_OUT_OF_RESOURCES,
            PROCESSES_SUBCODE,
        )
    return None


def memory_failure(peak_mib: int, limit_mib: int) -> Failure:
    """The job was stopped on its way up, so its need is not known, and the advice doubles its peak."""
    advised_mib = -(-2 * peak_mib // _MEMORY_STEP_MIB) * _MEMORY_STEP_MIB
    return Failure(
        f"Job has gone over its memory limit of {limit_mib} MB. It was stopped at a peak of {peak_mib} MB. "
        f"Ask for more, as in: request_memory = {advised_mib} MB",
        HoldCode.JOB_OUT_OF_RESOURCES,
        MEMORY_SUBCODE,
    )
