"""The usage totals, in two SQLite tables that are never trimmed."""

import json
import sqlite3
from collections.abc import Iterable
from math import ceil

from msgspec import structs

from roost.protocol.messages.usage import (
    HOUR_S,
    IS_MAXIMUM,
    PERIOD_S,
    QueryUsage,
    QueryUsageOverTime,
    Totals,
    UsageOverTime,
    UsagePage,
    UsageStep,
)

from .job_usage import MAX_AMOUNT, JobUsage, UsageKey

PAGE_ROWS = 20_000
"""About how many rows one request reads, so that a report never stalls the schedd."""
MAX_STEPS = 1000

_KEY = ", ".join(f'"{name}"' for name in UsageKey._fields)
_FIGURES = dict(zip(Totals.__struct_fields__, IS_MAXIMUM, strict=True))
_COLUMNS = ", ".join(f"{name} NUMERIC" for name in _FIGURES)  # SQLite stores a whole number in fewer bytes.
SCHEMA = f"""
CREATE TABLE usage ({_KEY}, {_COLUMNS}, PRIMARY KEY ({_KEY})) WITHOUT ROWID;
CREATE TABLE usage_by_hour (hour, user, core_s, gpu_s, PRIMARY KEY (hour, user)) WITHOUT ROWID;
"""
"""It follows the fields of `UsageKey` and `Totals`, so a change to those needs a new format of the store."""

_ADD_TOTALS = "INSERT INTO usage VALUES ({}) ON CONFLICT DO UPDATE SET {}".format(
    ", ".join("?" * (len(UsageKey._fields) + len(_FIGURES))),
    ", ".join(
        f"{name} = max({name}, excluded.{name})" if is_maximum else f"{name} = {name} + excluded.{name}"
        for name, is_maximum in _FIGURES.items()
    ),
)
_ADD_HOUR = """INSERT INTO usage_by_hour VALUES (?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET core_s = core_s + excluded.core_s, gpu_s = gpu_s + excluded.gpu_s"""
_SUMS = ", ".join(
    f"max({name})" if is_maximum else f"{'sum' if Totals.__annotations__[name] is int else 'total'}({name})"
    for name, is_maximum in _FIGURES.items()
)
_OF_USERS = "(:users = '[]' OR user IN (SELECT value FROM json_each(:users)))"
_OF_CLUSTERS = """(:clusters = '[]' OR cluster IN (SELECT value FROM json_each(:clusters))
    OR dag IN (SELECT value FROM json_each(:clusters) WHERE value > 0))"""


class UsageTables:
    """Reads and adds to the totals in a database that has `SCHEMA`. The caller commits."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def add(self, jobs: Iterable[JobUsage]) -> None:
        for job in jobs:
            self._db.executemany(_ADD_TOTALS, [key + structs.astuple(totals) for key, totals in job.totals])
            self._db.executemany(_ADD_HOUR, job.hours)

    def page(self, request: QueryUsage) -> UsagePage:
        first = _bounded(request.since) // PERIOD_S * PERIOD_S
        ahead = "SELECT period FROM usage WHERE period >= ? ORDER BY period LIMIT 1 OFFSET ?"
        (last,) = self._db.execute(ahead, (first, PAGE_ROWS)).fetchone() or (None,)
        names = [f'"{name}"' for name in request.by[: len(UsageKey._fields)]]
        rows = self._db.execute(
            f"""SELECT {", ".join([*names, _SUMS])} FROM usage
            WHERE period BETWEEN :first AND :last AND {_OF_USERS} AND {_OF_CLUSTERS}
            GROUP BY {", ".join(names) or "NULL"}""",
            {
                "first": first,
                "last": MAX_AMOUNT if last is None else last,
                "users": json.dumps(request.users),
                "clusters": json.dumps(request.clusters),
            },
        )
        totals = [(row[: len(names)], Totals(*row[len(names) :])) for row in rows]
        return UsagePage(totals, None if last is None else last + PERIOD_S)

    def over_time(self, request: QueryUsageOverTime) -> UsageOverTime:
        values = {"since": _bounded(request.since) // HOUR_S * HOUR_S, "users": json.dumps(request.users)}
        wanted = f"FROM usage_by_hour WHERE hour >= :since AND {_OF_USERS}"
        first, last = self._db.execute(f"SELECT min(hour), max(hour) {wanted}", values).fetchone()
        step_s = _step_s((last or 0) - (first or 0), min(max(request.max_steps, 2), MAX_STEPS))
        rows = self._db.execute(
            f"SELECT hour / :step * :step, user, total(core_s), total(gpu_s) {wanted}"
            " GROUP BY 1, 2 ORDER BY 1, 2",
            values | {"step": step_s},
        )
        return UsageOverTime(step_s, [UsageStep(*row) for row in rows])


def _step_s(length_s: int, max_steps: int) -> int:
    hours = max(1, ceil(length_s / HOUR_S / (max_steps - 1)))
    return HOUR_S * next((step for step in (1, 2, 3, 6, 12) if step >= hours), 24 * ceil(hours / 24))


def _bounded(moment: int) -> int:
    return min(max(moment, 0), 2 * int(MAX_AMOUNT))
