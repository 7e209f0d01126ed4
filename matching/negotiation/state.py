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
from .fair_share.accountant import History, Ledger
from .search.match_cache import Matcher, Profile
from .search.slot_index import Slot
from .settings import Policy
from .slots import Promise, Slots

Order = tuple[float, int, int]
"""Minus the job priority, then the first job's cluster and proc. Lower is served first."""

LAST: Order = (math.inf, 0, 0)
NO_LIMIT = sys.maxsize


class Survey:
    """What a waiting request has found out about the claims to which it has the better right."""

    __slots__ = ("_rivals", "crowded", "examined")

    def __init__(self) -> None:
        self._rivals: set[Holding] = set()
        self.examined = 0
        self.crowded = 0
        """Partitionable slots on which the end of one such claim would not make room."""

    def unexamined(self, rivals: "set[Holding]") -> int:
        for holding in rivals - self._rivals:
            self.examined &= ~holding.hosts
        self._rivals = rivals
        return reduce(or_, (holding.hosts for holding in rivals), 0) & ~self.examined


@dataclass(slots=True, eq=False)
class Room:
    """How many more matches the requests of one named queue may get between them."""

    left: int = NO_LIMIT


@dataclass(slots=True, eq=False)
class Request:
    """Jobs of one submitter that are alike."""

    schedd: str
    id: int
    submitter: str
    profile: Profile
    room: Room
    jobs: int = 0
    order: Order = LAST
    weight: float = 1.0
    """That of the last slot that it was offered."""
    longest_claim_s: float = 0.0
    """Of those that have ended."""
    survey: Survey = field(default_factory=Survey)

    @property
    def count(self) -> int:
        """How many more matches it can use."""
        return self.jobs if self.jobs < self.room.left else self.room.left


class Claim(Struct, eq=False, gc=False):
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
class Holding:
    """The claims that one request may reuse."""

    submitter: str
    request: Request | None
    """It may have been withdrawn. None: the claims are older than the negotiator's memory."""
    claims: dict[str, Claim] = field(default_factory=dict)
    hosts: int = 0
    """The static and partitionable slots on which it has claims, and perhaps some more."""

    @property
    def order(self) -> Order:
        return self.request.order if self.request else LAST

    @property
    def sample(self) -> Claim:
        return next(iter(self.claims.values()))


class Reservation(NamedTuple):
    """A partitionable slot that only one request may use, until a steady time."""

    request: Request
    node: str
    slot: str
    until: float
    rested_at: float
    """If it runs out, when the submitter may have the next."""


@dataclass
class Plan:
    matches: list[tuple[Claim, Profile]] = field(default_factory=list)
    yields: list[Claim] = field(default_factory=list)
    unfinished: bool = False
    """The cycle stopped early, and another should follow at once."""
    backlog: bool = False
    """Slow requests are waiting for a cycle of the backlog."""
    awaits_tick: bool = False
    awaits_minute: bool = False
    wake_at: float = math.inf
    """The steady time at which a reservation ends."""


class Market:
    def __init__(self, policy: Policy, histories: Mapping[str, History], claim_ids: Iterator[str]) -> None:
        self.slots = Slots(policy)
        self.matcher = Matcher(self.slots.index, policy)
        self.ledger = Ledger(policy, histories)
        self.requests: dict[tuple[str, int], Request] = {}
        self.claims: dict[str, Claim] = {}
        self.holdings: dict[tuple[str, int, str], Holding] = {}
        self.preemptions: dict[str, Claim] = {}
        """For each claim that has yet to make way, the one that waits for it."""
        self.reservations: dict[str, Reservation] = {}
        """By submitter. One that has run out is kept for a while, and bars the next."""
        self.favourites: dict[tuple[str, str], Request] = {}
        """By node and slot, the last request for which the slot's Rank preempted a job."""
        self.shunned: dict[Profile, int] = {}
        """Slots whose nodes have refused a profile lately."""
        self.paused: set[str] = set()
        """Schedds whose requests are out of date."""
        self.cycles = 0
        self._claim_ids = claim_ids
        self._resource_count = 0
        self.configure(policy)

    def configure(self, policy: Policy) -> None:
        self.policy = policy
        self.ledger.configure(policy)
        self.slots.configure(policy)
        self.matcher.review(policy, self.slots.custom_resources)

    def refresh(self, now: float) -> None:
        """Take in the changes to slots."""
        self.slots.refresh(now)
        self.ledger.resize(round(self.slots.weight, 6))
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

    def kept(self, steady: float) -> Counter[Profile]:
        """The reserved slots, by profile. The masks do not overlap, so their total has them all."""
        masks: Counter[Profile] = Counter()
        for held in self.reservations.values():
            slot = self.slots.of_node(held.node).get(held.slot)
            if slot and steady < held.until and held.request.count:
                masks[held.request.profile] |= slot.bit
        return masks

    def add_request(self, schedd: str, request_id: int, submitter: str, job: ClassAd, room: Room) -> Request:
        request = Request(schedd, request_id, submitter, self.matcher.enter(job), room)
        self.remove_request(schedd, request_id)
        self.requests[schedd, request_id] = request
        if holding := self.holdings.get((schedd, request_id, submitter)):
            holding.request = request
        return request

    def remove_request(self, schedd: str, request_id: int) -> None:
        if request := self.requests.pop((schedd, request_id), None):
            request.jobs = 0
            self.matcher.leave(request.profile)

    def waiting(self) -> list[Request]:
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
        self, request: Request, slot: Slot, promise: Promise, limits: Limits, now: float, preempts: str = ""
    ) -> Claim:
        parties = request.schedd, request.id, request.submitter, slot.node, slot.name
        claim = Claim(next(self._claim_ids), *parties, request.weight, limits, preempts)
        request.jobs -= 1
        request.room.left -= 1
        self.slots.promise(slot, claim.id, promise, now)
        self.add_claim(claim, now)
        return claim

    def add_claim(self, claim: Claim, now: float) -> None:
        self.claims[claim.id] = claim
        self.ledger.charge(claim.submitter, claim.weight, claim.limits, now)
        self.allow_reuse(claim)
        if (victim := self.claims.get(claim.preempts)) and victim.id not in self.preemptions:
            self.preemptions[victim.id] = claim
            self.ledger.adjust(victim.submitter, -victim.weight, now)

    def close_claim(self, claim: Claim, now: float) -> None:
        self.ledger.release(claim.submitter, self._booked(claim), claim.limits, now)
        del self.claims[claim.id]
        self.preemptions.pop(claim.id, None)
        if self.is_preempting(claim):
            victim = self.claims[claim.preempts]
            del self.preemptions[victim.id]
            self.ledger.adjust(victim.submitter, victim.weight, now)
        self.slots.redeem(claim.node, claim.slot, claim.id)
        self.stop_reuse(claim)

    def is_preempting(self, claim: Claim) -> bool:
        return self.preemptions.get(claim.preempts) is claim

    def claim_on(self, slot: Slot) -> Claim | None:
        claim = self.claims.get(slot.advertised.get("PublicClaimId"))
        return claim if claim and claim.node == slot.node else None

    def holding_of(self, claim: Claim) -> Holding | None:
        """None once the claim has been told to yield."""
        holding = self.holdings.get((claim.schedd, claim.request, claim.submitter))
        return holding if holding and claim.id in holding.claims else None

    def allow_reuse(self, claim: Claim) -> None:
        key = claim.schedd, claim.request, claim.submitter
        if key not in self.holdings:
            self.holdings[key] = Holding(claim.submitter, self.requests.get(key[:2]))
        self.holdings[key].claims[claim.id] = claim
        if slot := self.slots.carrier(claim.node, claim.id):
            self.slots.changed |= slot.bit

    def stop_reuse(self, claim: Claim) -> None:
        if holding := self.holding_of(claim):
            del holding.claims[claim.id]
            if not holding.claims:
                del self.holdings[claim.schedd, claim.request, claim.submitter]

    def validate(self) -> None:
        self.slots.validate()
        self.ledger.validate(
            [(claim.submitter, self._booked(claim), claim.limits) for claim in self.claims.values()]
        )
        assert all(holding.claims.keys() <= self.claims.keys() for holding in self.holdings.values())
        assert self.preemptions.keys() <= self.claims.keys()
        assert all(request.count >= 0 for request in self.requests.values())

    def _booked(self, claim: Claim) -> float:
        return 0.0 if claim.id in self.preemptions else claim.weight
