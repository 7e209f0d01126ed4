"""The phases of the startd's claims and runs, and which may follow which.

Only `Claims._enter` and `Runs._enter` change a phase. What a slot advertises as its State and Activity
follows from these, and from draining and preemption.
"""

from enum import Enum, auto

from ...common.transitions import Table


class ClaimPhase(Enum):
    REQUESTED = auto()
    """It waits for the claim that it preempts to give up the slot."""
    IDLE = auto()
    BUSY = auto()
    CLOSING = auto()
    """It takes no more runs, and keeps its slot until the present one ends."""
    CLOSED = auto()


class RunPhase(Enum):
    STARTING = auto()
    """Its sandbox is being filled."""
    RUNNING = auto()
    SUSPENDED = auto()
    VACATING = auto()
    """It has had its signal, and has its time to vacate."""
    KILLING = auto()
    ENDED = auto()


CLAIM_TRANSITIONS: Table[ClaimPhase] = {
    ClaimPhase.REQUESTED: {ClaimPhase.IDLE, ClaimPhase.CLOSED},
    ClaimPhase.IDLE: {ClaimPhase.BUSY, ClaimPhase.CLOSED},
    ClaimPhase.BUSY: {ClaimPhase.IDLE, ClaimPhase.CLOSING},
    ClaimPhase.CLOSING: {ClaimPhase.CLOSED},
    ClaimPhase.CLOSED: set(),
}

RUN_TRANSITIONS: Table[RunPhase] = {
    RunPhase.STARTING: {RunPhase.RUNNING, RunPhase.VACATING, RunPhase.KILLING, RunPhase.ENDED},
    RunPhase.RUNNING: {RunPhase.SUSPENDED, RunPhase.VACATING, RunPhase.KILLING, RunPhase.ENDED},
    RunPhase.SUSPENDED: {RunPhase.RUNNING, RunPhase.VACATING, RunPhase.KILLING, RunPhase.ENDED},
    RunPhase.VACATING: {RunPhase.KILLING, RunPhase.ENDED},
    RunPhase.KILLING: {RunPhase.ENDED},
    RunPhase.ENDED: set(),
}
