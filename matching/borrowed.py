"""What borrowed nodes add to matching: the time that they have left, and slots that do not exist yet."""

from roost.classads import ClassAd
from roost.jobs.hold_codes import VacateCode

SOURCE = "AllocationSource"
HOST = "AllocationHost"
"""The name of the real machine. `Machine` is the allocation's name."""
TIME_LEFT = "AllocationTimeLeft"
LIFETIME = "AllocationLifetime"
"""What TIME_LEFT was when the node started."""
SHORTEST_RUN = "AllocationShortestRun"
"""The seconds of the shortest of the node's latest jobs, which stands for a job that states no duration."""
MARGIN = "AllocationMargin"
"""How long before its allocation's end the node stops its jobs."""
IS_ESTIMATE = "AllocationIsEstimate"
"""True in the slots of a source of which no real node has been seen."""

_SAVES_PROGRESS = (
    'TARGET.SuccessCheckpointExitCode isnt undefined || TARGET.WhenToTransferOutput =?= "ON_EXIT_OR_EVICT"'
)
_STATED = "TARGET.MaxRuntime ?: TARGET.AllowedExecuteDuration ?: TARGET.AllowedJobDuration"
_WAS_CUT_OFF = f"TARGET.VacateReasonCode =?= {VacateCode.STARTD_SHUTDOWN:d}"
_HAS_MORE_TIME = f"(TARGET.LastRemoteWallClockTime ?: 0) + {MARGIN} <= {TIME_LEFT}"
HAS_TIME = (
    f"({_SAVES_PROGRESS}"
    f" || ({_STATED} ?: {SHORTEST_RUN}) <= {TIME_LEFT} && (!({_WAS_CUT_OFF}) || {_HAS_MORE_TIME}))"
)
"""Part of a borrowed node's START. A job that was cut off needs more time than it had then."""


def job_for(slot: ClassAd, job: ClassAd) -> ClassAd:
    """The job to match with a slot. GPUs that have not been seen yet are taken to be of the right model."""
    if "RequireGPUs" in job and slot.get(IS_ESTIMATE) is True:
        return ClassAd({"RequireGPUs": True}, job)
    return job
