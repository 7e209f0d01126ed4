"""The report for a terminal."""

from collections.abc import Iterator, Sequence

from roost.base.text import aligned
from roost.matching.explain.findings import escape_controls

from . import tables
from .summary import Summary

MAX_ROWS = 20
MAX_REASONS = 10


def text_report(runs: Sequence[Summary]) -> str:
    """The text report of one run, or of two side by side."""
    return "\n".join(map(escape_controls, _lines(runs)))


def _lines(runs: Sequence[Summary]) -> Iterator[str]:
    yield f"Simulated {tables.headline(runs[0])}."
    yield from tables.recorded(runs[0])
    yield ""
    rows = [("Policy", *(run.config for run in runs)), ("Pool", *map(tables.size, runs))]
    yield from aligned(rows + [(name, *map(figure, runs)) for name, figure in tables.FIGURES.items()])
    for run in runs:
        if len(runs) > 1:
            yield from ("", f"== {run.config}")
        for table in (tables.users(run), tables.nodes(run)):
            yield ""
            yield from aligned(table[: 1 + MAX_ROWS])
            yield from _more(len(table) - 1 - MAX_ROWS, "")
        for title, reasons in tables.problems(run):
            yield from ("", f"{title}:")
            for reason in reasons[:MAX_REASONS]:
                yield f"  {tables.describe_jobs(reason)}"
                yield from (f"    {line}" for line in (reason.reason, *reason.details))
            yield from _more(len(reasons) - MAX_REASONS, "  ")


def _more(number: int, indent: str) -> list[str]:
    return [f"{indent}... and {number:,} more, in --json and --report"] if number > 0 else []
