"""A DAG's height and width, counted as HTCondor counts them for condor_dag_checker and the metrics file."""

from collections import Counter
from typing import NamedTuple

from .graph import Dag, NodeType


class Shape(NamedTuple):
    """`widths` has the number of nodes at each depth. `cycle` describes a cycle, if there is one."""

    joins: int
    arcs: int
    widths: list[int]
    cycle: str


def shape_of(dag: Dag, use_joins: bool = True) -> Shape:
    """With `use_joins`, a line of several parents and several children has a join node between them."""
    names = list(dag.nodes)
    children: list[set[int]] = [set() for _ in names]
    for edge in dag.edges:
        heads = {child.number for child in edge.children}
        if use_joins and len(edge.parents) > 1 and len(heads) > 1:
            children.append(heads)
            heads = {len(names)}
            names.append(f"_condor_join_node{len(names) - len(dag.nodes) + 1}")
        for parent in edge.parents:
            children[parent.number] |= heads
    ordinary = [node for node in dag.nodes.values() if node.node_type is NodeType.ORDINARY]
    roots = [node.number for node in ordinary if not node.edges_in]
    depths, loop = _walk(roots, children)
    if loop:
        cycle = " -> ".join(names[number] for number in loop)
    elif unvisited := [node.name for node in ordinary if node.number not in depths]:
        cycle = f"Failed to visit nodes {','.join(unvisited)}" if roots else "No initial nodes discovered"
    else:
        cycle = ""
    widths = [count for _, count in sorted(Counter(depths.values()).items())]
    return Shape(len(names) - len(dag.nodes), sum(map(len, children)), widths, cycle)


def _walk(roots: list[int], children: list[set[int]]) -> tuple[dict[int, int], list[int]]:
    """The depth at which a depth-first walk first meets each node, and the path into a cycle, if any."""
    depths: dict[int, int] = {}
    path: dict[int, None] = {}
    pending = [iter(roots)]
    while pending:
        if (node := next(pending[-1], None)) is None:
            pending.pop()
            if path:
                path.popitem()
        elif node in path:
            return depths, [*path, node]
        elif node not in depths:
            depths[node], path[node] = len(path), None
            pending.append(iter(sorted(children[node])))
    return depths, []
