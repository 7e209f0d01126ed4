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
    __slots__ = (
        "ad",
        "address",
        "claims",
        "dialled",
        "heard_at",
        "in_step",
        "machine",
        "runs",
        "shared_version",
    )

    def __init__(self, address: Address, now: float) -> None:
        self.address = address
        self.machine = name_of(address)
        self.heard_at = now
        self.dialled = False
        self.in_step = False
        """In a session in which it has said what it runs."""
        self.ad: ClassAd | None = None
        """What its slots inherit."""
        self.shared_version: object = None
        """Stands for the cluster ad that was last sent in this session."""
        self.claims: dict[str, Claim] = {}
        self.runs: dict[RunId, Run] = {}


@dataclass(slots=True, eq=False, repr=False)
class Claim:
    match: Match
    node: StartdPeer
    phase: ClaimPhase
    group: Autocluster | None = None
    """Whose jobs it takes, for as long as it takes any."""
    slot: ClassAd | None = None
    placement: WireAd = field(default_factory=dict)
    runs: int = 0
    """At most one, except on a claim that is restored from a queue of 0.1.0."""
    yielded: bool = False
    """The negotiator wants it back, so it closes as soon as it has its first job."""
    shared_version: object = None
    """Stands for the cluster ad that the startd last had on this claim."""


class Claims:
    def __init__(
        self, step: ScheddStep, groups: Autoclusters, demand: DemandReporter, throttles: Throttles
    ) -> None:
        self.nodes: dict[Address, StartdPeer] = {}
        self.by_id: dict[str, Claim] = {}
        self.hungry: dict[Claim, None] = {}
        """Those that may have room for a job."""
        self._step = step
        self._groups = groups
        self._demand = demand
        self._throttles = throttles

    def node(self, address: Address) -> StartdPeer:
        return self.nodes.get(address) or self.nodes.setdefault(
            address, StartdPeer(address, self._step.steady)
        )

    def on_match(self, match: Match) -> None:
        self._demand.on_match(match)
        group = self._groups.by_id.get(match.request)
        if not (group and self._wants_a_claim(group)) or match.claim in self.by_id:
            self._demand.on_claim_closed(match.claim)
            return
        group.claims += 1
        self._count_awaited(group, 1)
        claim = self._add(Claim(match, self.node(match.node), ClaimPhase.MATCHED, group))
        if claim.node.in_step:
            self._request(claim)

    def restore(self, match: Match) -> Claim:
        """The claim of a stored run, whose session ended with the last process."""
        return self.by_id.get(match.claim) or self._add(
            Claim(match, self.node(match.node), ClaimPhase.DETACHED)
        )

    def on_in_step(self, node: StartdPeer) -> None:
        node.in_step = True
        for claim in node.claims.values():
            self._request(claim)

    def on_granted(self, node: StartdPeer, message: ClaimGranted) -> None:
        if message.shared is not None:
            node.ad = ClassAd.from_wire(message.shared)
        if (claim := node.claims.get(message.claim)) and claim.phase is ClaimPhase.REQUESTED:
            claim.slot = ClassAd.from_wire(message.slot, node.ad)
            claim.placement = _placement(claim, claim.slot, self._step.now)
            self._enter(claim, ClaimPhase.GRANTED)
            self.hungry[claim] = None

    def on_closed(self, node: StartdPeer, claim_id: str) -> None:
        if claim := node.claims.get(claim_id):
            if claim.phase is not ClaimPhase.DETACHED:
                self._enter(claim, ClaimPhase.DETACHED)
            self.close(claim)

    def end_session(self, node: StartdPeer, keep_unrequested: bool) -> None:
        node.in_step, node.shared_version = False, None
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
        """Give it no more jobs, and let go of it once its run is over."""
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
        """A claim always gets its first job, or the negotiator could take back for ever what it gives."""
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
        step, name, group = self._step, claim.match.claim, claim.group
        step.transitions.record(CLAIM_TRANSITIONS, claim.phase, phase, step.now, name, "claim", name)
        if group and claim.phase in BEFORE_FIRST_JOB and phase not in BEFORE_FIRST_JOB:
            self._count_awaited(group, -1)
        if group and phase not in TAKING_JOBS:
            claim.group = None
            group.claims -= 1
            self._groups.stirred[group] = None
        claim.phase = phase

    def _wants_a_claim(self, group: Autocluster) -> bool:
        return group.wanted > 0 and self._throttles.room_for_matches(group.queue_name) > 0

    def _count_awaited(self, group: Autocluster, change: int) -> None:
        group.awaited += change
        self._throttles.count_awaited(group.queue_name, change)
        self._groups.stirred[group] = None

    def _request(self, claim: Claim) -> None:
        if claim.group and claim.phase is ClaimPhase.MATCHED:
            self._enter(claim, ClaimPhase.REQUESTED)
            match = claim.match
            self._step.send(match.node, RequestClaim(match.claim, match.slot, claim.group.ad, match.preempts))


def _placement(claim: Claim, slot: ClassAd, now: float) -> WireAd:
    """What a job's ad says of the slot that it runs in."""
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
