"""Reading user logs that Roost or HTCondor wrote, also while they grow.

An event is text, XML or JSON, and one log may mix them. It counts only once its closing line is there. Text
that is not a whole event, such as a partial write before a crash, is skipped.
"""

import os
import re
import time
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import zip_longest
from typing import Any

from roost.base.errors import UserError

from .event import HEADER_ATTRIBUTES, Code, JobEvent
from .layout import FIELD, LAYOUTS
from .resource_table import HEADING, parse_table

MAX_EVENT_BYTES = 1 << 20

_ENDS = tuple(b"\n" + line + end for line in (b"...", b"</c>", b"}") for end in (b"\n", b"\r\n"))
_AD = r"(?m)^(<c>\n(?:(?!</?c>\n).*\n)*</c>\n|\{\n(?:[ \t].*\n)*\}\n)"
_AD_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z?"
_EVENT = (
    r"(?m)^(\d{3}) \((\d{1,10})\.(-?\d{1,10})\.-?\d+\) "
    r"((?:\d{4}-\d\d-|\d\d/)\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?Z?) "
    r"(.*\n(?:(?!\.\.\.\n|\d{3} \().*\n)*)\.\.\.\n"
)
_FIELD_TYPES = {"": (".*?", str), ":d": (r"-?\d{1,20}", int), ":.0f": (r"-?\d+", float)}


def parse_events(text: str, details: bool = True) -> Iterator[JobEvent]:
    """The whole events in `text`. With `details` false theirs are left empty, which is ten times faster."""
    parts = re.split(_AD, text) if "\n</c>\n" in text or "\n}\n" in text else [text]
    for plain, ad in zip_longest(parts[::2], parts[1::2]):
        for code, cluster, proc, stamp, body in re.findall(_EVENT, plain):
            number = int(code)
            yield JobEvent(
                number, int(cluster), int(proc), _seconds(stamp), _details(number, body) if details else {}
            )
        if ad and (event := _event_of_ad(ad)):
            yield event if details else event._replace(details={})


def _event_of_ad(text: str) -> JobEvent | None:
    from .ads import parse_ad

    ad = parse_ad(text)
    match ad.get("EventTypeNumber"), ad.get("Cluster"), ad.get("Proc", -1), ad.get("EventTime"):
        case int(code), int(cluster), int(proc), str(stamp) if re.fullmatch(_AD_TIME, stamp):
            if code != Code.JOB_AD_INFORMATION:  # Its text, too, repeats the header among the details.
                ad = {name: value for name, value in ad.items() if name not in HEADER_ATTRIBUTES}
            return JobEvent(code, cluster, proc, _seconds(stamp), ad)
    return None


class LogReader:
    """Reads one user log incrementally, returning each event once. `offset` is where the next one starts."""

    def __init__(self, path: str | os.PathLike[str], offset: int = 0, details: bool = True) -> None:
        self.path = os.fspath(path)
        self.offset = offset
        self._details = details
        self._inode: int | None = None

    def read(self) -> Iterator[JobEvent]:
        """The events added since the last call: none if there is no log yet, and all if it was replaced.

        An iterator that is dropped half-way loses the rest of its block of events.
        """
        while block := self._next_block():
            yield from parse_events(block.decode(errors="replace"), self._details)

    def _next_block(self) -> bytes:
        try:
            with open(self.path, "rb", buffering=0) as log:
                status = os.fstat(log.fileno())
                if status.st_size < self.offset or self._inode not in (None, status.st_ino):
                    self.offset = 0
                self._inode = status.st_ino
                data = os.pread(log.fileno(), min(status.st_size - self.offset, MAX_EVENT_BYTES), self.offset)
        except FileNotFoundError:
            return b""
        if b"\r...\r" in data:  # Elsewhere, a lone CR is part of a user's text.
            data = re.sub(rb"\r(?!\n)", b"\n", data)
        size = max(_end_of_last(data, end) for end in _ENDS)
        if self.offset == 0:
            self._check_format(data, has_events=size > 0)
        if size == 0 and len(data) == MAX_EVENT_BYTES:
            raise UserError(f"{self.path} is not a job event log: no event ends near byte {self.offset}.")
        self.offset += size
        return data[:size].replace(b"\r\n", b"\n").removeprefix(b"\xef\xbb\xbf")

    def _check_format(self, start: bytes, has_events: bool) -> None:
        if start.startswith((b"\xff\xfe", b"\xfe\xff")):
            raise UserError(f"{self.path} is UTF-16 text.", hint="Save it as UTF-8.")
        whole_lines = start.rpartition(b"\n")[0]
        if (
            not has_events
            and whole_lines.strip()
            and not re.search(rb"(?m)\d{3} \(\d+\.|^<c>$|^<\?xml|^\{$", whole_lines)
        ):
            raise UserError(f"{self.path} holds text, but no job event.", expected="an event log")


def _end_of_last(data: bytes, mark: bytes) -> int:
    start = data.rfind(mark)
    return 0 if start < 0 else start + len(mark)


@lru_cache(maxsize=64)
def _seconds(stamp: str) -> float:
    """Reads "2027-01-02 09:21:28", with any fraction or Z after it, and the older "01/02 09:21:28"."""
    *date, hour, minute, second = map(int, re.findall(r"\d+", stamp.partition(".")[0]))
    year, month, day = date if len(date) == 3 else (time.localtime().tm_year, *date)
    fields = (year, month, day, hour, minute, second, 0, 0, -1)
    if stamp.endswith("Z"):
        from calendar import timegm

        try:
            return timegm(fields)
        except ValueError:  # A damaged year or month. The rest of the event still counts.
            return 0
    return time.mktime(fields)


def _details(code: int, body: str) -> dict[str, Any]:
    body, heading, table = body.partition("\n" + HEADING)
    lines = body.split("\n")
    details = parse_table((heading[1:] + table).split("\n")) if heading else {}
    unread = _read_lines(code, lines, details)
    if code == Code.JOB_AD_INFORMATION:
        details.update(_assignments(unread))
    elif code == Code.EXECUTE and (properties := _assignments(unread)):
        details["ExecuteProps"] = properties
    return details


def _read_lines(code: int, lines: list[str], details: dict[str, Any]) -> list[str]:
    """Match lines to the layout, in its order. Returns those that fit none of its lines."""
    patterns, start, unread = _patterns(code), 0, []
    for line in lines:
        for index in range(start, len(patterns)):
            pattern, fields, facts = patterns[index]
            if match := pattern.fullmatch(line):
                details.update(facts)
                for (name, convert), text in zip(fields, match.groups(), strict=True):
                    details[name] = convert(text)
                start = index + 1
                break
        else:
            unread.append(line)
    return unread


@cache
def _patterns(code: int) -> list[tuple[re.Pattern[str], list[tuple[str, type]], dict[str, Any]]]:
    patterns = []
    for line in LAYOUTS.get(code, ()):
        parts = re.split(FIELD, line.template)
        source, fields = re.escape(parts[0]), []
        for name, kind, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
            shape, convert = _FIELD_TYPES[kind or ""]
            source += f"({shape}){re.escape(text)}"
            fields.append((name, convert))
        facts = {name: value for name, value in line.facts.items() if value is not None}
        patterns.append((re.compile(source), fields, facts))
    return patterns


def _assignments(lines: list[str]) -> dict[str, Any]:
    pairs = (line.strip().partition(" = ") for line in lines)
    return {name: _literal(text) for name, equals, text in pairs if equals}


def _literal(text: str) -> object:
    """A number, boolean or string as such; any other expression as its text."""
    if text.startswith('"'):
        return text[1:-1].replace('\\"', '"')
    for convert in (int, float):
        try:
            return convert(text)
        except ValueError:
            continue
    return {"true": True, "false": False}.get(text, text)
