"""A caller's `Selection`, checked and made ready for scanning."""

from collections.abc import Callable

from roost.base.errors import UserError
from roost.classads import ClassAd, Expr, ParseError, is_true, nodes, parse
from roost.jobs.privacy import PRIVATE_KEYS, public_ad
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId
from roost.protocol.messages.requests import Selection

MAX_ID = 2**31 - 1

MaySee = Callable[[str], bool]
"""From a job's owner to whether the caller may see all of the job."""


class Selector:
    """Tests jobs against a `Selection`: its ids, its owners and its constraint."""

    def __init__(self, selection: Selection, may_see: MaySee, projection: list[str] | None = None) -> None:
        """With a `projection`, the caller promises to read only those attributes of a job's `view`."""
        self._may_see = may_see
        self._projection = projection
        self._keys_read: frozenset[str] | None = None
        self._parent: ClassAd | None = None
        self._public_parent: ClassAd | None = None
        try:
            self.constraint: Expr | None = parse(selection.constraint) if selection.constraint else None
        except ParseError as error:
            raise UserError(f"The constraint is not a ClassAd expression: {error}") from None
        if self.constraint and not (selection.ids or selection.owners):
            clusters = sorted(_only_clusters(self.constraint.node))
            selection = Selection([JobId(cluster, WHOLE_CLUSTER) for cluster in clusters])
        self.named = selection
        """A selection whose ids and owners cover every job that can match. With neither, any job can."""
        self.owners = {owner.partition("@")[0] for owner in selection.owners}
        self.procs: dict[int, set[int]] = {}
        for cluster, proc in selection.ids:
            if not (0 <= cluster <= MAX_ID and WHOLE_CLUSTER <= proc <= MAX_ID):
                raise UserError(f"{cluster}.{proc} is not a job id.")
            self.procs.setdefault(cluster, set()).add(proc)

    def named_procs(self, cluster: int, owner: str) -> set[int] | None:
        """Which of a cluster's jobs the ids and owners name. None: all."""
        if owner in self.owners or not (self.owners or self.procs):
            return None
        procs = self.procs.get(cluster, set())
        return None if WHOLE_CLUSTER in procs else procs

    def names(self, job: JobId, owner: str) -> bool:
        procs = self.named_procs(job.cluster, owner)
        return procs is None or job.proc in procs

    def view(self, ad: ClassAd, owner: str) -> ClassAd:
        """A job's ad as the caller may see it. A scan works out each cluster's part once."""
        if ad.parent is not self._parent:
            self._begin_cluster(ad.parent, owner)
        if self._public_parent is None:
            return ad
        if self._keys_read is not None:  # Most queries read nothing private, and are spared the copy.
            attrs = ad.attrs
            for key in self._keys_read:
                if key in attrs and (key in PRIVATE_KEYS or type(attrs[key]) is Expr):
                    break
            else:
                return ad
        return public_ad(ad, self._public_parent)

    def _begin_cluster(self, parent: ClassAd | None, owner: str) -> None:
        self._parent, self._public_parent, self._keys_read = parent, None, None
        if parent is None or self._may_see(owner):
            return
        self._public_parent = public = public_ad(parent)
        if self._projection is None or (self.constraint and self.constraint.opaque):
            return
        tested = [key for _, key in self.constraint.analysis.dependencies] if self.constraint else []
        reads = parent.reads([*self._projection, *tested])
        if not reads.opaque and all(
            public.lookup(key) == parent.lookup(key) for key in reads.own & PRIVATE_KEYS
        ):
            self._keys_read = reads.own

    def admits(self, ad: ClassAd, now: float) -> bool:
        """Whether the constraint holds. Pass the job's `view`, or the answer would reveal what that hides."""
        return self.constraint is None or is_true(self.constraint.evaluate(ad, None, now))


def _only_clusters(constraint: nodes.Node) -> set[int]:
    """Return the clusters to which a constraint limits itself, if any. Many scripts name jobs so."""
    match constraint:
        case nodes.Parentheses(inner):
            return _only_clusters(inner)
        case nodes.Binary(
            "==" | "=?=", nodes.Reference(key="clusterid", scope="" | "my"), nodes.Literal(number)
        ):
            return {int(number)} if isinstance(number, int) and 0 <= number <= MAX_ID else set()
        case nodes.Logical("&&", terms):
            return next(filter(None, map(_only_clusters, terms)), set())
        case nodes.Logical("||", terms):
            choices = list(map(_only_clusters, terms))
            return set[int]().union(*choices) if all(choices) else set()
    return set()
