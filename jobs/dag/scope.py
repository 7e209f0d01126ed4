"""Name resolution in a DAG file: node names, splices, and the PARENT lines that refer to them."""

from collections.abc import Callable, Iterable
from itertools import islice

from .graph import Dag, DagNode, Edge, Inline, NodeType
from .line import DagError, DagLine, quoted
from .node_commands import NODE_COMMANDS, ORDINARY_ONLY

MAX_NAME_CHARS = 1000
MAX_NAMES_COMPARED = 2000

ALL_NODES = "ALL_NODES"
_RESERVED = frozenset({"PARENT", "CHILD", ALL_NODES})


class Scope:
    """The namespace of one DAG file or splice, with its includes.

    `prefix` is prepended to its nodes' names, and `folder` to their paths. A line with several
    mistakes gives each to `on_error`.
    """

    def __init__(
        self, dag: Dag, prefix: str, folder: str, is_splice: bool, on_error: Callable[[DagError], None]
    ) -> None:
        self.prefix = prefix
        self.folder = folder
        self.is_splice = is_splice
        self.members: dict[str, DagNode | Scope] = {}
        self.descriptions: dict[str, Inline] = {}
        self.first_nodes: list[DagNode] = []
        self.last_nodes: list[DagNode] = []
        self._dag = dag
        self._on_error = on_error
        self._earlier_nodes = len(dag.nodes)

    def new_name(self, line: DagLine) -> str:
        name = line.word("the name")
        problem, hint = f"{name} cannot be a name.", "PARENT, CHILD, ALL_NODES and + are reserved."
        if name.upper() in _RESERVED:
            raise line.error(problem, hint, "Node name is a reserved word")
        if "+" in name:
            self._dag.name_errors.append(line.error(problem, hint, "Node name contains illegal charater"))
        if len(self.prefix) + len(name) > MAX_NAME_CHARS:
            raise line.error(f"with its splices' names, this name has over {MAX_NAME_CHARS:,} characters.")
        if earlier := self._find(name):
            what = f"the node at {earlier.where}" if isinstance(earlier, DagNode) else "a splice"
            kind = "Splice name" if line.keyword == "SPLICE" else "Node"
            raise line.error(
                f"{name} is already the name of {what}.",
                reason=f"{kind} {name} is already defined in the DAG",
            )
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
        sides = {"Parents": names[:middle], "Children": names[middle + 1 :]}
        unknown = {role: [name for name in side if not self._find(name)] for role, side in sides.items()}
        if missing := unknown["Parents"] + unknown["Children"]:
            lists = " ".join(f"{role} [{','.join(side)}]" for role, side in unknown.items() if side)
            raise self._unknown(missing[0], line, f"References to undefined nodes: {lists}")
        parents, children = (
            self._ends(sides["Parents"], line, True),
            self._ends(sides["Children"], line, False),
        )
        return Edge(parents, children, weak, line.where)

    def close(self) -> None:
        """Attach named SUBMIT-DESCRIPTIONs to their nodes, and find the scope's first and last nodes.

        A PARENT line that names a splice connects to those nodes. As in HTCondor, a description also
        applies within the scope's splices, and wins over theirs.
        """
        for node in islice(self._dag.nodes.values(), self._earlier_nodes, None) if self.descriptions else ():
            if (description := self.descriptions.get(node.source)) and not node.is_subdag:
                if node.inline:
                    self._dag.warnings.append(
                        f"{node.where}: {node.name} uses the description at {description.where},"
                        f" which has the name of the one at {node.inline.where}."
                    )
                node.inline = description
        for member in self.members.values():
            if isinstance(member, Scope):
                self.first_nodes += (node for node in member.first_nodes if not node.edges_in)
                self.last_nodes += (node for node in member.last_nodes if not node.edges_out)
                continue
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
                continue
            try:
                nodes.append(self._node(name, line))
            except DagError as error:
                self._on_error(error)
        return nodes

    def _targets(self, name: str, line: DagLine) -> Iterable[DagNode]:
        if name.upper() != ALL_NODES:
            return (self._node(name, line),)
        if line.keyword == "DONE":
            raise line.error("ALL_NODES can not be used with DONE command.", "Name each node.")
        return [
            node
            for node in self.members.values()
            if isinstance(node, DagNode) and node.node_type is NodeType.ORDINARY
        ]

    def _find(self, name: str) -> "DagNode | Scope | None":
        return self.members.get(name) or self._dag.nodes.get(self.prefix + name)

    def _node(self, name: str, line: DagLine) -> DagNode:
        if (node := self._find(name)) is None:
            reason = (
                "References to undefined nodes:"
                if line.keyword == "CATEGORY"
                else "References undefined node"
            )
            raise self._unknown(name, line, f"{reason} {name}")
        if isinstance(node, Scope):
            raise line.error(
                f"{line.keyword} cannot apply to the splice {name}.",
                "Make it a SUBDAG EXTERNAL.",
                f"Cannot be applied to splice {name}",
            )
        if node.node_type is not NodeType.ORDINARY and line.keyword in ORDINARY_ONLY:
            kind, is_edge = node.node_type.value, line.keyword in ("PARENT", "WEAK")
            raise line.error(
                f"{line.keyword} cannot name {name}, which is a {kind} node.",
                reason=f"{kind} node {name} can not have dependencies" if is_edge else "",
            )
        return node

    def _unknown(self, name: str, line: DagLine, reason: str) -> DagError:
        from roost.base.spelling import nearest

        if name.startswith("#"):
            hint = "A comment needs a line of its own."
        else:
            meant = nearest(name, list(self.members)[:MAX_NAMES_COMPARED])
            hint = f"The nearest name is {meant}." if meant else "Declare it with a JOB line."
        return line.error(f"unknown node {quoted(name)}.", hint, reason)
