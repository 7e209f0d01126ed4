"""The first stage of a cycle: match free slots to requests, in fair-share order."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from heapq import heapify, heappop, heapreplace

from roost.classads import spent

from ..priority import tier
from .busy_slots import fits_after
from .fair_share.accountant import SubmitterAccount
from .fair_share.group_quotas import AccountingGroup
from .preemption import would_be_preempted
from .search.evaluation_budget import EvaluationBudget
from .search.match_cache import JobProfile, Term
from .search.ranking import Ranking, Search
from .search.request_queue import SizeLimit
from .state import CyclePlan, PoolState, WaitingRequest

MAX_MATCHES = 10_000
"""The limit for one cycle, so that the daemon is never unresponsive for long."""

_ANY_WEIGHT = 1e-6

_SubmitterHeap = list[tuple[tuple[bool, float], str]]
"""One accounting group's submitters as (score, name), with the next to be served on top."""


class _Cursor:
    """A submitter's progress through its requests."""

    def __init__(self, requests: Iterator[WaitingRequest]) -> None:
        self._requests = requests
        self.request: WaitingRequest | None = None
        self.tier = 0.0
        self.advance()

    def advance(self) -> None:
        self.request = next(self._requests, None)
        if self.request:
            self.tier = tier(-self.request.order[0])


class Allocation:
    """Gives one slot at a time to the best-ranked submitter, for its first request that a free slot fits.

    Named queues of higher priority are served in full before those of lower priority.
    """

    def __init__(
        self, pool_state: PoolState, budget: EvaluationBudget, plan: CyclePlan, now: float, steady: float
    ) -> None:
        self._pool_state = pool_state
        self._budget = budget
        self._plan = plan
        self._now = now
        self._searches: dict[JobProfile | WaitingRequest, Search] = {}
        self._rankings: dict[tuple[Term, ...], Ranking] = {}
        self._excluded = dict(pool_state.backed_off)
        self._too_heavy: dict[WaitingRequest, int] = {}
        """For a request, the static slots whose weight would exceed a cap. It then has its own search."""
        self._steady = steady
        self._reserved_by_profile = pool_state.reserved_slots(steady)
        self._reserved = self._reserved_by_profile.total()

    def run(self) -> None:
        slots = self._pool_state.slots
        limit = SizeLimit(slots.free_amounts, slots.free.bit_count())
        cursors = {
            name: _Cursor(filter(self._has_candidates, self._budget.requests_of(name, limit)))
            for name in (self._pool_state.queues if slots.free else ())
        }
        while self._can_match() and (cursors := {name: at for name, at in cursors.items() if at.request}):
            level = max(cursor.tier for cursor in cursors.values())
            self._allocate_tier(level, {name: at for name, at in cursors.items() if at.tier == level})
        self._plan.unfinished |= len(self._plan.matches) >= MAX_MATCHES
        if not self._plan.unfinished:
            self._drop_idle_reservations()

    def _has_candidates(self, request: WaitingRequest) -> bool:
        return bool(self._offered(request) & ~request.profile.refused)

    def _can_match(self) -> bool:
        return bool(self._pool_state.slots.free) and len(self._plan.matches) < MAX_MATCHES

    def _drop_idle_reservations(self) -> None:
        """Cancel a reservation whose slot is empty or fits the job, as the job must be blocked otherwise."""
        pool_state = self._pool_state
        for name, reservation in list(pool_state.reservations.items()):
            slot, profile = (
                pool_state.slots.of_node(reservation.node).get(reservation.slot),
                reservation.request.profile,
            )
            if not (slot and slot.bit & self._reserved & pool_state.slots.free) or profile.slow:
                continue
            if not pool_state.slots.children(slot) or fits_after(profile.job, slot.ad, [], self._now):
                del pool_state.reservations[name]
                self._plan.unfinished = True

    def _allocate_tier(self, level: float, cursors: dict[str, _Cursor]) -> None:
        accountant = self._pool_state.accountant
        heaps: defaultdict[AccountingGroup, _SubmitterHeap] = defaultdict(list)
        for name in cursors:
            account = accountant.account(name, self._now)
            heaps[account.group].append((account.score(), name))
        for heap in heaps.values():
            heapify(heap)
        while heaps and self._can_match():
            group = self._next_group(heaps)
            account = accountant.accounts[heaps[group][0][1]]
            if self._serve(account, cursors[account.name], level):
                heapreplace(heaps[group], (account.score(), account.name))
            else:
                heappop(heaps[group])
                if not heaps[group]:
                    del heaps[group]

    def _next_group(self, heaps: dict[AccountingGroup, _SubmitterHeap]) -> AccountingGroup:
        if len(heaps) == 1:
            return next(iter(heaps))
        accountant = self._pool_state.accountant
        return min(heaps, key=lambda group: accountant.fair_rank(accountant.accounts[heaps[group][0][1]]))

    def _serve(self, account: SubmitterAccount, cursor: _Cursor, level: float) -> bool:
        """Make one match for the submitter in this tier, if possible."""
        if self._pool_state.accountant.caps(account, _ANY_WEIGHT, {}):
            cursor.request = None
        while (request := cursor.request) and cursor.tier == level:
            if request.count and self._budget.attempt(request, partial(self._match, account, request)):
                return True
            cursor.advance()
        return False

    def _match(self, account: SubmitterAccount, request: WaitingRequest) -> bool:
        pool_state, profile, now = self._pool_state, request.profile, self._now
        if profile.limits and pool_state.accountant.caps(account, 0, profile.fixed_limits()):
            return False
        while slot := (search := self._search(request)).best(self._offered(request)):
            if pool_state.rank_preemptors and would_be_preempted(pool_state, profile.job, slot, now):
                self._exclude(profile, slot.bit)
                continue
            limits, before = profile.limits_on(slot, now), spent()
            promise = pool_state.slots.prepare_promise(slot, profile.job, profile.size_on(slot, now), now)
            request.weight = promise.weight
            caps = pool_state.accountant.caps(account, request.weight, limits)
            if not caps:
                self._plan.matches.append((pool_state.grant(request, slot, promise, limits, now), profile))
                if promise.portion and not pool_state.settings.depth_first:
                    search.rotate(slot)
                if slot.bit & self._reserved:
                    pool_state.reservations.pop(request.submitter, None)
                    self._reserved_by_profile = pool_state.reserved_slots(self._steady)
                    self._plan.unfinished = True
                profile.charge(spent() - before, productive=True)
                return True
            if caps[0].kind == "limit" and profile.limits:  # The job's limits may differ on other slots.
                self._exclude(profile, slot.classes[profile.limits.partition].mask)
            elif promise.portion:
                break
            else:
                self._too_heavy[request] = pool_state.slots.as_heavy_as(slot)
        return False

    def _exclude(self, profile: JobProfile, mask: int) -> None:
        self._excluded[profile] = self._excluded.get(profile, 0) | mask

    def _offered(self, request: WaitingRequest) -> int:
        profile, offered = request.profile, self._pool_state.slots.free
        if profile in self._excluded:
            offered &= ~self._excluded[profile]
        if request in self._too_heavy:
            offered &= ~self._too_heavy[request]
        if self._reserved:
            offered &= ~self._reserved | self._reserved_by_profile.get(profile, 0)
        return offered

    def _search(self, request: WaitingRequest) -> Search:
        profile, slots = request.profile, self._pool_state.slots
        key = request if request in self._too_heavy else profile
        if key not in self._searches:
            ranking = self._rankings.setdefault(tuple(profile.ranks), Ranking(slots.free))
            self._searches[key] = Search(profile, ranking, self._offered(request), slots.index, self._now)
        return self._searches[key]
