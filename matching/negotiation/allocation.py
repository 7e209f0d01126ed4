"""The first stage of a cycle: match free slots to requests, in fair-share order."""

from collections import defaultdict
from functools import partial
from heapq import heapify, heappop, heapreplace
from operator import attrgetter

from roost.classads import spent

from ..priority import tier
from .busy_slots import fits_after
from .fair_share.accountant import SubmitterAccount
from .fair_share.group_quotas import AccountingGroup
from .preemption import would_be_preempted
from .search.evaluation_budget import EvaluationBudget
from .search.match_cache import JobProfile, Term
from .search.ranking import Ranking, Search
from .state import CyclePlan, PoolState, WaitingRequest

MAX_MATCHES = 10_000
"""The limit for one cycle, so that the daemon is never unresponsive for long."""

_ANY_WEIGHT = 1e-6

_SubmitterHeap = list[tuple[tuple[bool, float], str]]
"""One accounting group's submitters as (score, name), with the next to be served on top."""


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
        tiers: defaultdict[float, defaultdict[str, list[WaitingRequest]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for name, queue in self._budget.queues.items() if self._pool_state.slots.free else ():
            for request in queue:
                if self._offered(request) & ~request.profile.refused:
                    tiers[tier(-request.order[0])][name].append(request)
        for level in sorted(tiers, reverse=True):
            self._allocate_tier(tiers[level])
        if not self._plan.unfinished:
            self._drop_idle_reservations()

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

    def _allocate_tier(self, queues: dict[str, list[WaitingRequest]]) -> None:
        pool_state, accountant = self._pool_state, self._pool_state.accountant
        heaps: defaultdict[AccountingGroup, _SubmitterHeap] = defaultdict(list)
        for name, queue in queues.items():
            queue.sort(key=attrgetter("order"), reverse=True)
            account = accountant.account(name, self._now)
            heaps[account.group].append((account.score(), name))
        for heap in heaps.values():
            heapify(heap)
        while heaps and pool_state.slots.free:
            if len(self._plan.matches) >= MAX_MATCHES:
                self._plan.unfinished = True
                return
            group = self._next_group(heaps)
            account = accountant.accounts[heaps[group][0][1]]
            if self._serve(account, queues[account.name]):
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

    def _serve(self, account: SubmitterAccount, queue: list[WaitingRequest]) -> bool:
        """Make one match for the submitter if possible. `queue` is sorted with the first request last."""
        if self._pool_state.accountant.caps(account, _ANY_WEIGHT, {}):
            return False
        while queue:
            request = queue[-1]
            if request.count and self._budget.attempt(request, partial(self._match, account, request)):
                return True
            queue.pop()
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
