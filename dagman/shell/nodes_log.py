"""What DAGMan writes of its nodes: notes in the journal, and HTCondor's events in the nodes log."""

import os

from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.dag import nodes_log
from roost.jobs.dag.files import RunFiles
from roost.jobs.events import JobEvent, build, format_event

from ..effects import AttemptEnded

NO_JOB_PROC = 2**31 - 1
"""With cluster 0, the id that HTCondor gives the events of a node that has no job."""


class NodesLog:
    """Buffers DAGMan's journal notes and nodes log events until `write`."""

    def __init__(self, files: RunFiles) -> None:
        self.path = os.path.abspath(files.nodes_log)
        self.journal = os.path.abspath(files.journal)
        self._events: list[JobEvent] = []
        self._notes: list[JobEvent] = []

    def begin(self, run: str, now: float) -> None:
        """Discard what an earlier run wrote."""
        _write(self.path, "wb", [])
        self.replace_notes([nodes_log.began(run, now)])

    def replace_notes(self, notes: list[JobEvent]) -> None:
        _write(self.journal, "wb", notes)

    def add_note(self, note: JobEvent) -> None:
        self._notes.append(note)

    def add_result(self, action: AttemptEnded, now: float) -> None:
        node, number, cluster, verdict, status, decided_by = action
        self.add_note(nodes_log.ended(node.name, number, cluster, verdict, status, now))
        proc = 0 if cluster else NO_JOB_PROC
        if node.noop and decided_by != "PRE":
            self._events += _noop_events(node.name, now)
        if decided_by == "POST":
            self._events.append(build.post_script_terminated(cluster, proc, now, node.name, status))
        elif decided_by == "PRE" and verdict is nodes_log.NodeResult.SUCCEEDED:
            self._events.append(build.pre_skip(cluster, proc, now, node.name))

    def write(self, sync: bool = False) -> None:
        """`sync` puts the notes on disk before it returns."""
        if self._notes:
            _write(self.journal, "ab", self._notes, sync)
        if self._events:
            _write(self.path, "ab", self._events)
        self._notes, self._events = [], []


def _noop_events(node: str, now: float) -> list[JobEvent]:
    job = ClassAd(
        {attr.CLUSTER_ID: 0, attr.PROC_ID: NO_JOB_PROC, attr.DAG_NODE_NAME: node, attr.EXIT_CODE: 0}
    )
    return [build.submitted(job, now, "<dummy-submit-for-noop-job>"), build.terminated(job, now)]


def _write(path: str, mode: str, events: list[JobEvent], sync: bool = False) -> None:
    """Write the events in one call, so that an event from the schedd cannot land inside one of them."""
    with open(path, mode) as file:
        file.write("".join(map(format_event, events)).encode())
        file.flush()
        if sync:
            os.fdatasync(file.fileno())
