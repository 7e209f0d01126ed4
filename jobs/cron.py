"""The next run time of a job with a crontab schedule (cron_minute and so on), in this process's zone.

As in HTCondor, a step keeps the multiples of its number, and a job that restricts both the day of the month
and the day of the week runs on either. A time that daylight saving repeats counts once, and one that it skips
comes as much later as the clocks went forward.
"""

import re
from datetime import date, datetime, time, timedelta

from roost.classads import UNDEFINED, ClassAd, unparse

_FIELDS = {
    "CronMinute": range(60),
    "CronHour": range(24),
    "CronDayOfMonth": range(1, 32),
    "CronMonth": range(1, 13),
    "CronDayOfWeek": range(8),
}
CRON_ATTRIBUTES = frozenset(map(str.lower, _FIELDS))

_ITEM = r"(?:\*|(\d{1,4})(?:-(\d{1,4}))?)(?:/([1-9]\d{0,3}))?"
_MAX_GAP_DAYS = 8 * 366  # From one 29 February to the next, across a century.


def schedule_of(job: ClassAd, now: float) -> dict[str, object]:
    """The cron attributes that the job defines, by name."""
    return {name: value for name in _FIELDS if (value := job.evaluate(name, now)) is not UNDEFINED}


def next_cron_time(job: ClassAd, now: float) -> int | None:
    """The first whole minute after `now` that fits, or None with no schedule. ValueError for a bad one."""
    if not (given := schedule_of(job, now)):
        return None
    minutes, hours, days, months, weekdays = (_values(name, given.get(name, "*")) for name in _FIELDS)
    weekdays = {number % 7 for number in weekdays}
    if str(given.get("CronDayOfWeek", "*")).strip() == "*":
        weekdays.clear()
    elif len(days) == len(_FIELDS["CronDayOfMonth"]):
        days.clear()
    today = date.fromtimestamp(now)
    for day in (today + timedelta(count) for count in range(_MAX_GAP_DAYS)):
        if day.month in months and (day.day in days or day.isoweekday() % 7 in weekdays):
            for hour in sorted(hours):
                if _moment(day, hour, max(minutes)) > now:
                    return min(moment for minute in minutes if (moment := _moment(day, hour, minute)) > now)
    raise ValueError("Invalid cron schedule: no month of CronMonth has a day of CronDayOfMonth")


def _moment(day: date, hour: int, minute: int) -> int:
    return int(datetime.combine(day, time(hour, minute)).timestamp())


def _values(name: str, value: object) -> set[int]:
    allowed = _FIELDS[name]
    text = value if isinstance(value, str) else unparse(value)
    values: set[int] = set()
    for item in set(text.replace(" ", "").split(",")):
        if not (numbers := _numbers(item, allowed)):
            raise ValueError(
                f"Invalid parameter value '{text}' for {name}: expected *, or numbers and ranges"
                f" from {allowed[0]} to {allowed[-1]}, with commas between and maybe a /step"
            )
        values |= numbers
    return values


def _numbers(item: str, allowed: range) -> set[int]:
    found = re.fullmatch(_ITEM, item, re.ASCII)
    if found is None:
        return set()
    first, last, step = found.groups()
    span = range(int(first), int(last or first) + 1) if first else allowed
    return {number for number in allowed if number in span and number % int(step or 1) == 0}
