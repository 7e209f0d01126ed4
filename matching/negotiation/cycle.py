"""One negotiation cycle: match free slots, then preempt, then stop the reuse of claims."""

from math import inf

from .allocation import Allocation
from .claim_reuse import ClaimReuseCheck
from .preemption import Preemption
from .search.evaluation_budget import EvaluationBudget
from .state import CyclePlan, PoolState


def negotiate(
    pool_state: PoolState, now: float, steady: float, *, tick: bool, backlog: bool, yields: bool
) -> CyclePlan:
    """Run a cycle. Its plan is already applied to `pool_state`, and remains to be sent to the schedds.

    On a `tick`, expressions that read the time are evaluated again. Slow requests take part only in a
    `backlog` cycle. Without `yields`, the check of claim reuse is left to a later cycle.
    """
    pool_state.cycles += 1
    pool_state.refresh(now)
    pool_state.match_cache.refresh(pool_state.take_changes())
    pool_state.match_cache.expire(now, tick, pool_state.slots.free)
    plan = CyclePlan()
    budget = EvaluationBudget(pool_state, plan, backlog)
    Allocation(pool_state, budget, plan, now, steady).run()
    if pool_state.claims and not plan.unfinished:
        if pool_state.settings.preempts:
            Preemption(pool_state, budget, plan, now).run(tick)
        if yields:
            ClaimReuseCheck(pool_state, budget, plan, now, steady).run()
    plan.wake_at = min(
        (reservation.until for reservation in pool_state.reservations.values() if reservation.until > steady),
        default=inf,
    )
    budget.finish()
    awaits_tick, plan.awaits_minute = pool_state.match_cache.awaits()
    plan.awaits_tick |= awaits_tick
    return plan
