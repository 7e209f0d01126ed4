"""Follows one submission on a pool of its own, until it has ended or what is left can never run.

The schedd's counts decide when that is. Events only give lines to show, and say when to look again.
"""

import time
from collections import Counter
from contextlib import suppress

from roost.classads import ClassAd
from roost.client.admin.configured_slots import has_startd_cron
from roost.client.explain.why import Explainer, jobs_label
from roost.client.jobs.ids import NO_JOB
from roost.client.pool import ALL_JOBS, Pool, Subscription
from roost.jobs import attributes as attr
from roost.jobs.events import Code, JobEvent
from roost.jobs.status import ACTIVE, FINAL, Status
from roost.matching.explain import Finding
from roost.matching.explain.failed.exit_causes import signal_name
from roost.matching.explain.findings import escape_controls
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId
from roost.protocol.messages.requests import Selection

from .progress import Display, ProgressCounts

POLL_S = 0.1
FIRST_QUIET_S = 0.3
MAX_QUIET_S = 30.0
"""How long nothing happens before the waiting jobs are explained. It doubles each time."""
DAG_QUIET_S = 1.5
CRON_QUIET_S = 10.0
"""A node's STARTD_CRON programs may yet publish what a job needs."""
MAX_EVENT_LINES = 60
MAX_GROUPS_SHOWN = 3
MAX_NOTE_LINES = 6
_DAG_COUNTS = tuple(f"DAG_Nodes{name}" for name in ("Total", "Done", "Failed", "Prerun", "Postrun"))
_ENDED = "(JobStatus == 3 || JobStatus == 4)"
_SUCCEEDED = "JobStatus == 4 && ExitBySignal isnt true && (ExitCode ?: 0) == (JobSuccessExitCode ?: 0)"


class RunMonitor:
    """Follows the jobs of `roost run` and shows their progress.

    Make it before submitting, to miss no event.
    """

    def __init__(self, pool: Pool, display: Display, is_dag: bool) -> None:
        self._pool = pool
        self._display = display
        self._is_dag = is_dag
        self._events: Subscription = pool.subscribe()
        self._cluster = self._size = self._success_code = 0
        self._ended = Counter[bool]()
        self._host_suffixes: dict[JobId, str] = {}
        self._names: dict[int, str] = {}
        self._lines_left = MAX_EVENT_LINES
        self._notes_left = MAX_NOTE_LINES
        self._printed_kinds: set[str] = set()

    def follow(self, cluster: int, size: int) -> list[Finding]:
        """Follow a cluster to its end. Returns why the remaining jobs can never run, if any remain."""
        self._cluster, self._size = cluster, size
        self._success_code = self._first_job().integer("JobSuccessExitCode", self._pool.now, 0)
        quiet_s, quiet_since = self._initial_quiet_s(), time.monotonic()
        while True:
            if self._read_events():
                quiet_s, quiet_since = self._initial_quiet_s(), time.monotonic()
            counts = self._counts()
            self._display.show(self._progress(counts))
            if counts.keys() <= FINAL:
                self._read_events(0.01)
                return []
            if time.monotonic() > quiet_since + quiet_s and not self._is_working(counts):
                if stuck := self._never_run_findings():
                    return stuck
                quiet_s, quiet_since = min(2 * quiet_s, MAX_QUIET_S), time.monotonic()

    def outcome(self) -> ProgressCounts:
        """The final counts, from the jobs' ads because events may have been missed."""
        if self._is_dag:
            return self._progress(self._counts())
        return ProgressCounts(self._size, len(self._jobs_where(_SUCCEEDED)), len(self.failed_jobs()))

    def failed_jobs(self) -> list[JobId]:
        return self._jobs_where(f"{_ENDED} && !({_SUCCEEDED})")

    def _jobs_where(self, constraint: str) -> list[JobId]:
        """The submitted cluster's jobs, in the queue or the history, that meet `constraint`."""
        own = Selection([JobId(self._cluster, WHOLE_CLUSTER)], constraint=constraint)
        ads = (*self._pool.jobs(own, [attr.PROC_ID]), *self._pool.history(own, [attr.PROC_ID]))
        return sorted({JobId(self._cluster, ad[attr.PROC_ID]) for ad in ads})

    def _first_job(self) -> ClassAd:
        first, names = Selection([JobId(self._cluster, 0)]), [*_DAG_COUNTS, "JobSuccessExitCode"]
        return next(self._pool.jobs(first, names), None) or next(self._pool.history(first, names), ClassAd())

    def _initial_quiet_s(self) -> float:
        return DAG_QUIET_S if self._is_dag else FIRST_QUIET_S

    def _read_events(self, span_s: float = POLL_S) -> bool:
        """Handle events for `span_s` seconds, and return whether there were any."""
        deadline, had_events = time.monotonic() + span_s, False
        try:
            while (left_s := deadline - time.monotonic()) > 0 and (events := self._events.wait(left_s)):
                had_events = True
                for event in events:
                    self._on_event(event)
        except ConnectionError:
            with suppress(ConnectionError):
                self._events = self._pool.subscribe()
        return had_events

    def _on_event(self, event: JobEvent) -> None:
        job, details = JobId(event.cluster, event.proc), event.details
        if event.code == Code.SUBMIT and "DAG Node: " in (notes := details.get("LogNotes", "")):
            self._names[job.cluster] = notes.partition("DAG Node: ")[2]
        if self._is_dag and job.cluster == self._cluster:
            return
        place, message = self._host_suffixes.get(job, ""), ""
        succeeded = details.get("ReturnValue") == self._success_code
        match event.code:
            case Code.EXECUTE:
                host = details.get("SlotName", "").partition("@")[2]
                self._host_suffixes[job] = host and f" on {host}"
            case Code.JOB_TERMINATED:
                self._ended[succeeded] += 1
                message = f"{'succeeded' if succeeded else _exit_text(event)}{place}"
            case Code.JOB_ABORTED:
                self._ended[False] += 1
                message = f"was removed: {details.get('Reason', 'no reason was given')}"
            case Code.JOB_EVICTED if details.get("TerminatedAndRequeued"):
                message = f"{_exit_text(event)}{place}, and goes back to the queue"
            case Code.GENERIC if self._notes_left:  # The job used more than it requested.
                self._notes_left -= 1
                self._display.print_line(escape_controls(details["Info"].replace("Job", f"Job {job}", 1)))
            case Code.JOB_HELD:
                message = "is held"
        # In a long run, print only the failures.
        if message and self._lines_left and not (succeeded and self._size > MAX_EVENT_LINES):
            self._lines_left -= 1
            name = self._names.get(job.cluster)  # A POST script may yet decide otherwise for the node.
            self._display.print_line(
                escape_controls(f"Job {job}{f' of node {name}' if name else ''} {message}.")
            )

    def _counts(self) -> Counter[int]:
        totals = self._pool.summary(Selection([NO_JOB])).totals
        return sum(map(Counter, totals.values()), Counter[int]())

    def _progress(self, counts: Counter[int]) -> ProgressCounts:
        running, held = sum(counts[status] for status in ACTIVE), counts[Status.HELD]
        if not self._is_dag:
            return ProgressCounts(self._size, self._ended[True], self._ended[False], running, held)
        dagman = self._first_job()
        total, done, failed = (dagman.integer(name, self._pool.now, 0) for name in _DAG_COUNTS[:3])
        self._size = total
        return ProgressCounts(total, done, failed, max(running - 1, 0), held)

    def _is_working(self, counts: Counter[int]) -> bool:
        running = sum(counts[status] for status in ACTIVE)
        if not self._is_dag:
            return running > 0
        dagmen = list(self._pool.jobs(Selection(constraint="DAG_NodesTotal isnt undefined"), _DAG_COUNTS))
        return running > len(dagmen) or any(ad.get(name) for ad in dagmen for name in _DAG_COUNTS[3:])

    def _never_run_findings(self) -> list[Finding]:
        """Why the waiting jobs can never run. Empty if one still may, and then its reason is printed once."""
        explainer, findings = Explainer(self._pool), list[Finding]()
        groups = explainer.waiting_groups(ALL_JOBS)
        for number, ids in enumerate(groups):
            report = explainer.job(ids[0])
            about = report.about(self._label(ids))
            if not report.never:
                self._print_new_findings(about)
                return []
            findings += about * (number < MAX_GROUPS_SHOWN)
        return [] if self._startd_cron_pending(explainer) else findings

    def _startd_cron_pending(self, explainer: Explainer) -> bool:
        started = max((slot.get("DaemonStartTime", 0) for slot in explainer.slots), default=0)
        return self._pool.now < started + CRON_QUIET_S and has_startd_cron(self._pool.config)

    def _label(self, ids: list[JobId]) -> str:
        name = self._names.get(ids[0].cluster)
        return f"Node {name}, job {ids[0]}" if name else jobs_label(ids)

    def _print_new_findings(self, findings: list[Finding]) -> None:
        kinds = {finding.kind for finding in findings}
        if not kinds <= self._printed_kinds:
            self._printed_kinds |= kinds
            for line in (line for finding in findings for line in finding.lines()):
                self._display.print_line(line)


def _exit_text(event: JobEvent) -> str:
    if signal := event.details.get("TerminatedBySignal"):
        return f"was killed by {signal_name(signal)}"
    return f"ended with exit {event.details.get('ReturnValue')}"
