"""The report as one HTML file that loads and runs nothing. Users' text is escaped where it goes in."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape

from roost.client.reports import page, svg

from . import plots, tables
from .simulator import SimulationResult
from .summary import Summary

MAX_REASONS = 200

_TILES = ("Completed", "Never ran", "Makespan", "Use of the cores", "Median wait", "Wasted starts")


def html_report(runs: Sequence[tuple[SimulationResult, Summary]]) -> str:
    """The HTML report of one run, or of two side by side on the same scales."""
    summaries = [summary for _, summary in runs]
    return page.document(
        "Roost simulation",
        " and ".join(summary.config for summary in summaries),
        " ".join([f"{tables.headline(summaries[0])}.", *tables.recorded(summaries[0])]),
        _sections([result for result, _ in runs], summaries),
        columns=len(runs),
    )


def _sections(results: Sequence[SimulationResult], runs: Sequence[Summary]) -> Iterator[str]:
    users = list(dict.fromkeys(user.name for run in runs for user in run.users))
    length_s = max(1.0, *(run.makespan_s for run in runs))
    frame = svg.Frame(page.FULL_WIDTH // len(runs) - 20 * (len(runs) - 1), results[0].start, length_s, users)
    legend = page.legend(users)

    def section(title: str, note: str, panels: Iterable[str]) -> str:
        names = (f"<h3>{escape(run.config)}</h3>" * (len(runs) > 1) for run in runs)
        return page.section(title, note, (name + panel for name, panel in zip(names, panels, strict=True)))

    yield f"<section>{''.join(map(_tiles, runs))}</section>\n"
    if any(tables.problems(run) for run in runs):
        yield section("Jobs that did not complete", "", map(_problems, runs))
    max_cores = max(sum(result.cores.values()) for result in results)
    in_use = (
        svg.stacked(
            plots.cores_by_user(result, frame), frame, max_cores, "Cores in use", sum(result.cores.values())
        )
        for result in results
    )
    yield section("Cores in use", legend + '<span><i class="all"></i>all cores</span>', in_use)
    waiting = [plots.waiting_by_user(result, frame) for result in results]
    max_waiting = max((max(layer) for layers in waiting for layer in layers), default=0)
    queues = (svg.stacked(layers, frame, max_waiting, "Jobs waiting") for layers in waiting)
    yield section("Jobs waiting for their first start", legend, queues)
    longest_s = max(run.wait_s.max for run in runs)
    yield section(
        "Jobs that start within a time", legend, (plots.wait_curves(p, frame, longest_s) for p in results)
    )
    yield section("Users", "", (page.table(tables.users(run), "users") for run in runs))
    nodes = (
        plots.heat_map(p, frame) + page.table(tables.nodes(run), "nodes")
        for p, run in zip(results, runs, strict=True)
    )
    yield section("Nodes", "The stronger the colour, the more of a node's cores are in use.", nodes)


def _tiles(run: Summary) -> str:
    alarming = {"Never ran": run.never_ran, "Wasted starts": run.wasted_starts}
    figures = {name: figure(run) for name, figure in tables.FIGURES.items()}
    tiles = "".join(page.tile(name, figures.pop(name), bool(alarming.get(name))) for name in _TILES)
    rest = "".join(f"<span>{name}: <b>{text}</b></span>" for name, text in figures.items())
    heading = f"<h3>{escape(run.config)} <small>{tables.size(run)}</small></h3>"
    return f'<article>{heading}<dl>{tiles}</dl><p class="rest">{rest}</p></article>'


def _problems(run: Summary) -> str:
    items = []
    for title, reasons in tables.problems(run):
        for reason in reasons[:MAX_REASONS]:
            jobs, details = escape(tables.describe_jobs(reason)), escape("\n".join(reason.details))
            items.append(f"<li><p><b>{title}</b> {jobs}</p>{escape(reason.reason)}<pre>{details}</pre></li>")
        if len(reasons) > MAX_REASONS:
            items.append(f"<li>And {len(reasons) - MAX_REASONS:,} more reasons, in --json.</li>")
    return f"<ul>{''.join(items)}</ul>" if items else "Every job completed."
