"""Parsers of windows and dates: `Mon-Fri 18:00-08:00, Sat-Sun` and `2027-12-24..2027-12-26`.

Hours that pass midnight belong to the day on which they begin. Whatever could be read two ways raises
ValueError with the ways to write it.
"""

import re
from datetime import date
from typing import NamedTuple

DAY_MINUTES = 24 * 60
ALL_DAY = (1 << DAY_MINUTES) - 1
ALWAYS = (1 << 7 * DAY_MINUTES) - 1
"""A week's minutes, one bit for each, from Monday 00:00."""

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_GROUPS = {"daily": "mon-sun", "weekdays": "mon-fri", "weekends": "sat-sun"}
_LEAP_YEAR = 2000


class Dates(NamedTuple):
    text: str = ""
    spans: tuple[tuple[date, date], ...] = ()
    yearly: tuple[tuple[date, date], ...] = ()

    def include(self, day: date) -> bool:
        if any(first <= day <= last for first, last in self.spans):
            return True
        day = day.replace(year=_LEAP_YEAR)
        return any(
            first <= day <= last if first <= last else not last < day < first for first, last in self.yearly
        )


NO_DATES = Dates()


def read_window(text: str) -> int:
    """The minutes of the week that a window covers. An empty text covers all."""
    text = re.sub(" ?[-\u2013\u2014] ?", "-", " ".join(text.lower().split()))
    if not text:
        return ALWAYS
    _refuse_ambiguous(text)
    # A comma with no space between two days makes a list of days. Any other starts a new part.
    parts = re.split("[,;]", re.sub(r"(?<=[a-z]),(?=[a-z])", " ", text))
    week = 0
    for part in filter(str.strip, parts):
        week |= _minutes(part.split())
    if not week:
        raise ValueError("it has no days or hours")
    return (week | week >> 7 * DAY_MINUTES) & ALWAYS


def read_dates(text: str) -> Dates:
    spans, yearly = [], []
    for item in re.sub(r" ?\.\. ?| to ", "..", " ".join(text.split())).replace(",", " ").split():
        start, _, end = item.partition("..")
        first, last = _date(start), _date(end if ".." in item else start)
        if item.count("*") == item.count("..") + 1:
            yearly.append((first, last))
        elif "*" in item or last < first:
            raise ValueError(f"'{item}' is not a range from one date to a later one")
        else:
            spans.append((first, last))
    return Dates(text, tuple(spans), tuple(yearly))


def _refuse_ambiguous(text: str) -> None:
    if found := re.search(
        r"(?<![-a-z])([a-z]+), ([a-z]+) (\d[^ ,]*)|(?<![a-z])([a-z]+-[a-z]+),([a-z]+-[a-z]+) (\d[^ ,]*)", text
    ):
        first, second, hours = (group.title() for group in found.groups() if group)
        if first.lower() not in _GROUPS:
            raise ValueError(
                f"it is not clear whether {hours} is also for {first}; write"
                f" `{first} {second} {hours}` if so, and `{first} 00:00-24:00, {second} {hours}` if not"
            )
    if found := re.search(r"[a-z] (\d[^ ,]*), ?(\d[^ ,]*)", text):
        raise ValueError(
            f"it is not clear which days {found[2]} is for; leave out the comma before it for the same days,"
            f" or write `daily {found[2]}`"
        )


def _minutes(words: list[str]) -> int:
    names = [word for word in words if word[0].isalpha()]
    if words[: len(names)] != names:
        raise ValueError(f"in '{' '.join(words)}', the days must come before the hours")
    days = {day for name in names or ["daily"] for day in _days(name)}
    hours = 0
    for word in words[len(names) :] or ["00:00-24:00"]:
        hours |= _hours(word)
    week = 0
    for day in days:
        week |= hours << day * DAY_MINUTES
    return week


def _days(word: str) -> list[int]:
    start, dash, end = _GROUPS.get(word, word).partition("-")
    first, last = _weekday(start), _weekday(end if dash else start)
    return [(first + count) % 7 for count in range((last - first) % 7 + 1)]


def _weekday(word: str) -> int:
    for number, name in enumerate(_WEEKDAYS):
        if len(word) >= 3 and name.startswith(word):
            return number
    raise ValueError(f"'{word}' is not a day of the week")


def _hours(word: str) -> int:
    found = re.fullmatch(r"(\d\d?):([0-5]\d)-(\d\d?):([0-5]\d)", word)
    if found is None:
        raise ValueError(f"'{word}' is not a range of hours such as 18:00-08:00")
    start, end = int(found[1]) * 60 + int(found[2]), int(found[3]) * 60 + int(found[4])
    if start >= DAY_MINUTES or end > DAY_MINUTES:
        raise ValueError(f"'{word}' has an hour that no day has")
    if start == end:
        raise ValueError(f"'{word}' could be no time or a whole day; a whole day is 00:00-24:00")
    return (1 << end + DAY_MINUTES * (end < start)) - (1 << start)


def _date(word: str) -> date:
    found = re.fullmatch(r"(\d{4}|\*)-(\d\d?)-(\d\d?)", word)
    if found is None:
        raise ValueError(f"'{word}' is not written as YYYY-MM-DD")
    try:
        return date(_LEAP_YEAR if found[1] == "*" else int(found[1]), int(found[2]), int(found[3]))
    except ValueError:
        raise ValueError(f"there is no date {word}") from None
