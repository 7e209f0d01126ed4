"""Node state rebuilt from the nodes log and DAGMan's journal, for recovery after a restart.

The nodes log has the jobs' events, as HTCondor writes them. The .journal file has DAGMan's own notes, as
generic events: which job runs the DAG; the cluster of a node's attempt, written before it is submitted; how
each attempt ended; and which nodes start over. Formats 1 and 2 had no journal, and kept the notes in the
nodes log.

Events that no notes account for, such as those of HTCondor's DAGMan, are adopted: the attempts are inferred
from the events alone.
"""

import re
from collections.abc import Iterable
from enum import Enum
from itertools import chain
from typing import NamedTuple

from roost.base.errors import UserError

from .. import attributes as attr
from ..events import Code, JobEvent, LogReader
from ..events.notes import structured_notes
from .files import RunFiles

FORMAT_VERSION = 3
SUBMIT_FAILED, REMOVED, NOT_RUN = -1001, -1002, -1004
"""HTCondor's node statuses for jobs with no exit code. A job killed by a signal has minus the signal."""
FIRST_TRANSFER_PROC = -1000
"""From here down, a ProcId in HTCondor's log is a transfer of common input files, and not a job."""

_BEGAN = r"DAGMan log format (\d+) for job (.*)"
_ADOPTED = r"DAGMan adopts the first (\d+) events"
_RESET = r"DAGMan node (\S+) starts over"
_TRY = r"(?:DAGMan node|DAG Node:) (\S+) try (\d+) "  # Format 1 has the second spelling.
_SUBMITTED = _TRY + r"has (\d+) job\(s\)"
_ENDED = _TRY + r"(succeeded|failed|is retried) with status (-?\d+)"
_BACK_TO_IDLE = frozenset(
    {Code.JOB_EVICTED, Code.SHADOW_EXCEPTION, Code.JOB_RECONNECT_FAILED, Code.JOB_RELEASED}
)


class NodeResult(Enum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    RETRIED = "is retried"


class NodeJobs:
    """The jobs of one attempt at a node. A job ends once, however often its events are repeated."""

    __slots__ = ("cluster", "exits", "failures", "held", "holds", "is_known", "running", "size")

    def __init__(self, cluster: int, size: int) -> None:
        self.cluster = cluster
        self.size = size
        self.is_known = False
        """Whether any event has shown that the schedd took the cluster."""
        self.running: set[int] = set()
        self.held: set[int] = set()
        self.exits: dict[int, int] = {}
        """Exit statuses by ProcId, in the order in which the jobs ended."""
        self.failures = self.holds = 0

    @property
    def queued(self) -> int:
        return self.size - len(self.exits)

    @property
    def idle(self) -> int:
        """The number of queued jobs that are not running, held ones included."""
        return self.queued - len(self.running)

    def apply(self, event: JobEvent) -> bool:
        """Update the jobs from an event. Returns False if it is a repeat or is not about a job's state."""
        code, proc = event.code, event.proc
        self.is_known = True
        if proc <= FIRST_TRANSFER_PROC or proc in self.exits or (code == Code.JOB_HELD and proc in self.held):
            return False
        if code == Code.JOB_TERMINATED:
            self.end(proc, _status_of(event))
        elif code == Code.JOB_ABORTED:
            self.end(proc, REMOVED)
        elif code == Code.CLUSTER_REMOVE:
            # Jobs that max_materialize kept out of the queue are removed with no event of their own.
            self.remove_the_rest()
        elif code == Code.EXECUTE:
            self.held.discard(proc)
            self.running.add(proc)
        elif code == Code.JOB_HELD:
            self.running.discard(proc)
            self.held.add(proc)
            self.holds += 1
        elif code in _BACK_TO_IDLE:
            (self.held if code == Code.JOB_RELEASED else self.running).discard(proc)
        else:
            return code == Code.SUBMIT
        return True

    def end(self, proc: int, status: int) -> None:
        self.running.discard(proc)
        self.held.discard(proc)
        self.exits[proc] = status
        self.failures += status != 0

    def remove_the_rest(self) -> None:
        for proc in sorted(set(range(self.size)) - self.exits.keys()):
            self.end(proc, REMOVED)


class LatestAttempt(NamedTuple):
    """A node's latest attempt. It has a verdict, or `jobs`, or only the `status` of a failed POST script."""

    number: int
    jobs: NodeJobs | None = None
    verdict: NodeResult | None = None
    status: int = 0


class NodesLogState:
    """Each node's latest attempt, as the nodes log and the journal record it.

    `run` is the GlobalJobId of the last job to run the DAG, and `clusters` has the jobs of every attempt.
    """

    def __init__(self, events: Iterable[JobEvent] = (), notes: Iterable[JobEvent] = ()) -> None:
        self.run = ""
        self.nodes: dict[str, LatestAttempt] = {}
        self.clusters: dict[int, NodeJobs] = {}
        self._node_of_cluster: dict[int, str] = {}
        self._succeeded: set[int] = set()
        events, notes = list(events), list(notes)
        first = re.fullmatch(_ADOPTED, notes[0].details.get("Info", "")) if notes else None
        adopted_count = int(first[1]) if first else 0
        self._adopt(events[:adopted_count])
        own = events[adopted_count:]
        for note in chain(own, notes):
            if note.code == Code.GENERIC:
                self.add_note(note)
        for event in own:
            if event.code != Code.GENERIC and (jobs := self.clusters.get(event.cluster)):
                jobs.apply(event)
        self.is_consistent = adopted_count <= len(events) and self._accounts_for(own)
        """False if the notes are missing, or are those of another nodes log."""

    @classmethod
    def read(cls, files: RunFiles) -> "NodesLogState":
        return cls(LogReader(files.nodes_log).read(), LogReader(files.journal).read())

    def latest_jobs(self) -> dict[str, NodeJobs]:
        """The jobs of each node's last submission, even once the node has ended."""
        return {name: self.clusters[cluster] for cluster, name in self._node_of_cluster.items() if cluster}

    def add_note(self, note: JobEvent) -> None:
        text, cluster = note.details.get("Info", ""), note.cluster
        if submitted := re.fullmatch(_SUBMITTED, text):
            jobs = self.clusters[cluster] = NodeJobs(cluster, int(submitted[3]))
            self.nodes[submitted[1]], self._node_of_cluster[cluster] = (
                LatestAttempt(int(submitted[2]), jobs),
                submitted[1],
            )
        elif ended := re.fullmatch(_ENDED, text):
            self.nodes[ended[1]] = LatestAttempt(int(ended[2]), None, NodeResult(ended[3]), int(ended[4]))
            if (
                NodeResult(ended[3]) is NodeResult.SUCCEEDED
                and self._node_of_cluster.get(cluster) == ended[1]
            ):
                self._succeeded.add(cluster)
        elif reset := re.fullmatch(_RESET, text):
            self.nodes.pop(reset[1], None)
        elif began := re.fullmatch(_BEGAN, text):
            if int(began[1]) > FORMAT_VERSION:
                raise UserError("A newer Roost wrote this DAG's journal.", hint="Start afresh with -force.")
            self.run = began[2]

    def _accounts_for(self, events: list[JobEvent]) -> bool:
        submissions = (event for event in events if event.code == Code.SUBMIT and event.cluster)
        return (
            bool(self.run or self._node_of_cluster or not events)
            and all(self._node_of_cluster.get(event.cluster, "") == _node_of(event) for event in submissions)
            and all(self.clusters[cluster].exits for cluster in self._succeeded)
        )

    def _adopt(self, events: list[JobEvent]) -> None:
        """Infer attempts from events alone. A log may span pools, so a reused job id begins a new attempt."""
        factories: set[int] = set()
        for event in events:
            name, cluster = _node_of(event), event.cluster
            if event.code == Code.CLUSTER_SUBMIT:
                factories.add(cluster)
            elif event.code == Code.SUBMIT and name:
                self._adopt_submission(name, event, cluster in factories)
            elif event.code in (Code.POST_SCRIPT_TERMINATED, Code.PRESKIP) and name:
                previous = self.nodes.get(name)
                number = previous.number + (previous.jobs is None) if previous else 0
                status = 0 if event.code == Code.PRESKIP else _status_of(event)
                self.nodes[name] = LatestAttempt(
                    number, None, None if status else NodeResult.SUCCEEDED, status
                )
            elif cluster and (jobs := self.clusters.get(cluster)):
                if event.code == Code.CLUSTER_REMOVE and cluster in factories:
                    factories.remove(cluster)
                    jobs.size -= event.details.get("Completion") == 1
                jobs.apply(event)

    def _adopt_submission(self, name: str, event: JobEvent, is_factory: bool) -> None:
        previous = self.nodes.get(name)
        if (
            event.cluster
            and event.proc
            and previous
            and previous.jobs
            and previous.jobs.cluster == event.cluster
        ):
            previous.jobs.size += 1
            return
        # Until a factory is complete, one more job stands for those that it has yet to make.
        jobs = NodeJobs(event.cluster, 1 + is_factory)
        jobs.is_known = True
        self.nodes[name] = LatestAttempt(previous.number + 1 if previous else 0, jobs)
        if event.cluster:
            self.clusters[event.cluster] = jobs
        else:  # A NOOP node.
            jobs.end(0, 0)


def _node_of(event: JobEvent) -> str:
    """The node that a submit, POST script or PRE_SKIP event names."""
    notes = event.details.get("LogNotes") or event.details.get("SkipEventLogNotes") or ""
    return str(event.details.get(attr.DAG_NODE_NAME) or structured_notes(notes).get(attr.DAG_NODE_NAME, ""))


def _status_of(event: JobEvent) -> int:
    return int(event.details.get("ReturnValue", -event.details.get("TerminatedBySignal", 1)))


def adopted(count: int, now: float) -> JobEvent:
    """The note that the first `count` events are adopted. It is valid only as the journal's first note."""
    return _note(0, now, f"DAGMan adopts the first {count} events")


def reset(node: str, now: float) -> JobEvent:
    return _note(0, now, f"DAGMan node {node} starts over")


def began(run: str, now: float) -> JobEvent:
    return _note(0, now, f"DAGMan log format {FORMAT_VERSION} for job {run}")


def submitted(node: str, number: int, cluster: int, size: int, now: float) -> JobEvent:
    return _note(cluster, now, f"DAGMan node {node} try {number} has {size} job(s)")


def ended(node: str, number: int, cluster: int, verdict: NodeResult, status: int, now: float) -> JobEvent:
    return _note(cluster, now, f"DAGMan node {node} try {number} {verdict.value} with status {status}")


def _note(cluster: int, now: float, text: str) -> JobEvent:
    return JobEvent(Code.GENERIC, cluster, 0, now, {"Info": text})
