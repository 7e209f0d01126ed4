"""The invariants of fault runs. The checks rest on what users were told and on what really runs."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from roost.classads import ClassAd
from roost.daemons.schedd.queue.job import Job
from roost.daemons.schedd.requests.queries import with_ads
from roost.daemons.schedd.storage.records import ChangeRecord, ClusterRecord, Commit, HistoryTransfer
from roost.jobs import attributes as attr
from roost.jobs.dependencies import parse_dependencies
from roost.jobs.events import Code, parse_events
from roost.jobs.status import ACTIVE, FINAL, Status
from roost.protocol.addresses import name_of
from roost.protocol.core import Action, Event, Received
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId, RunId
from roost.protocol.messages.requests import Edit, Selection
from roost.protocol.messages.usage import QueryUsage
from roost.transfer.log_append import EVENT_END

from ..daemons.disk import job_of
from ..daemons.job_process import SimulatedProcess, output_of
from ..daemons.shell import SimulatedShell
from ..environment import Observer
from ..pool import SimulatedPool
from . import pool_settings
from .trace import Trace

Invariant = Literal[
    "no job lost",
    "no command undone",
    "one copy",
    "no overcommitment",
    "one terminal event",
    "each event once",
    "the right output",
    "a true history",
    "true totals",
    "no mail lost",
    "no forbidden start",
    "limits",
    "DAG order",
    "consistent cores",
    "progress",
    "no orphan",
]

MAX_STEPS_AT_ONCE = 2000
START_ATTRIBUTES = ("Arguments", "Environment", attr.REQUEST_CPUS, attr.REQUEST_MEMORY)
"""The attributes that a process is started with, which the history must record unchanged."""

_EVENT_KINDS: dict[int, str] = {
    Code.SUBMIT: "submit",
    Code.JOB_TERMINATED: "terminal",
    Code.JOB_ABORTED: "terminal",
}


class Violation(Exception):
    """An invariant does not hold."""

    def __init__(self, invariant: Invariant, problem: str) -> None:
        super().__init__(f"{invariant}: {problem}")
        self.invariant = invariant


class Invariants(Observer):
    """An observer that raises Violation as soon as an invariant is broken."""

    pool: SimulatedPool

    def __init__(self, trace: Trace) -> None:
        self.accepted: dict[JobId, str] = {}
        """Jobs whose submission was acknowledged, with their logs."""
        self.removed: set[JobId] = set()
        self.held: set[JobId] = set()
        """Jobs that a user held, with no release requested since."""
        self.edited: dict[JobId, int] = {}
        """The last acknowledged value of the attribute Edition."""
        self.forced: set[JobId] = set()
        """Jobs that `condor_rm -forcex` may have removed while they still ran."""
        self.discardable: set[int] = set()
        """Clusters that a user may have removed whole, with the jobs that were not yet materialized."""
        self.departed: dict[JobId, HistoryTransfer] = {}
        self._trace = trace
        self._stored_batches: set[int] = set()
        self._committed_events = Counter[tuple[str, str]]()
        """How often each event was committed, by its log and text."""
        self._sizes: dict[int, int] = {}
        self._discarded: set[JobId] = set()
        self._dispatched: set[RunId] = set()
        self._alive: dict[JobId, SimulatedProcess] = {}
        self._tries: dict[tuple[int, str, int], list[JobId]] = {}
        self._noop: set[int] = set()
        self._exited: dict[RunId, SimulatedProcess] = {}
        self._shown_started: dict[JobId, RunId] = {}
        """Jobs that users see as running or completed, as of the last commit."""
        self._late_edits: set[tuple[RunId, str]] = set()
        """Attributes that were edited after the run showed as started."""
        self._changes: dict[int, ChangeRecord] = {}
        """Slices of requests that are stored and not yet carried out."""
        self._steps_at_once = (0.0, 0)

    def on_step(self, daemon: SimulatedShell, events: Sequence[Event], actions: Sequence[Action]) -> None:
        self._trace.add(daemon.address, *events, *actions)
        self._check_time_passes(daemon)
        if daemon is self.pool.schedd:
            self._check_acknowledged()
            for event in events:
                if isinstance(event, Received) and isinstance(event.message, Edit):
                    self._note_edit(event.message, event.message.selection.ids)
        if validate := getattr(daemon.core, "validate", None):
            try:
                validate()
            except AssertionError as error:
                raise Violation("consistent cores", f"{daemon.address}: {error}") from error

    def on_exit(self, daemon: SimulatedShell, orderly: bool) -> None:
        self._trace.add(daemon.address, "exits" if orderly else "crashes")

    def on_commit(self, commit: Commit) -> None:
        for batch in commit.batches:
            if batch.number not in self._stored_batches:
                self._stored_batches.add(batch.number)
                self._committed_events.update(
                    (log, text) for log in batch.events for text in batch.events[log]
                )
        self._stored_batches.difference_update(commit.written_batches)
        for number, cluster in commit.clusters:
            self._sizes[number] = cluster.size
            if attr.DAG_NODE_NAME in cluster.ad:
                self._check_dag_node(number, cluster)
            elif "IsNoopJob" in cluster.ad:
                self._noop.add(number)
        for first in commit.discarded:
            if first.cluster in self.discardable:
                size = self._sizes[first.cluster]
                self._discarded.update(JobId(first.cluster, proc) for proc in range(first.proc, size))
        self._changes.update(commit.changes)
        for number in commit.finished_changes:
            # A job may start between the arrival of a large edit and the turn of its slice.
            if (change := self._changes.pop(number, None)) and isinstance(change.request, Edit):
                self._note_edit(change.request, change.jobs)
        for departure in commit.departures:
            self._check_departure(departure)
            self.departed[departure.id] = departure
        for job_id, record in commit.jobs:
            if record.ad.get(attr.JOB_STATUS) in (*ACTIVE, Status.COMPLETED):
                self._shown_started[job_id] = RunId(*job_id, record.last_attempt)
            else:
                self._shown_started.pop(job_id, None)
            if not record.run and job_id in self._alive and not self._is_forced(job_id):
                raise Violation(
                    "one copy", f"the schedd gives up {self._alive[job_id].run}, which still runs"
                )
            job = self.pool.schedd.core.components.queue.get(job_id)
            if job and job.run and job.run.id not in self._dispatched:
                self._dispatched.add(job.run.id)
                self._check_dispatch(job)

    def on_logged(self, path: str) -> None:
        for (kind, job), times in self._events_in(path).items():
            if times > 1:
                raise Violation("one terminal event", f"{path} has {times} {kind} events for {job}")

    def on_launch(self, process: SimulatedProcess) -> None:
        job, host = job_of(process.run), name_of(process.host.address)
        if other := self._alive.get(job):
            raise Violation(
                "one copy", f"{process.run} starts while {other.run} runs on {other.host.address}"
            )
        if job in self.departed and not self._is_forced(job):
            raise Violation("one copy", f"{process.run} starts after its job has left the queue")
        self._alive[job] = process
        if process.slot is not None:
            if not pool_settings.may_start(host, process.job[attr.OWNER], process.host.time):
                raise Violation("no forbidden start", f"{process.run} starts on {host}, whose START is false")
            self._check_capacity(process.host, pool_settings.MACHINES[host])
        self._check_licences()

    def on_death(self, process: SimulatedProcess) -> None:
        del self._alive[job_of(process.run)]
        if process.exit:
            self._exited[process.run] = process

    def check_end(self) -> None:
        """Check the history and the user logs, once the queue is empty and the pool is idle."""
        store = self.pool.schedd.store
        history: Counter[JobId] = Counter()
        for entry, ad in with_ads(store.entries(Selection(), None, True)):
            history[entry.id] += 1
            if ad[attr.JOB_STATUS] == Status.COMPLETED and entry.id.cluster not in self._noop:
                self._check_record(RunId(*entry.id, entry.job.last_attempt), ad)
            if ad[attr.JOB_STATUS] == Status.COMPLETED and ad.get("JobNotification"):
                self._check_is_mailed(entry.id.cluster)
        if (counted := sum(totals.jobs for _, totals in store.usage.page(QueryUsage([])).rows)) != len(
            history
        ):
            raise Violation("true totals", f"the totals have {counted} jobs, and the history {len(history)}")
        events = {path: self._events_in(path) for path in set(self.accepted.values())}
        for job, log in self.accepted.items():
            if job in self._discarded:
                continue
            if history[job] != 1:
                raise Violation("no job lost", f"{job} is in the history {history[job]} times")
            for kind in ("submit", "terminal"):
                if not events[log][kind, job]:
                    raise Violation("one terminal event", f"{log} has no {kind} event for {job}")
        self._check_logs()

    def _check_is_mailed(self, cluster: int) -> None:
        if not any(f"roost report {cluster}\n" in mail.body for mail in self.pool.schedd.disk.mail):
            raise Violation("no mail lost", f"no mail tells of cluster {cluster}")

    def _note_edit(self, edit: Edit, ids: Sequence[JobId]) -> None:
        for job, run in self._shown_started.items():
            if job in ids or JobId(job.cluster, WHOLE_CLUSTER) in ids:
                self._late_edits.update((run, name) for name in edit.values)

    def _check_record(self, run: RunId, record: ClassAd) -> None:
        started_with = self._exited[run].job
        for name in START_ATTRIBUTES:
            used, recorded = started_with.get(name), record.get(name)
            if used != recorded and (run, name) not in self._late_edits:
                raise Violation(
                    "a true history", f"{run} ran with {name} = {used!r}, and the history says {recorded!r}"
                )

    def _check_logs(self) -> None:
        logged = Counter(
            (path, (event + EVENT_END).decode())
            for path, log in self.pool.schedd.disk.logs.items()
            for event in log.split(EVENT_END)
        )
        for (path, text), times in self._committed_events.items():
            if (found := logged[path, text]) != times:
                raise Violation("each event once", f"{path} has {found} and not {times} of {text!r}")

    def _is_forced(self, job: JobId) -> bool:
        return job in self.forced or JobId(job.cluster, WHOLE_CLUSTER) in self.forced

    def _events_in(self, path: str) -> Counter[tuple[str, JobId]]:
        """Count the submit and terminal events that a reader of the log finds."""
        events = parse_events(self.pool.schedd.disk.logs[path].decode(), details=False)
        return Counter(
            (_EVENT_KINDS[event.code], JobId(event.cluster, event.proc))
            for event in events
            if event.code in _EVENT_KINDS
        )

    def _check_time_passes(self, daemon: SimulatedShell) -> None:
        (since, steps), now = self._steps_at_once, self.pool.virtual_clock.now
        self._steps_at_once = (since, steps + 1) if now < since + 0.01 else (now, 0)
        if steps > MAX_STEPS_AT_ONCE:
            raise Violation("progress", f"{daemon.address} spins")

    def _check_acknowledged(self) -> None:
        """Check that each acknowledged submission, removal, hold and edit still stands."""
        queue = self.pool.schedd.core.components.queue
        for job_id in self.accepted:
            if job := queue.get(job_id):
                if job_id in self.removed and job.status not in FINAL:
                    raise Violation("no command undone", f"{job_id} was removed, and is {job.status.name}")
                if job_id in self.held and job.status not in (Status.HELD, Status.REMOVED):
                    raise Violation("no command undone", f"{job_id} was held, and is {job.status.name}")
                if job.ad.get("Edition", 0) < self.edited.get(job_id, 0):
                    raise Violation("no command undone", f"{job_id} has lost an edit")
            elif job_id not in self.departed and job_id not in self._discarded:
                self._check_is_stored(job_id)

    def _check_is_stored(self, job: JobId) -> None:
        """A job that left the queue in this step must still be on disk, until the commit that follows."""
        schedd = self.pool.schedd
        cluster = schedd.core.components.queue.clusters.get(job.cluster)
        if cluster and cluster.awaits(job.proc):
            return
        snapshot = schedd.store.load()
        unmade = snapshot.factories[job.cluster].unmade if job.cluster in snapshot.factories else 0
        if job.proc < self._sizes[job.cluster] - unmade and all(stored != job for stored, _ in snapshot.jobs):
            raise Violation(
                "no job lost", f"{job} was acknowledged, and is in neither the queue nor the history"
            )

    def _check_departure(self, departure: HistoryTransfer) -> None:
        job, ad = departure.id, departure.job.ad
        if job in self.departed:
            raise Violation("one terminal event", f"{job} leaves the queue a second time")
        if job in self._alive and not self._is_forced(job):
            raise Violation("one copy", f"{job} leaves the queue while {self._alive[job].run} runs")
        if ad[attr.JOB_STATUS] != Status.COMPLETED or job.cluster in self._noop:
            return
        run = RunId(*job, departure.job.last_attempt)
        if run not in self._exited:
            raise Violation("the right output", f"{job} is completed, but {run} never exited")
        if self._exited[run].transfers and self.pool.schedd.disk.outputs.get(job) != output_of(run):
            raise Violation("the right output", f"{run} completed, but its output is not what the user has")

    def _check_dag_node(self, number: int, cluster: ClusterRecord) -> None:
        dag, node, attempt = (cluster.ad[name] for name in (attr.DAGMAN_JOB_ID, attr.DAG_NODE_NAME, "Try"))
        if (dag, node, attempt) in self._tries:
            raise Violation("DAG order", f"try {attempt} of node {node} is submitted a second time")
        for parent in filter(None, cluster.ad["DAGParentNodeNames"].split(",")):
            tries = (jobs for key, jobs in self._tries.items() if key[:2] == (dag, parent))
            if not any(
                all(job in self.departed and self.departed[job].succeeded for job in jobs) for jobs in tries
            ):
                raise Violation("DAG order", f"node {node} is submitted before {parent} has succeeded")
        jobs = self._tries[dag, node, attempt] = [JobId(number, proc) for proc in range(cluster.size)]
        self.accepted.update(dict.fromkeys(jobs, str(cluster.ad[attr.USER_LOG])))

    def _check_dispatch(self, job: Job) -> None:
        now, queue = self.pool.schedd.time, self.pool.schedd.core.components.queue
        if not pool_settings.is_open(job.queue_name, now):
            raise Violation("no forbidden start", f"{job.id} is sent off outside its queue's window")
        if now < job.ad.get("StartAfter", 0):
            raise Violation("no forbidden start", f"{job.id} is sent off before its start_after")
        for dependency in parse_dependencies(job.text("DependsOn")):
            cluster = queue.clusters.get(dependency.cluster)
            if cluster and (
                cluster.has_more or any(each.status not in FINAL for each in cluster.jobs.values())
            ):
                raise Violation("no forbidden start", f"{job.id} is sent off before {dependency} is met")
        if (
            sum(bool(other.run) for other in queue if other.queue_name == "narrow")
            > pool_settings.NARROW_QUEUE_JOBS
        ):
            raise Violation("limits", f"with {job.id}, the queue narrow runs more than its MAX_RUNNING")
        if len(job.cluster.jobs) > job.ad.get("JobMaterializeLimit", job.cluster.size):
            raise Violation("limits", f"cluster {job.id.cluster} has more jobs than its max_materialize")

    def _check_capacity(self, host: SimulatedShell, machine: pool_settings.Machine) -> None:
        here = [(each.job, each.slot) for each in self._alive.values() if each.host is host and each.slot]
        for name, amount in (("Cpus", machine.cpus), ("Memory", machine.memory_mib), ("GPUs", machine.gpus)):
            if (asked := sum(_request(job, name, host.time) for job, _ in here)) > amount:
                raise Violation("no overcommitment", f"{host.address} has {amount} {name}; jobs use {asked}")
        taken = Counter(slot["Name"] for _, slot in here)
        taken.update(gpu for _, slot in here for gpu in slot.get("AssignedGPUs", "").split(",") if gpu)
        if max(taken.values()) > 1:
            raise Violation("no overcommitment", f"two jobs use {taken.most_common(1)[0][0]}")

    def _check_licences(self) -> None:
        users = [
            str(process.run)
            for job, process in self._alive.items()
            if "ConcurrencyLimits" in process.job and not self._is_forced(job)
        ]
        if len(users) > pool_settings.LICENCES:
            raise Violation("limits", f"{', '.join(users)} share {pool_settings.LICENCES} licences")


def _request(job: ClassAd, resource: str, now: float) -> int:
    return job.integer(f"Request{resource}", now, 0)
