"""What an expression can read, in a job and in any slot of the pool.

An attribute of one ad may read the other ad, and so on back and forth. For slots, what each attribute reads
is the union over all of them, and it only grows.
"""

from collections.abc import Iterable
from typing import NamedTuple

from roost.classads import ClassAd, Expr, nodes


class References(NamedTuple):
    """The lower-case names of the job and slot attributes that an expression may read."""

    job: frozenset[str] = frozenset()
    slot: frozenset[str] = frozenset()
    volatile: bool = False
    """True if the value may change with no change to either ad, as with time()."""
    opaque: bool = False
    """True if the expression may read any attribute or calls random(), so no two ads can share a result."""

    def covers(self, other: "References") -> bool:
        return self.union(other) == self

    def union(self, other: "References") -> "References":
        return References(
            self.job | other.job,
            self.slot | other.slot,
            self.volatile or other.volatile,
            self.opaque or other.opaque,
        )


def of_names(job: Iterable[str] = (), slot: Iterable[str] = ()) -> References:
    return References(frozenset(map(str.lower, job)), frozenset(map(str.lower, slot)))


def in_job(expr: Expr, job: ClassAd | None) -> References:
    """What an expression reads directly, with a job as MY. With no job: with any job."""
    own, other = set(), set()
    for scope, name in expr.analysis.dependencies:
        if scope != "target":
            own.add(name)
        if scope == "target" or not (scope or (job is not None and job.lookup(name) is not None)):
            other.add(name)
    random = expr.volatile and any(isinstance(n, nodes.Call) and n.key == "random" for n in expr.node.walk())
    return References(frozenset(own), frozenset(other), expr.volatile, expr.opaque or random)


def in_slot(expr: Expr, slot: ClassAd | None) -> References:
    """What an expression reads directly, with a slot as MY. With no slot: with any slot."""
    mirrored = in_job(expr, slot)
    return mirrored._replace(job=mirrored.slot, slot=mirrored.job)
