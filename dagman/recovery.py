"""Finding out where an earlier DAGMan left off. Subscribe first, so that nothing later is missed."""

from collections.abc import Iterable

from ..classads import ClassAd, unparse
from ..client.pool import Pool
from ..jobs.dag.history import History, NodeJobs
from ..jobs.events import Code, JobEvent, LogReader, build
from ..jobs.status import ACTIVE, Status
from ..protocol.message import WHOLE_CLUSTER, JobId
from ..protocol.requests import Selection

_ATTRIBUTES = ("JobStatus", "ExitBySignal", "ExitCode", "ExitSignal")


def nodes_of(nodes_log: str) -> Selection:
    """Not by DAGManJobId: a DAG that is submitted again takes over the nodes of one that was cut short."""
    return Selection(constraint=f"DAGManNodesLog =?= {unparse(nodes_log)}")


def read_history(pool: Pool, nodes_log: str) -> History:
    """A crash may have left half an event. The schedd must finish it before DAGMan appends anything."""
    pool.await_logs()
    return History(LogReader(nodes_log).read())


def catch_up(history: History, pool: Pool, nodes_log: str) -> None:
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
    """Gives how many of each cluster's ads were of jobs that have not ended."""
    live: dict[int, int] = {}
    for ad in ads:
        event = _latest_event(ad, now)
        jobs = clusters[event.cluster]
        jobs.apply(event)
        live[event.cluster] = live.get(event.cluster, 0) + (event.proc not in jobs.exits)
    return live


def _latest_event(ad: ClassAd, now: float) -> JobEvent:
    status = ad.integer("JobStatus", now, 0)
    if status == Status.COMPLETED:
        return build.terminated(ad, now)
    if status == Status.REMOVED:
        return build.aborted(ad, now)
    if status == Status.HELD:
        return build.held(ad, now)
    return build.released(ad, now)._replace(code=Code.EXECUTE if status in ACTIVE else Code.JOB_RELEASED)
