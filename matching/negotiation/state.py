"""The state that a cycle reads and updates: slots, requests, claims and usage.

Each claim is charged to the accountant exactly once, from its match until it is closed. While a claim is
being preempted, the slot's weight counts only for the preempting claim.
"""

import math
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from itertools import count
from operator import or_
from typing import NamedTuple

from msgspec import Struct

from roost.classads import ClassAd

from ..concurrency_limits import Limits
from .fair_share.accountant import Accountant, UsageRecord
from .search.match_cache import JobProfile, MatchCache
from .search.request_queue import Amounts, RequestQueue, least_needed
from .search.slot_index import IndexedSlot
from .settings import NegotiatorSettings
from .slots import Promise, Slots

Order = tuple[float, int, int]
"""Minus the job priority, then the first job's cluster and proc. Lower is served first."""

LAST: Order = (math.inf, 0, 0)
NO_LIMIT = sys.maxsize


class RivalClaims:
    """The progress of a waiting request through the claims that should yield to it."""

    __slots__ = ("_rivals", "examined", "fragmented")

    def __init__(self) -> None:
        self._rivals: set[ClaimSet] = set()
        self.examined = 0
        self.fragmented = 0
        """Partitionable slots on which the end of one rival claim would not free enough."""

    def unexamined(self, rivals: "set[ClaimSet]") -> int:
        for claim_set in rivals - self._rivals:
            self.examined &= ~claim_set.base_slots
        self._rivals = rivals
        return reduce(or_, (claim_set.base_slots for claim_set in rivals), 0) & ~self.examined


@dataclass(slots=True, eq=False)
class QueueCapacity:
    """How many more matches the requests of one named queue may get between them."""

    left: int = NO_LIMIT


@dataclass(slots=True, eq=False)
class WaitingRequest:
    """A schedd's resource request: idle jobs of one submitter that matching cannot tell apart."""

    schedd: str
    id: int
    submitter: str
    profile: JobProfile
    capacity: QueueCapacity
    needs: Amounts
    serial: int
    """Decides between requests of equal order, which come from different schedds."""
    order: Order
    """Only `PoolState.reorder` may change it."""
    jobs: int = 0
    weight: float = 1.0
    """The slot weight of the last match that was tried for the request."""
    longest_claim_s: float = 0.0
    """The duration of the longest of the request's closed claims."""
    rival_claims: RivalClaims = field(default_factory=RivalClaims)

    @property
    def position(self) -> tuple[Order, int]:
        return self.order, self.serial

    @property
    def count(self) -> int:
        """How many more matches the request can use."""
        return self.jobs if self.jobs < self.capacity.left else self.capacity.left


class AccountedClaim(Struct, eq=False, gc=False):
    """A claim as the negotiator knows it, from the match until the schedd closes it."""

    id: str
    schedd: str
    request: int
    submitter: str
    node: str
    slot: str
    weight: float
    limits: Limits
    preempts: str = ""
    """The id of the claim that this one displaces, if any."""
    since: float = 0.0
    """The steady time at which the claim was matched, or first reported by its schedd."""


@dataclass(slots=True, eq=False)
class ClaimSet:
    """The claims of one request that have not been told to yield."""

    submitter: str
    request: WaitingRequest | None
    """The request, even if since withdrawn. None if the claims predate this negotiator."""
    claims: dict[str, AccountedClaim] = field(default_factory=dict)
    base_slots: int = 0
    """A superset of the base slots that these claims are on."""

    @property
    def order(self) -> Order:
        return self.request.order if self.request else LAST

    @property
    def sample(self) -> AccountedClaim:
        return next(iter(self.claims.values()))


class Reservation(NamedTuple):
    """A partitionable slot that only one request may use, until a steady time."""

    request: WaitingRequest
    node: str
    slot: str
    until: float
    next_allowed_at: float
    """When the submitter may have another reservation, if this one expires unused."""


@dataclass
class CyclePlan:
    """What a cycle decided, and when the next one is needed."""

    matches: list[tuple[AccountedClaim, JobProfile]] = field(default_factory=list)
    yields: list[AccountedClaim] = field(default_factory=list)
    unfinished: bool = False
    """The cycle stopped early, and another should follow at once."""
    backlog: bool = False
    """Slow requests are waiting for a backlog cycle."""
    awaits_tick: bool = False
    awaits_minute: bool = False
    wake_at: float = math.inf
    """The steady time at which a reservation ends."""


class PoolState:
    """Everything that the negotiator knows of the pool. It lasts from cycle to cycle."""

    def __init__(
        self, settings: NegotiatorSettings, usage_records: Mapping[str, UsageRecord], claim_ids: Iterator[str]
    ) -> None:
        self.slots = Slots(settings)
        self.match_cache = MatchCache(self.slots.index, settings)
        self.accountant = Accountant(settings, usage_records)
        self.requests: dict[tuple[str, int], WaitingRequest] = {}
        self.queues = defaultdict[str, RequestQueue[WaitingRequest]](RequestQueue)
        """The same requests, by submitter."""
        self.slow_requests: dict[WaitingRequest, None] = {}
        """The requests that a cycle has found to be slow."""
        self.examining: set[WaitingRequest] = set()
        """The requests that have examined rival claims."""
        self.claims: dict[str, AccountedClaim] = {}
        self.claim_sets: dict[tuple[str, int, str], ClaimSet] = {}
        self.preemptions: dict[str, AccountedClaim] = {}
        """The preempting claims, by the id of their victims."""
        self.reservations: dict[str, Reservation] = {}
        """By submitter. An expired reservation stays until its `next_allowed_at`."""
        self.rank_preemptors: dict[tuple[str, str], WaitingRequest] = {}
        """By node and slot, the last request for which the slot's Rank preempted a job."""
        self.backed_off: dict[JobProfile, int] = {}
        """For each job profile, the slots to avoid because their startds recently refused it."""
        self.paused: set[str] = set()
        """Schedds whose requests were formed with outdated significant attributes."""
        self.cycles = 0
        self._claim_ids = claim_ids
        self._serials = count()
        self._resource_count = 0
        self.configure(settings)

    def configure(self, settings: NegotiatorSettings) -> None:
        self.settings = settings
        self.accountant.configure(settings)
        self.slots.configure(settings)
        self.match_cache.reset(settings, self.slots.custom_resources)

    def refresh(self, now: float) -> None:
        """Apply the slot ads that have arrived since the last call."""
        self.slots.refresh(now)
        self.accountant.resize(round(self.slots.weight, 6))
        if self.slots.index.references_grew or len(self.slots.custom_resources) > self._resource_count:
            self._resource_count = len(self.slots.custom_resources)
            self.match_cache.reset(self.settings, self.slots.custom_resources)
            self.slots.changed |= self.slots.index.everything

    def take_changes(self) -> int:
        """The slots that have changed since the last cycle, or whose dynamic slots have."""
        slots = self.slots
        changed, slots.changed = slots.changed, 0
        for slot in slots.index.each_of(changed & slots.index.everything if self.claim_sets else 0):
            claim = self.claim_on(slot)
            if claim and (claim_set := self.claim_set_of(claim)) and (base_slot := slots.base_slot(slot)):
                claim_set.base_slots |= base_slot.bit
                changed |= base_slot.bit
        if changed:
            for request in self.examining:
                if request.rival_claims.examined & changed:
                    request.rival_claims.examined &= ~changed
        return changed

    def reserved_slots(self, steady: float) -> Counter[JobProfile]:
        """The reserved slots, by profile. The masks do not overlap, so their total has them all."""
        masks: Counter[JobProfile] = Counter()
        for reservation in self.reservations.values():
            slot = self.slots.of_node(reservation.node).get(reservation.slot)
            if slot and steady < reservation.until and reservation.request.count:
                masks[reservation.request.profile] |= slot.bit
        return masks

    def add_request(
        self,
        schedd: str,
        request_id: int,
        submitter: str,
        job: ClassAd,
        capacity: QueueCapacity,
        order: Order,
    ) -> WaitingRequest:
        profile, serial = self.match_cache.acquire(job), next(self._serials)
        request = WaitingRequest(
            schedd, request_id, submitter, profile, capacity, least_needed(job), serial, order
        )
        self.remove_request(schedd, request_id)
        self.requests[schedd, request_id] = request
        self.queues[submitter].add(request)
        if claim_set := self.claim_sets.get((schedd, request_id, submitter)):
            claim_set.request = request
        return request

    def remove_request(self, schedd: str, request_id: int) -> None:
        if request := self.requests.pop((schedd, request_id), None):
            request.jobs = 0
            self.match_cache.release(request.profile)
            self.slow_requests.pop(request, None)
            self.examining.discard(request)
            self.queues[request.submitter].remove(request)
            if not self.queues[request.submitter]:
                del self.queues[request.submitter]

    def reorder(self, request: WaitingRequest, order: Order) -> None:
        if order != request.order:
            self.queues[request.submitter].remove(request)
            request.order = order
            self.queues[request.submitter].add(request)

    def is_waiting(self, request: WaitingRequest) -> bool:
        """Whether the request wants slots, and is neither paused nor incompatible with every slot."""
        base_slots = self.slots.base_slots
        return (
            request.profile.incompatible & base_slots != base_slots
            and request.count > 0
            and request.schedd not in self.paused
        )

    def grant(
        self,
        request: WaitingRequest,
        slot: IndexedSlot,
        promise: Promise,
        limits: Limits,
        now: float,
        preempts: str = "",
    ) -> AccountedClaim:
        parties = request.schedd, request.id, request.submitter, slot.node, slot.name
        claim = AccountedClaim(next(self._claim_ids), *parties, request.weight, limits, preempts)
        request.jobs -= 1
        request.capacity.left -= 1
        self.slots.promise(slot, claim.id, promise, now)
        self.add_claim(claim, now)
        return claim

    def add_claim(self, claim: AccountedClaim, now: float) -> None:
        self.claims[claim.id] = claim
        self.accountant.charge(claim.submitter, claim.weight, claim.limits, now)
        self.allow_reuse(claim)
        if (victim := self.claims.get(claim.preempts)) and victim.id not in self.preemptions:
            self.preemptions[victim.id] = claim
            self.accountant.adjust(victim.submitter, -victim.weight, now)

    def close_claim(self, claim: AccountedClaim, now: float) -> None:
        self.accountant.release(claim.submitter, self._charged_weight(claim), claim.limits, now)
        del self.claims[claim.id]
        self.preemptions.pop(claim.id, None)
        if self.is_preempting(claim):
            victim = self.claims[claim.preempts]
            del self.preemptions[victim.id]
            self.accountant.adjust(victim.submitter, victim.weight, now)
        self.slots.drop_promise(claim.node, claim.slot, claim.id)
        self.stop_reuse(claim)

    def is_preempting(self, claim: AccountedClaim) -> bool:
        return self.preemptions.get(claim.preempts) is claim

    def claim_on(self, slot: IndexedSlot) -> AccountedClaim | None:
        claim = self.claims.get(slot.advertised.get("PublicClaimId"))
        return claim if claim and claim.node == slot.node else None

    def claim_set_of(self, claim: AccountedClaim) -> ClaimSet | None:
        """The claim's set, or None once the claim has been told to yield."""
        claim_set = self.claim_sets.get((claim.schedd, claim.request, claim.submitter))
        return claim_set if claim_set and claim.id in claim_set.claims else None

    def allow_reuse(self, claim: AccountedClaim) -> None:
        key = claim.schedd, claim.request, claim.submitter
        if key not in self.claim_sets:
            self.claim_sets[key] = ClaimSet(claim.submitter, self.requests.get(key[:2]))
        self.claim_sets[key].claims[claim.id] = claim
        if slot := self.slots.with_claim(claim.node, claim.id):
            self.slots.changed |= slot.bit

    def stop_reuse(self, claim: AccountedClaim) -> None:
        if claim_set := self.claim_set_of(claim):
            del claim_set.claims[claim.id]
            if not claim_set.claims:
                del self.claim_sets[claim.schedd, claim.request, claim.submitter]

    def validate(self) -> None:
        self.slots.validate()
        self.accountant.validate(
            [(claim.submitter, self._charged_weight(claim), claim.limits) for claim in self.claims.values()]
        )
        assert all(claim_set.claims.keys() <= self.claims.keys() for claim_set in self.claim_sets.values())
        assert self.preemptions.keys() <= self.claims.keys()
        assert all(request.count >= 0 for request in self.requests.values())
        queued = [request for queue in self.queues.values() for request in queue]
        assert Counter(queued) == Counter(self.requests.values())

    def _charged_weight(self, claim: AccountedClaim) -> float:
        return 0.0 if claim.id in self.preemptions else claim.weight
