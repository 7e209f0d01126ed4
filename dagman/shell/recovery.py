"""Recovery: finding where an earlier DAGMan stopped. Subscribe to events first, so that none is missed."""

from collections.abc import Iterable

from roost.classads import ClassAd, unparse
from roost.client.pool import Pool
from roost.jobs import attributes as attr
from roost.jobs.dag.files import RunFiles
from roost.jobs.dag.graph import Dag, NodeType
from roost.jobs.dag.nodes_log import (
    REMOVED,
    LatestAttempt,
    NodeJobs,
    NodeResult,
    NodesLogState,
    adopted,
    reset,
    submitted,
)
from roost.jobs.dag.progress import waits
from roost.jobs.events import Code, JobEvent, LogReader, build
from roost.jobs.status import ACTIVE, Status
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId
from roost.protocol.messages.requests import Selection

from .nodes_log import NodesLog

_ATTRIBUTES = (attr.JOB_STATUS, attr.EXIT_BY_SIGNAL, attr.EXIT_CODE, attr.EXIT_SIGNAL)


def nodes_of(nodes_log: str) -> Selection:
    """Select node jobs by their log, not DAGManJobId: a resubmitted DAG takes over an interrupted one's."""
    return Selection(constraint=f"DAGManNodesLog =?= {unparse(nodes_log)}")


def read_history(pool: Pool, files: RunFiles) -> NodesLogState:
    """Read the logs, once the schedd has completed any event that a crash left half written."""
    pool.await_logs()
    return NodesLogState.read(files)


def adopt(pool: Pool, log: NodesLog) -> NodesLogState:
    """Begin a journal for a nodes log that has none, such as one that HTCondor wrote.

    Its cluster ids may be another schedd's. A node whose jobs have not ended, and are not queued here under
    its name and this log, starts over.
    """
    ads = pool.jobs(nodes_of(log.path), (attr.CLUSTER_ID, attr.DAG_NODE_NAME, "TotalSubmitProcs"))
    queued = {(ad.get(attr.DAG_NODE_NAME), ad[attr.CLUSTER_ID]): ad["TotalSubmitProcs"] for ad in ads}
    pool.await_logs()  # After the query, so that a job which has just left the queue has its end in the log.
    events, now = list(LogReader(log.path).read()), pool.now
    notes = [adopted(len(events), now)]
    history = NodesLogState(events, notes)
    for name, (number, jobs, _, _) in list(history.nodes.items()):
        if jobs and jobs.queued:
            size = queued.get((name, jobs.cluster))
            notes.append(submitted(name, number, jobs.cluster, size, now) if size else reset(name, now))
            history.add_note(notes[-1])
    log.replace_notes(notes)
    return history


def reset_unfinished(history: NodesLogState, dag: Dag, keep_failures: bool, now: float) -> list[JobEvent]:
    """Let a new job do the work that an earlier one left. Applies the notes, and gives them for the journal.

    Were removed nodes to count as failed, a FINAL node could end the DAG with 0 and none of that work done.
    """
    notes = [
        reset(name, now) for name, previous in history.nodes.items() if _starts_over(previous, keep_failures)
    ]
    for note in notes:
        history.add_note(note)
    if dag.final and dag.final.name in history.nodes and _can_start_a_node(dag, history):
        notes.append(reset(dag.final.name, now))
        history.add_note(notes[-1])
    return notes


def _can_start_a_node(dag: Dag, history: NodesLogState) -> bool:
    """Whether an ordinary node that has no jobs yet has all its parents satisfied."""
    return any(
        not parents and dag.nodes[name].node_type is NodeType.ORDINARY
        for name, parents in waits(dag, history).items()
    )


def _starts_over(previous: LatestAttempt, keep_failures: bool) -> bool:
    if previous.jobs:
        return not previous.jobs.queued and next(filter(None, previous.jobs.exits.values()), 0) == REMOVED
    return previous.verdict is NodeResult.FAILED and (previous.status == REMOVED or not keep_failures)


def catch_up(history: NodesLogState, pool: Pool, nodes_log: str) -> None:
    """Add what the schedd had committed, but not yet written to the log, when the subscription began."""
    unfinished = {jobs.cluster: jobs for _, jobs, _, _ in history.nodes.values() if jobs and jobs.queued}
    if not unfinished:
        return
    selection = nodes_of(nodes_log)
    selection.ids = [JobId(cluster, WHOLE_CLUSTER) for cluster in unfinished]
    queued = _apply(pool.jobs(selection, _ATTRIBUTES), unfinished, pool.now)
    selection.ids = [
        job for job in selection.ids if queued.get(job.cluster, 0) < unfinished[job.cluster].queued
    ]
    if selection.ids:
        _apply(pool.history(selection, _ATTRIBUTES), unfinished, pool.now)
    for cluster, jobs in unfinished.items():
        if jobs.is_known and cluster not in queued:  # The history has forgotten them, or the pool is another.
            jobs.remove_the_rest()


def _apply(ads: Iterable[ClassAd], clusters: dict[int, NodeJobs], now: float) -> dict[int, int]:
    """Apply the ads' states to their clusters. Returns each cluster's number of unfinished jobs."""
    live: dict[int, int] = {}
    for ad in ads:
        event = _latest_event(ad, now)
        jobs = clusters[event.cluster]
        jobs.apply(event)
        live[event.cluster] = live.get(event.cluster, 0) + (event.proc not in jobs.exits)
    return live


def _latest_event(ad: ClassAd, now: float) -> JobEvent:
    status = ad.integer(attr.JOB_STATUS, now, 0)
    if status == Status.COMPLETED:
        return build.terminated(ad, now)
    if status == Status.REMOVED:
        return build.aborted(ad, now)
    if status == Status.HELD:
        return build.held(ad, now)
    return build.released(ad, now)._replace(code=Code.EXECUTE if status in ACTIVE else Code.JOB_RELEASED)
