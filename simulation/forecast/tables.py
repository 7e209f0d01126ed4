"""The report's tables and wording, which the terminal and the page share."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from roost.base.wording import counted
from roost.matching.explain import wording

from .reasons import Reason
from .summary import Summary

Row = tuple[str, ...]


def span(seconds: float) -> str:
    return wording.span(seconds) if round(seconds) else "0 s"


def hours(seconds: float) -> str:
    return f"{seconds / 3600:,.{0 if seconds >= 36_000 or not seconds else 2}f}"


FIGURES: dict[str, Callable[[Summary], str]] = {
    "Completed": lambda run: f"{run.completed:,}",
    "Completed, but failed": lambda run: f"{run.failed:,}",
    "Started, never completed": lambda run: f"{run.unfinished:,}",
    "Never ran": lambda run: f"{run.never_ran:,}",
    "Makespan": lambda run: span(run.makespan_s) + " (cut off)" * run.cut_off,
    "Use of the cores": lambda run: f"{run.use:.0%}",
    "Median wait": lambda run: span(run.wait_s.median),
    "90% start within": lambda run: span(run.wait_s.p90),
    "Longest wait": lambda run: span(run.wait_s.max),
    "Wasted starts": lambda run: f"{run.wasted_starts:,} of {run.starts:,}",
    "Wasted core hours": lambda run: hours(run.wasted_core_s),
}


def headline(run: Summary) -> str:
    start = datetime.fromisoformat(run.start)
    return f"{counted(run.jobs, 'job')} from {start:%a %Y-%m-%d %H:%M} (UTC{start:%z}), seed {run.seed}"


def recorded(run: Summary) -> Iterator[str]:
    """A sentence for each trace, on what happened on the machine that it comes from."""
    for trace in run.recorded:
        figures = [f"a makespan of {span(trace.makespan_s)}"]
        if trace.cores and trace.use is not None:
            figures.append(f"{trace.use:.0%} use of {counted(trace.cores, 'core')}")
        if trace.mean_wait_s is not None:
            figures.append(f"a mean wait of {span(trace.mean_wait_s)}")
        yield f"{trace.source} records {', '.join(figures)}."


def size(run: Summary) -> str:
    cores = round(sum(node.cores for node in run.nodes))
    return f"{counted(len(run.nodes), 'node')}, {counted(cores, 'core')}"


def users(run: Summary) -> list[Row]:
    return [
        ("User", "Jobs", "Completed", "Core hours", "Share", "Median wait", "Longest wait", "Done after")
    ] + [
        (
            *(user.name, f"{user.jobs:,}", f"{user.completed:,}", hours(user.core_s), f"{user.share:.0%}"),
            *(
                span(s) if user.finished_s else "-"
                for s in (user.wait_s.median, user.wait_s.max, user.finished_s)
            ),
        )
        for user in run.users
    ]


def nodes(run: Summary) -> list[Row]:
    heads: Row = ("Node", "Cores", "Starts", "Wasted", "Core hours", "Use")
    return [heads] + [
        (n.name, f"{n.cores:g}", f"{n.starts:,}", f"{n.wasted_starts:,}", hours(n.core_s), f"{n.use:.0%}")
        for n in run.nodes
    ]


def problems(run: Summary) -> list[tuple[str, Sequence[Reason]]]:
    found = (("Never ran", run.never_ran_reasons), ("Started, never completed", run.unfinished_reasons))
    return [(title, reasons) for title, reasons in found if reasons]


def describe_jobs(reason: Reason) -> str:
    names = ", ".join(reason.examples) + ", ..." * (reason.jobs > len(reason.examples))
    return f"{counted(reason.jobs, 'job')} of {reason.source}: {names}"
