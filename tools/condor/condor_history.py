"""condor_history: the jobs that have left the queue, latest first."""

from collections.abc import Iterator
from itertools import chain, islice, takewhile
from typing import TYPE_CHECKING

from roost.classads import ClassAd, Expr, is_true, parse
from roost.client.jobs.ids import id_clause, job_id
from roost.client.pool import ALL_JOBS, Pool
from roost.jobs import attributes as attr

from ..common import job_selection
from ..common.entry import command
from ..common.options import VERSION_FLAG, Flag, Options, Parser
from ..output.cells import all_reads, expression, reads_of
from ..output.printers import OUTPUT_FLAGS, Printer, WholeAds, chosen_printer, write
from . import epoch_history

if TYPE_CHECKING:
    from ..common.saved_ads import SavedAds

PARSER = Parser(
    "condor_history [options] [CLUSTER | CLUSTER.PROC | OWNER]...\nShow the jobs that have left the queue.",
    job_selection.CONSTRAINT_FLAG,
    Flag("lim|it m|atch", "N", "Show at most N jobs"),
    Flag("scan|limit", "N", "Look at no more than N jobs"),
    Flag("sinc|e", "JOB|EXPR", "Stop at this job, or at the first for which EXPR is true"),
    Flag("com|pletedsince", "TIME", "Stop at the first job that completed by TIME (seconds since 1970)"),
    Flag("b|ackwards", help="Latest first (the default)"),
    Flag("forw|ards nob|ackwards", help="Earliest first"),
    Flag("fi|le", "FILE", "Read jobs from HTCondor's history file, or from saved -long output"),
    Flag("u|serlog", "FILE", "Read jobs from an event log"),
    *epoch_history.FLAGS,
    *OUTPUT_FLAGS,
    *job_selection.SCHEDD_FLAGS,
    VERSION_FLAG,
    *map(Flag, ("loc|al", "sch|edd", "stream|-results")),
    Flag("sta|rtd dae|mon sea|rch ex|tract", refused="Its only history is the schedd's."),
)


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    printer = chosen_printer(options, of_jobs=True)
    if printer is None:
        from .views.queue import history_table

        printer = history_table()
    if "directory" in options:
        with epoch_history.job_files(options) as ads:
            _show(ads, options, printer)
    elif file := options.last("file", "userlog"):
        from ..common.saved_ads import SavedAds

        _show(SavedAds.read(file), options, printer)
    else:
        with job_selection.open_pool(options) as pool:
            _show(pool, options, printer)
    return 0


def _show(source: "Pool | SavedAds", options: Options, printer: Printer) -> None:
    ads = _jobs(source, options, printer)
    first = next(ads, None)  # Asks before any heading is printed, in case there is no pool.
    if first is None and isinstance(printer, WholeAds) and printer.style == "json":
        print("[\n]")
    else:
        write(printer.lines(() if first is None else chain([first], ads), source), options, printer)


def _jobs(source: "Pool | SavedAds", options: Options, printer: Printer) -> Iterator[ClassAd]:
    selection = job_selection.selection_of(options.words, [*options.values("constraint"), printer.where])
    order = options.last("forwards", "backwards")
    forwards = order.name == "forwards" if order else "userlog" in options
    limit, scan_limit, stop = (
        options.count("limit") or None,
        options.count("scanlimit"),
        _stop_condition(options),
    )
    types = epoch_history.chosen_types(options)
    if stop is None and scan_limit is None:
        return source.history(selection, printer.reads, limit, forwards, types)
    # The job that ends the scan need not be a selected one, so here the selecting is done on this side.
    is_selected, end = job_selection.selector(selection), stop or parse("false")
    selected_by = all_reads(
        (attr.CLUSTER_ID, attr.PROC_ID, attr.OWNER), reads_of(parse(selection.constraint or "true"))
    )
    ads = source.history(
        ALL_JOBS, all_reads(printer.reads, selected_by, reads_of(end)), scan_limit, forwards, types
    )
    scanned = takewhile(lambda job: not is_true(end.evaluate(job, None, source.now)), ads)
    return islice((job for job in scanned if is_selected(job, source.now)), limit)


def _stop_condition(options: Options) -> Expr | None:
    if (moment := options.integer("completedsince")) is not None:
        return parse(f"CompletionDate > 0 && CompletionDate <= {moment}")
    if text := options.value("since"):
        job = job_id(text)
        return expression(id_clause(job) if job else text)
    return None


main = command(run)
