"""The phases of the startd's claims and runs, and which may follow which.

Only `Claims._enter` and `Runs._enter` change a phase. What a slot advertises as its State and Activity
follows from these, and from draining and preemption.
"""

from enum import Enum, auto

from ...common.transitions import Table


class SlotClaimPhase(Enum):
    REQUESTED = auto()
    """It waits for the claim that it preempts to give up the slot."""
    IDLE = auto()
    BUSY = auto()
    CLOSING = auto()
    """It takes no more runs, and keeps its slot until the present one ends."""
    CLOSED = auto()


class SlotRunPhase(Enum):
    STARTING = auto()
    """Its sandbox is being filled."""
    RUNNING = auto()
    SUSPENDED = auto()
    VACATING = auto()
    """It has had its signal, and has its time to vacate."""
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
