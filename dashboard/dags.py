"""The state of each node of a DAG, and the dependencies between them.

The DAG's own files have all of that. They are read only for its owner, since an ad can name any file. For
others, the ads of the nodes' jobs tell of the nodes that have been submitted.
"""

from contextlib import suppress
from graphlib import CycleError
from itertools import chain, islice

from msgspec import Struct

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.client.explain.output_files import owns_files
from roost.client.jobs.ids import id_of
from roost.client.pool import Pool, nodes_of_dag
from roost.jobs import attributes as attr
from roost.jobs.dag.graph import Dag, DagNode, NodeType
from roost.jobs.dag.nodes_log import LatestAttempt, NodeJobs, NodeResult, NodesLogState
from roost.jobs.dag.progress import read_run
from roost.jobs.status import FINAL, Status
from roost.protocol.messages.common import JobId
from roost.protocol.messages.requests import Selection

from .dag_layout import Dependency, Drawing, NodeState, draw, most_urgent
from .job_fields import EXIT_READS, state_of

MAX_NODES = 20_000
MAX_JOBS_READ = 50_000

_PARENTS = "DAGParentNodeNames"
_READS = (*EXIT_READS, attr.OWNER, attr.JOB_STATUS, attr.DAG_NODE_NAME, _PARENTS)
_WHEN_OVER = {"waiting": "skipped", "idle": "removed", "running": "removed", "held": "removed"}


class DagView(Struct):
    drawing: Drawing | None
    note: str = ""


def dag_view(pool: Pool, cluster: int) -> DagView | None:
    """The drawing of the DAG that this cluster runs or is a node of. None if there is no such DAG."""
    dagman = _first_job(pool, cluster)
    if "DAG_NodesTotal" not in dagman and (cluster := dagman.integer(attr.DAGMAN_JOB_ID, pool.now, 0)):
        dagman = _first_job(pool, cluster)
    if "DAG_NodesTotal" not in dagman:
        return None
    if dagman.integer("DAG_NodesTotal", pool.now, 0) > MAX_NODES:
        return DagView(None, f"A DAG of more than {MAX_NODES:,} nodes is not drawn.")
    if owns_files(pool, dagman):
        with suppress(UserError):
            dag, log = read_run(dagman, pool.now)
            if log.run == dagman.get("GlobalJobId"):
                is_over = dagman[attr.JOB_STATUS] in FINAL
                return DagView(_from_files(dag, log, _held_clusters(pool, cluster), is_over))
    try:
        return DagView(
            _from_jobs(pool, cluster, dagman[attr.OWNER]),
            "The dashboard cannot read this run's files. So it draws the nodes that have had a job, "
            "by their jobs' results, and no lines to a node with several hundred parents.",
        )
    except CycleError:
        return DagView(None, f"The {_PARENTS} of its jobs form a cycle, so they cannot be drawn.")


def _first_job(pool: Pool, cluster: int) -> ClassAd:
    """The ad of a cluster's first job, or an empty one."""
    first = Selection([JobId(cluster, 0)])
    return next(chain(pool.jobs(first), pool.history(first, limit=1)), ClassAd())


def _held_clusters(pool: Pool, cluster: int) -> set[int]:
    """The clusters of a DAG's held jobs. The nodes log has no event for a job that was submitted on hold."""
    held = Selection(constraint=f"{nodes_of_dag(cluster).constraint} && JobStatus == {Status.HELD:d}")
    return {id_of(job).cluster for job in pool.jobs(held, [], MAX_JOBS_READ)}


def _from_files(dag: Dag, log: NodesLogState, held: set[int], is_over: bool) -> Drawing:
    nodes = {name: node for name, node in dag.nodes.items() if node.node_type is not NodeType.SERVICE}
    states = {name: _logged_state(node, log.nodes.get(name), held) for name, node in nodes.items()}
    for node in _ruled_out([node for name, node in nodes.items() if states[name] == "failed"]):
        if states[node.name] == "waiting":
            states[node.name] = "skipped"
    if is_over:
        states = {name: _WHEN_OVER.get(state, state) for name, state in states.items()}
    dependencies = [
        Dependency([node.name for node in edge.parents], [node.name for node in edge.children])
        for edge in dag.edges
    ]
    if dag.final:
        last = [name for name, node in nodes.items() if not node.edges_out and node is not dag.final]
        dependencies.append(Dependency(last, [dag.final.name]))
    jobs = {name: _job_to_show(each) for name, each in log.latest_jobs().items() if each.is_known}
    return draw({name: NodeState(state, jobs.get(name, "")) for name, state in states.items()}, dependencies)


def _job_to_show(jobs: NodeJobs) -> str:
    failed = (proc for proc, status in jobs.exits.items() if status)
    return str(JobId(jobs.cluster, next(chain(failed, jobs.held, jobs.running), 0)))


def _logged_state(node: DagNode, attempt: LatestAttempt | None, held: set[int]) -> str:
    if node.done or (attempt and attempt.verdict is NodeResult.SUCCEEDED):
        return "done"
    if attempt and attempt.verdict is NodeResult.FAILED:
        return "failed"
    if not (attempt and (jobs := attempt.jobs)):
        return "waiting"
    if jobs.cluster in held:
        return "held"
    # A node whose jobs have all ended and that has no verdict is running its POST script.
    return "running" if jobs.running or not jobs.queued else "idle"


def _ruled_out(failed: list[DagNode]) -> set[DagNode]:
    """The descendants that can never start. A weak dependency is met by a parent that failed."""
    edges = {edge for node in failed for edge in node.edges_out if not edge.weak}
    pending, found = list(edges), set[DagNode]()
    while pending:
        for child in set(pending.pop().children) - found:
            found.add(child)
            pending += set(child.edges_out) - edges
            edges.update(child.edges_out)
    return found


def _from_jobs(pool: Pool, cluster: int, owner: str) -> Drawing:
    # The queue comes first, so that a job which ends meanwhile is still seen in the history.
    jobs = chain(pool.jobs(nodes_of_dag(cluster), _READS), pool.dag_history(cluster, _READS))
    tries: dict[str, dict[int, dict[int, NodeState]]] = {}
    parents: dict[str, str] = {}
    for job in islice((job for job in jobs if job.get(attr.OWNER) == owner), MAX_JOBS_READ):
        name, number = job.string(attr.DAG_NODE_NAME, pool.now, ""), id_of(job)
        state = NodeState(state_of(job, pool.now), str(number))
        tries.setdefault(name, {}).setdefault(number.cluster, {})[number.proc] = state
        parents[name] = job.string(_PARENTS, pool.now, "")
    nodes = {name: most_urgent(clusters[max(clusters)].values()) for name, clusters in tries.items()}
    dependencies = [
        Dependency([parent for parent in names.split(",") if parent in nodes], [name])
        for name, names in parents.items()
        if names
    ]
    return draw(nodes, dependencies)
