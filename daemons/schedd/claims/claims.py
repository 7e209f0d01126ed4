"""Sessions with nodes, and the claims held on them.

A claim belongs to an autocluster and runs its jobs one after another, until it has none left, the negotiator
asks for it back, or the startd closes it. The negotiator counts it until its last run is over.
"""

from dataclasses import dataclass, field

from roost.classads import ClassAd
from roost.classads.ad import is_name
from roost.jobs import attributes as attr
from roost.matching.resources import resource_names
from roost.protocol.addresses import Address, name_of
from roost.protocol.core import Dial, Hangup
from roost.protocol.messages.claims import ClaimGranted, ReleaseClaim, RequestClaim
from roost.protocol.messages.common import RunId, WireAd
from roost.protocol.messages.matchmaking import Match

from ..eligibility.throttles import Throttles
from ..phases import AT_NODE, BEFORE_FIRST_JOB, CLAIM_TRANSITIONS, TAKING_JOBS, ClaimPhase
from ..queue.job import Run
from ..step import ScheddStep
from .autoclusters import Autocluster, Autoclusters
from .demand import DemandReporter


class StartdPeer:
    """The schedd's view of one startd: the session, and its claims and runs there."""

    __slots__ = (
        "ad",
        "address",
        "claims",
        "dialled",
        "heard_at",
        "is_synced",
        "machine",
        "pace_s",
        "runs",
        "shared_version",
    )

    def __init__(self, address: Address, now: float) -> None:
        self.address = address
        self.machine = name_of(address)
        self.heard_at = now
        self.pace_s = 0.0
        self.dialled = False
        self.is_synced = False
        """True once the startd has sent its NodeState in the current session."""
        self.ad: ClassAd | None = None
        """The attributes that the node's slots inherit."""
        self.shared_version: object = None
        """Identifies the cluster ad that was last sent in this session."""
        self.claims: dict[str, Claim] = {}
        self.runs: dict[RunId, Run] = {}


@dataclass(slots=True, eq=False, repr=False)
class Claim:
    """The right to run jobs in one slot."""

    match: Match
    node: StartdPeer
    phase: ClaimPhase
    autocluster: Autocluster | None = None
    """The autocluster whose jobs the claim runs. None once it takes no more."""
    slot: ClassAd | None = None
    placement: WireAd = field(default_factory=dict)
    runs: int = 0
    """The number of runs: at most one, except on a claim that is restored from a queue of 0.1.0."""
    yielded: bool = False
    """True if the negotiator wants the claim back. It closes as soon as it has its first job."""
    shared_version: object = None
    """Identifies the cluster ad that the startd last had on this claim."""


class Claims:
    """Requests, tracks and releases the schedd's claims, and keeps a session with their startds."""

    def __init__(
        self, step: ScheddStep, autoclusters: Autoclusters, demand: DemandReporter, throttles: Throttles
    ) -> None:
        self.nodes: dict[Address, StartdPeer] = {}
        self.by_id: dict[str, Claim] = {}
        self.needing_jobs: dict[Claim, None] = {}
        """The claims that may be free for a job, for the dispatcher to look at."""
        self._step = step
        self._autoclusters = autoclusters
        self._demand = demand
        self._throttles = throttles

    def node(self, address: Address) -> StartdPeer:
        return self.nodes.get(address) or self.nodes.setdefault(
            address, StartdPeer(address, self._step.steady)
        )

    def on_match(self, match: Match) -> None:
        self._demand.on_match(match)
        autocluster = self._autoclusters.by_id.get(match.request)
        if not (autocluster and self._wants_a_claim(autocluster)) or match.claim in self.by_id:
            self._demand.on_claim_closed(match.claim)
            return
        autocluster.claims += 1
        self._count_pending(autocluster, 1)
        claim = self._add(Claim(match, self.node(match.node), ClaimPhase.MATCHED, autocluster))
        if claim.node.is_synced:
            self._request(claim)

    def restore(self, match: Match) -> Claim:
        """Return the claim of a stored run. It is detached, as its session ended with the last schedd."""
        return self.by_id.get(match.claim) or self._add(
            Claim(match, self.node(match.node), ClaimPhase.DETACHED)
        )

    def on_synced(self, node: StartdPeer) -> None:
        node.is_synced = True
        for claim in node.claims.values():
            self._request(claim)

    def on_granted(self, node: StartdPeer, message: ClaimGranted) -> None:
        if message.shared is not None:
            node.ad = ClassAd.from_wire(message.shared)
        if (claim := node.claims.get(message.claim)) and claim.phase is ClaimPhase.REQUESTED:
            claim.slot = ClassAd.from_wire(message.slot, node.ad)
            claim.placement = _placement(claim, claim.slot, self._step.now)
            self._enter(claim, ClaimPhase.GRANTED)
            self.needing_jobs[claim] = None

    def on_closed(self, node: StartdPeer, claim_id: str) -> None:
        if claim := node.claims.get(claim_id):
            if claim.phase is not ClaimPhase.DETACHED:
                self._enter(claim, ClaimPhase.DETACHED)
            self.close(claim)

    def end_session(self, node: StartdPeer, keep_unrequested: bool) -> None:
        node.is_synced, node.shared_version = False, None
        for claim in list(node.claims.values()):
            if claim.phase in AT_NODE or not keep_unrequested:
                self.on_closed(node, claim.match.claim)

    def hang_up(self, node: StartdPeer) -> None:
        """End the session, so that nothing still on its way can arrive. Dial again if jobs run there."""
        self.end_session(node, keep_unrequested=False)
        self._step.do(Hangup(node.address))
        node.dialled = bool(node.runs)
        if node.runs:
            self._step.do(Dial(node.address))
        else:
            del self.nodes[node.address]

    def mark_used(self, claim: Claim) -> None:
        if claim.phase is ClaimPhase.GRANTED:
            self._enter(claim, ClaimPhase.IN_USE)

    def close(self, claim: Claim) -> None:
        """Give a claim no more jobs, and release it once its run is over."""
        if claim.runs:
            if claim.phase is ClaimPhase.IN_USE:
                self._enter(claim, ClaimPhase.CLOSING)
        elif claim.phase is not ClaimPhase.CLOSED:
            if claim.phase in AT_NODE:
                self._step.send(claim.node.address, ReleaseClaim(claim.match.claim))
            self._enter(claim, ClaimPhase.CLOSED)
            del self.by_id[claim.match.claim], claim.node.claims[claim.match.claim]
            self._demand.on_claim_closed(claim.match.claim)

    def on_yield(self, claim_id: str) -> None:
        """Give a claim back, but only after its first job, or the negotiator could take back every match."""
        if claim := self.by_id.get(claim_id):
            if claim.phase in BEFORE_FIRST_JOB:
                claim.yielded = True
            else:
                self.close(claim)

    def _add(self, claim: Claim) -> Claim:
        node = claim.node
        if not node.dialled:
            node.dialled = True
            self._step.do(Dial(node.address))
        self.by_id[claim.match.claim] = node.claims[claim.match.claim] = claim
        return claim

    def _enter(self, claim: Claim, phase: ClaimPhase) -> None:
        """Change the phase, and with it the autocluster's counts of claims."""
        step, name, autocluster = self._step, claim.match.claim, claim.autocluster
        step.transitions.record(CLAIM_TRANSITIONS, claim.phase, phase, step.now, name, "claim", name)
        if autocluster and claim.phase in BEFORE_FIRST_JOB and phase not in BEFORE_FIRST_JOB:
            self._count_pending(autocluster, -1)
        if autocluster and phase not in TAKING_JOBS:
            claim.autocluster = None
            autocluster.claims -= 1
            self._autoclusters.changed[autocluster] = None
        claim.phase = phase

    def _wants_a_claim(self, autocluster: Autocluster) -> bool:
        return autocluster.wanted > 0 and self._throttles.capacity_for_matches(autocluster.queue_name) > 0

    def _count_pending(self, autocluster: Autocluster, change: int) -> None:
        autocluster.pending_claims += change
        self._throttles.count_pending_claims(autocluster.queue_name, change)
        self._autoclusters.changed[autocluster] = None

    def _request(self, claim: Claim) -> None:
        if claim.autocluster and claim.phase is ClaimPhase.MATCHED:
            self._enter(claim, ClaimPhase.REQUESTED)
            match = claim.match
            self._step.send(
                match.node, RequestClaim(match.claim, match.slot, claim.autocluster.ad, match.preempts)
            )


def _placement(claim: Claim, slot: ClassAd, now: float) -> WireAd:
    """Return the attributes that describe the slot in a running job's ad."""
    resources = [
        name for name in resource_names(slot) if is_name(f"{name}Provisioned") and name.lower() != "swap"
    ]
    placement: WireAd = {
        attr.REMOTE_HOST: slot.string("Name", now, claim.match.slot),
        "RemoteSlotID": slot.integer("SlotID", now, 1),
        "PublicClaimId": claim.match.claim,
    }
    if len(resources) > len(("Cpus", "Disk", "Memory")):
        placement["ProvisionedResources"] = " ".join(resources)
    for name in resources:
        amount = slot.evaluate(name, now)
        placement[f"{name}Provisioned"] = amount if isinstance(amount, int | float) else 0
        if assigned := slot.string(f"Assigned{name}", now, ""):
            placement[f"Assigned{name}"] = assigned
    return placement
