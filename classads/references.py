"""Static analysis of the attributes that an expression reads. In doubt, it reports too many."""

from typing import NamedTuple

from . import nodes
from .nodes import Node
from .values import fold

# Names that stand for a whole ad unless an attribute has that name.
AD_NAMES = frozenset({"my", "self", "target", "other", "parent", "root", "toplevel"})
BUILT_IN_NAMES = AD_NAMES | {"currenttime"}

_VOLATILE = frozenset({"time", "currenttime", "daytime", "timezoneoffset", "random"})
_VOLATILE_WITHOUT_ARGUMENTS = frozenset({"abstime", "formattime"})
_IN_OTHER_ADS = frozenset({"evalineachcontext", "countmatches"})


class Analysis(NamedTuple):
    references: frozenset[tuple[str, str]]
    # The references, and each `x` of `ad.x`: what a nested ad lacks is looked up in the ad around it.
    dependencies: frozenset[tuple[str, str]]
    volatile: bool
    opaque: bool
    reads_any: bool


def analyse(tree: Node) -> Analysis:
    references = {(node.scope, node.key) for node in free_references(tree)}
    selected: set[tuple[str, str]] = set()
    volatile = opaque = reads_any = False
    for node in tree.walk():
        match node:
            case nodes.Reference():
                volatile |= node.key == "currenttime"
                reads_any |= node.key in AD_NAMES
            case nodes.Call(key, arguments):
                volatile |= key in _VOLATILE or (key in _VOLATILE_WITHOUT_ARGUMENTS and not arguments)
                opaque |= key in _IN_OTHER_ADS
                reads_any |= key == "eval"
            case nodes.Select(_, name):
                volatile |= fold(name) == "currenttime"
                reads_any |= fold(name) in AD_NAMES
                selected |= {("my", fold(name)), ("target", fold(name))}
    return Analysis(
        frozenset(references), frozenset(references | selected), volatile, opaque or reads_any, reads_any
    )


def free_references(tree: Node) -> list[nodes.Reference]:
    """The references that no enclosing nested ad defines, in the order of the text."""
    if isinstance(tree, nodes.Reference):
        return [tree]
    if isinstance(tree, nodes.RootReference):
        return [nodes.Reference(tree.name, "MY")]
    found = [reference for child in tree.children for reference in free_references(child)]
    if isinstance(tree, nodes.Record):
        local = {fold(name) for name, _ in tree.fields}
        return [node for node in found if node.prefix or node.key not in local]
    return found
