"""One cycle: free slots first, then preemption, then an end to the reuse of claims."""

from math import inf

from .allocation import Allocation
from .claim_reuse import ClaimReuseCheck
from .preemption import Preemption
from .search.evaluation_budget import EvaluationBudget
from .state import CyclePlan, PoolState


def negotiate(
    pool_state: PoolState, now: float, steady: float, *, tick: bool, backlog: bool, yields: bool
) -> CyclePlan:
    """Decide who gets what. The plan is booked in the market, and only has to be told to the schedds.

    On a `tick`, expressions that read the time are evaluated again. Slow requests take part only in a cycle
    of the `backlog`. Without `yields`, whether claims may be reused is left to a later cycle.
    """
    pool_state.cycles += 1
    pool_state.refresh(now)
    pool_state.matcher.refresh(pool_state.take_changes())
    pool_state.matcher.expire(now, tick, pool_state.slots.free)
    plan = CyclePlan()
    budget = EvaluationBudget(pool_state, pool_state.waiting(), plan, backlog)
    Allocation(pool_state, budget, plan, now, steady).run()
    if pool_state.claims and not plan.unfinished:
        if pool_state.policy.preempts:
            Preemption(pool_state, budget, plan, now).run(tick)
        if yields:
            ClaimReuseCheck(pool_state, budget, plan, now, steady).run()
    plan.wake_at = min(
        (held.until for held in pool_state.reservations.values() if held.until > steady), default=inf
    )
    budget.finish()
    awaits_tick, plan.awaits_minute = pool_state.matcher.awaits()
    plan.awaits_tick |= awaits_tick
    return plan
