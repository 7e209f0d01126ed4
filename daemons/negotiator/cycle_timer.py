"""When the next negotiation cycle is due. An idle pool sets no timer.

A free slot is matched at once. Which claims must yield is decided DEBOUNCE_S later, because a slot that
passes to another submitter causes three events in a row, and one check covers them all.
"""

from roost.classads import spent
from roost.matching.negotiation import CyclePlan, PoolState, negotiate
from roost.protocol.core import NEVER, Now

TICK_S = 1.0
"""The least time between ticks: cycles that evaluate time-dependent expressions again."""
TICK_SHARE = 0.1
"""Ticks are spaced out so that they take at most this fraction of the negotiator's time."""
DEBOUNCE_S = 0.01
BACKLOG_PAUSE_S = 0.01
SECONDS_PER_UNIT = 5e-7
"""The rough cost of one unit of `classads.spent`. Cores read no clock, so this estimates their load."""

_UNITS_PER_REQUEST = 10


class CycleTimer:
    """Decides when to run a cycle and of which kind, and runs it."""

    def __init__(self, pool_state: PoolState, tick_s: float) -> None:
        self._pool_state = pool_state
        self._tick_s = tick_s
        self._requested = False
        self._tick_at = -NEVER
        self._backlog_at = NEVER
        self._cycle_at = NEVER

    @property
    def wake_at(self) -> float:
        return min(self._cycle_at, self._backlog_at)

    def request_cycle(self, now: Now, tick: bool = False) -> None:
        """Note a change that needs a cycle. With `tick`, that cycle is also a tick."""
        self._requested = True
        self._cycle_at = min(self._cycle_at, now.steady + DEBOUNCE_S)
        if tick:
            self._tick_at = -NEVER

    def is_due(self, now: Now, at_once: bool) -> bool:
        return (
            self._requested and (at_once or bool(self._pool_state.slots.free))
        ) or now.steady >= self.wake_at

    def run(self, now: Now) -> CyclePlan:
        """Run one cycle. If both a change and the backlog are due, the backlog waits for the next step."""
        has_changes = self._requested or now.steady >= self._cycle_at
        tick = has_changes and now.steady >= self._tick_at
        is_early, before = now.steady < self.wake_at, spent()
        plan = negotiate(
            self._pool_state, now.pool, now.steady, tick=tick, backlog=not has_changes, yields=not is_early
        )
        busy_s = (spent() - before + _UNITS_PER_REQUEST * len(self._pool_state.requests)) * SECONDS_PER_UNIT
        if tick:
            self._tick_at = now.steady + max(self._tick_s, busy_s / TICK_SHARE)
        if not plan.backlog:
            self._backlog_at = NEVER
        elif not has_changes or self._backlog_at == NEVER:
            self._backlog_at = now.steady + BACKLOG_PAUSE_S + 2 * busy_s
        self._requested = False
        self._cycle_at = min(
            self._cycle_at if is_early and self._pool_state.claims else NEVER,
            now.steady if plan.unfinished else plan.wake_at,
            self._tick_at if plan.awaits_tick else NEVER,
            now.steady + 60.001 - now.pool % 60 if plan.awaits_minute else NEVER,
        )
        return plan
