"""What the core is told, and what it asks for. The caller carries out actions in order."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from roost.jobs.dag.graph import Node, Script, Stage
from roost.jobs.dag.nodes_log import History, Verdict
from roost.jobs.dag.rescue import Snapshot
from roost.jobs.events import JobEvent


class Begin(NamedTuple):
    """The first event. A fresh run has an empty history."""

    history: History


class Placed(NamedTuple):
    node: Node
    cluster: int
    size: int


class NotPlaced(NamedTuple):
    node: Node
    problem: str
    may_pass: bool = False
    """The schedd refused, and might not next time."""


class ScriptEnded(NamedTuple):
    node: Node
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


Event = Begin | JobEvent | Placed | NotPlaced | ScriptEnded | Halt | Throttle | Removed


class SubmitNode(NamedTuple):
    """Answer with Placed or NotPlaced in the next step, ahead of any event of its jobs."""

    node: Node
    try_number: int
    dag_status: int
    failed_count: int
    cluster: int | None = None
    """An id under which the try may have been submitted already. The schedd takes it only once."""


class RunScript(NamedTuple):
    """Answer with ScriptEnded. The script's macros are filled in."""

    node: Node
    stage: Stage
    script: Script
    try_number: int


class KillScripts(NamedTuple):
    pass


class RemoveJobs(NamedTuple):
    clusters: list[int]
    reason: str


class Concluded(NamedTuple):
    """A try has ended. This goes into the journal before anything later is submitted."""

    node: Node
    try_number: int
    cluster: int
    verdict: Verdict
    status: int
    decided_by: Stage | None
    """None: its jobs."""


class Milestone(NamedTuple):
    """A line of the job state log, given only if the DAG has one."""

    node: Node
    try_number: int
    name: str
    value: str


class Say(NamedTuple):
    text: str


class Save(NamedTuple):
    """Write a save point or, with no `path`, the next rescue file."""

    snapshot: Snapshot
    path: str = ""


class Finish(NamedTuple):
    """The last action."""

    exit_code: int


Action = SubmitNode | RunScript | KillScripts | RemoveJobs | Concluded | Milestone | Say | Save | Finish
