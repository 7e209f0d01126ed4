"""Job attributes that record where a requirement or request came from, so advice names the right line."""

from functools import lru_cache

from roost.classads import ClassAd, Expr, nodes

ADDED_BY_POOL = "RequirementsAddedByPool"
"""The clauses of Requirements that APPEND_REQUIREMENTS or a transform added."""

_TINY_MEMORY_MIB = 8
_ABOUT_A_TERABYTE = {"memory": 1_000_000, "disk": 1_000_000_000}


def is_implausible(resource: str, amount: float) -> bool:
    """Whether a request of so many MB of memory or KB of disk suggests that another unit was meant."""
    key = resource.lower()
    is_huge = key in _ABOUT_A_TERABYTE and amount >= _ABOUT_A_TERABYTE[key]
    return is_huge or (key == "memory" and 0 < amount <= _TINY_MEMORY_MIB)


def deliberate_attribute(resource: str) -> str:
    """The attribute that confirms an implausible request: one written with its unit, or set by the pool."""
    return f"DeliberateRequest{resource}"


def may_lack_unit(job: ClassAd, resource: str) -> bool:
    amount = job.get(f"Request{resource}")
    is_deliberate = job.get(deliberate_attribute(resource)) == amount
    return isinstance(amount, int | float) and is_implausible(resource, amount) and not is_deliberate


def note_added_requirements(job: ClassAd, before: object) -> None:
    """Record the clauses that the pool added to Requirements. `before` is the submitted expression."""
    after = job.get("Requirements")
    if after is not None and after != before:
        earlier = job.get(ADDED_BY_POOL)
        if added := _added(Expr.of(before), Expr.of(after), None if earlier is None else Expr.of(earlier)):
            job[ADDED_BY_POOL] = added


@lru_cache(maxsize=64)
def _added(before: Expr, after: Expr, earlier: Expr | None) -> Expr | None:
    own = set(map(Expr, clauses_of(before.node)))
    added = [nodes.Parentheses(clause) for clause in clauses_of(after.node) if Expr(clause) not in own]
    if added and earlier is not None:
        added.append(nodes.Parentheses(earlier.node))
    return Expr(nodes.Logical("&&", tuple(added)) if len(added) > 1 else added[0]) if added else None


def clauses_of(node: nodes.Node) -> list[nodes.Node]:
    """The terms that && joins, however they are bracketed."""
    found, pending = [], [node]
    while pending:
        match nodes.bare(pending.pop()):
            case nodes.Logical("&&", terms):
                pending += reversed(terms)
            case clause:
                found.append(clause)
    return found
