"""Which claims must take no more jobs, because a waiting request has a better right to what they hold.

A request has the better right if the allocation would give it the slot once the claim has ended. Nobody
knows which job will end first, so every such claim yields. That costs each a trip to the negotiator.
A request looks at a slot's claims once, and again only when the slot or its rights have changed.
"""

from collections import defaultdict
from functools import partial
from itertools import takewhile
from math import inf
from operator import attrgetter, itemgetter

from roost.classads import spent

from ..priority import tier
from ..resources import requested, resource_names
from .busy_slots import fits_after, suits
from .fair_share.accountant import MARGIN, FairShareRank, Submitter
from .search.evaluation_budget import EvaluationBudget
from .search.ranking import any_fit
from .search.slot_index import IndexedSlot, fingerprint
from .state import AccountedClaim, CyclePlan, PoolState, Reservation, ReusableClaims, WaitingRequest

RESERVATION_SPACING = 10
"""A submitter whose reservation ran out gets the next after this many times its length."""

_ORDER = attrgetter("order")


class ClaimReuseCheck:
    def __init__(
        self, pool_state: PoolState, budget: EvaluationBudget, plan: CyclePlan, now: float, steady: float
    ) -> None:
        self._pool_state = pool_state
        self._budget = budget
        self._plan = plan
        self._now = now
        self._steady = steady
        self._holdings: defaultdict[str, list[ReusableClaims]] = defaultdict(list)
        self._tiers: defaultdict[float, list[ReusableClaims]] = defaultdict(list)
        self._lines: defaultdict[object, list[tuple[FairShareRank, ReusableClaims]]] = defaultdict(list)
        """With where each holder would stand after giving up a claim. A line has the weakest first."""
        self._places: dict[tuple[str, float], FairShareRank] = {}

    def run(self) -> None:
        pool_state, accountant = self._pool_state, self._pool_state.accountant
        for name, held in list(pool_state.reservations.items()):
            if self._steady >= held.rested_at or not held.request.count:
                del pool_state.reservations[name]
        for holding in list(pool_state.holdings.values()):
            # While a job is being preempted, both claims count against their limits.
            account = accountant.accounts[holding.submitter]
            if not pool_state.preemptions and accountant.is_overdrawn(account, holding.sample.limits):
                self._yield(list(holding.claims.values()))
            else:
                self._file(holding)
        for line in self._lines.values():
            line.sort(key=itemgetter(0), reverse=True)
        for name, queue in self._budget.queues.items():
            self._serve(accountant.account(name, self._now), queue)

    def _file(self, holding: ReusableClaims) -> None:
        """Places that differ only within a group can be sorted, so no submitter is compared with all."""
        self._holdings[holding.submitter].append(holding)
        if holding.request:
            self._tiers[_tier_of(holding)].append(holding)
        place = self._place(holding.submitter, holding.sample.weight)
        self._lines[place.group, place.path].append((place, holding))

    def _serve(self, account: Submitter, queue: list[WaitingRequest]) -> None:
        others = self._weaker_than(account)
        own = sorted(self._holdings.get(account.name, ()), key=_ORDER, reverse=True)
        if not others:
            youngest, lowest = own[0].order if own else None, min(self._tiers, default=inf)
            queue = [
                each for each in queue if (youngest and each.order < youngest) or _tier_of(each) > lowest
            ]
        for request in sorted(queue, key=_ORDER):
            level = _tier_of(request)
            peers = (holding for holding in others if _tier_of(holding) <= level)
            below = (holding for other, held in self._tiers.items() if other < level for holding in held)
            rivals = {holding for holding in (*peers, *below, *self._younger(request, own)) if holding.claims}
            if request.count and rivals:
                self._budget.attempt(request, partial(self._contest, account, request, rivals))

    def _weaker_than(self, account: Submitter) -> list[ReusableClaims]:
        mine, margin = self._place(account.name, 0), _margin_of(account)
        return [
            holding
            for line in self._lines.values()
            for _, holding in takewhile(lambda theirs: mine.is_before(theirs[0], margin), line)
            if holding.claims and holding.submitter != account.name
        ]

    def _younger(self, request: WaitingRequest, youngest_first: list[ReusableClaims]) -> list[ReusableClaims]:
        """Requests of one cluster often interleave, and would trade claims after each job to no purpose."""
        is_served = (request.schedd, request.id, request.submitter) in self._pool_state.holdings
        compared = 2 if is_served else 3
        return list(takewhile(lambda h: request.order[:compared] < h.order[:compared], youngest_first))

    def _has_right(self, account: Submitter, holder: str, given_up: float) -> bool:
        mine, theirs = self._place(account.name, 0), self._place(holder, given_up)
        return holder == account.name or mine.is_before(theirs, _margin_of(account))

    def _outranks(self, request: WaitingRequest, claim: AccountedClaim) -> bool:
        """A queue of higher priority comes before fair share."""
        holding = self._pool_state.holding_of(claim)
        return bool(holding and holding.request and _tier_of(holding) < _tier_of(request))

    def _place(self, name: str, less: float) -> FairShareRank:
        if (name, less) not in self._places:
            accountant = self._pool_state.accountant
            self._places[name, less] = accountant.place(accountant.account(name, self._now), less)
        return self._places[name, less]

    def _contest(self, account: Submitter, request: WaitingRequest, rivals: set[ReusableClaims]) -> None:
        pool_state, profile, survey = self._pool_state, request.profile, request.survey
        # With a free slot that fits, only a cap can be in the way.
        offered = pool_state.slots.free & ~pool_state.shunned.get(profile, 0)
        free = any_fit(profile, offered, pool_state.slots.index, self._now)
        if caps := pool_state.accountant.caps(account, request.weight, profile.fixed_limits()):
            rivals = {h for h in rivals if pool_state.accountant.eases(caps, h.submitter, h.sample.limits)}
        hosts = survey.unexamined(rivals) & pool_state.slots.hosts
        if not free:
            hosts &= ~(profile.barred | profile.cramped)
        for host in pool_state.slots.index.each_of(hosts):
            if free or suits(pool_state.slots, profile, host, self._now):
                before = spent()
                self._examine(account, request, rivals, host, free)
                profile.waste(spent() - before, fruitful=True)
        may_reserve = pool_state.policy.reservation_s and account.name not in pool_state.reservations
        if survey.crowded and may_reserve and not caps:
            self._gather(account, request, rivals)

    def _examine(
        self,
        account: Submitter,
        request: WaitingRequest,
        rivals: set[ReusableClaims],
        host: IndexedSlot,
        free: IndexedSlot | None,
    ) -> None:
        pool_state, profile, survey = self._pool_state, request.profile, request.survey
        caps = pool_state.accountant.caps(account, request.weight, profile.limits_on(free or host, self._now))
        room: dict[object, bool] = {}
        for claim, slot in self._claims_on(host, rivals):
            if caps and not pool_state.accountant.eases(caps, claim.submitter, claim.limits):
                continue
            if self._is_favoured_over(request, slot):
                continue
            if self._outranks(request, claim) or self._has_right(account, claim.submitter, claim.weight):
                if (free and caps) or self._makes_room(request, host, slot, room):
                    self._yield([claim])
                elif not caps:
                    survey.crowded |= host.bit
        if not caps:  # A cap comes and goes with claims elsewhere.
            survey.examined |= host.bit

    def _is_favoured_over(self, request: WaitingRequest, slot: IndexedSlot) -> bool:
        """A slot whose Rank prefers its present jobs would only preempt the request's to get them back."""
        profile = request.profile
        if not (
            self._pool_state.policy.preempts
            and profile.preference
            and slot.bit & self._pool_state.slots.choosy
        ):
            return False
        return bool(profile.answer(profile.preference, slot, self._now) < 0)

    def _makes_room(
        self, request: WaitingRequest, host: IndexedSlot, slot: IndexedSlot, known: dict[object, bool]
    ) -> bool:
        """A costly job is given the benefit of the doubt."""
        profile = request.profile
        if not suits(self._pool_state.slots, profile, host, self._now):
            return False
        if slot is host or profile.costly:
            return True
        names = [prefix + name.lower() for name in resource_names(host.ad) for prefix in ("", "available")]
        if (size := fingerprint(slot.ad, names)) not in known:
            known[size] = fits_after(profile.job, host.ad, [slot], self._now)
        return known[size]

    def _gather(self, account: Submitter, request: WaitingRequest, rivals: set[ReusableClaims]) -> None:
        """Keep a slot for a job that needs several claims to end, if small jobs are waiting to refill it."""
        pool_state, job, now = self._pool_state, request.profile.job, self._now
        eager = {holding for holding in rivals if holding.request and holding.request.count}
        open_hosts = pool_state.slots.partitionable & ~pool_state.kept(self._steady).total() if eager else 0
        for host in pool_state.slots.index.each_of(request.survey.crowded & open_hosts):
            cores = requested(job, host.ad, "Cpus", now)
            taken = {
                claim.id: claim
                for claim, slot in self._claims_on(host, rivals)
                if (self._outranks(request, claim) or self._has_right(account, claim.submitter, cores))
                and not self._is_favoured_over(request, slot)
            }
            leaving = [
                slot
                for slot in pool_state.slots.children(host)
                if not (claim := pool_state.claim_on(slot))
                or claim.id in taken
                or not pool_state.holding_of(claim)
            ]
            if self._claims_on(host, eager) and fits_after(job, host.ad, leaving, now):
                self._reserve(request, host, list(taken.values()))
                return
            request.survey.crowded ^= host.bit

    def _reserve(self, request: WaitingRequest, host: IndexedSlot, in_the_way: list[AccountedClaim]) -> None:
        """For as long as such claims have been seen to last. Any less, and the request might starve."""
        pool_state = self._pool_state
        theirs = (pool_state.requests.get((claim.schedd, claim.request)) for claim in in_the_way)
        length_s = max([pool_state.policy.reservation_s, *(each.longest_claim_s for each in theirs if each)])
        until = self._steady + length_s
        rested_at = until + RESERVATION_SPACING * length_s
        pool_state.reservations[request.submitter] = Reservation(
            request, host.node, host.name, until, rested_at
        )
        self._yield(in_the_way)

    def _claims_on(
        self, host: IndexedSlot, rivals: set[ReusableClaims]
    ) -> list[tuple[AccountedClaim, IndexedSlot]]:
        pool_state = self._pool_state
        return [
            (claim, slot)
            for slot in (host, *pool_state.slots.children(host))
            if (claim := pool_state.claim_on(slot)) and pool_state.holding_of(claim) in rivals
        ]

    def _yield(self, claims: list[AccountedClaim]) -> None:
        for claim in claims:
            self._pool_state.stop_reuse(claim)
        self._plan.yields += claims


def _margin_of(account: Submitter) -> float:
    return MARGIN if account.claims else 1.0


def _tier_of(wish: WaitingRequest | ReusableClaims) -> float:
    return tier(-wish.order[0])
