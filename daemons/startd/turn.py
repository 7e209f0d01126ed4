"""What the parts of the core share during a step: the time, the actions so far, and the timers."""

import heapq
from collections.abc import Callable, Hashable
from itertools import count

from ...protocol.core import NEVER, Action, Now


class Turn:
    def __init__(self) -> None:
        self.now = Now(0.0, 0.0)
        self.actions: list[Action] = []
        self._timers: dict[Hashable, tuple[int, float, Callable[[], None]]] = {}
        self._heap: list[tuple[float, int, Hashable]] = []
        self._serials = count()

    def at(self, steady: float, name: Hashable, callback: Callable[[], None]) -> None:
        """Set a timer, in place of any other of this name."""
        if steady == NEVER:
            self.cancel(name)
            return
        serial = next(self._serials)
        self._timers[name] = serial, steady, callback
        heapq.heappush(self._heap, (steady, serial, name))
        if len(self._heap) > 2 * len(self._timers) + 64:
            self._heap = sorted(filter(self._is_live, self._heap))

    def after(self, wait_s: float, name: Hashable, callback: Callable[[], None]) -> None:
        self.at(self.now.steady + wait_s, name, callback)

    def due_at(self, name: Hashable) -> float:
        return self._timers[name][1] if name in self._timers else NEVER

    def cancel(self, name: Hashable) -> None:
        self._timers.pop(name, None)

    @property
    def wake_at(self) -> float:
        while self._heap and not self._is_live(self._heap[0]):
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else NEVER

    def ring(self) -> None:
        """Call back the timers that are due."""
        while self.wake_at <= self.now.steady:
            _, _, callback = self._timers.pop(heapq.heappop(self._heap)[2])
            callback()

    def _is_live(self, entry: tuple[float, int, Hashable]) -> bool:
        timer = self._timers.get(entry[2])
        return timer is not None and timer[0] == entry[1]
