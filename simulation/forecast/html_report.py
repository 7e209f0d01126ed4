"""The report as one HTML file that loads and runs nothing. Users' text is escaped where it goes in."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from importlib.resources import files

from . import plots, tables
from .simulator import SimulationResult
from .summary import Summary

MAX_ROWS_OPEN = 12
MAX_REASONS = 200

_FULL_WIDTH = 1080
_TILES = ("Completed", "Never ran", "Makespan", "Use of the cores", "Median wait", "Wasted starts")
_BARS = ("Share", "Use")


def html_report(runs: Sequence[tuple[SimulationResult, Summary]]) -> str:
    """The HTML report of one run, or of two side by side on the same scales."""
    summaries = [summary for _, summary in runs]
    style = files(__package__).joinpath("html_report.css").read_text("utf-8")
    title = escape(" and ".join(summary.config for summary in summaries))
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Roost simulation: {title}</title>
<style>{style}</style>
<main class="{"one" if len(runs) == 1 else "two"}">
<header><p>Roost simulation</p><h1>{title}</h1><p>{escape(tables.headline(summaries[0]))}</p></header>
{"".join(_sections([result for result, _ in runs], summaries))}
</main>
</html>
"""


def _sections(results: Sequence[SimulationResult], runs: Sequence[Summary]) -> Iterator[str]:
    users = list(dict.fromkeys(user.name for run in runs for user in run.users))
    length_s = max(1.0, *(run.makespan_s for run in runs))
    frame = plots.Frame(_FULL_WIDTH // len(runs) - 20 * (len(runs) - 1), results[0].start, length_s, users)
    legend = _legend(users)

    def section(title: str, note: str, panels: Iterable[str]) -> str:
        names = (f"<h3>{escape(run.config)}</h3>" * (len(runs) > 1) for run in runs)
        cards = "".join(
            f"<article>{name}{panel}</article>" for name, panel in zip(names, panels, strict=True)
        )
        return f'<section><div class="title"><h2>{title}</h2><p>{note}</p></div>{cards}</section>\n'

    yield f"<section>{''.join(map(_tiles, runs))}</section>\n"
    if any(tables.problems(run) for run in runs):
        yield section("Jobs that did not complete", "", map(_problems, runs))
    max_cores = max(sum(result.cores.values()) for result in results)
    in_use = (
        plots.stacked(
            plots.cores_by_user(result, frame), frame, max_cores, "Cores in use", sum(result.cores.values())
        )
        for result in results
    )
    yield section("Cores in use", legend + '<span><i class="all"></i>all cores</span>', in_use)
    waiting = [plots.waiting_by_user(result, frame) for result in results]
    max_waiting = max((max(layer) for layers in waiting for layer in layers), default=0)
    queues = (plots.stacked(layers, frame, max_waiting, "Jobs waiting") for layers in waiting)
    yield section("Jobs waiting for their first start", legend, queues)
    longest_s = max(run.wait_s.max for run in runs)
    yield section(
        "Jobs that start within a time", legend, (plots.wait_curves(p, frame, longest_s) for p in results)
    )
    yield section("Users", "", (_table(tables.users(run), "users") for run in runs))
    nodes = (
        plots.heat_map(p, frame) + _table(tables.nodes(run), "nodes")
        for p, run in zip(results, runs, strict=True)
    )
    yield section("Nodes", "The stronger the colour, the more of a node's cores are in use.", nodes)


def _tiles(run: Summary) -> str:
    alarming = {"Never ran": run.never_ran, "Wasted starts": run.wasted_starts}
    figures = {name: figure(run) for name, figure in tables.FIGURES.items()}
    tiles = "".join(
        f"<div{' class=alarm' * bool(alarming.get(name))}><dt>{name}</dt><dd>{figures.pop(name)}</dd></div>"
        for name in _TILES
    )
    rest = "".join(f"<span>{name}: <b>{text}</b></span>" for name, text in figures.items())
    heading = f"<h3>{escape(run.config)} <small>{tables.size(run)}</small></h3>"
    return f'<article>{heading}<dl>{tiles}</dl><p class="rest">{rest}</p></article>'


def _legend(users: Sequence[str]) -> str:
    names = users if len(users) <= plots.COLOURS else [*users[: plots.COLOURS - 1], "all others"]
    return "".join(f'<span><i class="c{n}"></i>{escape(name)}</span>' for n, name in enumerate(names))


def _problems(run: Summary) -> str:
    items = []
    for title, reasons in tables.problems(run):
        for reason in reasons[:MAX_REASONS]:
            jobs, details = escape(tables.describe_jobs(reason)), escape("\n".join(reason.details))
            items.append(f"<li><p><b>{title}</b> {jobs}</p>{escape(reason.reason)}<pre>{details}</pre></li>")
        if len(reasons) > MAX_REASONS:
            items.append(f"<li>And {len(reasons) - MAX_REASONS:,} more reasons, in --json.</li>")
    return f"<ul>{''.join(items)}</ul>" if items else "Every job completed."


def _table(rows: Sequence[tables.Row], noun: str) -> str:
    heads, *body = rows
    lines = ["".join(f"<th>{head}</th>" for head in heads)]
    lines += ("".join(map(_cell, heads, row)) for row in body)
    table = f'<div class="table"><table>{"".join(f"<tr>{line}</tr>" for line in lines)}</table></div>'
    if len(body) <= MAX_ROWS_OPEN:
        return table
    return f"<details><summary>All {len(body):,} {noun}</summary>{table}</details>"


def _cell(head: str, text: str) -> str:
    bar = f'<span class="bar"><span style="width:{escape(text)}"></span></span>' if head in _BARS else ""
    return f"<td>{bar}{escape(text)}</td>"
