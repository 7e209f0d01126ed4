"""A user log event, its codes, and the job status that each code implies."""

import time
from enum import IntEnum
from typing import Any, NamedTuple

from ..status import Status


class Code(IntEnum):
    """HTCondor's event numbers. A log may hold others, which are read with no details."""

    SUBMIT = 0
    EXECUTE = 1
    EXECUTABLE_ERROR = 2
    JOB_EVICTED = 4
    JOB_TERMINATED = 5
    IMAGE_SIZE = 6
    SHADOW_EXCEPTION = 7
    GENERIC = 8
    JOB_ABORTED = 9
    JOB_SUSPENDED = 10
    JOB_UNSUSPENDED = 11
    JOB_HELD = 12
    JOB_RELEASED = 13
    POST_SCRIPT_TERMINATED = 16
    REMOTE_ERROR = 21
    JOB_DISCONNECTED = 22
    JOB_RECONNECTED = 23
    JOB_RECONNECT_FAILED = 24
    JOB_AD_INFORMATION = 28
    ATTRIBUTE_UPDATE = 33
    PRESKIP = 34
    CLUSTER_SUBMIT = 35
    CLUSTER_REMOVE = 36
    FACTORY_PAUSED = 37
    FACTORY_RESUMED = 38
    FILE_TRANSFER = 40
    DATAFLOW_JOB_SKIPPED = 46


ENDINGS = frozenset({Code.JOB_TERMINATED, Code.JOB_ABORTED})
STATUS_AFTER: dict[int, Status] = {
    Code.SUBMIT: Status.IDLE,
    Code.EXECUTE: Status.RUNNING,
    Code.JOB_EVICTED: Status.IDLE,
    Code.SHADOW_EXCEPTION: Status.IDLE,
    Code.JOB_RECONNECT_FAILED: Status.IDLE,
    Code.JOB_TERMINATED: Status.COMPLETED,
    Code.JOB_ABORTED: Status.REMOVED,
    Code.JOB_SUSPENDED: Status.SUSPENDED,
    Code.JOB_UNSUSPENDED: Status.RUNNING,
    Code.JOB_HELD: Status.HELD,
    Code.JOB_RELEASED: Status.IDLE,
}
"""The status in which an event leaves its job. The other events do not change the status."""

HEADER_ATTRIBUTES = frozenset({"MyType", "EventTypeNumber", "Cluster", "Proc", "Subproc", "EventTime"})
"""What an event's ad has besides its details."""

# The other types are named as their codes are: SUBMIT is a SubmitEvent.
_IRREGULAR_TYPES: dict[int, str] = {
    Code.IMAGE_SIZE: "JobImageSizeEvent",
    Code.JOB_RELEASED: "JobReleaseEvent",
    Code.PRESKIP: "FutureEvent",
}


class JobEvent(NamedTuple):
    """One user log event. `details` holds plain values, under the names of HTCondor's JobEventLog."""

    code: int
    cluster: int
    proc: int
    time: float
    details: dict[str, Any]

    def attributes(self) -> dict[str, Any]:
        """The whole event ad: the details, and the header under HTCondor's names."""
        return {
            "MyType": _type_name(self.code),
            "EventTypeNumber": int(self.code),
            "Cluster": self.cluster,
            "Proc": self.proc,
            "Subproc": 0,
            "EventTime": time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(self.time)),
            **self.details,
        }


def _type_name(code: int) -> str:
    try:
        return _IRREGULAR_TYPES.get(code) or Code(code).name.title().replace("_", "") + "Event"
    except ValueError:
        return "FutureEvent"
