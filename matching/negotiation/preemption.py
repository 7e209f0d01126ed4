"""Which running jobs must make way for a request that no free slot fits.

A slot's Rank may prefer the new job. Otherwise, if the slot likes both as well, PREEMPTION_REQUIREMENTS may
let a submitter below its share take from one above it. That reads values that never stand still, so it is
looked at only on a tick.
"""

from functools import partial

from roost.classads import ClassAd, Expr, is_true, spent

from ..clock import stamp_clock
from ..match import obstacle, rank
from .fair_share.accountant import MARGIN, Submitter
from .search.criteria import number
from .search.evaluation_budget import EvaluationBudget
from .search.ranking import Ranking, Search, rank_key
from .search.slot_index import IndexedSlot
from .slots import UnsettledMatch
from .state import AccountedClaim, CyclePlan, PoolState, WaitingRequest

MAX_PRIORITY_UNITS = 1_000_000
"""The evaluation work of one cycle. Submitters with the best places come first."""
_CANDIDATE_UNITS = 100


def would_be_preempted(pool_state: PoolState, job: ClassAd, slot: IndexedSlot, now: float) -> bool:
    """Whether a request that has preempted on this free slot before would do so again at once."""
    favourite = pool_state.favourites.get((slot.node, slot.name))
    if (
        not (favourite and favourite.count and pool_state.policy.preempts)
        or favourite.schedd in pool_state.paused
    ):
        return False
    profile, accountant = favourite.profile, pool_state.accountant
    if profile.slow or slot.bit & pool_state.shunned.get(profile, 0):
        return False
    stamp_clock(slot.ad, now)
    return (
        rank(slot.ad, profile.job, now) > rank(slot.ad, job, now)
        and obstacle(profile.job, slot.ad, now) is None
        and not accountant.caps(
            accountant.account(favourite.submitter, now), favourite.weight, profile.fixed_limits()
        )
    )


class Preemption:
    def __init__(self, pool_state: PoolState, budget: EvaluationBudget, plan: CyclePlan, now: float) -> None:
        self._pool_state = pool_state
        self._budget = budget
        self._plan = plan
        self._now = now
        self._units = MAX_PRIORITY_UNITS

    def run(self, tick: bool) -> None:
        pool_state, slots = self._pool_state, self._pool_state.slots
        condition = pool_state.policy.preemption_requirements
        contested = slots.claimed if condition else slots.claimed & slots.choosy
        if not contested:
            return
        waiting = [
            request
            for queue in self._budget.queues.values()
            for request in queue
            if request.count and contested & request.profile.refused != contested
        ]
        accounts = {
            request.submitter: pool_state.accountant.account(request.submitter, self._now)
            for request in waiting
        }
        places = {name: pool_state.accountant.place(account) for name, account in accounts.items()}
        holders = (
            {each for each in pool_state.accountant.accounts.values() if each.claims} if condition else set()
        )
        for request in sorted(waiting, key=lambda request: (places[request.submitter], request.order)):
            self._budget.attempt(request, partial(self._contest, request, contested, holders, tick))

    def _contest(self, request: WaitingRequest, contested: int, holders: set[Submitter], tick: bool) -> None:
        pool_state, profile = self._pool_state, request.profile
        account, condition = (
            pool_state.accountant.accounts[request.submitter],
            pool_state.policy.preemption_requirements,
        )
        assert profile.preference
        open_to = (
            contested & pool_state.slots.claimed & ~profile.refused & ~pool_state.shunned.get(profile, 0)
        )
        liking = profile.split(profile.preference, open_to, pool_state.slots.index, self._now)
        self._by_rank(account, request, liking.get(1, 0))
        if condition and request.count and any(holder is not account for holder in holders):
            self._plan.awaits_tick = True
            if tick:
                self._by_priority(account, request, liking.get(0, 0), condition)

    def _by_rank(self, account: Submitter, request: WaitingRequest, eager: int) -> None:
        search = Search(request.profile, Ranking(eager), eager, self._pool_state.slots.index, self._now)
        while request.count and (slot := search.best(eager)):
            eager ^= slot.bit
            if victim := self._pool_state.claim_on(slot):
                if not self._take(account, request, slot, victim):
                    return
                host = self._pool_state.slots.host(slot) or slot
                self._pool_state.favourites[host.node, host.name] = request

    def _by_priority(
        self, account: Submitter, request: WaitingRequest, indifferent: int, condition: Expr
    ) -> None:
        pool_state, profile, now = self._pool_state, request.profile, self._now
        allowed = []
        for slot in pool_state.slots.index.each_of(indifferent):
            if self._units < 0:
                break
            before = spent()
            victim = pool_state.claim_on(slot)
            if victim and self._outranks(account, victim) and profile.passes(profile.tests, slot, now):
                ad = self._with_priorities(
                    slot, account, pool_state.accountant.account(victim.submitter, now)
                )
                if is_true(condition.evaluate(ad, profile.job, now)):
                    order = pool_state.policy.preemption_rank
                    key = (
                        *rank_key(profile, slot, now),
                        -number(order and order.evaluate(ad, profile.job, now)),
                    )
                    allowed.append((key, slot, victim))
            self._units -= spent() - before + _CANDIDATE_UNITS
        for _, slot, victim in sorted(allowed, key=lambda candidate: candidate[0]):
            if request.count and self._outranks(account, victim):
                self._take(account, request, slot, victim)

    def _outranks(self, account: Submitter, victim: AccountedClaim) -> bool:
        accountant = self._pool_state.accountant
        holder = accountant.account(victim.submitter, self._now)
        remaining = accountant.place(holder, victim.weight)
        return holder is not account and accountant.place(account).is_before(remaining, MARGIN)

    def _with_priorities(self, slot: IndexedSlot, submitter: Submitter, remote: Submitter) -> ClassAd:
        ad = ClassAd(parent=slot.ad)
        stamp_clock(ad, self._now)
        for side, account in (("Submitter", submitter), ("Remote", remote)):
            ad[f"{side}UserPrio"] = account.priority
            ad[f"{side}UserResourcesInUse"] = account.used
            ad[f"{side}UserFloor"] = account.history.floor or 0
            ad[f"{side}NegotiatingGroup"] = account.group.name
            if account.group.lineage:
                ad[f"{side}Group"] = account.group.name
                ad[f"{side}GroupQuota"] = account.group.quota
                ad[f"{side}GroupResourcesInUse"] = account.group.used
        return ad

    def _take(
        self, account: Submitter, request: WaitingRequest, slot: IndexedSlot, victim: AccountedClaim
    ) -> bool:
        pool_state, profile = self._pool_state, request.profile
        limits = profile.limits_on(slot, self._now)
        more_limits = {name: units - victim.limits.get(name, 0) for name, units in limits.items()}
        if not pool_state.accountant.eases(
            pool_state.accountant.caps(account, slot.weight, more_limits), victim.submitter, {}
        ):
            return False
        request.weight = slot.weight
        claim = pool_state.grant(
            request, slot, UnsettledMatch(profile.job, None, slot.weight), limits, self._now, victim.id
        )
        self._plan.matches.append((claim, profile))
        return True
