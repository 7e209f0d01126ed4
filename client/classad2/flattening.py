"""Partial evaluation: an expression with all that one ad decides replaced by its value."""

from roost.classads import ClassAd, Expr, nodes
from roost.classads.operators import truth
from roost.classads.rewrite import with_nodes

_OPERATIONS = nodes.Unary | nodes.Binary | nodes.Chain | nodes.Logical | nodes.Conditional


def grouped(node: nodes.Node) -> nodes.Node:
    """The node as an operand. An expression travels as text, so an operation needs parentheses."""
    return nodes.Parentheses(node) if isinstance(node, _OPERATIONS) else node


def flattened(node: nodes.Node, ad: ClassAd, now: float, inside: frozenset[str] = frozenset()) -> nodes.Node:
    """`inside` names the attributes whose definitions are being expanded, which ends a cycle."""
    if isinstance(node, nodes.Reference):
        definition = None if node.scope == "target" or node.key in inside else ad.lookup(node.key)
        if definition is None:
            return node
        return grouped(flattened(Expr.of(definition).node, ad, now, inside | {node.key}))
    if isinstance(node, nodes.Record) or not node.children:
        return node
    parts = {id(child): flattened(child, ad, now, inside) for child in node.children}
    partial = with_nodes(node, parts)
    if not partial.references:
        return partial.simplify(ad, None, now).node
    match partial.node:
        case nodes.Conditional(nodes.Literal(value), then, otherwise) if isinstance(truth(value), bool):
            return then if value else otherwise
        case nodes.Logical(operator, terms):
            return _without_known_terms(operator, terms)
    return partial.node


def _without_known_terms(operator: str, terms: tuple[nodes.Node, ...]) -> nodes.Node:
    deciding = operator == "||"
    rest = [term for term in terms if _truth_of(term) is not (not deciding)]
    if _truth_of(rest[0]) is deciding:
        return nodes.Literal(deciding)
    return rest[0] if len(rest) == 1 else nodes.Logical(operator, tuple(rest))


def _truth_of(node: nodes.Node) -> object:
    return truth(node.value) if isinstance(node, nodes.Literal) else None
