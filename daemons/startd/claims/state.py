"""The schedds that a node serves, their claims and their runs.

A run is its claim's one active run until it ends. Its result then belongs only to its schedd.
"""

from dataclasses import dataclass, field

from msgspec.structs import replace

from roost.classads import ClassAd, ParseError
from roost.protocol.addresses import Address
from roost.protocol.core import NEVER
from roost.protocol.messages.claims import RunCheckpointed, RunEnded, RunPaused, RunStarted
from roost.protocol.messages.common import Failure, RunId, WireAd

from ..effects import RunKey
from ..node.slots import Slot
from .phases import SlotClaimPhase, SlotRunPhase

PAUSES_KEPT = 100


@dataclass(slots=True, eq=False)
class ScheddPeer:
    """A schedd that this node serves, with its claims, active runs and unreleased results."""

    address: Address
    connected: bool = False
    confirmed_at: float = -NEVER
    """The steady time at which the schedd was last known to be in touch. Leases count from it."""
    pace_s: float = 0.0
    claims: dict[str, "SlotClaim"] = field(default_factory=dict)
    """This session's open claims, granted or not."""
    runs: dict[RunId, "SlotRun"] = field(default_factory=dict)
    results: dict[RunId, RunEnded] = field(default_factory=dict)
    last_cluster: ClassAd | ParseError | None = None
    """The cluster ad that it last sent. Claims that run one cluster's jobs share it."""
    node_ad: WireAd | None = None
    """The node's ad as it was last sent in this session."""


@dataclass(slots=True, eq=False)
class SlotClaim:
    """A schedd's right to run jobs on one slot, one after another."""

    id: str
    schedd: ScheddPeer
    slot: Slot
    job: ClassAd
    """The job that the claim was requested with, and later the first job of each new cluster."""
    granted_at: float = NEVER
    phase: SlotClaimPhase = SlotClaimPhase.REQUESTED
    runs_begun: int = 0
    cluster: ClassAd | ParseError | None = None
    active: "SlotRun | None" = None
    snapshot: ClassAd | None = None
    """The copy of the slot's ad that runs are started with."""

    @property
    def is_open(self) -> bool:
        return self.phase not in (SlotClaimPhase.CLOSING, SlotClaimPhase.CLOSED)


@dataclass(slots=True, eq=False)
class SlotRun:
    """One attempt to run a job on a claim."""

    key: RunKey
    claim: SlotClaim
    job: ClassAd
    phase: SlotRunPhase = SlotRunPhase.STARTING
    started: RunStarted | None = None
    pauses: tuple[RunPaused, ...] = ()
    checkpoint: RunCheckpointed | None = None
    paused_by_schedd: bool = False
    paused_by_policy: bool = False
    paused_at: float | None = None
    paused_s: float = 0.0
    preempted: bool = False
    """True once PREEMPT has been true, which cannot be undone."""
    next_usage_at: float = -NEVER
    """The steady time before which the schedd is sent no further usage."""
    reason: str = ""
    failure: Failure | None = None

    @property
    def is_stopping(self) -> bool:
        return self.phase in (SlotRunPhase.VACATING, SlotRunPhase.KILLING)

    @property
    def history(self) -> tuple[RunPaused | RunCheckpointed, ...]:
        """What a schedd that was away must be told, besides the run's start and end."""
        return (*self.pauses, self.checkpoint) if self.checkpoint else self.pauses

    def record_pause(self, report: RunPaused, now: float) -> RunPaused:
        report = replace(report, number=self.pauses[-1].number + 1 if self.pauses else 1, at=now)
        self.pauses = (*self.pauses[1 - PAUSES_KEPT :], report)
        return report

    def record_checkpoint(self, report: RunCheckpointed, now: float) -> RunCheckpointed:
        self.checkpoint = replace(report, number=self.checkpoint.number + 1 if self.checkpoint else 1, at=now)
        return self.checkpoint
