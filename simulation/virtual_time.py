"""Virtual time: a discrete-event clock, and an alarm on it."""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count

from roost.protocol.core import NEVER

Task = Callable[[], object]

ROUNDING_S = 1e-6
"""An alarm rings this much late, so that a clock with another origin has certainly reached its time."""


class VirtualClock:
    """A clock that jumps from task to task. Tasks that are due together run in the order of scheduling."""

    def __init__(self) -> None:
        self.now = 0.0
        self._heap: list[tuple[float, int, Task]] = []
        self._serials = count()

    def at(self, moment: float, task: Task) -> None:
        heappush(self._heap, (max(moment, self.now), next(self._serials), task))

    def after(self, wait_s: float, task: Task) -> None:
        heappush(self._heap, (self.now + wait_s, next(self._serials), task))

    def run_until(self, moment: float) -> None:
        heap = self._heap
        while heap and heap[0][0] <= moment:
            self.now, _, task = heappop(heap)
            task()
        self.now = max(self.now, moment)


class VirtualAlarm:
    """Calls back once, at the earliest of the times that it has been given since it last rang."""

    def __init__(self, virtual_clock: VirtualClock, callback: Task) -> None:
        self._virtual_clock = virtual_clock
        self._callback = callback
        self._at = NEVER

    def ring_by(self, moment: float) -> None:
        moment = max(moment + ROUNDING_S, self._virtual_clock.now)
        if moment < self._at:
            self._at = moment
            self._virtual_clock.at(moment, self._ring)

    def _ring(self) -> None:
        if self._virtual_clock.now >= self._at:
            self._at = NEVER
            self._callback()
