"""The phases of the startd's claims and runs, and which may follow which.

Only `SlotClaims._enter` and `ActiveRuns._enter` change a phase. What a slot advertises as its State and
Activity follows from these, and from draining and preemption.
"""

from enum import Enum, auto

from ...common.transitions import Table


class SlotClaimPhase(Enum):
    REQUESTED = auto()
    """Waiting for the claim that it preempts to give up the slot."""
    IDLE = auto()
    BUSY = auto()
    CLOSING = auto()
    """The claim takes no more runs, and keeps its slot until its active run ends."""
    CLOSED = auto()


class SlotRunPhase(Enum):
    STARTING = auto()
    """The inputs are being staged into the sandbox."""
    RUNNING = auto()
    SUSPENDED = auto()
    VACATING = auto()
    """The job has been sent its soft kill signal, and has its vacate time to exit."""
    KILLING = auto()
    ENDED = auto()


CLAIM_TRANSITIONS: Table[SlotClaimPhase] = {
    SlotClaimPhase.REQUESTED: {SlotClaimPhase.IDLE, SlotClaimPhase.CLOSED},
    SlotClaimPhase.IDLE: {SlotClaimPhase.BUSY, SlotClaimPhase.CLOSED},
    SlotClaimPhase.BUSY: {SlotClaimPhase.IDLE, SlotClaimPhase.CLOSING},
    SlotClaimPhase.CLOSING: {SlotClaimPhase.CLOSED},
    SlotClaimPhase.CLOSED: set(),
}

RUN_TRANSITIONS: Table[SlotRunPhase] = {
    SlotRunPhase.STARTING: {
        SlotRunPhase.RUNNING,
        SlotRunPhase.VACATING,
        SlotRunPhase.KILLING,
        SlotRunPhase.ENDED,
    },
    SlotRunPhase.RUNNING: {
        SlotRunPhase.SUSPENDED,
        SlotRunPhase.VACATING,
        SlotRunPhase.KILLING,
        SlotRunPhase.ENDED,
    },
    SlotRunPhase.SUSPENDED: {
        SlotRunPhase.RUNNING,
        SlotRunPhase.VACATING,
        SlotRunPhase.KILLING,
        SlotRunPhase.ENDED,
    },
    SlotRunPhase.VACATING: {SlotRunPhase.KILLING, SlotRunPhase.ENDED},
    SlotRunPhase.KILLING: {SlotRunPhase.ENDED},
    SlotRunPhase.ENDED: set(),
}
