"""Hand out free slots: to the submitter whose turn it is, for its first request that one fits."""

from collections import defaultdict
from functools import partial
from heapq import heapify, heappop, heapreplace
from operator import attrgetter

from roost.classads import spent

from ..priority import tier
from .busy_slots import fits_after
from .fair_share.accountant import Account
from .fair_share.group_quotas import Group
from .preemption import would_be_preempted
from .search.evaluation_budget import Rations
from .search.match_cache import Profile, Term
from .search.ranking import Ranking, Search
from .state import Market, Plan, Request

MAX_MATCHES = 10_000
"""In one cycle, so that the daemon is never busy for long."""

_ANY_WEIGHT = 1e-6

_Line = list[tuple[tuple[bool, float], str]]


class Allocation:
    def __init__(self, market: Market, rations: Rations, plan: Plan, now: float, steady: float) -> None:
        self._market = market
        self._rations = rations
        self._plan = plan
        self._now = now
        self._searches: dict[Profile | Request, Search] = {}
        self._rankings: dict[tuple[Term, ...], Ranking] = {}
        self._excluded = dict(market.shunned)
        self._too_heavy: dict[Request, int] = {}
        """Static slots that would take a request's submitter past a cap. It then searches on its own."""
        self._steady = steady
        self._kept = market.kept(steady)
        self._reserved = self._kept.total()

    def run(self) -> None:
        tiers: defaultdict[float, defaultdict[str, list[Request]]] = defaultdict(lambda: defaultdict(list))
        for name, queue in self._rations.queues.items() if self._market.slots.free else ():
            for request in queue:
                if self._offered(request) & ~request.profile.refused:
                    tiers[tier(-request.order[0])][name].append(request)
        for level in sorted(tiers, reverse=True):
            self._share_out(tiers[level])
        if not self._plan.unfinished:
            self._drop_idle_reservations()

    def _drop_idle_reservations(self) -> None:
        """If the job fits now or the slot is empty, what it lacks is not room: perhaps it is at a quota."""
        market = self._market
        for name, held in list(market.reservations.items()):
            slot, profile = market.slots.of_node(held.node).get(held.slot), held.request.profile
            if not (slot and slot.bit & self._reserved & market.slots.free) or profile.slow:
                continue
            if not market.slots.children(slot) or fits_after(profile.job, slot.ad, [], self._now):
                del market.reservations[name]
                self._plan.unfinished = True

    def _share_out(self, queues: dict[str, list[Request]]) -> None:
        market, ledger = self._market, self._market.ledger
        lines: defaultdict[Group, _Line] = defaultdict(list)
        for name, queue in queues.items():
            queue.sort(key=attrgetter("order"), reverse=True)
            account = ledger.account(name, self._now)
            lines[account.group].append((account.score(), name))
        for line in lines.values():
            heapify(line)
        while lines and market.slots.free:
            if len(self._plan.matches) >= MAX_MATCHES:
                self._plan.unfinished = True
                return
            group = self._next_group(lines)
            account = ledger.accounts[lines[group][0][1]]
            if self._serve(account, queues[account.name]):
                heapreplace(lines[group], (account.score(), account.name))
            else:
                heappop(lines[group])
                if not lines[group]:
                    del lines[group]

    def _next_group(self, lines: dict[Group, _Line]) -> Group:
        if len(lines) == 1:
            return next(iter(lines))
        ledger = self._market.ledger
        return min(lines, key=lambda group: ledger.place(ledger.accounts[lines[group][0][1]]))

    def _serve(self, account: Account, queue: list[Request]) -> bool:
        """Make one match, if the submitter can have one. The queue has its first request last."""
        if self._market.ledger.caps(account, _ANY_WEIGHT, {}):
            return False
        while queue:
            request = queue[-1]
            if request.count and self._rations.attempt(request, partial(self._match, account, request)):
                return True
            queue.pop()
        return False

    def _match(self, account: Account, request: Request) -> bool:
        market, profile, now = self._market, request.profile, self._now
        if profile.limits and market.ledger.caps(account, 0, profile.fixed_limits()):
            return False
        while slot := (search := self._search(request)).best(self._offered(request)):
            if market.favourites and would_be_preempted(market, profile.job, slot, now):
                self._exclude(profile, slot.bit)
                continue
            limits, before = profile.limits_on(slot, now), spent()
            promise = market.slots.quote(slot, profile.job, profile.size_on(slot, now), now)
            request.weight = promise.weight
            caps = market.ledger.caps(account, request.weight, limits)
            if not caps:
                self._plan.matches.append((market.grant(request, slot, promise, limits, now), profile))
                if promise.portion and not market.policy.depth_first:
                    search.rotate(slot)
                if slot.bit & self._reserved:
                    market.reservations.pop(request.submitter, None)
                    self._kept = market.kept(self._steady)
                    self._plan.unfinished = True
                profile.waste(spent() - before, fruitful=True)
                return True
            if caps[0].kind == "limit" and profile.limits:  # They may depend on the slot.
                self._exclude(profile, slot.classes[profile.limits.partition].mask)
            elif promise.portion:
                break
            else:
                self._too_heavy[request] = market.slots.as_heavy_as(slot)
        return False

    def _exclude(self, profile: Profile, mask: int) -> None:
        self._excluded[profile] = self._excluded.get(profile, 0) | mask

    def _offered(self, request: Request) -> int:
        profile, offered = request.profile, self._market.slots.free
        if profile in self._excluded:
            offered &= ~self._excluded[profile]
        if request in self._too_heavy:
            offered &= ~self._too_heavy[request]
        if self._reserved:
            offered &= ~self._reserved | self._kept.get(profile, 0)
        return offered

    def _search(self, request: Request) -> Search:
        profile, slots = request.profile, self._market.slots
        seeker = request if request in self._too_heavy else profile
        if seeker not in self._searches:
            ranking = self._rankings.setdefault(tuple(profile.ranks), Ranking(slots.free))
            self._searches[seeker] = Search(profile, ranking, self._offered(request), slots.index, self._now)
        return self._searches[seeker]
