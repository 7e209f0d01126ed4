"""`lastError`: why the latest parse failed, or the latest evaluation gave Error."""

from contextvars import ContextVar

from roost.classads import ERROR, ClassAd, Expr, nodes

_COMPARISONS = frozenset({"==", "!=", "<", "<=", ">", ">="})
_latest = ContextVar("latest_classad_error", default="")


def lastError() -> str:
    return _latest.get()


def record(message: str) -> None:
    _latest.set(message)


def cause(node: nodes.Node, my: ClassAd | None, target: ClassAd | None, now: float) -> str:
    """Describe the innermost part of a failing expression that gives Error."""
    values = [Expr(child).evaluate(my, target, now) for child in node.children]
    for child, value in zip(node.children, values, strict=True):
        if value is ERROR:
            return cause(child, my, target, now)
    is_comparison = isinstance(node, nodes.Binary) and node.operator in _COMPARISONS
    if is_comparison and any(isinstance(value, str) for value in values):
        return "strings can only be compared to strings"
    return f"{Expr(node)} evaluates to error"
