"""When a cycle is due. With nothing to wait for, there is no timer.

A free slot is handed out at once. Which claims must yield is settled a moment later: a slot that changes
hands brings three pieces of news in a row, and one look at everybody's rights does for them all.
"""

from roost.classads import spent
from roost.matching.negotiation import CyclePlan, PoolState, negotiate
from roost.protocol.core import NEVER, Now

TICK_S = 1.0
TICK_SHARE = 0.1
"""The tick stretches, so that expressions which read the time take no more than this share of it."""
GATHER_S = 0.01
BACKLOG_PAUSE_S = 0.01
SECONDS_PER_UNIT = 5e-7
"""Roughly what evaluation takes. Cores read no clock, so they judge their load by the meter."""

_UNITS_PER_REQUEST = 10


class CycleTimer:
    def __init__(self, pool_state: PoolState, tick_s: float) -> None:
        self._pool_state = pool_state
        self._tick_s = tick_s
        self._stirred = False
        self._tick_at = -NEVER
        self._backlog_at = NEVER
        self._cycle_at = NEVER

    @property
    def wake_at(self) -> float:
        return min(self._cycle_at, self._backlog_at)

    def stir(self, now: Now, tick: bool = False) -> None:
        self._stirred = True
        self._cycle_at = min(self._cycle_at, now.steady + GATHER_S)
        if tick:
            self._tick_at = -NEVER

    def is_due(self, now: Now, hurry: bool) -> bool:
        return (self._stirred and (hurry or bool(self._pool_state.slots.free))) or now.steady >= self.wake_at

    def run(self, now: Now) -> CyclePlan:
        """One cycle. When the backlog's turn and news come together, the backlog follows in the next step."""
        has_news = self._stirred or now.steady >= self._cycle_at
        tick = has_news and now.steady >= self._tick_at
        is_early, before = now.steady < self.wake_at, spent()
        plan = negotiate(self._pool_state, *now, tick=tick, backlog=not has_news, yields=not is_early)
        busy_s = (spent() - before + _UNITS_PER_REQUEST * len(self._pool_state.requests)) * SECONDS_PER_UNIT
        if tick:
            self._tick_at = now.steady + max(self._tick_s, busy_s / TICK_SHARE)
        if not plan.backlog:
            self._backlog_at = NEVER
        elif not has_news or self._backlog_at == NEVER:
            self._backlog_at = now.steady + BACKLOG_PAUSE_S + 2 * busy_s
        self._stirred = False
        self._cycle_at = min(
            self._cycle_at if is_early and self._pool_state.claims else NEVER,
            now.steady if plan.unfinished else plan.wake_at,
            self._tick_at if plan.awaits_tick else NEVER,
            now.steady + 60.001 - now.pool % 60 if plan.awaits_minute else NEVER,
        )
        return plan
