"""A usage report as text, CSV and JSON, and the wording that its page shares."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import fields
from itertools import islice
from operator import attrgetter

import msgspec

from roost.base.text import aligned
from roost.base.wording import counted, listed
from roost.matching.explain.findings import escape_controls
from roost.matching.explain.wording import span

from .usage import Usage, UsageReport

MAX_ROWS = 50

Columns = dict[str, Callable[[Usage], str]]

_FIELDS = [each.name for each in fields(Usage)]
_figures = attrgetter(*_FIELDS)
_FORMULA_START = re.compile(r"(^|;)(?=[\s\"]*[-=+@\uff0b\uff0d\uff1d\uff20])")
"""A spreadsheet may take such text for a formula. In some countries it also starts a cell at a semicolon."""


def _hours(hours: float) -> str:
    if 0 < hours < 0.005:
        return "<0.01"
    return f"{hours:,.{0 if hours >= 100 or not hours else 2}f}"


def _wait(seconds: float | None) -> str:
    return "-" if seconds is None else span(seconds) if round(seconds) else "0 s"


def _cores(cores: float | None) -> str:
    return "-" if cores is None else f"{cores:.1f}"


def _size(mib: float | None) -> str:
    if mib is None:
        return "-"
    if mib >= 1024:
        return f"{mib / 1024:,.1f} GB"
    return f"{mib:.0f} MB" if mib >= 1 else f"{mib * 1024:.0f} KB"


JOB_COLUMNS: Columns = {
    "Jobs": lambda usage: f"{usage.jobs:,}",
    "Failed": lambda usage: f"{usage.failed:,}",
    "Removed": lambda usage: f"{usage.removed:,}",
    "Mean wait": lambda usage: _wait(usage.mean_wait_s),
    "Longest wait": lambda usage: _wait(usage.max_wait_s),
    "Core hours": lambda usage: _hours(usage.core_hours),
    "GPU hours": lambda usage: _hours(usage.gpu_hours),
}
RESOURCE_COLUMNS: Columns = {
    "Cores asked": lambda usage: _cores(usage.cores_requested),
    "Cores used": lambda usage: _cores(usage.cores_used),
    "Memory asked": lambda usage: _size(usage.memory_requested_mib),
    "Memory used": lambda usage: _size(usage.memory_used_mib),
    "Memory peak": lambda usage: _size(usage.memory_peak_mib),
    "Disk asked": lambda usage: _size(usage.disk_requested_mib),
    "Disk used": lambda usage: _size(usage.disk_used_mib),
    "Disk peak": lambda usage: _size(usage.disk_peak_mib),
}


def headline(report: UsageReport) -> str:
    text = counted(report.total.jobs, "job") if report.total.jobs else "No job"
    text += f" of cluster {listed(report.clusters)}" * bool(report.clusters)
    text += f" of {listed(report.users)}" * bool(report.users)
    text += " ended" + (f" since {report.since:%a %Y-%m-%d %H:%M %Z}." if report.since else ".")
    return text + f" Not counted: {report.unfinished:,} still in the queue." * bool(report.unfinished)


def table(report: UsageReport, columns: Columns, max_rows: int) -> list[list[str]]:
    """The headings, the first rows, and the total if there is more than one."""
    shown = [
        ([escape_controls(name) or "(none)" for name in names], usage)
        for names, usage in islice(report.rows.items(), max_rows)
    ]
    if len(report.rows) > 1:
        total = "Total" if len(report.rows) <= max_rows else f"Total of {len(report.rows):,}"
        shown.append(([total, *[""] * (len(report.by) - 1)], report.total))
    body = [[*names, *(cell(usage) for cell in columns.values())] for names, usage in shown]
    return [[*map(str.title, report.by), *columns], *body]


def advice_lines(report: UsageReport) -> Iterator[str]:
    """Lines that can be pasted into a submit file, with a blank one before each program's."""
    for advice in report.advice:
        comments = [f"Next time, for {advice.program or 'the jobs'} ({advice.batch}):", *advice.notes]
        yield from ("", *(escape_controls(f"# {comment}") for comment in comments), *advice.lines)


def as_text(report: UsageReport) -> str:
    lines = [escape_controls(headline(report))]
    for columns in (JOB_COLUMNS, RESOURCE_COLUMNS) if report.rows else ():
        lines += ["", *aligned(table(report, columns, MAX_ROWS), len(report.by))]
    if len(report.rows) > MAX_ROWS:
        lines += ["", f"These are the first {MAX_ROWS} rows. --csv and --json have them all."]
    return "\n".join([*lines, *advice_lines(report)])


def as_csv(report: UsageReport) -> str:
    writer = csv.writer(out := io.StringIO(), lineterminator="\n")
    writer.writerow([*report.by, *_FIELDS])
    writer.writerows([*map(csv_text, names), *_figures(usage)] for names, usage in report.rows.items())
    return out.getvalue()


def csv_text(text: str) -> str:
    """A user's text, with an apostrophe wherever a formula could begin."""
    return _FORMULA_START.sub(r"\1'", escape_controls(text.replace("\t", " ")))


def as_json(report: UsageReport) -> str:
    keys = [*report.by, *_FIELDS]
    document = {
        "by": report.by,
        "clusters": report.clusters,
        "users": report.users,
        "since": report.since,
        "rows": [
            dict(zip(keys, names + _figures(usage), strict=True)) for names, usage in report.rows.items()
        ],
        "total": report.total,
        "unfinished": report.unfinished,
        "advice": report.advice,
    }
    return msgspec.json.format(msgspec.json.encode(document)).decode()
