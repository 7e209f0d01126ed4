"""Why a DAG, or one node of it, waits or failed."""

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING

from roost.base.errors import UserError
from roost.base.spelling import nearest
from roost.base.wording import counted, listed
from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.arguments import arguments_of
from roost.jobs.dag import control
from roost.jobs.dag.files import RunFiles
from roost.jobs.dag.nodes_log import SUBMIT_FAILED, NodeResult, NodesLogState
from roost.jobs.dag.options import from_arguments
from roost.jobs.dag.progress import waiting_nodes
from roost.jobs.status import Status
from roost.matching.explain import Finding, Report
from roost.matching.explain.reports import OUTCOME, has_succeeded
from roost.protocol.messages.common import JobId

from ..jobs.ids import id_of
from ..pool import Pool, nodes_of_dag

if TYPE_CHECKING:
    from .why import Explainer

NODES_SHOWN = 3
_OUTCOME = (attr.DAG_NODE_NAME, *OUTCOME)
_COUNTS = {"Done": "done", "Failed": "failed", "Queued": "in the queue", "Futile": "never to run"}
_ABORTED, _HALTED = 3, 6
"""Values of DAG_Status."""


def dag_report(explainer: "Explainer", dagman: ClassAd, own: Report) -> Report:
    """Report on a DAG. `own` is the report on its DAGMan job."""
    status, now = dagman[attr.JOB_STATUS], explainer.pool.now
    total = dagman.integer("DAG_NodesTotal", now, 0)
    if status not in (Status.RUNNING, Status.COMPLETED) or not total:
        return own
    nodes = nodes_of_dag(dagman[attr.CLUSTER_ID])
    findings = _failures(explainer, dagman) if dagman.integer("DAG_NodesFailed", now, 0) else []
    findings += (stopped := _stopped(dagman, now))
    if status == Status.RUNNING:
        findings += explainer.on_silent_nodes(nodes)
        findings += _about_nodes(explainer, (ids[0] for ids in explainer.waiting_groups(nodes)))
        if not stopped and explainer.may_read_files(dagman):
            findings += _waiting(_parents_by_node(dagman, now))
    counts = {word: dagman.integer(f"DAG_Nodes{name}", now, 0) for name, word in _COUNTS.items()}
    counts["not started"] = total - sum(counts.values())
    tally = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count > 0)
    state = "is running" if status == Status.RUNNING else own.status
    headline = f"DAG {dagman[attr.CLUSTER_ID]} {state}. Of its {counted(total, 'node')}: {tally}."
    return own._replace(headline=headline, findings=findings)


def node_report(explainer: "Explainer", cluster: int, name: str) -> Report:
    pool = explainer.pool
    dagman = ClassAd.from_wire(pool.explain(JobId(cluster, 0)).ad)
    if "DAG_NodesTotal" not in dagman:
        raise UserError(
            f"Job {cluster}.0 does not run a DAG.", hint=f"For the job itself: roost why {cluster}"
        )
    waiting = waiting_nodes(dagman, pool.now)
    jobs = {job.get(attr.DAG_NODE_NAME): id_of(job) for job in pool.dag_history(cluster, _OUTCOME)}
    jobs |= {job.get(attr.DAG_NODE_NAME): id_of(job) for job in pool.jobs(nodes_of_dag(cluster), _OUTCOME)}
    if name in (statuses := _failed_nodes(dagman, pool.now)):
        failure = _failure(explainer, dagman, name, statuses[name], _latest_jobs(pool, cluster).get(name))
        return Report(name, "failed", f"Node {name} of DAG {cluster} failed.", failure)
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
    findings = _stopped(dagman, pool.now) or _waiting({name: waiting[name]})
    findings += _about_nodes(explainer, (jobs[each] for each in blockers if each in jobs))
    state = (
        "has not been submitted yet" if dagman[attr.JOB_STATUS] == Status.RUNNING else "was never submitted"
    )
    return Report(name, "waiting", f"Node {name} of DAG {cluster} {state}.", findings)


def _stopped(dagman: ClassAd, now: float) -> list[Finding]:
    """Why the DAG starts no more nodes, if it was halted or aborted."""
    dag_status = dagman.integer("DAG_Status", now, 0)
    if dag_status == _ABORTED:
        return [Finding("dag_aborted", "An ABORT-DAG-ON line ended the DAG.")]
    if dag_status != _HALTED:
        return []
    reason = dagman.string(control.REASON, now, "")
    if dagman[attr.JOB_STATUS] != Status.RUNNING:
        fix = "Submit the DAG again, and it goes on from its rescue file."
    elif dagman.get(control.MODE) == control.Mode.HALT:
        fix = f"htcondor dag resume {dagman[attr.CLUSTER_ID]}"
    else:
        fix = "Delete its .halt file."
    return [
        Finding("dag_halted", "The DAG was halted, so it starts no more nodes.", [reason] * bool(reason), fix)
    ]


def _failures(explainer: "Explainer", dagman: ClassAd) -> list[Finding]:
    """Explain the failed nodes.

    The nodes log decides if readable, since scripts can change a job's result.
    """
    pool = explainer.pool
    jobs = _latest_jobs(pool, dagman[attr.CLUSTER_ID])
    statuses = _failed_nodes(dagman, pool.now) if explainer.may_read_files(dagman) else {}
    if statuses:
        shown = islice(statuses.items(), NODES_SHOWN)
        return [
            each
            for name, status in shown
            for each in _failure(explainer, dagman, name, status, jobs.get(name))
        ]
    text = "A node failed in its PRE or POST script, or could not be submitted."
    failed = (id_of(job) for job in jobs.values() if not has_succeeded(job, pool.now))
    return _about_nodes(explainer, failed) or [Finding("dag_script", text, fix="See the .dagman.out file.")]


def _failure(
    explainer: "Explainer", dagman: ClassAd, name: str, status: int, job: ClassAd | None
) -> list[Finding]:
    """Explain one failed node, whose latest job is `job`."""
    now = explainer.pool.now
    if status == SUBMIT_FAILED:
        fix = f"`roost check {from_arguments(arguments_of(dagman, now))[0][0]}` says why."
        return [Finding("dag_submit", f"Node {name} could not be submitted.", fix=fix)]
    if job is not None and not has_succeeded(job, now):
        return _about_nodes(explainer, [id_of(job)])
    text = f"Node {name}: its {'PRE' if job is None else 'POST'} script failed with status {status}."
    return [Finding("dag_script", text, fix=f"What it wrote to stderr is in {dagman.string('Err', now, '')}")]


def _failed_nodes(dagman: ClassAd, now: float) -> dict[str, int]:
    """The exit status of each failed node. Empty if the nodes log is unreadable or is of a later run."""
    try:
        files = RunFiles(*from_arguments(arguments_of(dagman, now)), dagman.string(attr.IWD, now, ""))
        history = NodesLogState.read(files)
    except (OSError, ValueError, UserError):
        return {}
    nodes = history.nodes if history.run == dagman.get("GlobalJobId") else {}
    return {name: past.status for name, past in nodes.items() if past.verdict is NodeResult.FAILED}


def _latest_jobs(pool: Pool, cluster: int) -> dict[object, ClassAd]:
    """For each node, a job of its last try: the first that did not succeed, if any did not."""
    jobs: dict[object, ClassAd] = {}
    for job in pool.dag_history(cluster, _OUTCOME):
        kept = jobs.get(name := job.get(attr.DAG_NODE_NAME))
        if kept is None or kept[attr.CLUSTER_ID] < job[attr.CLUSTER_ID] or has_succeeded(kept, pool.now):
            jobs[name] = job
    return jobs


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
        name = explainer.pool.explain(job).ad.get(attr.DAG_NODE_NAME)
        findings += explainer.job(job).about(f"Node {name}, job {job}")
    return findings
