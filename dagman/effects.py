"""The events that DAGMan's core takes and the actions that it returns. Actions are performed in order."""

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
    may_retry: bool = False
    """True if the schedd refused the jobs, so that a retry may succeed."""


class ScriptEnded(NamedTuple):
    node: DagNode
    stage: Stage
    status: int


class Halt(NamedTuple):
    """While it is `on`, jobs and POST scripts finish and nothing else starts."""

    on: bool


class Pause(NamedTuple):
    """While it is `on`, nothing starts and the DAG does not end."""

    on: bool


class Provisioned(NamedTuple):
    """The PROVISIONER node's job has said that the other nodes may start."""


class Throttle(NamedTuple):
    """New values for the throttles of `DagmanSettings`, by field name."""

    values: Mapping[str, Any]


class Removed(NamedTuple):
    """The DAG's own job is being removed."""


Event = (
    Begin
    | JobEvent
    | NodeSubmitted
    | NodeSubmitFailed
    | ScriptEnded
    | Halt
    | Pause
    | Provisioned
    | Throttle
    | Removed
)


class SubmitNode(NamedTuple):
    """Submit a node's jobs.

    Answer with NodeSubmitted or NodeSubmitFailed in the next step, before any event of those jobs.
    """

    node: DagNode
    try_number: int
    dag_status: int
    failed_count: int
    cluster: int | None = None
    """A cluster id under which the attempt may already have been submitted. The schedd accepts it once."""


class RunScript(NamedTuple):
    """Run a script, whose macros are already expanded. Answer with ScriptEnded."""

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
    """Record an attempt's result in the journal, before anything later is submitted."""

    node: DagNode
    try_number: int
    cluster: int
    verdict: NodeResult
    status: int
    decided_by: Stage | None
    """The script that gave the status, or None if the jobs did."""


class JobStateLine(NamedTuple):
    """A line of the job state log, given only if the DAG has one."""

    node: DagNode
    try_number: int
    name: str
    value: str


class DebugLine(NamedTuple):
    """A line for the .dagman.out file."""

    text: str


class EventLine(NamedTuple):
    """The .dagman.out file's line for an event. `time` is None for an event of DAGMan's own."""

    node: DagNode
    name: str
    job: str
    time: float | None = None


class WriteRescue(NamedTuple):
    """Write a save point or, with no `path`, the next rescue file."""

    snapshot: RescueState
    path: str = ""


class Finish(NamedTuple):
    """Exit with this code. It is the last action."""

    exit_code: int


Action = (
    SubmitNode
    | RunScript
    | KillScripts
    | RemoveJobs
    | AttemptEnded
    | JobStateLine
    | DebugLine
    | EventLine
    | WriteRescue
    | Finish
)
