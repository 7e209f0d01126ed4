"""What the nodes log says of each node: all that a DAGMan needs to carry on from another.

The schedd writes the jobs' events there. DAGMan adds generic events of three kinds: which run the log is of;
the cluster of a node's try, before that is submitted; and how each try ended.
"""

import re
from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from ...config.errors import UserError
from ..events import Code, JobEvent

FORMAT_VERSION = 2
SUBMIT_FAILED, REMOVED, NOT_RUN = -1001, -1002, -1004
"""HTCondor's statuses for jobs that gave none. A job that a signal ended has minus its number."""

_BEGAN = r"DAGMan log format (\d+) for job (.*)"
# Scripts count "DAG Node:" to count submissions, so notes avoid those words. Those of format 1 did not.
_TRY = r"(?:DAGMan node|DAG Node:) (\S+) try (\d+) "
_PLACED = _TRY + r"has (\d+) job\(s\)"
_ENDED = _TRY + r"(succeeded|failed|is retried) with status (-?\d+)"
_STOPS = frozenset({Code.JOB_EVICTED, Code.SHADOW_EXCEPTION, Code.JOB_RECONNECT_FAILED, Code.JOB_RELEASED})


class Verdict(Enum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    RETRIED = "is retried"


class NodeJobs:
    """The jobs of one try. A job ends once, however often its events are repeated."""

    __slots__ = ("cluster", "exits", "failures", "held", "holds", "is_known", "running", "size")

    def __init__(self, cluster: int, size: int) -> None:
        self.cluster = cluster
        self.size = size
        self.is_known = False
        """Whether any event has shown that the schedd took the cluster."""
        self.running: set[int] = set()
        self.held: set[int] = set()
        self.exits: dict[int, int] = {}
        """Statuses by ProcId, in order of ending."""
        self.failures = self.holds = 0

    @property
    def queued(self) -> int:
        return self.size - len(self.exits)

    @property
    def idle(self) -> int:
        """Held jobs count too."""
        return self.queued - len(self.running)

    def apply(self, event: JobEvent) -> bool:
        """Whether the event was news of a job's state."""
        code, proc = event.code, event.proc
        self.is_known = True
        if proc in self.exits or (code == Code.JOB_HELD and proc in self.held):
            return False
        if code == Code.JOB_TERMINATED:
            self.end(proc, event.details.get("ReturnValue", -event.details.get("TerminatedBySignal", 1)))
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
        elif code in _STOPS:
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


class Past(NamedTuple):
    """A node's latest try. It has a verdict, or else `jobs`."""

    number: int
    jobs: NodeJobs | None = None
    verdict: Verdict | None = None
    status: int = 0


class History:
    """`run` names the job that began the log, and `clusters` has the jobs of every try."""

    def __init__(self, events: Iterable[JobEvent] = ()) -> None:
        self.run = ""
        self.nodes: dict[str, Past] = {}
        self.clusters: dict[int, NodeJobs] = {}
        for event in events:
            if event.code == Code.GENERIC:
                self._read_note(event.details.get("Info", ""), event.cluster)
            elif jobs := self.clusters.get(event.cluster):
                jobs.apply(event)

    def _read_note(self, text: str, cluster: int) -> None:
        if placed := re.fullmatch(_PLACED, text):
            jobs = self.clusters[cluster] = self.clusters.get(cluster) or NodeJobs(cluster, int(placed[3]))
            self.nodes[placed[1]] = Past(int(placed[2]), jobs)
        elif ended := re.fullmatch(_ENDED, text):
            self.nodes[ended[1]] = Past(int(ended[2]), None, Verdict(ended[3]), int(ended[4]))
        elif began := re.fullmatch(_BEGAN, text):
            if int(began[1]) > FORMAT_VERSION:
                raise UserError("A newer Roost wrote this DAG's nodes log.", hint="Start afresh with -force.")
            self.run = began[2]


def began(run: str, now: float) -> JobEvent:
    return _note(0, now, f"DAGMan log format {FORMAT_VERSION} for job {run}")


def placed(node: str, number: int, cluster: int, size: int, now: float) -> JobEvent:
    return _note(cluster, now, f"DAGMan node {node} try {number} has {size} job(s)")


def ended(node: str, number: int, cluster: int, verdict: Verdict, status: int, now: float) -> JobEvent:
    return _note(cluster, now, f"DAGMan node {node} try {number} {verdict.value} with status {status}")


def _note(cluster: int, now: float, text: str) -> JobEvent:
    return JobEvent(Code.GENERIC, cluster, 0, now, {"Info": text})
