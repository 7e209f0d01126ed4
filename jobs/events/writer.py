"""Events as text. Times are in the writing process's zone, as HTCondor's are."""

import re
import time
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from .event import Code, JobEvent
from .layout import FIELD, LAYOUTS
from .resources import format_table

MAX_LINE_CHARACTERS = 8000  # HTCondor's readers keep no more.
_LINE_BREAKS = dict.fromkeys(map(ord, "\n\r\0\v\f\x1c\x1d\x1e\x85\u2028\u2029"), " ")


def format_event(event: JobEvent) -> str:
    """The event as it stands in a log, with its closing "..." line."""
    code, cluster, proc, moment, details = event
    present = details.keys()
    lines = [
        template.format_map(details)
        for template, fields, facts in _templates(code)
        if present >= fields and (not facts or all(details.get(name) == value for name, value in facts))
    ]
    if closing := _CLOSINGS.get(code):
        lines += closing(event)
    body = "\n".join(map(_one_line, lines))
    return f"{code:03d} ({cluster:03d}.{proc:03d}.000) {_timestamp(int(moment))} {body}\n...\n"


@cache
def _templates(code: int) -> list[tuple[str, frozenset[str], list[tuple[str, Any]]]]:
    return [
        (
            line.template,
            frozenset(name for name, _ in re.findall(FIELD, line.template)),
            [*line.facts.items()],
        )
        for line in LAYOUTS.get(code, ())
    ]


def _one_line(line: str) -> str:
    if not line.lstrip("\t").isprintable():
        line = line.translate(_LINE_BREAKS)
    return line[:MAX_LINE_CHARACTERS]


@lru_cache(maxsize=16)
def _timestamp(seconds: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))


def _assignments(attributes: dict[str, Any], indent: str) -> list[str]:
    return [f"{indent}{name} = {_literal(attributes[name])}" for name in sorted(attributes, key=str.lower)]


def _literal(value: object) -> str:
    if isinstance(value, str):
        return '"' + value.replace('"', '\\"') + '"'
    return str(value).lower()


def _close_terminated(event: JobEvent) -> list[str]:
    details = event.details
    when = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(event.time))
    how = (
        f"exit-code {details['ReturnValue']}"
        if "ReturnValue" in details
        else f"signal {details.get('TerminatedBySignal')}"
    )
    return [*format_table(details), "", f"\tJob terminated of its own accord at {when} with {how}."]


_CLOSINGS: dict[int, Callable[[JobEvent], list[str]]] = {
    Code.EXECUTE: lambda event: _assignments(event.details.get("ExecuteProps", {}), "\t"),
    Code.JOB_EVICTED: lambda event: format_table(event.details),
    Code.JOB_TERMINATED: _close_terminated,
    # HTCondor does not indent these lines. Each starts with an attribute's name, which is no header either.
    Code.JOB_AD_INFORMATION: lambda event: _assignments(event.details, ""),
}
