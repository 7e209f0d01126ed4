"""A usage report as one HTML file, with plots."""

from collections import Counter
from collections.abc import Iterator, Sequence
from html import escape
from itertools import accumulate
from statistics import median

from roost.base.wording import counted, listed
from roost.protocol.messages.usage import HOUR_S, Totals, UsageOverTime

from . import page, svg
from .formats import JOB_COLUMNS, RESOURCE_COLUMNS, advice_lines, headline, table
from .sources import Source
from .usage import UsageReport, samples, usage_over_time

MAX_ROWS = 500
MIN_STEPS = 12

_HALF = svg.Frame(page.FULL_WIDTH // 2 - 20, 0, 1, [])
_SIZE_UNITS = (("GB", 1024), ("MB", 1))
_TIME_UNITS = (("hours", HOUR_S), ("minutes", 60), ("seconds", 1))


def as_html(report: UsageReport, source: Source) -> str:
    """The page of a report. The plots need more figures, which come from the report's own source."""
    title = f"Cluster {listed(report.clusters)}" if report.clusters else f"Usage by {report.by[0]}"
    return page.document("Roost report", title, headline(report), _sections(report, source))


def _sections(report: UsageReport, source: Source) -> Iterator[str]:
    total = report.total
    tiles = (
        page.tile(name, cell(total), name == "Failed" and total.failed > 0)
        for name, cell in JOB_COLUMNS.items()
        if name != "Longest wait"
    )
    yield f"<section><article><dl>{''.join(tiles)}</dl></article></section>\n"
    if report.clusters:
        yield from _distributions([job for job in samples(source, report) if job.started])
    else:
        yield from _over_time(usage_over_time(source, report))
    if report.rows:
        jobs = JOB_COLUMNS | {"Share": lambda usage: f"{usage.core_hours / (total.core_hours or 1):.0%}"}
        for title, note, columns in (
            ("Jobs", "The share is of the core hours.", jobs),
            (
                "Requested and used",
                "Means over the jobs. A peak is the most that one job used.",
                RESOURCE_COLUMNS,
            ),
        ):
            yield page.section(title, note, [page.table(table(report, columns, MAX_ROWS), "rows")])
    if lines := "\n".join(advice_lines(report)).strip():
        yield page.section("What to request", "", [f'<pre class="advice">{escape(lines)}</pre>'])


def _over_time(usage: UsageOverTime) -> Iterator[str]:
    if not usage.steps:
        return
    core_s = Counter[str]()
    for step in usage.steps:
        core_s[step.user] += round(step.core_s)
    users, first = [user for user, _ in core_s.most_common()], usage.steps[0].start
    count = max(MIN_STEPS, (usage.steps[-1].start - first) // usage.step_s + 1)
    frame = svg.Frame(page.FULL_WIDTH, first, count * usage.step_s, users)
    colours = {user: frame.colour(user) for user in users}
    for title, figure in (("Cores in use", "core_s"), ("GPUs in use", "gpu_s")):
        columns = [[0.0] * svg.COLOURS for _ in range(count)]
        for step in usage.steps:
            in_use = getattr(step, figure) / usage.step_s
            columns[(step.start - first) // usage.step_s][colours[step.user]] += in_use
        layers = [list(layer) for layer in zip(*map(accumulate, columns), strict=True)][: len(users)]
        if top := max(layers[-1]):
            yield page.section(
                title, page.legend(users), [svg.stacked(layers, frame, top, title, smallest=1e-4)]
            )


def _distributions(jobs: Sequence[Totals]) -> Iterator[str]:
    """Histograms of single jobs' figures, each with the usual request."""
    timed = [job for job in jobs if job.run_s]
    plots = {
        "Memory used": (
            _SIZE_UNITS,
            [(job.memory_used_mib, job.memory_requested_mib) for job in jobs if job.memory_jobs],
        ),
        "Disk used": (
            _SIZE_UNITS,
            [(job.disk_used_mib, job.disk_requested_mib) for job in jobs if job.disk_jobs],
        ),
        "CPU used": ((("cores", 1),), [(job.cpu_s / job.run_s, job.core_s / job.run_s) for job in timed]),
        "Run time": (_TIME_UNITS, [(job.run_s, 0.0) for job in timed]),
    }
    if cards := [_histogram(title, units, pairs) for title, (units, pairs) in plots.items() if pairs]:
        note = f'{counted(len(jobs), "job")} from the history<span><i class="all"></i>requested</span>'
        yield page.section("Jobs by what they used", note, cards, style="pair")


def _histogram(title: str, units: Sequence[tuple[str, int]], pairs: Sequence[tuple[float, float]]) -> str:
    """Plot pairs of a used and a requested amount, in the largest unit that suits them."""
    requested = median(amount for _, amount in pairs)
    largest = max(requested, *(used for used, _ in pairs))
    unit, scale = next((each for each in units if largest >= 3 * each[1]), units[-1])
    plot = svg.histogram([used / scale for used, _ in pairs], _HALF, title, requested / scale)
    return f"<h3>{title} <small>{unit}</small></h3>{plot}"
