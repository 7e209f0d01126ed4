"""A DAG as its files describe it. Nothing here changes once it runs.

A PARENT line is one `Edge`, whatever it names, so m parents of n children cost m + n.
"""

from enum import Enum
from typing import Literal, NamedTuple

from roost.config.macros import Location

from .line import DagError

Stage = Literal["PRE", "POST", "HOLD"]


class NodeType(Enum):
    ORDINARY = "JOB"
    FINAL = "FINAL"
    SERVICE = "SERVICE"
    PROVISIONER = "PROVISIONER"


class Script(NamedTuple):
    words: list[str]
    """The program and its arguments, with macros such as $RETURN still in them."""
    defer_status: int | None = None
    defer_s: int = 0
    debug_file: str = ""
    debug_streams: str = ""
    """STDOUT, STDERR or ALL."""
    where: Location = Location("")


class Inline(NamedTuple):
    """A submit description written inside a DAG file."""

    text: str
    where: Location


class Variable(NamedTuple):
    name: str
    value: str
    append: bool | None
    """Whether it is set after the description. None: yes if inline, else by DAGMAN_DEFAULT_APPEND_VARS."""


class Abort(NamedTuple):
    """ABORT-DAG-ON: the node status that aborts the DAG, and the DAG's exit code."""

    status: int
    exit_code: int


class Tolerance(NamedTuple):
    """TOLERANCE: how many of a node's jobs may fail without failing the node."""

    failures: int
    is_percentage: bool = False
    fail_fast: bool | None = None


class DagNode:
    """One node of a DAG, as declared. `name` is prefixed with the names of the splices that contain it.

    `source` is a submit or DAG file in `folder`, unless the description is `inline`. `number` is the node's
    position in the order of declaration. Nodes that become ready together keep that order.
    """

    # Class-level defaults take no memory in a node, and most nodes change few of them.
    node_type = NodeType.ORDINARY
    inline: Inline | None = None
    is_subdag = False
    noop = False
    done = False
    priority = 0
    category = ""
    retries = 0
    unless_exit: int | None = None
    pre_skip: int | None = None
    abort: Abort | None = None
    tolerance: Tolerance | None = None
    save_file = ""

    def __init__(self, number: int, name: str, source: str, folder: str, where: Location) -> None:
        self.number = number
        self.name = name
        self.source = source
        self.folder = folder
        self.where = where
        self.variables: dict[str, Variable] = {}
        self.scripts: dict[Stage, Script] = {}
        self.edges_in: list[Edge] = []
        self.edges_out: list[Edge] = []

    def __repr__(self) -> str:
        return f"<Node {self.name}>"

    def abort_for(self, status: int) -> Abort | None:
        return self.abort if self.abort and self.abort.status == status else None

    def parents(self) -> "list[DagNode]":
        return sorted(
            {parent for edge in self.edges_in for parent in edge.parents}, key=lambda parent: parent.number
        )


class Edge:
    """One PARENT line: each child waits for every parent to succeed or, if `weak`, only to finish."""

    __slots__ = ("children", "parents", "weak", "where")

    def __init__(self, parents: list[DagNode], children: list[DagNode], weak: bool, where: Location) -> None:
        self.parents = parents
        self.children = children
        self.weak = weak
        self.where = where


class DotFile(NamedTuple):
    path: str
    update: bool
    overwrite: bool
    header: str


class StatusFile(NamedTuple):
    path: str
    interval_s: int
    always: bool


class Dag:
    """A parsed DAG: its nodes, its edges, and the settings of its DAG-wide commands."""

    def __init__(self) -> None:
        self.nodes: dict[str, DagNode] = {}
        self.edges: list[Edge] = []
        self.final: DagNode | None = None
        self.provisioner: DagNode | None = None
        self.splice_count = 0
        self.descriptions: list[Inline] = []
        """The SUBMIT-DESCRIPTIONs, used or not."""
        self.category_limits: dict[str, int] = {}
        self.config_file = ""
        self.config_where = Location("")
        self.job_attributes: dict[str, str] = {}
        self.inherited_variables: list[str] = []
        self.environment: dict[str, str] = {}
        self.dot_file: DotFile | None = None
        self.status_file: StatusFile | None = None
        self.jobstate_log = ""
        self.warnings: list[str] = []
        self.name_errors: list[DagError] = []
        """Names with a +. They are judged after parsing, since the DAG's CONFIG file may allow them."""
        self.file_names: dict[str, str] = {}
        """The path of each file that was read, and its name as the DAG gives it."""

    @property
    def size(self) -> int:
        """The number of nodes. As in HTCondor, SERVICE nodes do not count."""
        return sum(node.node_type is not NodeType.SERVICE for node in self.nodes.values())

    def connect(self, edge: Edge) -> None:
        self.edges.append(edge)
        for parent in edge.parents:
            parent.edges_out.append(edge)
        for child in edge.children:
            child.edges_in.append(edge)

    def find_cycle(self) -> list[tuple[DagNode, Edge]]:
        """One cycle, as its nodes with each one's edge to the next. Empty if the DAG has no cycle."""
        stuck = self._never_ready()
        if not stuck:
            return []
        # Each stuck node has a stuck parent, so a walk from parent to parent must come round.
        node, trail = next(iter(stuck)), dict[DagNode, Edge]()
        while True:
            node, edge = next(
                (parent, edge) for edge in node.edges_in for parent in edge.parents if parent in stuck
            )
            if node in trail:
                walked = list(trail)
                later = reversed(walked[walked.index(node) + 1 :])
                return [(node, edge), *((member, trail[member]) for member in later)]
            trail[node] = edge

    def _never_ready(self) -> dict[DagNode, int]:
        unmet_edges = {node: len(node.edges_in) for node in self.nodes.values()}
        unmet_parents = {edge: len(edge.parents) for edge in self.edges}
        ready = [node for node, count in unmet_edges.items() if not count]
        while ready:
            del unmet_edges[node := ready.pop()]
            for edge in node.edges_out:
                unmet_parents[edge] -= 1
                for child in () if unmet_parents[edge] else edge.children:
                    unmet_edges[child] -= 1
                    if not unmet_edges[child]:
                        ready.append(child)
        return unmet_edges
