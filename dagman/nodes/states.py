"""Each node's state, and which children become ready or futile when a node finishes.

Each edge is resolved once, by the last parent that satisfies it or the first that fails it, so the cost of a
whole run is linear in the length of the PARENT lines.
"""

from collections import Counter
from collections.abc import Iterator
from enum import IntEnum

from roost.jobs.dag.graph import Dag, DagNode, Edge, NodeType
from roost.jobs.dag.nodes_log import NodeJobs
from roost.jobs.dag.rescue import RescueState

NO_PRE_SCRIPT = -1


class NodeStatus(IntEnum):
    """A node's state, with the number and name that the node status file uses."""

    NOT_READY = 0
    READY = 1
    PRERUN = 2
    SUBMITTED = 3
    POSTRUN = 4
    DONE = 5
    ERROR = 6
    FUTILE = 7


class DagStatus(IntEnum):
    """The values of the job attribute DAG_Status."""

    OK = 0
    ERROR = 1
    NODE_FAILED = 2
    ABORT = 3
    RM = 4
    HALTED = 6


ACTIVE_STATES = (NodeStatus.PRERUN, NodeStatus.SUBMITTED, NodeStatus.POSTRUN)
FINISHED_STATES = (NodeStatus.DONE, NodeStatus.ERROR)


class NodeProgress:
    """One node's progress in this run.

    `status` is the exit status of the script or jobs that ended last, and `details` describes it.
    """

    __slots__ = (
        "details",
        "has_too_many_failures",
        "jobs",
        "node",
        "pre_status",
        "state",
        "status",
        "submit_failures",
        "try_number",
        "unmet_edges",
    )

    def __init__(self, node: DagNode) -> None:
        self.node = node
        self.state = NodeStatus.NOT_READY
        self.unmet_edges = len(node.edges_in)
        self.try_number = self.status = self.submit_failures = 0
        self.pre_status = NO_PRE_SCRIPT
        self.jobs: NodeJobs | None = None
        self.has_too_many_failures = False  # Set while the attempt's other jobs are still queued.
        self.details = ""


class NodeStates:
    """The progress of every node. `counts` has the number in each state, without SERVICE nodes."""

    def __init__(self, dag: Dag) -> None:
        self._nodes = {node: NodeProgress(node) for node in dag.nodes.values()}
        self._unmet_parents = {edge: len(edge.parents) for edge in dag.edges}
        self.total = dag.size
        self.counts = Counter({NodeStatus.NOT_READY: self.total})
        self.changes = 0
        """Grows with each change of state, so that a report can tell whether it is stale."""

    def __getitem__(self, node: DagNode) -> NodeProgress:
        return self._nodes[node]

    def __iter__(self) -> Iterator[NodeProgress]:
        return iter(self._nodes.values())

    def set_state(self, progress: NodeProgress, state: NodeStatus) -> None:
        if progress.node.node_type is not NodeType.SERVICE:
            self.counts[progress.state] -= 1
            self.counts[state] += 1
        progress.state = state
        self.changes += 1

    def release_children(self, progress: NodeProgress) -> list[NodeProgress]:
        """The children that this finished node makes ready. Those that now can never start become FUTILE."""
        released = []
        for edge in progress.node.edges_out:
            if edge not in self._unmet_parents:
                continue
            if progress.state is not NodeStatus.DONE and not edge.weak:
                self._mark_futile(edge)
                continue
            self._unmet_parents[edge] -= 1
            for child in () if self._unmet_parents[edge] else map(self._nodes.__getitem__, edge.children):
                child.unmet_edges -= 1
                if not child.unmet_edges and child.state is NodeStatus.NOT_READY:
                    released.append(child)
        return sorted(released, key=lambda child: child.node.number)

    def _mark_futile(self, first: Edge) -> None:
        edges = [first]
        while edges:
            if self._unmet_parents.pop(edge := edges.pop(), None) is None:
                continue
            for child in map(self._nodes.__getitem__, edge.children):
                if child.state is NodeStatus.NOT_READY:
                    self.set_state(child, NodeStatus.FUTILE)
                    child.details = "Had an ancestor node fail"
                    edges += child.node.edges_out

    def snapshot(self, reset_retries: bool) -> RescueState:
        snapshot = RescueState(self.total, [], [], {})
        for progress in self:
            node, has_failed = progress.node, progress.state is NodeStatus.ERROR
            if has_failed and node.node_type is not NodeType.SERVICE:
                snapshot.failed.append(node.name)
            if node.node_type is not NodeType.ORDINARY:
                continue
            satisfies_children = has_failed and node.edges_out and all(edge.weak for edge in node.edges_out)
            if progress.state is NodeStatus.DONE or satisfies_children:
                snapshot.done.append(node.name)
            elif node.retries:
                # With DAGMAN_PUT_FAILED_JOBS_ON_HOLD, a node has attempts beyond its retries.
                left = max(node.retries - (0 if reset_retries else progress.try_number), 0)
                snapshot.retries[node.name] = left, node.unless_exit
        return snapshot
