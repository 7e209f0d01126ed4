"""The week's hours: those of named queues, and of nodes whose START reads the clock.

A node's hours come from asking the matcher about every minute, as `roost why` does, for a plain one-core job.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import groupby
from zoneinfo import ZoneInfo

from msgspec import Struct

from roost.classads import ClassAd
from roost.client.pool import Pool
from roost.jobs import attributes as attr
from roost.jobs.status import Universe
from roost.matching.clock import stamp_clock
from roost.matching.feasibility import Condition, Feasibility, TooCostly
from roost.protocol.messages.requests import ClockReading, QueueState

from .job_fields import MAX_TEXT_CHARACTERS, STATES, clipped

DAYS = 7
MAX_NODE_ROWS = 12
RECHECK_S = 600
"""A START may also read the load or the keyboard, so its hours are worked out afresh this often."""

Span = tuple[float, float]

_PLAIN_JOB = {
    attr.JOB_UNIVERSE: int(Universe.VANILLA),
    attr.OWNER: "nobody",
    attr.REQUEST_CPUS: 1,
    attr.REQUEST_MEMORY: 128,
    attr.REQUEST_DISK: 1024,
}


class WindowRow(Struct):
    kind: str
    """Either "queue" or "node"."""
    names: list[str]
    """Nodes with the same policy share a row."""
    spans: list[Span] | None
    """When jobs may start. None if that is too costly to work out."""
    rule: str = ""
    paused: bool = False
    idle: int = 0


class Week(Struct):
    midnights: list[float]
    """Today's, and the next seven."""
    rows: list[WindowRow]
    rows_left_out: int


class Windows:
    """Works out the week's start windows, and caches those of the nodes."""

    def __init__(self) -> None:
        self._spans_by_policy: dict[object, list[Span] | None] = {}

    def week(self, pool: Pool) -> Week:
        reading = pool.clock()
        today = _local_time(reading).replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
        midnights = [(today + timedelta(days=day)).timestamp() for day in range(DAYS + 1)]
        week = midnights[0], midnights[-1]
        rows = [_queue_row(queue, week) for queue in pool.queues().queues if not queue.routes_to]
        slots = pool.ads("Machine", "DynamicSlot =!= true", ["Machine", "Requirements", "Start", "TimeZone"])
        policies = _by_policy(Feasibility(ClassAd(_PLAIN_JOB), slots, reading.now))
        known, self._spans_by_policy = self._spans_by_policy, {}
        for policy, (timed, alike) in list(policies.items())[:MAX_NODE_ROWS]:
            key = policy, week, reading.now // RECHECK_S
            spans = self._spans_by_policy[key] = (
                known[key] if key in known else _open_spans(timed, alike[0], week)
            )
            rule = clipped(" && ".join(each.clause.text(old=True) for each in timed), MAX_TEXT_CHARACTERS)
            rows.append(WindowRow("node", sorted({slot["Machine"] for slot in alike}), spans, rule))
        return Week(midnights, rows, max(len(policies) - MAX_NODE_ROWS, 0))


def _local_time(reading: ClockReading) -> datetime:
    """The pool's time. It is naive if the pool has no zone, so that adding days follows local rules."""
    return datetime.fromtimestamp(reading.now, ZoneInfo(reading.timezone) if reading.timezone else None)


def _queue_row(queue: QueueState, week: Span) -> WindowRow:
    within = ((max(start, week[0]), min(end, week[1])) for start, end in queue.open_spans)
    idle = sum(count for status, count in queue.counts.items() if STATES[status] == "idle")
    spans = [(start, end) for start, end in within if start < end]
    return WindowRow("queue", [queue.name], spans, paused=queue.paused, idle=idle)


def _by_policy(feasibility: Feasibility) -> dict[object, tuple[list[Condition], list[ClassAd]]]:
    """The slots that read the clock, with the clauses that do."""
    policies: dict[object, tuple[list[Condition], list[ClassAd]]] = {}
    for slot in feasibility.slots:
        if timed := feasibility.timed(slot):
            fingerprint = tuple(
                (each, feasibility.fingerprint(feasibility.references(each), slot)) for each in timed
            )
            policies.setdefault((fingerprint, slot.lookup("timezone")), (timed, []))[1].append(slot)
    return policies


def _open_spans(timed: list[Condition], slot: ClassAd, week: Span) -> list[Span] | None:
    try:
        return list(_search(Feasibility(ClassAd(_PLAIN_JOB), [slot], week[0]), timed, slot.copy(), week))
    except TooCostly:
        return None


def _search(feasibility: Feasibility, timed: list[Condition], slot: ClassAd, week: Span) -> Iterator[Span]:
    def is_open(moment: int) -> bool:
        stamp_clock(slot, moment)
        return all(feasibility.holds(condition, slot, moment) for condition in timed)

    for opened, stretch in groupby(range(int(week[0]), int(week[1]), 60), is_open):
        if opened:
            minutes = list(stretch)
            yield minutes[0], minutes[-1] + 60
