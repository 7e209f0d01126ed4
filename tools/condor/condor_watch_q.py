"""condor_watch_q: a live view of jobs. It asks the schedd once where their logs are, then follows those."""

import os
import sys
import time
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.events import STATUS_AFTER, JobEvent, LogFollower
from roost.jobs.status import FINAL, Status
from roost.protocol.messages.common import JobId

from ..common import job_selection
from ..common.entry import command
from ..common.options import VERSION_FLAG, Flag, Options, Parser, integer
from ..output import jobs as job_cells
from ..output.cells import quote
from .views import watch_q

MAX_INTERVAL_S = 86_400
DEFAULT_INTERVAL_S = 0.5

_SWITCHES = {
    "table": "the table",
    "progress": "the progress bar",
    "row-progress": "each row's progress bar",
    "summary": "the summary line",
    "updated-at": "the time of the update",
    "display-exited": "rows whose jobs have all ended",
    "color": "colour",
    "refresh": "redrawing in place",
}
PARSER = Parser(
    "condor_watch_q [options]\nFollow jobs as they run. With no option that selects jobs: all of yours.",
    Flag("u|sers", "OWNER...", "These users' jobs"),
    Flag("cl|usters", "CLUSTER...", "These clusters"),
    Flag("l|arger-than", "CLUSTER", "This cluster and later ones"),
    Flag("b|atches", "NAME...", "These batches"),
    Flag("f|iles", "LOG...", "The jobs in these event logs, which needs no pool"),
    Flag("e|xit", "WHO,STATE[,CODE]", "Exit when all, any or none are active, done, idle or held"),
    Flag("g|roupby", "KEY", "A row for each batch (the default), cluster or log"),
    Flag("i|nterval", "SECONDS", "The least time between updates"),
    Flag("summary-type", "TYPE", "totals (the default) or percentages"),
    *(Flag(f"no-{name}", help=f"Leave out {what}") for name, what in _SWITCHES.items()),
    *map(Flag, (*_SWITCHES, "abbreviate", "no-abbreviate", "exit-on-key-press", "no-exit-on-key-press")),
    Flag("name schedd", "SCHEDD", "Ask this schedd, not the pool's own"),
    Flag("collector", refused=job_selection.POOL_FLAGS[0].refused),
    *job_selection.POOL_FLAGS,
    VERSION_FLAG,
)

_STATES = {
    "active": {Status.IDLE, Status.RUNNING, Status.HELD, Status.SUSPENDED},
    "done": {Status.COMPLETED},
    "idle": {Status.IDLE},
    "held": {Status.HELD},
}
_HEADINGS = {"batch": "BATCH", "cluster": "CLUSTER", "log": "LOG"}


class _ExitCondition(NamedTuple):
    """One -exit flag, such as "any,held,1"."""

    who: str
    state: str
    code: int

    @classmethod
    def read(cls, text: str) -> "_ExitCondition":
        who, state, code = (*text.lower().split(","), "0", "0")[:3]
        if who not in ("all", "any", "none") or state not in _STATES or not code.isdecimal():
            raise PARSER.error(f"-exit {text} is not like all,done or any,held,1.")
        return cls(who, state, int(code))

    def holds(self, counts: Counter[int]) -> bool:
        count, total = sum(counts[status] for status in _STATES[self.state]), counts.total()
        return total > 0 and {"all": count == total, "any": count > 0, "none": count == 0}[self.who]


class _WatchedJobs:
    """The logs to follow, and the status of each job that has been seen in them."""

    def __init__(self, options: Options) -> None:
        self.whole_logs = dict.fromkeys(map(os.path.abspath, options.values("files")), "")
        """Logs whose every job is watched, with the batch that those belong to, if any."""
        self.logs = set(self.whole_logs)
        self.batch_of_cluster: dict[int, str] = {}
        self.rows: dict[str, dict[JobId, int]] = {}
        self.groupby = options.value("groupby") or "batch"
        self._row_of_job: dict[JobId, dict[JobId, int]] = {}
        if self.groupby not in _HEADINGS:
            raise PARSER.error(f"-groupby takes one of {', '.join(_HEADINGS)}.")
        for path in self.logs:
            os.stat(path)
        if clause := _constraint(options):
            self._discover(options, clause)

    def _discover(self, options: Options, clause: str) -> None:
        names = [attr.USER_LOG, "DAGManNodesLog", attr.IWD, "JobBatchName"]
        with job_selection.open_pool(options) as pool:
            groups = pool.summary(job_selection.selection_of([], [clause]), names).groups
        for job in (ClassAd.from_wire(group.ad) for group in groups):
            batch, folder = job_cells.batch_name.text(job, pool.now) or "", job.string(attr.IWD, pool.now, "")
            if nodes_log := job.string("DAGManNodesLog", pool.now, ""):
                self.whole_logs[os.path.join(folder, nodes_log)] = batch
            elif log := job.string(attr.USER_LOG, pool.now, ""):
                self.logs.add(os.path.join(folder, log))
                self.batch_of_cluster[job[attr.CLUSTER_ID]] = batch
                if log.endswith(".dagman.log"):
                    self.whole_logs[os.path.join(folder, log.removesuffix("dagman.log") + "nodes.log")] = (
                        batch
                    )
            else:
                print(
                    f"WARNING: Cluster {job[attr.CLUSTER_ID]} has no log, so it is not shown.",
                    file=sys.stderr,
                )
        self.logs.update(self.whole_logs)

    def add(self, log: str, events: Iterable[JobEvent]) -> None:
        for event in events:
            watched = log in self.whole_logs or event.cluster in self.batch_of_cluster
            if watched and event.code in STATUS_AFTER:
                job = JobId(event.cluster, event.proc)
                if job not in self._row_of_job:
                    self._row_of_job[job] = self.rows.setdefault(self._row_name(log, job.cluster), {})
                self._row_of_job[job][job] = STATUS_AFTER[event.code]

    def _row_name(self, log: str, cluster: int) -> str:
        if self.groupby == "batch":
            return self.batch_of_cluster.get(cluster) or self.whole_logs.get(log) or f"ID: {cluster}"
        return str(cluster) if self.groupby == "cluster" else os.path.relpath(log)

    def counts(self) -> Counter[int]:
        return Counter(status for row in self.rows.values() for status in row.values())


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    exits, interval_s = [_ExitCondition.read(text) for text in options.values("exit")], _interval_s(options)
    watch = _WatchedJobs(options)
    if not watch.logs:
        print("No jobs found")
        return 0
    previous = ""
    with LogFollower(*sorted(watch.logs), details=False) as follower:
        while True:
            for reader in follower.readers:
                watch.add(reader.path, reader.read())
            counts = watch.counts()
            if (frame := _frame(watch, counts, options)) != previous:
                _draw(previous := frame, options)
            for condition in exits:
                if condition.holds(counts):
                    print(
                        f'Exiting with code {condition.code} because of condition "{" ".join(condition[:2])}"'
                    )
                    return condition.code
            time.sleep(interval_s)
            follower.sleep()


def _constraint(options: Options) -> str:
    """Which of the queue's jobs to watch."""
    clauses = [
        *(f"Owner == {quote(owner)}" for owner in options.values("users")),
        *(f"JobBatchName == {quote(name)}" for name in options.values("batches")),
        *(f"ClusterId == {integer(text, '-clusters')}" for text in options.values("clusters")),
        *(f"ClusterId >= {integer(text, '-larger-than')}" for text in options.values("larger-than")),
    ]
    return " || ".join(clauses) or ("" if "files" in options else f"Owner == {quote(job_selection.caller())}")


def _interval_s(options: Options) -> float:
    text = options.value("interval") or str(DEFAULT_INTERVAL_S)
    if not text.replace(".", "", 1).isdecimal() or float(text) > MAX_INTERVAL_S:
        raise PARSER.error(f"-interval needs a number of seconds up to {MAX_INTERVAL_S}, not '{text}'.")
    return float(text)


def _is_on(options: Options, switch: str, default: bool = True) -> bool:
    given = options.last(switch, f"no-{switch}")
    return given.name == switch if given else default


def _frame(watch: _WatchedJobs, counts: Counter[int], options: Options) -> str:
    colour = _is_on(options, "color", sys.stdout.isatty())
    rows = {
        name: jobs
        for name, jobs in watch.rows.items()
        if _is_on(options, "display-exited") or not FINAL.issuperset(jobs.values())
    }
    table = watch_q.table(_HEADINGS[watch.groupby], rows, _is_on(options, "row-progress"), colour)
    parts = {
        "table": "\n".join(table),
        "progress": watch_q.bar(counts, watch_q.BAR_WIDTH, colour),
        "summary": watch_q.summary(counts, options.value("summary-type") == "percentages"),
    }
    return "".join(f"{text}\n\n" for switch, text in parts.items() if _is_on(options, switch))


def _draw(frame: str, options: Options) -> None:
    clear = "\x1b[H\x1b[J" if _is_on(options, "refresh", sys.stdout.isatty()) else ""
    stamp = time.strftime("Updated at %Y-%m-%d %H:%M:%S\n") if _is_on(options, "updated-at") else ""
    print(clear + frame + stamp, end="", flush=True)


main = command(run)
