"""Times as text. Local time is that of the process's TZ."""

import math
import re
import time

from .values import AbsTime, RelTime, truncate

# Beyond these, the C library's calendar overflows its year.
_LAST_SECOND = 1 << 55
_MAX_TEXT = 100
_DAYS_TO_1970 = 719_469


def _in_range(seconds: float) -> float:
    return max(-_LAST_SECOND, min(seconds, _LAST_SECOND))


def local_fields(seconds: float) -> time.struct_time:
    return time.localtime(_in_range(seconds))


def wall_fields(moment: AbsTime) -> time.struct_time:
    """What a clock in the moment's own zone shows."""
    return time.gmtime(_in_range(moment.seconds + moment.offset_s))


def local(seconds: float) -> AbsTime:
    return AbsTime(truncate(seconds), local_fields(truncate(seconds)).tm_gmtoff)


def wall_seconds(year: int, month: int, day: int, hour: int, minute: int, second: int) -> int:
    """Seconds since 1970 on a clock in UTC. A field that is out of range carries over into the next."""
    # Counting from March puts the leap day at the end of the year.
    year, month = divmod(year * 12 + month - 3, 12)
    days = year * 365 + year // 4 - year // 100 + year // 400 + (153 * month + 2) // 5 + day - _DAYS_TO_1970
    return ((days * 24 + hour) * 60 + minute) * 60 + second


def split_span(seconds: int) -> tuple[int, int, int, int]:
    """The days, hours, minutes and seconds in a span, without its sign."""
    minutes, seconds = divmod(abs(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return *divmod(hours, 24), minutes, seconds


def format_time(value: AbsTime | RelTime) -> str:
    if isinstance(value, AbsTime):
        hours, minutes = divmod(abs(value.offset_s) // 60, 60)
        zone = f"{'+' if value.offset_s > 0 else '-'}{hours:02}:{minutes:02}"
        return "{}-{:02}-{:02}T{:02}:{:02}:{:02}".format(*wall_fields(value)[:6]) + zone
    days, hours, minutes, seconds = split_span(truncate(value.seconds))
    text = f"{seconds + (abs(value.seconds) % 1 if math.isfinite(value.seconds) else 0):02g}"
    if days or hours or minutes:
        text = f"{minutes:02}:{text}"
    if days or hours:
        text = f"{hours:02}:{text}"
    return ("-" if value.seconds < 0 else "") + (f"{days}+" if days else "") + text


def parse_absolute(text: str) -> AbsTime | None:
    """A year and up to five fields of two digits or one, with anything between them, and perhaps a zone."""
    if len(text) > _MAX_TEXT:
        return None
    zone = re.search(r"(?a)(?:[zZ]\s*|([-+])(\d\d):?(\d\d))\Z", text)
    date = re.fullmatch(
        r"(?a)\D*(\d{4})" + r"(?:\D*(\d\d|\d(?=\D)))?" * 5 + r"\D*", text[: zone.start()] if zone else text
    )
    if date is None:
        return None
    year, month, *rest = date.groups()
    wall = wall_seconds(int(year), int(month or 1), *(int(field or 0) for field in rest))
    if zone is None:
        offset_s = local(wall - local(wall).offset_s).offset_s
    else:
        offset_s = int(zone[1] + "1") * (int(zone[2]) * 3600 + int(zone[3]) * 60) if zone[1] else 0
    return AbsTime(wall - offset_s, offset_s)


def parse_relative(text: str) -> RelTime | None:
    """`[-][days+][[hours:]minutes:]seconds`, or the same with the letters d, h, m and s."""
    if len(text) > _MAX_TEXT:
        return None
    # Read backwards, because which field a colon ends depends on how many follow it.
    pattern = (
        r"(?ai)(?:(?:s ?|(?=\d))(\d*\.?\d*))? ?(?:[m:] ?(\d*))? ?(?:[h:] ?(\d*))? ?(?:[d+] ?(\d*))? ?(-?)"
    )
    found = re.fullmatch(pattern, " ".join(text.split())[::-1])
    if found is None:
        return None
    fields = (float("0" + (field or "")[::-1]) for field in found.groups()[:4])
    seconds = sum(field * unit for field, unit in zip(fields, (1, 60, 3600, 86400), strict=True))
    return RelTime(-seconds if found[5] else seconds)
