"""Name resolution in a DAG file: node names, splices, and the PARENT lines that refer to them."""

from collections.abc import Iterable

from roost.base.errors import UserError

from .graph import Dag, DagNode, Edge, Inline, NodeType
from .line import DagLine, quoted
from .node_commands import NODE_COMMANDS, ORDINARY_ONLY

MAX_NAME_CHARS = 1000
MAX_NAMES_COMPARED = 2000

ALL_NODES = "ALL_NODES"
_RESERVED = frozenset({"PARENT", "CHILD", ALL_NODES})


class Scope:
    """The namespace of one DAG file or splice, with its includes.

    `prefix` is prepended to its nodes' names, and `folder` to their paths.
    """

    def __init__(self, dag: Dag, prefix: str, folder: str, is_splice: bool) -> None:
        self.prefix = prefix
        self.folder = folder
        self.is_splice = is_splice
        self.members: dict[str, DagNode | Scope] = {}
        self.descriptions: dict[str, Inline] = {}
        self.first_nodes: list[DagNode] = []
        self.last_nodes: list[DagNode] = []
        self._dag = dag

    def new_name(self, line: DagLine) -> str:
        name = line.word("the name")
        if name.upper() in _RESERVED or "+" in name:
            raise line.error(f"{name} cannot be a name.", "PARENT, CHILD, ALL_NODES and + are reserved.")
        if len(self.prefix) + len(name) > MAX_NAME_CHARS:
            raise line.error(f"with its splices' names, this name has over {MAX_NAME_CHARS:,} characters.")
        if (earlier := self.members.get(name)) is not None:
            what = f"the node at {earlier.where}" if isinstance(earlier, DagNode) else "a splice"
            raise line.error(f"{name} is already the name of {what}.")
        return name

    def apply(self, line: DagLine) -> None:
        """Carry out a command about a node or a category. Every name must have been declared."""
        if line.keyword == "MAXJOBS":
            category = self._category(line)
            self._dag.category_limits[category] = line.number("the limit", 0)
        elif line.keyword == "CATEGORY":
            nodes, category = self._targets(line.word("the node"), line), self._category(line)
            for node in nodes:
                node.category = category
        else:
            name, change = NODE_COMMANDS[line.keyword](line)
            for node in self._targets(name, line):
                change(node)
        line.end()

    def edge(self, line: DagLine) -> Edge:
        if weak := line.keyword == "WEAK":
            line.choice("PARENT")
        names = line.words()
        middle = next((index for index, name in enumerate(names) if name.upper() == "CHILD"), 0)
        if not 0 < middle < len(names) - 1:
            raise line.malformed("this needs at least one parent, then CHILD, then at least one child.")
        parents, children = (
            self._ends(names[:middle], line, True),
            self._ends(names[middle + 1 :], line, False),
        )
        return Edge(parents, children, weak, line.where)

    def close(self) -> None:
        """Attach named SUBMIT-DESCRIPTIONs to their nodes, and find the scope's first and last nodes.

        A PARENT line that names a splice connects to those nodes.
        """
        for member in self.members.values():
            if isinstance(member, Scope):
                self.first_nodes += (node for node in member.first_nodes if not node.edges_in)
                self.last_nodes += (node for node in member.last_nodes if not node.edges_out)
                continue
            if member.source in self.descriptions and not member.is_subdag:
                member.inline = self.descriptions[member.source]
            if member.node_type is NodeType.ORDINARY and not member.edges_in:
                self.first_nodes.append(member)
            if member.node_type is NodeType.ORDINARY and not member.edges_out:
                self.last_nodes.append(member)

    def _category(self, line: DagLine) -> str:
        name = line.word("the category")
        return name if name.startswith("+") else self.prefix + name

    def _ends(self, names: list[str], line: DagLine, as_parents: bool) -> list[DagNode]:
        nodes: list[DagNode] = []
        for name in dict.fromkeys(names):
            if isinstance(splice := self.members.get(name), Scope):
                if not splice.first_nodes:
                    raise line.error(f"the splice {name} has no node to begin with.")
                nodes += splice.last_nodes if as_parents else splice.first_nodes
            else:
                nodes.append(self._node(name, line))
        return nodes

    def _targets(self, name: str, line: DagLine) -> Iterable[DagNode]:
        if name.upper() != ALL_NODES:
            return (self._node(name, line),)
        return [
            node
            for node in self.members.values()
            if isinstance(node, DagNode) and node.node_type is NodeType.ORDINARY
        ]

    def _node(self, name: str, line: DagLine) -> DagNode:
        node = self.members.get(name) or self._dag.nodes.get(self.prefix + name)
        if node is None:
            raise self._unknown(name, line)
        if isinstance(node, Scope):
            raise line.error(
                f"{line.keyword} cannot apply to the splice {name}.", "Make it a SUBDAG EXTERNAL."
            )
        if node.node_type is not NodeType.ORDINARY and line.keyword in ORDINARY_ONLY:
            raise line.error(f"{line.keyword} cannot name {name}, which is a {node.node_type.value} node.")
        return node

    def _unknown(self, name: str, line: DagLine) -> UserError:
        from roost.base.spelling import nearest

        if name.startswith("#"):
            hint = "A comment needs a line of its own."
        else:
            meant = nearest(name, list(self.members)[:MAX_NAMES_COMPARED])
            hint = f"The nearest name is {meant}." if meant else "Declare it with a JOB line."
        return line.error(f"unknown node {quoted(name)}.", hint)
