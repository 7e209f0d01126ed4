"""Tell what ended jobs used, and what to request next time."""

import argparse

from roost.base.errors import UserError
from roost.client.jobs.ids import job_id
from roost.client.reports import formats
from roost.client.reports.sources import FileSource, PoolSource, Source
from roost.client.reports.usage import DIMENSIONS, make_report

from ...common import job_selection


def run(arguments: list[str]) -> int:
    options = make_parser().parse_intermixed_args(arguments)
    if paths := [word for word in options.subjects if not job_id(word)]:
        _report(FileSource(paths), options)
    else:
        with job_selection.open_pool() as pool:
            _report(PoolSource(pool), options)
    return 0


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="roost report", description=__doc__)
    add = parser.add_argument
    add(
        "subjects",
        nargs="*",
        metavar="CLUSTER|FILE",
        help="a cluster or a DAG (default: all), or a file from condor_history -long",
    )
    add("--user", metavar="USER", action="append", default=[], help="only this user's jobs; may be repeated")
    add("--since", metavar="DATE", help="only jobs that ended since 2027-03-01, monday, yesterday or 30d")
    add("--by", choices=DIMENSIONS, help="what has a row (default: user, or batch if clusters are named)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--json", action="store_true", help="print the figures as JSON")
    add("--csv", action="store_true", help="print the rows as CSV")
    add("--html", metavar="FILE", help="write a page with plots")
    return parser


def _report(source: Source, options: argparse.Namespace) -> None:
    ids = [found for word in options.subjects if (found := job_id(word))]
    report = make_report(source, ids, options.by, options.user, options.since)
    if ids and not (report.rows or report.unfinished or options.user or options.since):
        raise UserError(formats.headline(report), hint="`roost report --by batch` lists the batches.")
    if options.html:
        from roost.client.reports.usage_page import as_html

        text = as_html(report, source)
        with open(options.html, "w", encoding="utf-8") as file:
            file.write(text)
    elif options.csv:
        print(formats.as_csv(report), end="")
    else:
        print(formats.as_json(report) if options.json else report)
