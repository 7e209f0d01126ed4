"""Timers for code that has no event loop: one for each key, which can be moved or cancelled."""

from collections.abc import Hashable, Iterator
from heapq import heappop, heappush
from itertools import count
from typing import Generic, TypeVar

from .core import NEVER

Key = TypeVar("Key", bound=Hashable)

_STALE_ALLOWED = 64


class Deadlines(Generic[Key]):
    """A heap of timers, at most one for each key."""

    def __init__(self) -> None:
        self._live: dict[Key, tuple[float, int, Key]] = {}
        self._heap: list[tuple[float, int, Key]] = []
        """Moved and cancelled entries stay here until they come to the top or are many."""
        self._serials = count()

    @property
    def next_at(self) -> float:
        heap = self._heap
        while heap and self._live.get(heap[0][2]) is not heap[0]:
            heappop(heap)
        return heap[0][0] if heap else NEVER

    def due_at(self, key: Key) -> float:
        return entry[0] if (entry := self._live.get(key)) else NEVER

    def set(self, key: Key, moment: float) -> None:
        self.cancel(key)
        if moment != NEVER:
            self._live[key] = entry = moment, next(self._serials), key
            heappush(self._heap, entry)

    def set_by(self, key: Key, moment: float) -> None:
        """Set the key's deadline, unless it already has an earlier one."""
        if moment < self.due_at(key):
            self.set(key, moment)

    def cancel(self, key: Key) -> None:
        if self._live.pop(key, None) and len(self._heap) > 2 * len(self._live) + _STALE_ALLOWED:
            self._heap = sorted(self._live.values())

    def take_due(self, now: float) -> Iterator[Key]:
        """Remove and yield the due keys, earliest first, even those that are set during the iteration."""
        while self.next_at <= now:
            key = heappop(self._heap)[2]
            del self._live[key]
            yield key
