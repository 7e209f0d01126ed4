"""A copy of an expression in which some nodes, such as the references to attributes, are replaced."""

from collections.abc import Callable, Mapping
from typing import Any

from . import nodes
from .expr import Expr
from .references import free_references


def with_references(tree: nodes.Node, replace: Callable[[nodes.Reference], nodes.Node]) -> Expr:
    """Copy the tree, calling `replace` for each reference that no enclosing nested ad defines."""
    return with_nodes(tree, {id(reference): replace(reference) for reference in free_references(tree)})


def with_nodes(tree: nodes.Node, replacements: Mapping[int, nodes.Node]) -> Expr:
    """Copy the tree with some nodes replaced. `replacements` is keyed by the id() of each old node."""

    def copy(part: Any) -> Any:
        if id(part) in replacements:
            return replacements[id(part)]
        if isinstance(part, tuple):
            return tuple(map(copy, part))
        if isinstance(part, nodes.Call):
            return nodes.Call(part.name, copy(part.arguments))
        if not getattr(part, "children", None):
            return part
        return type(part)(*(copy(getattr(part, field)) for field in part.__match_args__))

    return Expr(copy(tree))
