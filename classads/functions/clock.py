"""Functions of time. None reads a clock: the present is the `now` of the evaluation."""

import time
from collections.abc import Callable
from typing import Any

from .. import times
from ..ad import ClassAd
from ..expr import NO_AD
from ..limits import charge
from ..scopes import ScopedAd, select
from ..values import ERROR, UNDEFINED, AbsTime, RelTime, truncate
from .conversion import as_integer
from .registry import function

_MAX_FORMATTED = 1024  # HTCondor's buffer
_CALENDAR_NAMES = ("Year", "Month", "Day", "Hours", "Minutes", "Seconds")
_SPAN_NAMES = ("Days", "Hours", "Minutes", "Seconds")

function("time", clock=True)(lambda now: int(now))
function("currentTime", clock=True)(times.local)
function("timeZoneOffset", clock=True)(lambda now: RelTime(times.local(now).offset_s))
function("dayTime", clock=True)(lambda now: RelTime((int(now) + times.local(now).offset_s) % 86400))


def _seconds(value: Any) -> float | None:
    if type(value) in (int, float):
        return value  # type: ignore[no-any-return]
    return value.seconds if isinstance(value, RelTime) else None


@function("absTime", clock=True)
def absolute(now: float, value: Any = None, offset: Any = None) -> Any:
    offset_s = _seconds(offset)
    if offset is not None and offset_s is None:
        return ERROR
    if value is UNDEFINED or type(value) is AbsTime:
        return value
    if type(value) is str:
        moment = times.parse_absolute(value)
    else:
        seconds = now if value is None else _seconds(value)
        moment = None if seconds is None else times.local(seconds)
    if moment is None:
        return ERROR
    return moment if offset_s is None else AbsTime(moment.seconds, truncate(offset_s))


@function("relTime", strict=True)
def relative(value: Any) -> Any:
    if type(value) is str:
        return times.parse_relative(value) or ERROR
    seconds = value.seconds if type(value) is AbsTime else _seconds(value)
    return ERROR if seconds is None else RelTime(seconds)


def _field(
    name: str, of_moment: Callable[[time.struct_time], int] | None, span_index: int | None = None
) -> None:
    @function(name)
    def field(value: Any) -> Any:
        if type(value) is AbsTime and of_moment is not None:
            return of_moment(times.local_fields(value.seconds))
        if type(value) is RelTime and span_index is not None:
            return times.split_span(truncate(value.seconds))[span_index] * (-1 if value.seconds < 0 else 1)
        return ERROR


_field("getYear", lambda fields: fields.tm_year)
_field("getMonth", lambda fields: fields.tm_mon)
_field("getDayOfYear", lambda fields: fields.tm_yday - 1)
_field("getDayOfMonth", lambda fields: fields.tm_mday)
_field("getDayOfWeek", lambda fields: (fields.tm_wday + 1) % 7)
_field("getDays", None, 0)
_field("getHours", lambda fields: fields.tm_hour, 1)
_field("getMinutes", lambda fields: fields.tm_min, 2)
_field("getSeconds", lambda fields: fields.tm_sec, 3)


@function("splitTime", strict=True)
def split_time(value: Any) -> Any:
    if type(value) in (int, float):
        value = times.local(value)
    if type(value) is AbsTime:
        calendar = dict(zip(_CALENDAR_NAMES, times.wall_fields(value), strict=False))
        fields = {"Type": "AbsoluteTime", **calendar, "Offset": value.offset_s}
    elif type(value) is RelTime:
        fields = {"Type": "RelativeTime", **dict(zip(_SPAN_NAMES, _signed_span(value.seconds), strict=True))}
    else:
        return ERROR
    charge(len(fields))
    return ScopedAd(ClassAd(fields), None, NO_AD)


def _signed_span(seconds: float) -> list[float]:
    """Days, hours, minutes and real seconds. The first that is not zero carries the sign."""
    parts: list[float] = list(times.split_span(truncate(seconds)))
    parts[-1] += abs(float(seconds)) % 1
    if seconds < 0:
        parts[next(index for index, part in enumerate(parts) if part)] *= -1
    return parts


@function("interval")
def interval(value: Any) -> Any:
    total = as_integer(value)
    if total is None:
        return ERROR
    days, hours, minutes, seconds = times.split_span(total)
    text = f"{days}+{hours:02}:{minutes:02}:{seconds:02}".lstrip("0+:") or "0"
    return "-" + text if total < 0 else text


@function("formatTime", clock=True)
def format_time(now: float, value: Any = None, layout: Any = "%c") -> Any:
    if type(layout) is not str or len(layout) > _MAX_FORMATTED:
        return ERROR
    charge(len(layout) * 4)  # Python's strftime tries ever larger buffers, up to 256 times the layout.
    try:
        fields = _calendar_fields(now if value is None else value, now)
        return ERROR if fields is None else time.strftime(layout, fields)[:_MAX_FORMATTED]
    except (OverflowError, ValueError):
        return ERROR


def _calendar_fields(value: Any, now: float) -> time.struct_time | None:
    if type(value) in (int, float):
        return times.local_fields(truncate(value))
    if type(value) is AbsTime:
        here = value == times.local(value.seconds)
        return times.local_fields(value.seconds) if here else times.wall_fields(value)
    if isinstance(value, ClassAd):
        parts = (as_integer(select(value, name.lower(), now)) or 0 for name in _CALENDAR_NAMES)
        return times.wall_fields(AbsTime(times.wall_seconds(*parts)))
    return None
