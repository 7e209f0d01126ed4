"""HTCondor's numbers for a job's universe and its status."""

from enum import IntEnum


class Universe(IntEnum):
    """The universes that Roost supports."""

    VANILLA = 5
    SCHEDULER = 7
    LOCAL = 12


UNIVERSES_WITHOUT_SLOT = (Universe.SCHEDULER, Universe.LOCAL)
"""The universes whose jobs need no slot."""


class Status(IntEnum):
    IDLE = 1
    RUNNING = 2
    REMOVED = 3
    COMPLETED = 4
    HELD = 5
    TRANSFERRING_OUTPUT = 6
    SUSPENDED = 7


ACTIVE = frozenset({Status.RUNNING, Status.SUSPENDED})
FINAL = frozenset({Status.REMOVED, Status.COMPLETED})
ENDED_MARK = "JobFinishedHookDone"
"""Set once a job's terminal event is recorded, so that there is never a second."""


class FactoryMode(IntEnum):
    """The values of JobMaterializePaused."""

    RUNNING = 0
    HELD = 1
    DONE = 2
    REMOVED = 3


MATERIALIZE_LIMITS = ("JobMaterializeLimit", "JobMaterializeMaxIdle")
"""The attributes that turn on late materialization, in which a cluster's jobs are queued a few at a time."""


class Notification(IntEnum):
    """The values of JobNotification."""

    NEVER = 0
    ALWAYS = 1
    COMPLETE = 2
    ERROR = 3
    START = 4
