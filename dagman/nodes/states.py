"""Each node's state, and what one node's end means for those after it.

Every link is settled once, by the last parent that meets it or the first that cannot, so a whole run costs
as much as the PARENT lines are long.
"""

from collections import Counter
from collections.abc import Iterator
from enum import IntEnum

from roost.jobs.dag.graph import Dag, DagNode, Edge, NodeType
from roost.jobs.dag.nodes_log import NodeJobs
from roost.jobs.dag.rescue import RescueState

NO_PRE_SCRIPT = -1


class NodeStatus(IntEnum):
    """As the node status file numbers and names them."""

    NOT_READY = 0
    READY = 1
    PRERUN = 2
    SUBMITTED = 3
    POSTRUN = 4
    DONE = 5
    ERROR = 6
    FUTILE = 7


class DagStatus(IntEnum):
    """DAG_Status."""

    OK = 0
    ERROR = 1
    NODE_FAILED = 2
    ABORT = 3
    RM = 4
    HALTED = 6


UNDER_WAY = (NodeStatus.PRERUN, NodeStatus.SUBMITTED, NodeStatus.POSTRUN)
OVER = (NodeStatus.DONE, NodeStatus.ERROR)


class NodeProgress:
    """A node in this run. `status` is that of the latest part of its try to end, and `details` tells it."""

    __slots__ = (
        "details",
        "is_given_up",
        "jobs",
        "node",
        "pre_status",
        "refusals",
        "state",
        "status",
        "try_number",
        "unmet",
    )

    def __init__(self, node: DagNode) -> None:
        self.node = node
        self.state = NodeStatus.NOT_READY
        self.unmet = len(node.links_in)
        self.try_number = self.status = self.refusals = 0
        self.pre_status = NO_PRE_SCRIPT
        self.jobs: NodeJobs | None = None
        self.is_given_up = False  # Too many of its jobs have failed, though others are still queued.
        self.details = ""


class NodeStates:
    """`counts` leaves services out."""

    def __init__(self, dag: Dag) -> None:
        self._tasks = {node: NodeProgress(node) for node in dag.nodes.values()}
        self._unmet_parents = {link: len(link.parents) for link in dag.links}
        self.total = dag.size
        self.counts = Counter({NodeStatus.NOT_READY: self.total})
        self.changes = 0
        """Grows with each change of state, so that a report can tell whether it is stale."""

    def __getitem__(self, node: DagNode) -> NodeProgress:
        return self._tasks[node]

    def __iter__(self) -> Iterator[NodeProgress]:
        return iter(self._tasks.values())

    def move(self, task: NodeProgress, state: NodeStatus) -> None:
        if task.node.role is not NodeType.SERVICE:
            self.counts[task.state] -= 1
            self.counts[state] += 1
        task.state = state
        self.changes += 1

    def follow(self, task: NodeProgress) -> list[NodeProgress]:
        """The tasks that this one's end lets start. Those that now never can become futile."""
        freed = []
        for link in task.node.links_out:
            if link not in self._unmet_parents:
                continue
            if task.state is not NodeStatus.DONE and not link.weak:
                self._abandon(link)
                continue
            self._unmet_parents[link] -= 1
            for child in () if self._unmet_parents[link] else map(self._tasks.__getitem__, link.children):
                child.unmet -= 1
                if not child.unmet and child.state is NodeStatus.NOT_READY:
                    freed.append(child)
        return sorted(freed, key=lambda child: child.node.number)

    def _abandon(self, first: Edge) -> None:
        links = [first]
        while links:
            if self._unmet_parents.pop(link := links.pop(), None) is None:
                continue
            for child in map(self._tasks.__getitem__, link.children):
                if child.state is NodeStatus.NOT_READY:
                    self.move(child, NodeStatus.FUTILE)
                    child.details = "Had an ancestor node fail"
                    links += child.node.links_out

    def snapshot(self, reset_retries: bool) -> RescueState:
        snapshot = RescueState(self.total, [], [], {})
        for task in self:
            node, has_failed = task.node, task.state is NodeStatus.ERROR
            if has_failed and node.role is not NodeType.SERVICE:
                snapshot.failed.append(node.name)
            if node.role is not NodeType.ORDINARY:
                continue
            has_served = has_failed and node.links_out and all(link.weak for link in node.links_out)
            if task.state is NodeStatus.DONE or has_served:
                snapshot.done.append(node.name)
            elif node.retries:
                left = node.retries - (0 if reset_retries else task.try_number)
                snapshot.retries[node.name] = left, node.unless_exit
        return snapshot
