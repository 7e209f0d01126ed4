"""Formatting events as user log text. Times are in the writing process's zone, as HTCondor's are."""

import time
from collections.abc import Callable, Iterable
from functools import cache, lru_cache
from typing import Any

from roost.config.log_format import PLAIN, LogFormat

from .event import Code, JobEvent
from .layout import LAYOUTS
from .resource_table import format_table

MAX_LINE_CHARACTERS = 8000  # HTCondor's readers keep no more.
_LINE_BREAKS = dict.fromkeys(map(ord, "\n\r\0\v\f\x1c\x1d\x1e\x85\u2028\u2029"), " ")


def format_event(event: JobEvent, form: LogFormat = PLAIN) -> str:
    """The event as it stands in a log: text with its closing "..." line, or an ad."""
    code, cluster, proc, moment, details = event
    if form.syntax != "text":
        from .ads import format_ad

        stamp = _timestamp(moment, form._replace(iso_date=True, sub_second=moment % 1 > 0)).replace(" ", "T")
        return format_ad(event.attributes() | {"EventTime": stamp}, form.syntax)
    body = _format_body(code, *map(details.get, _details_shown(code)))
    if trailer := _TRAILERS.get(code):
        body += trailer(event)
    return f"{code:03d} ({cluster:03d}.{proc:03d}.000) {_timestamp(moment, form)} {body}...\n"


def format_for_each(event: JobEvent, procs: Iterable[int], form: LogFormat = PLAIN) -> list[str]:
    """The text of the same event for each of these jobs of its cluster."""
    if form.syntax != "text":
        return [format_event(event._replace(proc=proc), form) for proc in procs]
    before, _, after = format_event(event, form).split(".", 2)
    return [f"{before}.{proc:03d}.{after}" for proc in procs]


@cache
def _details_shown(code: int) -> tuple[str, ...]:
    return tuple({name for line in LAYOUTS.get(code, ()) for name in (*line.fields, *line.facts)})


@lru_cache(maxsize=64)
def _format_body(code: int, *values: object) -> str:
    """An event's text, cached because most events repeat that of another job's recent event."""
    details = dict(zip(_details_shown(code), values, strict=True))
    return _joined(
        line.template.format_map(details)
        for line in LAYOUTS.get(code, ())
        if all(details[name] is not None for name in line.fields) and line.facts.items() <= details.items()
    )


def _joined(lines: Iterable[str]) -> str:
    return "".join([f"{_one_line(line)}\n" for line in lines])


def _one_line(line: str) -> str:
    if not line.lstrip("\t").isprintable():
        line = line.translate(_LINE_BREAKS)
    return line[:MAX_LINE_CHARACTERS]


@lru_cache(maxsize=16)
def _timestamp(moment: float, form: LogFormat) -> str:
    fields = time.gmtime(moment) if form.utc else time.localtime(moment)
    stamp = time.strftime("%Y-%m-%d %H:%M:%S" if form.iso_date else "%m/%d %H:%M:%S", fields)
    return stamp + f".{int(moment % 1 * 1000):03d}" * form.sub_second + "Z" * form.utc


def _assignments(attributes: dict[str, Any], indent: str) -> str:
    names = sorted(attributes, key=str.lower)
    return _joined([f"{indent}{name} = {_literal(attributes[name])}" for name in names])


def _literal(value: object) -> str:
    if isinstance(value, str):
        return '"' + value.replace('"', '\\"') + '"'
    return str(value).lower()


@lru_cache(maxsize=64)
def _table(*details: tuple[str, Any]) -> str:
    return _joined(format_table(dict(details)))


def _terminated_trailer(event: JobEvent) -> str:
    details = event.details
    when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(event.time))
    how = (
        f"exit-code {details['ReturnValue']}"
        if "ReturnValue" in details
        else f"signal {details.get('TerminatedBySignal')}"
    )
    return f"{_table(*details.items())}\n\tJob terminated of its own accord at {when} with {how}.\n"


_TRAILERS: dict[int, Callable[[JobEvent], str]] = {
    Code.EXECUTE: lambda event: _assignments(event.details.get("ExecuteProps", {}), "\t"),
    Code.JOB_EVICTED: lambda event: _table(*event.details.items()),
    Code.JOB_TERMINATED: _terminated_trailer,
    # HTCondor does not indent these lines. Each starts with an attribute's name, which is no header either.
    Code.JOB_AD_INFORMATION: lambda event: _assignments(event.details, ""),
}
