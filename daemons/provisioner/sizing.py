"""How many new nodes the waiting jobs need. Whether a job fits a slot is the pool's own matcher's answer.

The jobs are dealt out in three stages: to the slots that are free, to the busy nodes that will get to them
soon, and to new nodes. Jobs that are left over fit no node on offer, or exceed the sources' limits.
"""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from roost.classads import ClassAd
from roost.matching.borrowed import job_for
from roost.matching.concurrency_limits import limits_of
from roost.matching.feasibility import emptied
from roost.matching.match import obstacle
from roost.matching.resources import portion, remainder
from roost.protocol.messages.grow import JobKind


@dataclass
class Waiting:
    """Jobs of one kind that have no place yet."""

    job: ClassAd
    count: int


class Offer(NamedTuple):
    """The new nodes that one source could add."""

    source: str
    slots: Sequence[ClassAd]
    room: int
    turnover: float = 0.0
    """How many jobs such a node is expected to finish soon."""


class Turnover:
    """How many jobs each machine will finish within the horizon, if it goes on as it has of late."""

    def __init__(self) -> None:
        self._samples: deque[tuple[float, Mapping[str, int]]] = deque()
        """The start of each period between two rounds, and the jobs that exited in it."""
        self._counted_at: float | None = None

    def add(self, exits: Mapping[str, int], steady: float) -> None:
        if self._counted_at is not None:  # The first count covers a period of unknown length.
            self._samples.append((self._counted_at, exits))
        self._counted_at = steady

    def expected(self, horizon_s: float, steady: float) -> dict[str, float]:
        while len(self._samples) > 1 and self._samples[0][0] < steady - horizon_s:
            self._samples.popleft()
        totals, since = Counter[str](), dict[str, float]()
        for began, exits in reversed(self._samples):
            totals.update(exits)
            since.update(dict.fromkeys(exits, began))
        # A single exit gives no rate: it may be that of a job that ran for hours.
        return {
            name: (total - 1) * horizon_s / max(steady - since[name], 1e-3) for name, total in totals.items()
        }


def within_limits(kinds: Iterable[JobKind], limit: Callable[[str], float], now: float) -> list[Waiting]:
    """The waiting jobs that their concurrency limits would let start."""
    jobs = [(kind, job := ClassAd.from_wire(kind.ad), limits_of(job, None, now)) for kind in kinds]
    used: defaultdict[str, float] = defaultdict(float)
    for kind, _, limits in jobs:
        for name, units in limits.items():
            used[name] += units * kind.running
    waiting = []
    for kind, job, limits in jobs:
        allowed = ((limit(name) - used[name]) / units for name, units in limits.items())
        count = max(math.floor(min([kind.waiting, *allowed])), 0)
        for name, units in limits.items():
            used[name] += units * count
        waiting += [Waiting(job, count)] * bool(count)
    return waiting


def nodes_needed(
    waiting: list[Waiting],
    slots: Sequence[ClassAd],
    turnover: Mapping[str, float],
    offers: Iterable[Offer],
    now: float,
) -> dict[str, int]:
    """By source, how many new nodes to have. `slots` are the pool's own. It uses up `waiting`."""
    for slot in slots:
        if slot.lookup("state") == "Unclaimed":
            _fill(slot, waiting, now)
    for machine, own in by_machine(slots).items():
        if expected := turnover.get(machine):
            _pass_through(
                [slot for slot in emptied(own, now) if "Draining" not in slot], expected, waiting, now
            )
    needed = {}
    for offer in offers:
        needed[offer.source] = 0
        while needed[offer.source] < offer.room:
            placed = sum(_fill(slot, waiting, now) for slot in offer.slots)
            if not placed:
                break
            needed[offer.source] += 1
            _pass_through(offer.slots, offer.turnover, waiting, now)
    return needed


def by_machine(slots: Iterable[ClassAd]) -> dict[str, list[ClassAd]]:
    machines = defaultdict(list)
    for slot in slots:
        machines[str(slot.get("Machine"))].append(slot)
    return dict(machines)


def _fill(slot: ClassAd, waiting: list[Waiting], now: float) -> int:
    """Place as many jobs as the slot can hold at once, and return how many that is."""
    placed, is_partitionable = 0, slot.lookup("partitionableslot") is True
    for kind in waiting:
        if slot.real("Cpus", now, 0.0) < 1:
            break
        job = job_for(slot, kind.job)
        while kind.count and obstacle(job, slot, now) is None:
            kind.count -= 1
            placed += 1
            if not is_partitionable:
                return placed
            slot = remainder(slot, portion(job, slot, now), now)
    return placed


def _pass_through(slots: Sequence[ClassAd], expected: float, waiting: list[Waiting], now: float) -> None:
    """Place the jobs that one machine will start as its present ones finish."""
    left = int(expected)
    for kind in waiting:
        if (taken := min(left, kind.count)) and any(
            obstacle(job_for(slot, kind.job), slot, now) is None for slot in slots
        ):
            kind.count -= taken
            left -= taken
