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
    address: Address
    connected: bool = False
    confirmed_at: float = -NEVER
    """Leases count from here."""
    claims: dict[str, "SlotClaim"] = field(default_factory=dict)
    """Those of this session that have not been closed, granted or not."""
    runs: dict[RunId, "SlotRun"] = field(default_factory=dict)
    results: dict[RunId, RunEnded] = field(default_factory=dict)
    last_cluster: ClassAd | ParseError | None = None
    """The cluster ad that it last sent. Claims that run one cluster's jobs share it."""
    node_ad: WireAd | None = None
    """The node's ad as it was last sent in this session."""


@dataclass(slots=True, eq=False)
class SlotClaim:
    id: str
    schedd: ScheddPeer
    slot: Slot
    job: ClassAd
    """The one that it was asked for with, and then the latest of a new cluster."""
    granted_at: float = NEVER
    phase: SlotClaimPhase = SlotClaimPhase.REQUESTED
    runs_begun: int = 0
    cluster: ClassAd | ParseError | None = None
    active: "SlotRun | None" = None
    snapshot: ClassAd | None = None
    """The slot's ad as jobs are shown it."""

    @property
    def is_open(self) -> bool:
        return self.phase not in (SlotClaimPhase.CLOSING, SlotClaimPhase.CLOSED)


@dataclass(slots=True, eq=False)
class SlotRun:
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
    """PREEMPT has been true, which cannot be undone."""
    reason: str = ""
    failure: Failure | None = None

    @property
    def is_stopping(self) -> bool:
        return self.phase in (SlotRunPhase.VACATING, SlotRunPhase.KILLING)

    @property
    def history(self) -> tuple[RunPaused | RunCheckpointed, ...]:
        """What a schedd that was away must be told, besides the run's start and end."""
        return (*self.pauses, self.checkpoint) if self.checkpoint else self.pauses

    def note_pause(self, report: RunPaused, now: float) -> RunPaused:
        report = replace(report, number=self.pauses[-1].number + 1 if self.pauses else 1, at=now)
        self.pauses = (*self.pauses[1 - PAUSES_KEPT :], report)
        return report

    def note_checkpoint(self, report: RunCheckpointed, now: float) -> RunCheckpointed:
        self.checkpoint = replace(report, number=self.checkpoint.number + 1 if self.checkpoint else 1, at=now)
        return self.checkpoint
