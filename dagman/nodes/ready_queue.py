"""Nodes that wait to be submitted: by priority, then in order of arrival, within their categories' limits."""

from collections import Counter
from collections.abc import Mapping
from heapq import heappop, heappush
from itertools import count

from .states import NodeProgress

_Entry = tuple[int, int, NodeProgress]


class ReadyQueue:
    """A priority queue of ready nodes. One whose category is full is set aside until a place is free."""

    def __init__(self, category_limits: Mapping[str, int]) -> None:
        self._limits = category_limits
        self._heap: list[_Entry] = []
        self._set_aside: dict[str, list[_Entry]] = {category: [] for category in category_limits}
        self._used: Counter[str] = Counter()
        self._arrivals = count(1)

    def add(self, progress: NodeProgress, first: bool) -> None:
        arrival = next(self._arrivals)
        heappush(self._heap, (-progress.node.priority, -arrival if first else arrival, progress))

    def take(self) -> NodeProgress | None:
        while self._heap:
            entry = heappop(self._heap)
            category = entry[2].node.category
            if category not in self._limits or self._used[category] < self._limits[category]:
                return entry[2]
            heappush(self._set_aside[category], entry)
        return None

    def acquire_category(self, progress: NodeProgress) -> None:
        self._used[progress.node.category] += 1

    def release_category(self, progress: NodeProgress) -> None:
        self._used[progress.node.category] -= 1
        if waiting := self._set_aside.get(progress.node.category):
            heappush(self._heap, heappop(waiting))
