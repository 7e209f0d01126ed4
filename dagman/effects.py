"""What the core is told, and what it asks for. The caller carries out actions in order."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from roost.jobs.dag.graph import DagNode, Script, Stage
from roost.jobs.dag.nodes_log import NodeResult, NodesLogState
from roost.jobs.dag.rescue import RescueState
from roost.jobs.events import JobEvent


class Begin(NamedTuple):
    """The first event. A fresh run has an empty history."""

    history: NodesLogState


class NodeSubmitted(NamedTuple):
    node: DagNode
    cluster: int
    size: int


class NodeSubmitFailed(NamedTuple):
    node: DagNode
    problem: str
    may_pass: bool = False
    """The schedd refused, and might not next time."""


class ScriptEnded(NamedTuple):
    node: DagNode
    stage: Stage
    status: int


class Halt(NamedTuple):
    """While it is `on`, jobs and POST scripts finish and nothing else starts."""

    on: bool


class Throttle(NamedTuple):
    """New values for fields of `Limits`."""

    values: Mapping[str, Any]


class Removed(NamedTuple):
    """The DAG's own job is being removed."""


Event = Begin | JobEvent | NodeSubmitted | NodeSubmitFailed | ScriptEnded | Halt | Throttle | Removed


class SubmitNode(NamedTuple):
    """Answer with Placed or NodeSubmitFailed in the next step, ahead of any event of its jobs."""

    node: DagNode
    try_number: int
    dag_status: int
    failed_count: int
    cluster: int | None = None
    """An id under which the try may have been submitted already. The schedd takes it only once."""


class RunScript(NamedTuple):
    """Answer with ScriptEnded. The script's macros are filled in."""

    node: DagNode
    stage: Stage
    script: Script
    try_number: int


class KillScripts(NamedTuple):
    pass


class RemoveJobs(NamedTuple):
    clusters: list[int]
    reason: str


class AttemptEnded(NamedTuple):
    """A try has ended. This goes into the journal before anything later is submitted."""

    node: DagNode
    try_number: int
    cluster: int
    verdict: NodeResult
    status: int
    decided_by: Stage | None
    """None: its jobs."""


class JobStateLine(NamedTuple):
    """A line of the job state log, given only if the DAG has one."""

    node: DagNode
    try_number: int
    name: str
    value: str


class DebugLine(NamedTuple):
    text: str


class WriteRescue(NamedTuple):
    """Write a save point or, with no `path`, the next rescue file."""

    snapshot: RescueState
    path: str = ""


class Finish(NamedTuple):
    """The last action."""

    exit_code: int


Action = (
    SubmitNode
    | RunScript
    | KillScripts
    | RemoveJobs
    | AttemptEnded
    | JobStateLine
    | DebugLine
    | WriteRescue
    | Finish
)
