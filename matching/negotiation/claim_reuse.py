"""The last stage of a cycle: which claims must yield, that is, start no further job.

A schedd reuses a claim for job after job. A claim yields if the allocation would give its slot to a waiting
request once the claim has ended. Nobody knows which job will end first, so every such claim yields, at the
cost of one more match each. A request examines a slot's claims once, and again only when the slot or the
request's rivals have changed.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import takewhile
from operator import add, attrgetter, itemgetter

from roost.classads import spent

from ..priority import tier
from ..resources import requested, resource_names
from .busy_slots import could_use, fits_after
from .fair_share.accountant import PRIORITY_MARGIN, FairShareRank, SubmitterAccount
from .search.evaluation_budget import EvaluationBudget
from .search.ranking import any_fit
from .search.request_queue import UNLIMITED, Amounts, SizeLimit, most_offered
from .search.slot_index import IndexedSlot, fingerprint
from .state import AccountedClaim, ClaimSet, CyclePlan, PoolState, Reservation, WaitingRequest

RESERVATION_SPACING = 10
"""After a reservation expires, its submitter waits this many times its length for the next."""

_ORDER = attrgetter("order")
_WHOLE_ORDER, _WITHOUT_PROC = slice(3), slice(2)


class ClaimReuseCheck:
    """Finds the claims that must yield, and reserves partitionable slots for jobs that need several to end.

    A request's rivals are the claim sets that it comes before: by queue priority, by fair share or, for the
    same submitter, by job order.
    """

    def __init__(
        self, pool_state: PoolState, budget: EvaluationBudget, plan: CyclePlan, now: float, steady: float
    ) -> None:
        self._pool_state = pool_state
        self._budget = budget
        self._plan = plan
        self._now = now
        self._steady = steady
        self._by_submitter: defaultdict[str, list[ClaimSet]] = defaultdict(list)
        self._tiers: defaultdict[float, list[ClaimSet]] = defaultdict(list)
        self._by_group: defaultdict[object, list[tuple[FairShareRank, ClaimSet]]] = defaultdict(list)
        """By group, the claim sets with their holders' ranks after giving up one claim, worst first."""
        self._fair_ranks: dict[tuple[str, float], FairShareRank] = {}

    def run(self) -> None:
        pool_state, accountant = self._pool_state, self._pool_state.accountant
        for name, reservation in list(pool_state.reservations.items()):
            if self._steady >= reservation.next_allowed_at or not reservation.request.count:
                del pool_state.reservations[name]
        for claim_set in list(pool_state.claim_sets.values()):
            # While a job is being preempted, both claims count against their limits.
            account = accountant.accounts[claim_set.submitter]
            if not pool_state.preemptions and accountant.is_over_cap(account, claim_set.sample.limits):
                self._yield(list(claim_set.claims.values()))
            else:
                self._index(claim_set)
        for ranked in self._by_group.values():
            ranked.sort(key=itemgetter(0), reverse=True)
        for name in pool_state.queues:
            if first := next(self._budget.requests_of(name), None):
                self._serve(accountant.account(name, self._now), first)

    def _index(self, claim_set: ClaimSet) -> None:
        """Index a claim set. Ranks within a group can be sorted, which spares comparing all pairs."""
        self._by_submitter[claim_set.submitter].append(claim_set)
        if claim_set.request:
            self._tiers[_tier_of(claim_set)].append(claim_set)
        fair_rank = self._fair_rank(claim_set.submitter, claim_set.sample.weight)
        self._by_group[fair_rank.group, fair_rank.path].append((fair_rank, claim_set))

    def _serve(self, account: SubmitterAccount, first: WaitingRequest) -> None:
        others = self._ranked_behind(account)
        own = sorted(self._by_submitter.get(account.name, ()), key=_ORDER, reverse=True)
        # A request's rivals are also behind every request before it.
        if not (behind := self._behind(first, others, own, _WHOLE_ORDER)):
            return
        limit = SizeLimit(partial(self._offers, account, behind), len(self._pool_state.claims))
        for request in self._budget.requests_of(account.name, limit):
            # A request that has claims ignores proc ids. Requests of one cluster often interleave, and would
            # otherwise trade claims after each job.
            is_served = (request.schedd, request.id, request.submitter) in self._pool_state.claim_sets
            if rivals := self._behind(request, others, own, _WITHOUT_PROC if is_served else _WHOLE_ORDER):
                self._budget.attempt(request, partial(self._yield_to, account, request, rivals))
            if not is_served:
                behind &= rivals  # In place, so that the limit counts only what later requests could gain.
                if not behind:
                    return

    def _behind(
        self, request: WaitingRequest, others: list[ClaimSet], own: list[ClaimSet], compared: slice
    ) -> set[ClaimSet]:
        """The claim sets that the request comes before. `own` has the submitter's, with the latest first."""
        level = _tier_of(request)
        peers = (claim_set for claim_set in others if _tier_of(claim_set) <= level)
        below = (claim_set for other, sets in self._tiers.items() if other < level for claim_set in sets)
        later = takewhile(lambda each: request.order[compared] < each.order[compared], own)
        return {claim_set for claim_set in (*peers, *below, *later) if claim_set.claims}

    def _offers(self, account: SubmitterAccount, rivals: set[ClaimSet]) -> Iterator[Amounts]:
        """What a request could gain by a yield: a free slot, a reserved one, or what one claim holds."""
        slots = self._pool_state.slots
        if self._may_reserve(account) and _refilling(rivals):
            yield UNLIMITED
            return
        yield from slots.free_amounts()
        for claim in (claim for claim_set in rivals for claim in claim_set.claims.values()):
            if (slot := slots.with_claim(claim.node, claim.id)) and (base_slot := slots.base_slot(slot)):
                yield tuple(map(add, most_offered(slot.ad), most_offered(base_slot.ad)))

    def _may_reserve(self, account: SubmitterAccount) -> bool:
        pool_state = self._pool_state
        return bool(pool_state.settings.reservation_s) and account.name not in pool_state.reservations

    def _ranked_behind(self, account: SubmitterAccount) -> list[ClaimSet]:
        mine, margin = self._fair_rank(account.name, 0), _margin_of(account)
        return [
            claim_set
            for ranked in self._by_group.values()
            for _, claim_set in takewhile(lambda theirs: mine.is_before(theirs[0], margin), ranked)
            if claim_set.claims and claim_set.submitter != account.name
        ]

    def _is_ahead_of(self, account: SubmitterAccount, holder: str, given_up: float) -> bool:
        mine, theirs = self._fair_rank(account.name, 0), self._fair_rank(holder, given_up)
        return holder == account.name or mine.is_before(theirs, _margin_of(account))

    def _has_higher_tier(self, request: WaitingRequest, claim: AccountedClaim) -> bool:
        """Whether the request's named queue has a higher priority than the claim's."""
        claim_set = self._pool_state.claim_set_of(claim)
        return bool(claim_set and claim_set.request and _tier_of(claim_set) < _tier_of(request))

    def _fair_rank(self, name: str, less: float) -> FairShareRank:
        if (name, less) not in self._fair_ranks:
            accountant = self._pool_state.accountant
            self._fair_ranks[name, less] = accountant.fair_rank(accountant.account(name, self._now), less)
        return self._fair_ranks[name, less]

    def _yield_to(self, account: SubmitterAccount, request: WaitingRequest, rivals: set[ClaimSet]) -> None:
        pool_state, profile, rival_claims = self._pool_state, request.profile, request.rival_claims
        pool_state.examining.add(request)
        # With a free slot that fits, only a cap can be in the way.
        offered = pool_state.slots.free & ~pool_state.backed_off.get(profile, 0)
        free_slot = any_fit(profile, offered, pool_state.slots.index, self._now)
        if caps := pool_state.accountant.caps(account, request.weight, profile.fixed_limits()):
            rivals = {
                each
                for each in rivals
                if pool_state.accountant.would_relieve(caps, each.submitter, each.sample.limits)
            }
        base_slots = rival_claims.unexamined(rivals) & pool_state.slots.base_slots
        if not free_slot:
            base_slots &= ~(profile.incompatible | profile.too_small)
        for base_slot in pool_state.slots.index.each_of(base_slots):
            if free_slot or could_use(pool_state.slots, profile, base_slot, self._now):
                before = spent()
                self._examine(account, request, rivals, base_slot, free_slot)
                profile.charge(spent() - before, productive=True)
        if rival_claims.fragmented and self._may_reserve(account) and not caps:
            self._try_to_reserve(account, request, rivals)

    def _examine(
        self,
        account: SubmitterAccount,
        request: WaitingRequest,
        rivals: set[ClaimSet],
        base_slot: IndexedSlot,
        free_slot: IndexedSlot | None,
    ) -> None:
        pool_state, profile, rival_claims = self._pool_state, request.profile, request.rival_claims
        caps = pool_state.accountant.caps(
            account, request.weight, profile.limits_on(free_slot or base_slot, self._now)
        )
        fits_by_size: dict[object, bool] = {}
        for claim, slot in self._claims_on(base_slot, rivals):
            if caps and not pool_state.accountant.would_relieve(caps, claim.submitter, claim.limits):
                continue
            if self._slot_prefers_current_job(request, slot):
                continue
            if self._has_higher_tier(request, claim) or self._is_ahead_of(
                account, claim.submitter, claim.weight
            ):
                if (free_slot and caps) or self._frees_enough(request, base_slot, slot, fits_by_size):
                    self._yield([claim])
                elif not caps:
                    rival_claims.fragmented |= base_slot.bit
        if not caps:  # A cap depends on claims elsewhere, so a capped result is not cached.
            rival_claims.examined |= base_slot.bit

    def _slot_prefers_current_job(self, request: WaitingRequest, slot: IndexedSlot) -> bool:
        """Whether the slot's Rank prefers its current jobs, which would then preempt the request's."""
        profile = request.profile
        if not (
            self._pool_state.settings.preempts
            and profile.preference
            and slot.bit & self._pool_state.slots.with_rank
        ):
            return False
        return bool(profile.answer(profile.preference, slot, self._now) < 0)

    def _frees_enough(
        self,
        request: WaitingRequest,
        base_slot: IndexedSlot,
        slot: IndexedSlot,
        fits_by_size: dict[object, bool],
    ) -> bool:
        """Whether the job would fit once this slot's claim ends. A costly job is assumed to."""
        profile = request.profile
        if not could_use(self._pool_state.slots, profile, base_slot, self._now):
            return False
        if slot is base_slot or profile.costly:
            return True
        names = [
            prefix + name.lower() for name in resource_names(base_slot.ad) for prefix in ("", "available")
        ]
        if (size := fingerprint(slot.ad, names)) not in fits_by_size:
            fits_by_size[size] = fits_after(profile.job, base_slot.ad, [slot], self._now)
        return fits_by_size[size]

    def _try_to_reserve(
        self, account: SubmitterAccount, request: WaitingRequest, rivals: set[ClaimSet]
    ) -> None:
        """Reserve a slot for a job that needs several claims to end, if small jobs would refill it."""
        pool_state, job, now = self._pool_state, request.profile.job, self._now
        refilling = _refilling(rivals)
        unreserved = (
            pool_state.slots.partitionable & ~pool_state.reserved_slots(self._steady).total()
            if refilling
            else 0
        )
        for base_slot in pool_state.slots.index.each_of(request.rival_claims.fragmented & unreserved):
            cores = requested(job, base_slot.ad, "Cpus", now)
            taken = {
                claim.id: claim
                for claim, slot in self._claims_on(base_slot, rivals)
                if (
                    self._has_higher_tier(request, claim)
                    or self._is_ahead_of(account, claim.submitter, cores)
                )
                and not self._slot_prefers_current_job(request, slot)
            }
            leaving = [
                slot
                for slot in pool_state.slots.children(base_slot)
                if not (claim := pool_state.claim_on(slot))
                or claim.id in taken
                or not pool_state.claim_set_of(claim)
            ]
            if self._claims_on(base_slot, refilling) and fits_after(job, base_slot.ad, leaving, now):
                self._reserve(request, base_slot, list(taken.values()))
                return
            request.rival_claims.fragmented ^= base_slot.bit

    def _reserve(
        self, request: WaitingRequest, base_slot: IndexedSlot, in_the_way: list[AccountedClaim]
    ) -> None:
        """Reserve the slot for as long as its claims have been seen to last, so the request cannot starve."""
        pool_state = self._pool_state
        theirs = (pool_state.requests.get((claim.schedd, claim.request)) for claim in in_the_way)
        length_s = max(
            [pool_state.settings.reservation_s, *(each.longest_claim_s for each in theirs if each)]
        )
        until = self._steady + length_s
        next_allowed_at = until + RESERVATION_SPACING * length_s
        pool_state.reservations[request.submitter] = Reservation(
            request, base_slot.node, base_slot.name, until, next_allowed_at
        )
        self._yield(in_the_way)

    def _claims_on(
        self, base_slot: IndexedSlot, rivals: set[ClaimSet]
    ) -> list[tuple[AccountedClaim, IndexedSlot]]:
        pool_state = self._pool_state
        return [
            (claim, slot)
            for slot in (base_slot, *pool_state.slots.children(base_slot))
            if (claim := pool_state.claim_on(slot)) and pool_state.claim_set_of(claim) in rivals
        ]

    def _yield(self, claims: list[AccountedClaim]) -> None:
        for claim in claims:
            self._pool_state.stop_reuse(claim)
        self._plan.yields += claims


def _refilling(claim_sets: set[ClaimSet]) -> set[ClaimSet]:
    """The claim sets whose requests have more jobs to start."""
    return {each for each in claim_sets if each.claims and each.request and each.request.count}


def _margin_of(account: SubmitterAccount) -> float:
    return PRIORITY_MARGIN if account.claims else 1.0


def _tier_of(requester: WaitingRequest | ClaimSet) -> float:
    return tier(-requester.order[0])
