"""See what a pool would do with some jobs, in seconds and without running any."""

import argparse
import time
from collections.abc import Callable
from typing import TypeVar

import msgspec

from roost.base.errors import UserError
from roost.config.timezone import use_timezone, zone_of
from roost.daemons.collector.pool_clock import MAX_TIME
from roost.jobs.times import read_span, read_time
from roost.protocol.core import NEVER
from roost.simulation.forecast.html_report import html_report
from roost.simulation.forecast.pool_configs import read_pool_configs, warnings_of
from roost.simulation.forecast.simulator import SimulationResult, simulate
from roost.simulation.forecast.summary import Summary, summarize
from roost.simulation.forecast.text_report import text_report
from roost.simulation.forecast.trace import trace
from roost.simulation.forecast.workload import read_workload

from ...common.entry import warn

T = TypeVar("T")

DEFAULT_TICK = "10s"


def run(arguments: list[str]) -> int:
    options = make_parser().parse_intermixed_args(arguments)
    runs = _simulate_each_pool(options)
    summaries = [summary for _, summary in runs]
    if options.json:
        first, *others = msgspec.to_builtins(summaries)
        document = msgspec.json.encode(first | {"compare": others[0]} if others else first)
        print(msgspec.json.format(document).decode())
    else:
        print(text_report(summaries))
    if options.report:
        _write(options.report, html_report(runs))
    if options.trace:
        _write(options.trace, trace(runs))
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="roost simulate",
        description="Play jobs on the pool's real scheduler in virtual time. No job is executed: "
        "each says how long it takes, as in `+SimulatedRuntime = 3600`.",
    )
    add = parser.add_argument
    add(
        "files",
        nargs="+",
        metavar="FILE",
        help="a submit file, a DAG, the output of condor_history -long, or an SWF trace",
    )
    add("--config", metavar="FOLDER", help="the pool, as for `roost up` (default: this machine)")
    add("--machines", metavar="DUMP", help="nodes like those in a `condor_status -long`")
    add("--compare", metavar="FOLDER", help="play the same jobs on this pool too, side by side")
    add("--start", metavar="TIME", help="when it begins (default: next Monday, or when a history began)")
    add("--for", dest="span", metavar="SPAN", help="stop after this long, such as 7d")
    add("--seed", type=int, default=0, metavar="N", help="for random() in expressions (default: 0)")
    add("--runtime", metavar="SPAN", help="for jobs with no SimulatedRuntime")
    add(
        "--tick", default=DEFAULT_TICK, metavar="SPAN", help="how often policy that reads time() is evaluated"
    )
    add("--json", action="store_true", help="print the figures as JSON")
    add("--report", metavar="FILE.html", help="also write a page with plots")
    add("--trace", metavar="FILE.csv", help="also write a row for each start")
    return parser


def _simulate_each_pool(options: argparse.Namespace) -> list[tuple[SimulationResult, Summary]]:
    tick_s = max(1, _read("--tick", options.tick, read_span) or 0)
    span_s = _read("--for", options.span, read_span)
    if span_s == 0:
        raise UserError(
            "--for 0 leaves no time for anything to happen.", hint="Leave it out to play to the end."
        )
    runtime_s = _read("--runtime", options.runtime, read_span)
    folders = [options.config, options.compare] if options.compare else [options.config]
    pool_configs = [read_pool_configs(folder, options.machines, tick_s) for folder in folders]
    zone = zone_of(pool_configs[0].schedd)
    start: float | None = _read("--start", options.start, lambda text: read_time(text, time.time(), zone))
    if (start or 0) > MAX_TIME:
        raise UserError("--start must be before the year 9000.")
    runs, warned = [], set[str]()
    for folder, configs in zip(folders, pool_configs, strict=True):
        use_timezone(configs.schedd)
        workload = read_workload(options.files, configs.schedd, start, runtime_s)
        start, warnings = workload.start, dict.fromkeys(warnings_of(configs) + workload.warnings)
        warn(warning for warning in warnings if warning not in warned)
        warned.update(warnings)
        result = simulate(configs, workload, options.seed, tick_s, span_s or NEVER)
        runs.append((result, summarize(result, folder or options.machines or "this machine", options.seed)))
    return runs


def _read(flag: str, given: str | None, reader: Callable[[str], T]) -> T | None:
    try:
        return None if given is None else reader(given)
    except ValueError as error:
        raise UserError(f"{flag}: {error}") from None


def _write(path: str, content: str) -> None:
    try:
        with open(path, "w", encoding="utf-8", errors="replace") as file:
            file.write(content)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from None
