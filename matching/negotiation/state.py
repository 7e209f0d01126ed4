"""All that a cycle decides on: slots, requests, claims and the ledger.

Each claim is charged to the ledger exactly once, from its match until it is closed. While one is being
preempted, the slot's weight counts for its successor alone.
"""

import math
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import NamedTuple

from msgspec import Struct

from roost.classads import ClassAd

from ..concurrency_limits import Limits
from .fair_share.accountant import Accountant, UsageRecord
from .search.match_cache import JobProfile, MatchCache
from .search.slot_index import IndexedSlot
from .settings import NegotiatorSettings
from .slots import Slots, UnsettledMatch

Order = tuple[float, int, int]
"""Minus the job priority, then the first job's cluster and proc. Lower is served first."""

LAST: Order = (math.inf, 0, 0)
NO_LIMIT = sys.maxsize


class RivalClaims:
    """What a waiting request has found out about the claims to which it has the better right."""

    __slots__ = ("_rivals", "crowded", "examined")

    def __init__(self) -> None:
        self._rivals: set[ReusableClaims] = set()
        self.examined = 0
        self.crowded = 0
        """Partitionable slots on which the end of one such claim would not make room."""

    def unexamined(self, rivals: "set[ReusableClaims]") -> int:
        for holding in rivals - self._rivals:
            self.examined &= ~holding.hosts
        self._rivals = rivals
        return reduce(or_, (holding.hosts for holding in rivals), 0) & ~self.examined


@dataclass(slots=True, eq=False)
class QueueCapacity:
    """How many more matches the requests of one named queue may get between them."""

    left: int = NO_LIMIT


@dataclass(slots=True, eq=False)
class WaitingRequest:
    """Jobs of one submitter that are alike."""

    schedd: str
    id: int
    submitter: str
    profile: JobProfile
    room: QueueCapacity
    jobs: int = 0
    order: Order = LAST
    weight: float = 1.0
    """That of the last slot that it was offered."""
    longest_claim_s: float = 0.0
    """Of those that have ended."""
    survey: RivalClaims = field(default_factory=RivalClaims)

    @property
    def count(self) -> int:
        """How many more matches it can use."""
        return self.jobs if self.jobs < self.room.left else self.room.left


class AccountedClaim(Struct, eq=False, gc=False):
    id: str
    schedd: str
    request: int
    submitter: str
    node: str
    slot: str
    weight: float
    limits: Limits
    preempts: str = ""
    since: float = 0.0
    """The steady time at which it was handed out, or found."""


@dataclass(slots=True, eq=False)
class ReusableClaims:
    """The claims that one request may reuse."""

    submitter: str
    request: WaitingRequest | None
    """It may have been withdrawn. None: the claims are older than the negotiator's memory."""
    claims: dict[str, AccountedClaim] = field(default_factory=dict)
    hosts: int = 0
    """The static and partitionable slots on which it has claims, and perhaps some more."""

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
    rested_at: float
    """If it runs out, when the submitter may have the next."""


@dataclass
class CyclePlan:
    matches: list[tuple[AccountedClaim, JobProfile]] = field(default_factory=list)
    yields: list[AccountedClaim] = field(default_factory=list)
    unfinished: bool = False
    """The cycle stopped early, and another should follow at once."""
    backlog: bool = False
    """Slow requests are waiting for a cycle of the backlog."""
    awaits_tick: bool = False
    awaits_minute: bool = False
    wake_at: float = math.inf
    """The steady time at which a reservation ends."""


class PoolState:
    def __init__(
        self, policy: NegotiatorSettings, histories: Mapping[str, UsageRecord], claim_ids: Iterator[str]
    ) -> None:
        self.slots = Slots(policy)
        self.matcher = MatchCache(self.slots.index, policy)
        self.accountant = Accountant(policy, histories)
        self.requests: dict[tuple[str, int], WaitingRequest] = {}
        self.claims: dict[str, AccountedClaim] = {}
        self.holdings: dict[tuple[str, int, str], ReusableClaims] = {}
        self.preemptions: dict[str, AccountedClaim] = {}
        """For each claim that has yet to make way, the one that waits for it."""
        self.reservations: dict[str, Reservation] = {}
        """By submitter. One that has run out is kept for a while, and bars the next."""
        self.favourites: dict[tuple[str, str], WaitingRequest] = {}
        """By node and slot, the last request for which the slot's Rank preempted a job."""
        self.shunned: dict[JobProfile, int] = {}
        """Slots whose nodes have refused a profile lately."""
        self.paused: set[str] = set()
        """Schedds whose requests are out of date."""
        self.cycles = 0
        self._claim_ids = claim_ids
        self._resource_count = 0
        self.configure(policy)

    def configure(self, policy: NegotiatorSettings) -> None:
        self.policy = policy
        self.accountant.configure(policy)
        self.slots.configure(policy)
        self.matcher.review(policy, self.slots.custom_resources)

    def refresh(self, now: float) -> None:
        """Take in the changes to slots."""
        self.slots.refresh(now)
        self.accountant.resize(round(self.slots.weight, 6))
        if self.slots.index.links_grew or len(self.slots.custom_resources) > self._resource_count:
            self._resource_count = len(self.slots.custom_resources)
            self.matcher.review(self.policy, self.slots.custom_resources)
            self.slots.changed |= self.slots.index.everything

    def take_changes(self) -> int:
        """The slots that have changed since the last cycle, or whose dynamic slots have."""
        slots = self.slots
        changed, slots.changed = slots.changed, 0
        for slot in slots.index.each_of(changed & slots.index.everything if self.holdings else 0):
            claim = self.claim_on(slot)
            if claim and (holding := self.holding_of(claim)) and (host := slots.host(slot)):
                holding.hosts |= host.bit
                changed |= host.bit
        if changed:
            for request in self.requests.values():
                if request.survey.examined & changed:
                    request.survey.examined &= ~changed
        return changed

    def kept(self, steady: float) -> Counter[JobProfile]:
        """The reserved slots, by profile. The masks do not overlap, so their total has them all."""
        masks: Counter[JobProfile] = Counter()
        for held in self.reservations.values():
            slot = self.slots.of_node(held.node).get(held.slot)
            if slot and steady < held.until and held.request.count:
                masks[held.request.profile] |= slot.bit
        return masks

    def add_request(
        self, schedd: str, request_id: int, submitter: str, job: ClassAd, room: QueueCapacity
    ) -> WaitingRequest:
        request = WaitingRequest(schedd, request_id, submitter, self.matcher.enter(job), room)
        self.remove_request(schedd, request_id)
        self.requests[schedd, request_id] = request
        if holding := self.holdings.get((schedd, request_id, submitter)):
            holding.request = request
        return request

    def remove_request(self, schedd: str, request_id: int) -> None:
        if request := self.requests.pop((schedd, request_id), None):
            request.jobs = 0
            self.matcher.leave(request.profile)

    def waiting(self) -> list[WaitingRequest]:
        """Requests that want slots, but for those that no slot could ever serve as the pool stands."""
        hosts = self.slots.hosts
        return [
            request
            for request in self.requests.values()
            if request.count > 0
            and request.profile.barred & hosts != hosts
            and request.schedd not in self.paused
        ]

    def grant(
        self,
        request: WaitingRequest,
        slot: IndexedSlot,
        promise: UnsettledMatch,
        limits: Limits,
        now: float,
        preempts: str = "",
    ) -> AccountedClaim:
        parties = request.schedd, request.id, request.submitter, slot.node, slot.name
        claim = AccountedClaim(next(self._claim_ids), *parties, request.weight, limits, preempts)
        request.jobs -= 1
        request.room.left -= 1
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
        self.accountant.release(claim.submitter, self._booked(claim), claim.limits, now)
        del self.claims[claim.id]
        self.preemptions.pop(claim.id, None)
        if self.is_preempting(claim):
            victim = self.claims[claim.preempts]
            del self.preemptions[victim.id]
            self.accountant.adjust(victim.submitter, victim.weight, now)
        self.slots.redeem(claim.node, claim.slot, claim.id)
        self.stop_reuse(claim)

    def is_preempting(self, claim: AccountedClaim) -> bool:
        return self.preemptions.get(claim.preempts) is claim

    def claim_on(self, slot: IndexedSlot) -> AccountedClaim | None:
        claim = self.claims.get(slot.advertised.get("PublicClaimId"))
        return claim if claim and claim.node == slot.node else None

    def holding_of(self, claim: AccountedClaim) -> ReusableClaims | None:
        """None once the claim has been told to yield."""
        holding = self.holdings.get((claim.schedd, claim.request, claim.submitter))
        return holding if holding and claim.id in holding.claims else None

    def allow_reuse(self, claim: AccountedClaim) -> None:
        key = claim.schedd, claim.request, claim.submitter
        if key not in self.holdings:
            self.holdings[key] = ReusableClaims(claim.submitter, self.requests.get(key[:2]))
        self.holdings[key].claims[claim.id] = claim
        if slot := self.slots.carrier(claim.node, claim.id):
            self.slots.changed |= slot.bit

    def stop_reuse(self, claim: AccountedClaim) -> None:
        if holding := self.holding_of(claim):
            del holding.claims[claim.id]
            if not holding.claims:
                del self.holdings[claim.schedd, claim.request, claim.submitter]

    def validate(self) -> None:
        self.slots.validate()
        self.accountant.validate(
            [(claim.submitter, self._booked(claim), claim.limits) for claim in self.claims.values()]
        )
        assert all(holding.claims.keys() <= self.claims.keys() for holding in self.holdings.values())
        assert self.preemptions.keys() <= self.claims.keys()
        assert all(request.count >= 0 for request in self.requests.values())

    def _booked(self, claim: AccountedClaim) -> float:
        return 0.0 if claim.id in self.preemptions else claim.weight
