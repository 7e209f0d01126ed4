"""The state of a run as HTCondor shows it: in the DAG's job ad, the node status file, DOT and metrics."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from roost.base.version import HTCONDOR_VERSION
from roost.classads import unparse
from roost.config import Config
from roost.config.settings import dagman as settings
from roost.jobs.dag.graph import NodeType
from roost.jobs.dag.shape import shape_of

from ..core import Dagman
from ..nodes.states import NodeProgress, NodeStatus

MAX_DOT_ARROWS_PER_EDGE = 10_000

# A state's name in the job ad and in the node status file, in the order of `count_table`'s columns.
_COUNTS = {
    NodeStatus.DONE: ("Done", "Done"),
    NodeStatus.PRERUN: ("Prerun", "Pre"),
    NodeStatus.SUBMITTED: ("Queued", "Queued"),
    NodeStatus.POSTRUN: ("Postrun", "Post"),
    NodeStatus.READY: ("Ready", "Ready"),
    NodeStatus.NOT_READY: ("Unready", "Unready"),
    NodeStatus.ERROR: ("Failed", "Failed"),
    NodeStatus.FUTILE: ("Futile", "Futile"),
}
_DOT_STYLES = {
    NodeStatus.PRERUN: ("Pre", "shape=ellipse style=dotted"),
    NodeStatus.SUBMITTED: ("R", "shape=ellipse peripheries=2"),
    NodeStatus.POSTRUN: ("Post", "shape=ellipse style=dotted"),
    NodeStatus.DONE: ("Done", "shape=ellipse style=bold"),
    NodeStatus.ERROR: ("E", "shape=box"),
}


def job_attributes(core: Dagman) -> dict[str, int]:
    jobs = core.attempts.jobs
    return {
        "DAG_Status": int(core.status),
        "DAG_InRecovery": 0,
        "DAG_NodesTotal": core.nodes.total,
        **{f"DAG_Nodes{names[0]}": core.nodes.counts[state] for state, names in _COUNTS.items()},
        "DAG_NodesHoldrun": len(core.attempts.scripts["HOLD"].running),
        "DAG_JobsSubmitted": jobs.submitted,
        "DAG_JobsIdle": jobs.idle - jobs.held,
        "DAG_JobsHeld": jobs.held,
        "DAG_JobsRunning": jobs.running,
        "DAG_JobsCompleted": jobs.succeeded,
    }


def count_table(core: Dagman) -> list[str]:
    """Monitors find this table in the .dagman.out file by its heading, spaces included."""
    return [
        f"DAG status: {int(core.status)} (DAG_STATUS_{core.status.name})",
        f"Of {core.nodes.total} nodes total:",
        " Done     Pre   Queued    Post   Ready   Un-Ready   Failed   Futile",
        "  ===     ===      ===     ===     ===        ===      ===      ===",
        "{:5} {:7} {:8} {:7} {:7} {:10} {:8} {:8}".format(*(core.nodes.counts[state] for state in _COUNTS)),
        f"{core.attempts.jobs.held} job proc(s) currently held",
    ]


def node_status(core: Dagman, paths: Sequence[str], now: float, interval_s: int) -> Iterator[str]:
    is_over = core.exit_code is not None
    yield _ad(
        Type="DagStatus",
        DagFiles=list(paths),
        Timestamp=int(now),
        DagStatus=(NodeStatus.ERROR if core.exit_code else NodeStatus.DONE)
        if is_over
        else NodeStatus.SUBMITTED,
        NodesTotal=core.nodes.total,
        **{f"Nodes{names[1]}": core.nodes.counts[state] for state, names in _COUNTS.items()},
        JobProcsHeld=core.attempts.jobs.held,
        JobProcsIdle=core.attempts.jobs.idle,
    )
    for progress in core.nodes:
        yield _ad(
            Type="NodeStatus",
            Node=progress.node.name,
            NodeStatus=progress.state,
            StatusDetails=_details(progress),
            RetryCount=progress.try_number,
            JobProcsQueued=progress.jobs.queued if progress.jobs else 0,
            JobProcsHeld=len(progress.jobs.held) if progress.jobs else 0,
        )
    yield _ad(Type="StatusEnd", EndTime=int(now), NextUpdate=0 if is_over else int(now) + interval_s)


def _details(progress: NodeProgress) -> str:
    if progress.jobs and progress.state is NodeStatus.SUBMITTED:
        return "not_idle" if progress.jobs.running else "idle"
    return progress.details if progress.state in (NodeStatus.ERROR, NodeStatus.FUTILE) else ""


def _ad(**attributes: str | int | list[str]) -> str:
    return "[\n" + "".join(f"  {name} = {_value(value)}\n" for name, value in attributes.items()) + "]\n"


def _value(value: str | int | list[str]) -> str:
    if isinstance(value, NodeStatus):
        return f'{int(value)}; /* "STATUS_{value.name}" */'
    if isinstance(value, list):
        return "{\n    " + ",\n    ".join(map(unparse, value)) + "\n  };"
    return f"{unparse(value)};"


def dot(core: Dagman, header: str, now: float) -> Iterator[str]:
    yield f'digraph DAG {{\n    label="DAGMan Job status at {time.ctime(now)}";\n\n{header}'
    for progress in core.nodes:
        mark, style = _DOT_STYLES.get(progress.state, ("I", "shape=ellipse"))
        name = progress.node.name
        yield f"    {_dot_name(name)} [{style} label={_dot_name(f'{name} ({mark})')}];\n"
    yield "\n"
    for number, edge in enumerate(core.dag.edges):
        parents, children = (
            [_dot_name(node.name) for node in side] for side in (edge.parents, edge.children)
        )
        sides = [(parents, children)]
        if len(parents) * len(children) > max(MAX_DOT_ARROWS_PER_EDGE, len(parents) + len(children)):
            join = f'"join {number}"'  # No node's name has a space.
            yield f"    {join} [shape=point];\n"
            sides = [(parents, [join]), ([join], children)]
        style = " [style=dashed]" if edge.weak else ""
        yield from (
            f"    {tail} -> {head}{style};\n" for tails, heads in sides for tail in tails for head in heads
        )
    yield "}\n"


def _dot_name(name: str) -> str:
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


def metrics(
    core: Dagman, config: Config, identity: Mapping[str, object], started: float, now: float
) -> dict[str, object]:
    """HTCondor's two versions of this file call nodes "jobs" and "nodes". Readers of either find theirs.

    Only jobs_succeeded and jobs_failed are in both with different meanings, so the version decides those.
    """
    states: dict[str, Counter[NodeStatus]] = {"": Counter(), "dag_": Counter(), "service_": Counter()}
    for progress in core.nodes:
        kind = (
            "service_"
            if progress.node.node_type is NodeType.SERVICE
            else "dag_"
            if progress.node.is_subdag
            else ""
        )
        states[kind][progress.state] += 1
    counts = {}
    for kind, word in (("", "jobs"), ("dag_", "jobs"), *((kind, "nodes") for kind in states)):
        counts[f"{kind}{word}"] = states[kind].total()
        counts[f"{kind}{word}_failed"] = states[kind][NodeStatus.ERROR]
        counts[f"{kind}{word}_succeeded"] = states[kind][NodeStatus.DONE]
    version, jobs = config[settings.DAGMAN_METRICS_FILE_VERSION], core.attempts.jobs
    if version > 1:
        counts |= {"jobs_succeeded": jobs.succeeded, "jobs_failed": jobs.submitted - jobs.succeeded}
    if config[settings.DAGMAN_REPORT_GRAPH_METRICS]:
        shape = shape_of(core.dag)
        counts |= {
            "graph_height": len(shape.widths),
            "graph_width": max(shape.widths, default=0),
            "graph_num_edges": shape.arcs,
            "graph_num_vertices": core.nodes.total + shape.joins,
        }
    everything = sum(states.values(), Counter())
    return {
        "client": "condor_dagman",
        "version": ".".join(map(str, HTCONDOR_VERSION)),
        "type": "metrics",
        "metrics_version": version,
        "start_time": round(started, 3),
        "end_time": round(now, 3),
        "duration": round(now - started, 3),
        "exitcode": core.exit_code,
        **identity,
        "has_final_node": core.dag.final is not None,
        "provisioner_nodes": int(core.dag.provisioner is not None),
        **counts,
        "total_jobs": core.nodes.total,
        "total_jobs_run": core.nodes.counts[NodeStatus.DONE] + core.nodes.counts[NodeStatus.ERROR],
        "total_nodes": everything.total(),
        "total_nodes_run": everything[NodeStatus.DONE] + everything[NodeStatus.ERROR],
        "jobs_submitted": jobs.submitted,
        "DagStatus": int(core.status),
    }
