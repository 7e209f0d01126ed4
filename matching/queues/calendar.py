"""When a queue is open: a weekly pattern, and dates that are open or closed from midnight to midnight.

A calendar follows local time, as ClockMin does: a time that daylight saving skips never occurs, and one that
it repeats occurs twice. A set of minutes is an integer with one bit for each.
"""

from collections.abc import Iterator
from datetime import date, datetime, tzinfo

from .windows import ALL_DAY, ALWAYS, DAY_MINUTES, NO_DATES, Dates

LOOKAHEAD_S = 4 * 366 * 86_400
"""How far ahead `next_change` searches."""


class Calendar:
    """The times at which a queue may start jobs, or run them."""

    def __init__(
        self,
        text: str = "always",
        week: int = ALWAYS,
        closed: Dates = NO_DATES,
        opened: Dates = NO_DATES,
        zone: tzinfo | None = None,
    ) -> None:
        self._text = text
        self._days = [week >> (weekday * DAY_MINUTES) & ALL_DAY for weekday in range(7)]
        self._closed = closed
        self._opened = opened
        self._zone = zone
        self._never_closes = week == ALWAYS and not closed.text
        self._cached_change: tuple[float, float, float | None] = (0.0, 0.0, None)

    def __str__(self) -> str:
        return self._text

    def is_open(self, now: float) -> bool:
        return self._never_closes or bool(self._rest_of_day(self._wall(now)) & 1)

    def next_change(self, now: float) -> float | None:
        """When it next opens or closes, if ever."""
        if self._never_closes:
            return None
        since, until, change = self._cached_change
        if not since <= now < until:
            state = self.is_open(now)
            stretches = self._stretches(now, now + LOOKAHEAD_S)
            change = next((start for start, _, is_open in stretches if is_open != state), None)
            self._cached_change = (now, change or now + LOOKAHEAD_S / 2, change)
        return change

    def open_spans(self, start: float, end: float) -> list[tuple[float, float]]:
        """The parts of this period in which it is open."""
        spans: list[tuple[float, float]] = []
        for begins, ends, is_open in self._stretches(start, end):
            if is_open:
                joins = spans and spans[-1][1] == begins
                spans.append((spans.pop()[0] if joins else begins, ends))
        return spans

    def _stretches(self, moment: float, end: float) -> Iterator[tuple[float, float, bool]]:
        """Adjoining periods, each within one state, one day and one offset from UTC."""
        while moment < end:
            wall = self._wall(moment)
            minutes = self._rest_of_day(wall)
            is_open = bool(minutes & 1)
            unlike = (~minutes if is_open else minutes) | 1 << (DAY_MINUTES - _minute(wall))
            alike = (unlike & -unlike).bit_length() - 1
            following = self._same_offset_until(int(moment), int(moment) - wall.second + 60 * alike)
            yield moment, min(following, end), is_open
            moment = following

    def _same_offset_until(self, start: int, end: int) -> int:
        """`end`, or the second before it at which the clocks change."""
        offset = self._wall(start).utcoffset()
        while end - start > 1 and self._wall(end - 1).utcoffset() != offset:
            middle = (start + end) // 2
            start, end = (middle, end) if self._wall(middle).utcoffset() == offset else (start, middle)
        return end

    def _wall(self, moment: float) -> datetime:
        wall = datetime.fromtimestamp(int(moment), self._zone)
        return wall if self._zone else wall.astimezone()

    def _rest_of_day(self, wall: datetime) -> int:
        return self._minutes_on(wall.date()) >> _minute(wall)

    def _minutes_on(self, day: date) -> int:
        if self._closed.include(day):
            return 0
        return ALL_DAY if self._opened.include(day) else self._days[day.weekday()]


def _minute(wall: datetime) -> int:
    return wall.hour * 60 + wall.minute
