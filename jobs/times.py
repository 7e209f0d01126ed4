"""Times and spans as people type them: `16:00`, `now + 2 hours`, `tomorrow 9am`, `2027-03-01 10:30`, `2h`.

Nothing here reads a clock. A time with parts left out is the next one that fits, counted from `now`.
Days and weeks move the calendar and keep the time of day; hours, minutes and seconds are elapsed time.
Whatever could be read two ways raises ValueError with the ways to write it: `03/04/2027`, a bare `9`,
`next friday`, and a time of day that daylight saving skips or repeats.
"""

import re
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo

DAY_S = 86_400
MAX_SPAN_S = 100 * 366 * DAY_S
MAX_LENGTH = 200
EXAMPLES = "16:00, tomorrow 9am, friday noon, now + 2 hours or 2027-03-01 10:30"

_UNITS_S = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), DAY_S),
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY_S),
}
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_NAMED_TIMES = {"midnight": time(0), "noon": time(12)}

_SPAN_PART = r"(\d+(?:\.\d+)?) ?([a-z]+),? ?"
_SHIFT = rf"(?P<base>.*?) ?(?P<sign>\+|(?<=now) ?-| -|^in ) ?(?P<span>(?:{_SPAN_PART})+)"
_CLOCK = r"""(?x) (?<![\d:./-])
    (?: (?P<named> \b (?:noon|midnight) )
      | (?P<hour>\d\d?) (?=:\d|\ ?[ap]m) (?: :(?P<minute>\d\d) (?: :(?P<second>\d\d) )? )?
        (?: \ ?(?P<half>[ap]m) )? )
    (?: \ ? (?P<offset> z | utc | gmt | [-+]\d\d (?: :?\d\d )? ) )? \b"""


def read_span(text: str) -> int:
    """Seconds in `2h`, `1h30m`, `1.5 days` or `1:30:00`. A bare number is seconds."""
    days, seconds = _days_and_seconds(_tidy(text))
    return days * DAY_S + seconds


def read_time(text: str, now: float, zone: tzinfo | None = None) -> int:
    """Seconds since 1970. With no `zone`, times are those of this process's own."""
    text = _tidy(text)
    try:
        if shift := re.fullmatch(_SHIFT, text):
            sign = -1 if shift["sign"].endswith("-") else 1
            days, seconds = _days_and_seconds(shift["span"])
            start = _moment(shift["base"] or "now", now, zone)
            return _days_later(start, sign * days, zone) + sign * seconds
        return _moment(text, now, zone)
    except OverflowError:
        raise ValueError(f"'{text}' is out of range") from None


def read_past_time(text: str, now: float, zone: tzinfo | None = None) -> int:
    """As `read_time`, but with parts left out it is the latest time that fits. `7d` is seven days ago."""
    text = _tidy(text)
    if text == "yesterday":
        text = "today - 1 day"
    elif re.fullmatch(f"(?:{_SPAN_PART})+", span := text.removesuffix(" ago")) and _is_span(span):
        text = f"now - {span}"
    moment = read_time(text, now, zone)
    for days_back in (1, 7, 366):  # A time of day, a weekday, or a day of the year.
        if moment > now:
            moment = read_time(text, now - days_back * DAY_S, zone)
    return moment


def _is_span(text: str) -> bool:
    return all(unit in _UNITS_S for _, unit in re.findall(_SPAN_PART, text))


def _tidy(text: str) -> str:
    if len(text) > MAX_LENGTH:
        raise ValueError(f"a time may be at most {MAX_LENGTH} characters long")
    return " ".join(text.lower().split())


def _days_and_seconds(text: str) -> tuple[int, int]:
    """A span, with the whole days that were written as days or weeks kept apart."""
    days, seconds = 0, 0.0
    if text.isdecimal():
        seconds = int(text)
    elif clock := re.fullmatch(r"(\d+):([0-5]\d):([0-5]\d)", text):
        seconds = int(clock[1]) * 3600 + int(clock[2]) * 60 + int(clock[3])
    elif clock := re.fullmatch(r"(\d+):(\d\d)", text):
        raise ValueError(f"'{text}' could be {clock[1]}h{clock[2]}m or {clock[1]}m{clock[2]}s")
    elif re.fullmatch(f"(?:{_SPAN_PART})+", text):
        for number, unit in re.findall(_SPAN_PART, text):
            if unit not in _UNITS_S:
                raise ValueError(f"'{unit}' is not one of seconds, minutes, hours, days and weeks")
            if _UNITS_S[unit] >= DAY_S and number.isdecimal():
                days += int(number) * _UNITS_S[unit] // DAY_S
            else:
                seconds += float(number) * _UNITS_S[unit]
    else:
        raise ValueError(f"'{text}' is not a span such as 90s, 2h, 1h30m or 3 days")
    if days * DAY_S + seconds > MAX_SPAN_S:
        raise ValueError(f"'{text}' is more than a hundred years")
    return days, round(seconds)


def _days_later(moment: int, days: int, zone: tzinfo | None) -> int:
    if not days:
        return moment
    return int((datetime.fromtimestamp(moment, zone) + timedelta(days)).timestamp())


def _moment(text: str, now: float, zone: tzinfo | None) -> int:
    if text == "now":
        return int(now)
    if re.fullmatch(r"@\d{1,11}|\d{9,11}", text):
        return int(text.lstrip("@"))
    text = re.sub(r"(?<=\d)t(?=\d)", " ", text)
    clock = re.search(_CLOCK, text)
    rest = text.replace(clock[0], " ", 1) if clock else text
    words = [word for word in rest.replace(",", " ").split() if word not in ("at", "on", "of")]
    if not words and not clock:
        raise ValueError(f"no time is given; write one such as {EXAMPLES}")
    if clock and clock["named"] == "midnight" and words:
        raise ValueError(f"'{text}' could be the start or the end of that day; write 00:00 or 23:59")
    if clock and clock["offset"]:
        zone = _fixed_zone(clock["offset"])
    time_of_day = _time_of_day(clock) if clock else time(0)
    present = datetime.fromtimestamp(int(now), zone)
    days = _days(words, present.date())
    walls = [datetime.combine(day, time_of_day, zone) for day in days]
    return _unambiguous(next((wall for wall in walls if _latest(wall) >= int(now)), walls[-1]))


def _time_of_day(clock: re.Match[str]) -> time:
    if clock["named"]:
        return _NAMED_TIMES[clock["named"]]
    hour, minute, second = (int(clock[part] or 0) for part in ("hour", "minute", "second"))
    if hour not in (range(1, 13) if clock["half"] else range(24)) or minute > 59 or second > 59:
        raise ValueError(f"'{clock[0]}' is not a time of day")
    if clock["half"]:
        hour = hour % 12 + (12 if clock["half"] == "pm" else 0)
    return time(hour, minute, second)


def _fixed_zone(offset: str) -> tzinfo:
    if offset.isalpha():
        return UTC
    digits = offset[1:].replace(":", "")
    span = timedelta(hours=int(digits[:2]), minutes=int(digits[2:] or 0))
    return timezone(-span if offset[0] == "-" else span)


def _days(words: list[str], today: date) -> list[date]:
    """The days that the words may mean, soonest first."""
    weekday = _index(words[0], _WEEKDAYS) if words else None
    match words:
        case []:
            return [today, today + timedelta(1)]
        case ["today"]:
            return [today]
        case ["tomorrow"]:
            return [today + timedelta(1)]
        case ["next" | "this", name] if _index(name, _WEEKDAYS) is not None:
            raise ValueError(f"'{words[0]} {name}' could be either of two days; write '{name}' or a date")
        case [_] if weekday is not None:
            first = today + timedelta((weekday - today.weekday()) % 7)
            return [first, first + timedelta(7)]
        case [name, *rest] if weekday is not None:
            days = _dates(rest, today)
            if fitting := [day for day in days if day.weekday() == weekday]:
                return fitting
            raise ValueError(f"{days[0]} is a {_WEEKDAYS[days[0].weekday()].title()}, not a {name.title()}")
    return _dates(words, today)


def _dates(words: list[str], today: date) -> list[date]:
    text = " ".join(words)
    if found := re.fullmatch(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)", text):
        return [_date(int(found[1]), int(found[3]), int(found[4]))]
    if found := re.fullmatch(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})", text):
        year, first, second = int(found[4]), int(found[1]), int(found[3])
        if first != second and max(first, second) <= 12:
            one, other = _date(year, first, second), _date(year, second, first)
            raise ValueError(f"'{text}' could be {one} or {other}; write the one that you mean")
        return [_date(year, min(first, second), max(first, second))]
    if re.fullmatch(r"\d\d?(?:[-/.]\d\d?){1,2}|\d{1,8}", text):
        raise ValueError(f"'{text}' could be read in more than one way; write it like {EXAMPLES}")
    day_number = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
    for order in (rf"{day_number}[ -](?P<month>[a-z]+)", rf"(?P<month>[a-z]+)[ -]{day_number}"):
        found = re.fullmatch(rf"{order}(?:[ -](?P<year>\d{{4}}))?", text)
        if found and (index := _index(found["month"], _MONTHS)) is not None:
            month, day = index + 1, int(found["day"])
            if found["year"]:
                return [_date(int(found["year"]), month, day)]
            passed = (month, day) < (today.month, today.day)
            return [_date(today.year + passed, month, day)]
    raise ValueError(f"'{text}' is not a date or time such as {EXAMPLES}")


def _index(word: str, names: tuple[str, ...]) -> int | None:
    return next((i for i, name in enumerate(names) if len(word) >= 3 and name.startswith(word)), None)


def _date(year: int, month: int, day: int) -> date:
    try:
        return date(year, month, day)
    except ValueError:
        raise ValueError(f"there is no date {year}-{month:02}-{day:02}") from None


def _latest(wall: datetime) -> float:
    return max(wall.timestamp(), wall.replace(fold=1).timestamp())


def _unambiguous(wall: datetime) -> int:
    first, second = wall.timestamp(), wall.replace(fold=1).timestamp()
    shown = f"{wall:%Y-%m-%d %H:%M}"
    if first > second:
        raise ValueError(f"there is no {shown}: the clocks go forward past it")
    if first < second:
        one, other = (datetime.fromtimestamp(s, UTC).astimezone(wall.tzinfo) for s in (first, second))
        raise ValueError(
            f"{shown} comes twice as the clocks go back; write {shown} {one:%z} or {shown} {other:%z}"
        )
    return int(first)
