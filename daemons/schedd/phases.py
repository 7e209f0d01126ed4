"""A job's status and the phases of the schedd's runs and claims, and which may follow which.

Only `JobQueue.set_status`, `Runs.enter` and `Claims._enter` change them. Phases are not stored: a restarted
schedd works them out from each run's record.

A job's status and its run's phase are independent. A hold or a removal takes effect at once, while the run
goes on until its node says that it has ended.
"""

from enum import Enum, auto

from roost.jobs.status import Status

from ..common.transitions import Table


class RunPhase(Enum):
    PREPARING = auto()
    """Its inputs are being packed. Its node knows nothing of it, so it can be cancelled at no cost."""
    SENT = auto()
    """It may be executing, so only a report or the end of its lease can end it."""
    EXECUTING = auto()
    SAVING = auto()
    """It has ended, and its outputs are being written."""
    FINISHED = auto()


class ClaimPhase(Enum):
    MATCHED = auto()
    """It waits for a session with its node."""
    REQUESTED = auto()
    GRANTED = auto()
    """It has a slot, and has not had its first job."""
    IN_USE = auto()
    CLOSING = auto()
    """It takes no more jobs, and is released when its run is finished."""
    DETACHED = auto()
    """The startd has closed it, or its session is over. A run goes on under its lease."""
    CLOSED = auto()


JOB_TRANSITIONS: Table[Status] = {
    Status.IDLE: {Status.RUNNING, Status.HELD, Status.REMOVED, Status.COMPLETED},  # The last is noop_job.
    Status.RUNNING: {Status.SUSPENDED, Status.IDLE, Status.HELD, Status.REMOVED, Status.COMPLETED},
    Status.SUSPENDED: {Status.RUNNING, Status.IDLE, Status.HELD, Status.REMOVED, Status.COMPLETED},
    Status.HELD: {Status.IDLE, Status.REMOVED},
    Status.COMPLETED: {Status.REMOVED},  # While LeaveJobInQueue keeps it.
    Status.REMOVED: set(),
}

RUN_TRANSITIONS: Table[RunPhase] = {
    RunPhase.PREPARING: {RunPhase.SENT, RunPhase.FINISHED},
    RunPhase.SENT: {RunPhase.EXECUTING, RunPhase.SAVING, RunPhase.FINISHED},
    RunPhase.EXECUTING: {RunPhase.SAVING, RunPhase.FINISHED},
    RunPhase.SAVING: {RunPhase.FINISHED},
    RunPhase.FINISHED: set(),
}

CLAIM_TRANSITIONS: Table[ClaimPhase] = {
    ClaimPhase.MATCHED: {ClaimPhase.REQUESTED, ClaimPhase.DETACHED, ClaimPhase.CLOSED},
    ClaimPhase.REQUESTED: {ClaimPhase.GRANTED, ClaimPhase.DETACHED, ClaimPhase.CLOSED},
    ClaimPhase.GRANTED: {ClaimPhase.IN_USE, ClaimPhase.DETACHED, ClaimPhase.CLOSED},
    ClaimPhase.IN_USE: {ClaimPhase.CLOSING, ClaimPhase.DETACHED, ClaimPhase.CLOSED},
    ClaimPhase.CLOSING: {ClaimPhase.DETACHED, ClaimPhase.CLOSED},
    ClaimPhase.DETACHED: {ClaimPhase.CLOSED},
    ClaimPhase.CLOSED: set(),
}

BEFORE_FIRST_JOB = frozenset({ClaimPhase.MATCHED, ClaimPhase.REQUESTED, ClaimPhase.GRANTED})
TAKING_JOBS = BEFORE_FIRST_JOB | {ClaimPhase.IN_USE}
AT_NODE = frozenset({ClaimPhase.REQUESTED, ClaimPhase.GRANTED, ClaimPhase.IN_USE, ClaimPhase.CLOSING})
"""The phases in which the startd knows of the claim."""
