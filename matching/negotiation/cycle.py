"""One cycle: free slots first, then preemption, then an end to the reuse of claims."""

from math import inf

from .allocation import Allocation
from .claim_reuse import Yielding
from .preemption import Preemption
from .search.evaluation_budget import Rations
from .state import Market, Plan


def negotiate(market: Market, now: float, steady: float, *, tick: bool, backlog: bool, yields: bool) -> Plan:
    """Decide who gets what. The plan is booked in the market, and only has to be told to the schedds.

    On a `tick`, expressions that read the time are evaluated again. Slow requests take part only in a cycle
    of the `backlog`. Without `yields`, whether claims may be reused is left to a later cycle.
    """
    market.cycles += 1
    market.refresh(now)
    market.matcher.refresh(market.take_changes())
    market.matcher.expire(now, tick, market.slots.free)
    plan = Plan()
    rations = Rations(market, market.waiting(), plan, backlog)
    Allocation(market, rations, plan, now, steady).run()
    if market.claims and not plan.unfinished:
        if market.policy.preempts:
            Preemption(market, rations, plan, now).run(tick)
        if yields:
            Yielding(market, rations, plan, now, steady).run()
    plan.wake_at = min(
        (held.until for held in market.reservations.values() if held.until > steady), default=inf
    )
    rations.finish()
    awaits_tick, plan.awaits_minute = market.matcher.awaits()
    plan.awaits_tick |= awaits_tick
    return plan
