"""The second stage of a cycle: preempt running jobs for requests that no free slot fits.

Rank preemption applies when a slot's Rank prefers the new job. Priority preemption applies when it ranks both
equally, and PREEMPTION_REQUIREMENTS lets a submitter below its share take from one above it. That expression
reads priorities, which change continuously, so it is evaluated only on a tick.
"""

from functools import partial

from roost.classads import ClassAd, Expr, is_true, spent

from ..clock import stamp_clock
from ..match import obstacle, rank
from .fair_share.accountant import PRIORITY_MARGIN, SubmitterAccount
from .search.criteria import number
from .search.evaluation_budget import EvaluationBudget
from .search.ranking import Ranking, Search, rank_key
from .search.slot_index import IndexedSlot
from .slots import Promise
from .state import AccountedClaim, CyclePlan, PoolState, WaitingRequest

MAX_PRIORITY_UNITS = 1_000_000
"""The evaluation work for priority preemption in one cycle. The best-ranked submitters spend it first."""
_CANDIDATE_UNITS = 100


def would_be_preempted(pool_state: PoolState, job: ClassAd, slot: IndexedSlot, now: float) -> bool:
    """Whether the request that last preempted on this free slot would preempt `job` there at once."""
    preemptor = pool_state.rank_preemptors.get((slot.node, slot.name))
    if (
        not (preemptor and preemptor.count and pool_state.settings.preempts)
        or preemptor.schedd in pool_state.paused
    ):
        return False
    profile, accountant = preemptor.profile, pool_state.accountant
    if profile.slow or slot.bit & pool_state.backed_off.get(profile, 0):
        return False
    stamp_clock(slot.ad, now)
    return (
        rank(slot.ad, profile.job, now) > rank(slot.ad, job, now)
        and obstacle(profile.job, slot.ad, now) is None
        and not accountant.caps(
            accountant.account(preemptor.submitter, now), preemptor.weight, profile.fixed_limits()
        )
    )


class Preemption:
    """Matches waiting requests to claimed slots, in fair-share order."""

    def __init__(self, pool_state: PoolState, budget: EvaluationBudget, plan: CyclePlan, now: float) -> None:
        self._pool_state = pool_state
        self._budget = budget
        self._plan = plan
        self._now = now
        self._units = MAX_PRIORITY_UNITS

    def run(self, tick: bool) -> None:
        pool_state, slots = self._pool_state, self._pool_state.slots
        condition = pool_state.settings.preemption_requirements
        preemptible = slots.claimed if condition else slots.claimed & slots.with_rank
        if not preemptible:
            return
        waiting = [
            request
            for submitter in pool_state.queues
            for request in self._budget.requests_of(submitter)
            if preemptible & request.profile.refused != preemptible
        ]
        accounts = {
            request.submitter: pool_state.accountant.account(request.submitter, self._now)
            for request in waiting
        }
        fair_ranks = {name: pool_state.accountant.fair_rank(account) for name, account in accounts.items()}
        holders = (
            {each for each in pool_state.accountant.accounts.values() if each.claims} if condition else set()
        )
        for request in sorted(waiting, key=lambda request: (fair_ranks[request.submitter], request.order)):
            self._budget.attempt(request, partial(self._preempt_for, request, preemptible, holders, tick))

    def _preempt_for(
        self, request: WaitingRequest, preemptible: int, holders: set[SubmitterAccount], tick: bool
    ) -> None:
        pool_state, profile = self._pool_state, request.profile
        account, condition = (
            pool_state.accountant.accounts[request.submitter],
            pool_state.settings.preemption_requirements,
        )
        assert profile.preference
        candidates = (
            preemptible & pool_state.slots.claimed & ~profile.refused & ~pool_state.backed_off.get(profile, 0)
        )
        by_preference = profile.split(profile.preference, candidates, pool_state.slots.index, self._now)
        self._by_rank(account, request, by_preference.get(1, 0))
        if condition and request.count and any(holder is not account for holder in holders):
            self._plan.awaits_tick = True
            if tick:
                self._by_priority(account, request, by_preference.get(0, 0), condition)

    def _by_rank(self, account: SubmitterAccount, request: WaitingRequest, preferring: int) -> None:
        search = Search(
            request.profile, Ranking(preferring), preferring, self._pool_state.slots.index, self._now
        )
        while request.count and (slot := search.best(preferring)):
            preferring ^= slot.bit
            if victim := self._pool_state.claim_on(slot):
                if not self._preempt(account, request, slot, victim):
                    return
                base_slot = self._pool_state.slots.base_slot(slot) or slot
                self._pool_state.rank_preemptors[base_slot.node, base_slot.name] = request

    def _by_priority(
        self, account: SubmitterAccount, request: WaitingRequest, indifferent: int, condition: Expr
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
                    order = pool_state.settings.preemption_rank
                    key = (
                        *rank_key(profile, slot, now),
                        -number(order and order.evaluate(ad, profile.job, now)),
                    )
                    allowed.append((key, slot, victim))
            self._units -= spent() - before + _CANDIDATE_UNITS
        for _, slot, victim in sorted(allowed, key=lambda candidate: candidate[0]):
            if request.count and self._outranks(account, victim):
                self._preempt(account, request, slot, victim)

    def _outranks(self, account: SubmitterAccount, victim: AccountedClaim) -> bool:
        accountant = self._pool_state.accountant
        holder = accountant.account(victim.submitter, self._now)
        remaining = accountant.fair_rank(holder, victim.weight)
        return holder is not account and accountant.fair_rank(account).is_before(remaining, PRIORITY_MARGIN)

    def _with_priorities(
        self, slot: IndexedSlot, submitter: SubmitterAccount, remote: SubmitterAccount
    ) -> ClassAd:
        """The slot's ad with the Submitter* and Remote* attributes that the PREEMPTION_* settings read."""
        ad = ClassAd(parent=slot.ad)
        stamp_clock(ad, self._now)
        for side, account in (("Submitter", submitter), ("Remote", remote)):
            ad[f"{side}UserPrio"] = account.priority
            ad[f"{side}UserResourcesInUse"] = account.used
            ad[f"{side}UserFloor"] = account.usage.floor or 0
            ad[f"{side}NegotiatingGroup"] = account.group.name
            if account.group.lineage:
                ad[f"{side}Group"] = account.group.name
                ad[f"{side}GroupQuota"] = account.group.quota
                ad[f"{side}GroupResourcesInUse"] = account.group.used
        return ad

    def _preempt(
        self, account: SubmitterAccount, request: WaitingRequest, slot: IndexedSlot, victim: AccountedClaim
    ) -> bool:
        pool_state, profile = self._pool_state, request.profile
        limits = profile.limits_on(slot, self._now)
        more_limits = {name: units - victim.limits.get(name, 0) for name, units in limits.items()}
        if not pool_state.accountant.would_relieve(
            pool_state.accountant.caps(account, slot.weight, more_limits), victim.submitter, {}
        ):
            return False
        request.weight = slot.weight
        claim = pool_state.grant(
            request, slot, Promise(profile.job, None, slot.weight), limits, self._now, victim.id
        )
        self._plan.matches.append((claim, profile))
        return True
