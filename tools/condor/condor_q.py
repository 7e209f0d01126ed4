"""condor_q: the jobs in the queue."""

import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.client.jobs.batches import ATTRIBUTES as BATCH_ATTRIBUTES
from roost.client.jobs.batches import BatchGroup
from roost.client.pool import Pool
from roost.config.settings import pool as settings
from roost.jobs import attributes as attr
from roost.jobs.status import Status
from roost.protocol.messages.common import WHOLE_CLUSTER
from roost.protocol.messages.requests import Selection, SummaryPage

from ..common import job_selection
from ..common.entry import command
from ..common.options import VERSION_FLAG, Flag, Options, Parser
from ..output.cells import all_reads
from ..output.printers import OUTPUT_FLAGS, STYLES, Printer, WholeAds, chosen_printer, write
from .views import batches

if TYPE_CHECKING:
    from ..common.saved_ads import SavedAds

PARSER = Parser(
    "condor_q [options] [CLUSTER | CLUSTER.PROC | OWNER]...\nShow the jobs in the queue.",
    job_selection.CONSTRAINT_FLAG,
    Flag("al|lusers all-u|sers", help="Everyone's jobs, in a pool that several users share"),
    Flag("s|ubmitter", "OWNER", "This user's jobs"),
    Flag("g|lobal", help="Ask every schedd of the pool"),
    Flag("sched|d-constraint", "EXPR", "Ask every schedd for which EXPR is true"),
    Flag("j|obads", "FILE", "Read jobs from saved -long, -json or -xml output"),
    Flag("u|serlog", "FILE", "Read jobs from an event log"),
    Flag("lim|it", "N", "Show at most N jobs"),
    Flag("ba|tch pro|gress", help="A row for each DAG, batch or cluster (the default)"),
    Flag("nob|atch", help="A row for each job"),
    Flag("da|g", help="With -nobatch, show nodes under their DAG"),
    Flag("ho|ld held", help="Held jobs, and why"),
    Flag("hold-c|odes holdc|odes", help="Held jobs, with their hold codes"),
    Flag("r|un", help="Running jobs, and where"),
    Flag("idl|e", help="Idle jobs, and what they ask for"),
    Flag("io", help="The bytes that each job has transferred"),
    Flag("fac|tory", help="A row for each cluster that has max_materialize or max_idle"),
    Flag("jobset", help="A row for each job set"),
    Flag("tot|als", help="Only the totals"),
    Flag("cp|utime", help="Show CPU time in place of run time"),
    Flag("cur|rentrun", help="Show the time of the latest run (the default)"),
    Flag("cum|ulative-time", help="Show the time of all runs together"),
    Flag("an|alyze an|alyse", help="Say why jobs are not running"),
    Flag("be|tter-analyze be|tter-analyse", help="The same, clause by clause"),
    Flag("re|verse-analyze", help="Analyze which jobs each slot accepts"),
    Flag("ma|chine", "NAME", "Analyze only this machine or slot"),
    Flag("mc|onstraint", "EXPR", "Analyze only the slots for which EXPR is true"),
    *OUTPUT_FLAGS,
    *job_selection.SCHEDD_FLAGS,
    VERSION_FLAG,
    *map(Flag, ("str|eam-results", "e|xpert", "nouserprios", "verb|ose")),
    Flag("gr|id goo|dput", refused="It has no grid or standard universe."),
    Flag("autocluster", refused="Use -af with the attributes that you need."),
    Flag("unmatchable slotads userprios", refused="Use `roost why`."),
    exclusive=("hold", "idle", "run"),
)

_STATUS_FILTERS = {
    "hold": "JobStatus == 5",
    "hold-codes": "JobStatus == 5",
    "idle": "JobStatus == 1",
    "run": "JobStatus == 2 || JobStatus == 6 || JobStatus == 7",
}
_ROW_PER_JOB = ("nobatch", "io", *_STATUS_FILTERS)


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    printer = chosen_printer(options, of_jobs=True, implied=(attr.CLUSTER_ID, attr.PROC_ID))
    analysis = options.last("analyze", "better-analyze", "reverse-analyze")
    if file := options.last("jobads", "userlog"):
        if analysis:
            raise UserError(
                f"-{analysis.name} explains the jobs of a pool, not those of -{file.name}.",
                hint="For a saved job, use `roost why --job-ad FILE --machines DUMP`.",
            )
        from ..common.saved_ads import SavedAds

        _Query(SavedAds.read(file), options, printer).show(f"{file.name.title()}: {file.values[0]}")
        return 0
    for pool in _schedds(options):
        with pool:
            query = _Query(pool, options, printer)
            if analysis:
                from .analysis import report

                print(query.title("").partition(" @ ")[0])
                report(pool, query.jobs(None), options)
            else:
                query.show()
    return 0


def _schedds(options: Options) -> list[Pool]:
    pool = job_selection.open_pool(options)
    if not options.last("global", "schedd-constraint"):
        return [pool]
    with pool:
        ads = pool.ads("Scheduler", job_selection.conjunction(options.values("schedd-constraint")), ["Name"])
    return [Pool(pool.config, name) for name in sorted(ad["Name"] for ad in ads)]


class _Query:
    """Runs one condor_q command line against one schedd or file."""

    def __init__(self, source: "Pool | SavedAds", options: Options, printer: Printer | None) -> None:
        self._source = source
        self._options = options
        self._printer = printer
        self._limit = options.count("limit")
        self._counts: Counter[int] = Counter()
        self._summary: SummaryPage | None = None
        words = options.words + options.values("submitter")
        config = source.config if isinstance(source, Pool) else None
        self._in_batches = config is None or config[settings.CONDOR_Q_DASH_BATCH_IS_DEFAULT]
        only_own = (
            config is not None and config[settings.SHARED_POOL] and config[settings.CONDOR_Q_ONLY_MY_JOBS]
        )
        self._user = job_selection.caller() if only_own and "allusers" not in options else "root"
        filters = [_STATUS_FILTERS.get(given.name, "") for given in options]
        self._selection = job_selection.selection_of(
            words or ([] if self._user == "root" else [self._user]),
            [*options.values("constraint"), *filters, printer.where if printer else ""],
        )

    def jobs(self, attributes: tuple[str, ...] | None) -> Iterator[ClassAd]:
        selection = self._with_nodes() if "dag" in self._options else self._selection
        return self._source.jobs(selection, attributes, self._limit)

    def show(self, label: str = "") -> None:
        options, printer = self._options, self._printer
        view = options.last("batch", *_ROW_PER_JOB)
        if "totals" in options and printer and options.last("autoformat", "format", *STYLES):
            self._show_summary_ad(printer)
            return
        if "totals" in options:
            self._groups(self._selection)
            body: Iterable[str] = printer.lines((), self._source) if printer else ()
        elif "jobset" in options:
            printer, body = self._job_set_lines(printer)
        elif "factory" in options:
            printer, body = self._factory_lines(printer)
        elif printer is None and (view.name == "batch" if view else self._in_batches):
            partial = self._selection.constraint or self._limit is not None or self._names_single_jobs()
            body = batches.batch_lines(self._groups(self._with_nodes()), self._source.now, not partial)
        else:
            printer, body = self._job_lines(printer)
        if printer is None or printer.title:
            print(self.title(label))
        write(body, options, printer)
        if printer is None or printer.summary:
            print("" if "totals" in options else "\n", " \n".join(self._totals()), "\n", sep="")
            if self._counts[Status.IDLE] and isinstance(self._source, Pool) and sys.stdout.isatty():
                from ..common.advice import note_unmatchable

                note_unmatchable(self._source, self._selection)
            if "totals" not in options and isinstance(self._source, Pool):
                self._note_paused_factories(self._source)

    def _note_paused_factories(self, pool: Pool) -> None:
        """A paused factory with no job in the queue has no row, and so is named after the table."""
        sys.stdout.flush()
        for ad in pool.factories(self._selection, ["JobsPresent", "JobMaterializePauseReason"]):
            if (reason := ad.get("JobMaterializePauseReason")) and not ad["JobsPresent"]:
                print(f"Cluster {ad[attr.CLUSTER_ID]} is paused: {reason}", file=sys.stderr)

    def _show_summary_ad(self, printer: Printer) -> None:
        from .views.totals import summary_ad

        scopes = {"": self._fetch_groups(self._selection, (attr.JOB_UNIVERSE,), self._limit)}
        scopes["Allusers"] = self._fetch_groups(Selection(), (attr.JOB_UNIVERSE,), None)
        if self._user != "root":
            scopes["My"] = self._fetch_groups(Selection(owners=[self._user]), (attr.JOB_UNIVERSE,), None)
        if isinstance(printer, WholeAds):
            printer = printer._replace(reads=None)
        write(printer.lines([summary_ad(scopes, self._source.now)], self._source), self._options, printer)
        if not isinstance(printer, WholeAds):
            print()

    def _job_lines(self, printer: Printer | None) -> tuple[Printer, Iterator[str]]:
        nested = printer is None and "dag" in self._options
        if printer is None:
            from .views.queue import job_table

            printer = job_table(self._options)
        if printer.summary:
            ads = self._counted(self.jobs(all_reads(printer.reads, (attr.JOB_STATUS,))))
        else:
            ads = self.jobs(printer.reads)
        if nested:
            from .views.queue import under_their_dags

            ads = under_their_dags(ads)
        return printer, printer.lines(ads, self._source)

    def _factory_lines(self, printer: Printer | None) -> tuple[Printer, Iterator[str]]:
        from .views import factories

        printer = printer or factories.factory_table()
        return printer, printer.lines(
            self._source.factories(self._selection, printer.reads, self._limit), self._source
        )

    def _job_set_lines(self, printer: Printer | None) -> tuple[Printer, Iterator[str]]:
        from roost.client.jobs.job_sets import job_set_ads

        from .views.job_sets import job_set_table

        if not isinstance(self._source, Pool) or self._selection.ids or self._selection.constraint:
            raise PARSER.error("-jobset needs a pool, and selects only by owner.")
        printer, ads = printer or job_set_table(), job_set_ads(self._source, self._selection.owners)
        return printer, printer.lines(islice(ads, self._limit), self._source)

    def _counted(self, ads: Iterator[ClassAd]) -> Iterator[ClassAd]:
        for job in ads:
            self._counts[job.get(attr.JOB_STATUS, 0)] += 1
            yield job

    def _groups(self, selection: Selection) -> list[BatchGroup]:
        groups = self._fetch_groups(selection, BATCH_ATTRIBUTES, self._limit)
        self._counts = batches.sum_counts(group.counts for group in groups)
        return groups

    def _fetch_groups(
        self, selection: Selection, attributes: tuple[str, ...], limit: int | None
    ) -> list[BatchGroup]:
        if isinstance(self._source, Pool) and limit is None:
            self._summary = self._source.summary(selection, attributes)
            return [BatchGroup.of_summary(group) for group in self._summary.groups]
        return [
            BatchGroup.of_job(job)
            for job in self._source.jobs(selection, (*attributes, attr.JOB_STATUS), limit)
        ]

    def _names_single_jobs(self) -> bool:
        return any(job.proc != WHOLE_CLUSTER for job in self._selection.ids)

    def _with_nodes(self) -> Selection:
        """The selection, and the nodes of each DAG that it names by id, to any depth."""
        named = self._selection
        ids, found = list(named.ids), Selection(named.ids)
        while found.ids or found.constraint:
            groups = self._groups(found)
            ids += [group.first._replace(proc=WHOLE_CLUSTER) for group in groups if found.constraint]
            dags = [group.first.cluster for group in groups if group.is_dag]
            clauses = (f"(DAGManJobId == {dag} && ClusterId > {dag})" for dag in dags)
            found = Selection(constraint=" || ".join(clauses))
        self._counts.clear()
        return Selection(list(dict.fromkeys(ids)), named.owners, named.constraint)

    def _overview(self) -> SummaryPage | None:
        if self._summary is None and isinstance(self._source, Pool):
            self._summary = job_selection.overview(self._source)
        return self._summary

    def title(self, label: str) -> str:
        if overview := self._overview():
            label = f"Schedd: {overview.schedd} : <{overview.schedd.rpartition('@')[2]}?..."
        return f"\n\n-- {label} @ {time.strftime('%m/%d/%y %H:%M:%S', time.localtime(self._source.now))}"

    def _totals(self) -> list[str]:
        totals: dict[str, Mapping[int, int]] = {"query": self._counts}
        if overview := self._overview():
            if self._user != "root":
                totals[self._user] = overview.totals.get(self._user, {})
            totals["all users"] = batches.sum_counts(overview.totals.values())
        return [batches.totals_line(label, counts) for label, counts in totals.items()]


main = command(run)
