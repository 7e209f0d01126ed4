"""A submitter's requests in the order in which they are served, so that a cycle reads only the first few.

When every job asks for its own amount of memory or disk, there are as many requests as jobs. They are kept in
blocks that know their smallest amounts, and a walk passes over a block in which nothing can fit.
"""

import math
from bisect import bisect_left, insort
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter, le
from typing import Any, Generic, Protocol, TypeVar

from roost.classads import ClassAd

from ...resources import STEPS

MAX_BLOCK = 128
SLOTS_PER_VISIT = 16
"""Measuring this many slots costs about as much as trying one request."""

Amounts = tuple[float, ...]
"""Cores, memory and disk."""

UNLIMITED: Amounts = (math.inf,) * len(STEPS)
_NOTHING: Amounts = (0,) * len(STEPS)
_OFFERED = [name.lower() for name in STEPS]
_REQUESTED = [f"request{name}" for name in _OFFERED]
_POSITION = attrgetter("position")


class _Request(Protocol):
    needs: Amounts

    @property
    def position(self) -> Any: ...


R = TypeVar("R", bound=_Request)


def least_needed(job: ClassAd) -> Amounts:
    """A lower bound on what a job takes. An expression could give any amount, so it counts as none."""
    return _literals(job, _REQUESTED, 0)


def most_offered(slot: ClassAd) -> Amounts:
    """An upper bound on what a slot has."""
    return _literals(slot, _OFFERED, math.inf)


def _literals(ad: ClassAd, names: list[str], otherwise: float) -> Amounts:
    values = map(ad.lookup, names)
    return tuple([each if isinstance(each, int | float) and each >= 0 else otherwise for each in values])


class SizeLimit:
    """An upper bound on the size of a request that is worth trying. What is on offer must only shrink.

    The bound starts unlimited, and is measured whenever the requests that passed it have cost about as much
    as measuring does.
    """

    def __init__(self, offers: Callable[[], Iterable[Amounts]], slot_count: int) -> None:
        self._offers = offers
        self._most = UNLIMITED
        self._interval = 1 + slot_count // SLOTS_PER_VISIT
        self._visits = 0

    def allows(self, needs: Amounts) -> bool:
        if self._visits >= self._interval:
            self._measure()
        return all(map(le, needs, self._most))

    def count_visit(self) -> None:
        self._visits += 1

    def _measure(self) -> None:
        most = tuple(map(max, zip(_NOTHING, *self._offers(), strict=True)))
        if most == self._most:
            self._interval *= 2  # Size is not what stops these requests.
        self._most, self._visits = most, 0


class _Block(Generic[R]):
    __slots__ = ("_least", "requests")

    def __init__(self, requests: list[R]) -> None:
        self.requests = requests
        self._least: Amounts | None = None

    def least(self) -> Amounts:
        if self._least is None:
            self._least = tuple(map(min, zip(*[request.needs for request in self.requests], strict=True)))
        return self._least

    def add(self, request: R) -> None:
        insort(self.requests, request, key=_POSITION)
        self._least = None

    def remove(self, request: R) -> None:
        self.requests.remove(request)
        self._least = None


class RequestQueue(Generic[R]):
    """Requests sorted by their `position`, which is unique and must not change while they are here."""

    def __init__(self) -> None:
        self._blocks: list[_Block[R]] = []

    def __bool__(self) -> bool:
        return bool(self._blocks)

    def __iter__(self) -> Iterator[R]:
        for block in self._blocks:
            yield from block.requests

    def within(self, limit: SizeLimit) -> Iterator[R]:
        """The requests in order, except those that the limit rules out by the time they are reached."""
        for block in self._blocks:
            # The first block nearly always changes between cycles, and mostly has the request that is served.
            if block is self._blocks[0] or limit.allows(block.least()):
                for request in block.requests:
                    if limit.allows(request.needs):
                        yield request
                        limit.count_visit()

    def add(self, request: R) -> None:
        if not self._blocks:
            self._blocks.append(_Block([request]))
            return
        at = self._block_for(request)
        self._blocks[at].add(request)
        if len(requests := self._blocks[at].requests) > MAX_BLOCK:
            self._blocks[at : at + 1] = _Block(requests[: MAX_BLOCK // 2]), _Block(requests[MAX_BLOCK // 2 :])

    def remove(self, request: R) -> None:
        at = self._block_for(request)
        self._blocks[at].remove(request)
        if not self._blocks[at].requests:
            del self._blocks[at]

    def _block_for(self, request: R) -> int:
        """The index of the first block that does not end before the request, or else of the last."""
        last = len(self._blocks) - 1
        return bisect_left(
            self._blocks, request.position, hi=last, key=lambda each: each.requests[-1].position
        )
