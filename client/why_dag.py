"""Why a DAG, or one node of it, waits or failed."""

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

from ..classads import ClassAd
from ..config.errors import UserError
from ..jobs.dag.progress import waiting_nodes
from ..jobs.status import Status
from ..matching.explain import Finding, Report
from ..matching.explain.reports import OUTCOME, has_succeeded
from ..matching.explain.wording import counted, listed, nearest
from ..protocol.message import JobId
from ..protocol.requests import Selection
from .ids import id_of

if TYPE_CHECKING:
    from .why import Explainer

NODES_SHOWN = 3
_OUTCOME = ("DAGNodeName", *OUTCOME)
_COUNTS = {"Done": "done", "Failed": "failed", "Queued": "in the queue", "Futile": "never to run"}


def dag_report(explainer: "Explainer", dagman: ClassAd, own: Report) -> Report:
    """`own` is the report on the job that runs the DAG."""
    pool, status, now = explainer.pool, dagman["JobStatus"], explainer.pool.now
    total = dagman.integer("DAG_NodesTotal", now, 0)
    if status not in (Status.RUNNING, Status.COMPLETED) or not total:
        return own
    nodes = _nodes_of(dagman["ClusterId"])
    findings = []
    if dagman.integer("DAG_NodesFailed", now, 0):
        latest = {job.get("DAGNodeName"): job for job in pool.history(nodes, _OUTCOME, forwards=True)}
        failed = (id_of(job) for job in latest.values() if not has_succeeded(job, now))
        findings += _about_nodes(explainer, failed)
        if not findings:
            text = "A node failed in its PRE or POST script, or could not be submitted."
            findings.append(Finding("dag_script", text, fix="The DAG's .dagman.out file says which."))
    if status == Status.RUNNING:
        findings += _about_nodes(explainer, (ids[0] for ids in explainer.kinds(nodes)))
        findings += _waiting(_parents_by_node(dagman, now)) if explainer.may_read_files(dagman) else []
    counts = {word: dagman.integer(f"DAG_Nodes{name}", now, 0) for name, word in _COUNTS.items()}
    counts["not started"] = total - sum(counts.values())
    tally = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count > 0)
    state = "is running" if status == Status.RUNNING else own.status
    headline = f"DAG {dagman['ClusterId']} {state}. Of its {counted(total, 'node')}: {tally}."
    return own._replace(headline=headline, findings=findings)


def node_report(explainer: "Explainer", cluster: int, name: str) -> Report:
    pool = explainer.pool
    dagman = ClassAd.from_wire(pool.explain(JobId(cluster, 0)).ad)
    if "DAG_NodesTotal" not in dagman:
        raise UserError(
            f"Job {cluster}.0 does not run a DAG.", hint=f"For the job itself: roost why {cluster}"
        )
    waiting, nodes = waiting_nodes(dagman, pool.now), _nodes_of(cluster)
    jobs = {job.get("DAGNodeName"): id_of(job) for job in pool.history(nodes, _OUTCOME, forwards=True)}
    jobs |= {job.get("DAGNodeName"): id_of(job) for job in pool.jobs(nodes, _OUTCOME)}
    if name in jobs and not waiting.get(name):
        report = explainer.cluster(jobs[name].cluster)
        return report._replace(headline=f"Node {name}: {report.headline}")
    if name not in waiting:
        meant = nearest(name, map(str, [*waiting, *jobs]))
        raise UserError(
            f"DAG {cluster} has no node {name} that has a job or waits for one.",
            hint=f"Did you mean {meant}?" if meant else "",
        )
    blockers = _first_unfinished(name, waiting)
    findings = _waiting({name: waiting[name]})
    findings += _about_nodes(explainer, (jobs[each] for each in blockers if each in jobs))
    state = "has not been submitted yet" if dagman["JobStatus"] == Status.RUNNING else "was never submitted"
    return Report(name, "waiting", f"Node {name} of DAG {cluster} {state}.", findings)


def _nodes_of(cluster: int) -> Selection:
    return Selection(constraint=f"DAGManJobId == {cluster}")


def _parents_by_node(dagman: ClassAd, now: float) -> dict[str, list[str]]:
    try:
        return waiting_nodes(dagman, now)
    except UserError:  # Another user's DAG, or one on another machine.
        return {}


def _first_unfinished(name: str, waiting: dict[str, list[str]]) -> list[str]:
    """The node's ancestors that do not themselves wait for a parent."""
    found, seen = list(waiting[name]), set(waiting[name])
    for ancestor in found:
        found += [parent for parent in waiting.get(ancestor, ()) if parent not in seen]
        seen.update(waiting.get(ancestor, ()))
    return [ancestor for ancestor in found if not waiting.get(ancestor)]


def _waiting(parents_by_node: dict[str, list[str]]) -> list[Finding]:
    held_back = [(name, parents) for name, parents in parents_by_node.items() if parents]
    findings = [
        Finding(
            "dag_parent", f"Node {name} waits for its parent{'s' * (len(parents) > 1)} {listed(parents)}."
        )
        for name, parents in held_back[:NODES_SHOWN]
    ]
    if more := held_back[NODES_SHOWN:]:
        findings.append(Finding("dag_parent", f"So do {listed(name for name, _ in more)}, for theirs."))
    if ready := [name for name, parents in parents_by_node.items() if not parents]:
        text = (
            f"No parent holds back {listed(ready)}: it is a PRE script, a limit such as -maxjobs, or FINAL."
        )
        findings.append(Finding("dag_throttle", text))
    return findings


def _about_nodes(explainer: "Explainer", jobs: Iterable[JobId]) -> list[Finding]:
    findings = []
    for job in islice(jobs, NODES_SHOWN):
        name = explainer.pool.explain(job).ad.get("DAGNodeName")
        findings += explainer.job(job).about(f"Node {name}, job {job}")
    return findings
