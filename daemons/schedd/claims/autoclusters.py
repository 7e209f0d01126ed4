"""Jobs that are ready to start, in groups that no expression in the pool can tell apart."""

from collections.abc import Hashable, Iterable
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from roost.classads import ClassAd, Expr
from roost.matching.match import JOB_ATTRIBUTES, submitter_of
from roost.matching.priority import priority_of
from roost.protocol.messages.common import JobId, WireAd

from ..queue.job import Cluster, Job
from ..queue.job_queue import JobQueue

_SCHEDD_ATTRIBUTES = frozenset({"owner", "accountinggroup", "jobprio", "batchqueue", "queuepriority"})


class Autocluster:
    __slots__ = (
        "ad",
        "awaited",
        "claims",
        "heap",
        "id",
        "idle",
        "priority",
        "queue_name",
        "signature",
        "submitter",
    )

    def __init__(
        self, number: int, signature: Hashable, ad: WireAd, submitter: str, priority: int, queue: str
    ):
        self.id = number
        self.signature = signature
        self.ad = ad
        self.submitter = submitter
        self.priority = priority
        self.queue_name = queue
        self.idle = 0
        self.heap: list[JobId] = []
        """Its jobs, oldest first, among ids that have since left it."""
        self.claims = 0
        self.awaited = 0
        """Claims that are matched and have not had their first job."""

    @property
    def wanted(self) -> int:
        """How many more claims it could use."""
        return max(0, self.idle - self.awaited)


class _Basis(NamedTuple):
    """The attributes that matter in one ad, and their values."""

    keys: frozenset[str]
    values: frozenset[tuple[str, type, object]]


class Autoclusters:
    def __init__(self, queue: JobQueue, uid_domain: str) -> None:
        self.by_id: dict[int, Autocluster] = {}
        self.stirred: dict[Autocluster, None] = {}
        """Those whose demand may have changed."""
        self._queue = queue
        self._uid_domain = uid_domain
        self._significant = JOB_ATTRIBUTES | _SCHEDD_ATTRIBUTES
        self._by_signature: dict[Hashable, Autocluster] = {}
        self._bases: dict[Cluster, _Basis] = {}
        self._numbers = count(1)

    def offer(self, job: Job, now: float) -> None:
        basis = self._bases.get(job.cluster) or self._bases.setdefault(
            job.cluster, self._basis(job.cluster.ad)
        )
        own: tuple[tuple[str, type, object], ...] = ()
        if not basis.keys.isdisjoint(job.ad.attrs):
            own = tuple((key, type(value), value) for key, value in job.ad.attrs.items() if key in basis.keys)
            if any(kind is Expr for _, kind, _ in own):
                basis, own = self._basis(job.ad), ()
        signature = (basis.values, own)
        group = self._by_signature.get(signature) or self._form(signature, job, basis.keys, now)
        if group is not job.offer:
            self.withdraw(job)
            job.offer = group
            group.idle += 1
            heappush(group.heap, job.id)
            self.stirred[group] = None

    def withdraw(self, job: Job) -> None:
        if group := job.offer:
            job.offer = None
            group.idle -= 1
            self.stirred[group] = None

    def first(self, group: Autocluster) -> Job | None:
        while group.heap:
            if job := self._member(group, group.heap[0]):
                return job
            heappop(group.heap)
        return None

    def ahead_of(self, job: Job) -> int:
        """Counted from the nearer end, since most who ask have just submitted the job."""
        if not (group := job.offer):
            return 0
        behind = set(filter(job.id.__lt__, group.heap))
        if 2 * len(behind) < len(group.heap):
            return group.idle - 1 - sum(1 for other in behind if self._member(group, other))
        return sum(1 for other in set(filter(job.id.__gt__, group.heap)) if self._member(group, other))

    def heed(self, names: Iterable[str]) -> None:
        """Tell jobs apart by these attributes too."""
        significant = self._significant | {name.lower() for name in names}
        if significant == self._significant:
            return
        self._significant = significant
        self._bases.clear()
        self._by_signature.clear()
        offered = [job for job in self._queue if job.offer]
        for job in offered:
            self.withdraw(job)
        self._queue.review(offered)

    def forget_cluster(self, cluster: Cluster) -> None:
        """Call when the cluster's own ad changes, and when it leaves."""
        self._bases.pop(cluster, None)

    def tidy(self, group: Autocluster) -> None:
        """Call at the end of a step that stirred it."""
        if len(group.heap) > 2 * group.idle + 64:
            group.heap = sorted(
                {member for member in group.heap if self._member(group, member)} if group.idle else ()
            )
        if not (group.idle or group.claims):
            self.by_id.pop(group.id, None)
            if self._by_signature.get(group.signature) is group:
                del self._by_signature[group.signature]

    def _member(self, group: Autocluster, job_id: JobId) -> Job | None:
        job = self._queue.get(job_id)
        return job if job and job.offer is group else None

    def _basis(self, ad: ClassAd) -> _Basis:
        keys = ad.reads(self._significant).own
        if any(isinstance(value := ad.lookup(key), Expr) and _uses_eval(value) for key in keys):
            keys |= {name.lower() for name in ad}
        values = ((key, ad.lookup(key)) for key in keys)
        return _Basis(
            keys, frozenset((key, type(value), value) for key, value in values if value is not None)
        )

    def _form(self, signature: Hashable, job: Job, keys: frozenset[str], now: float) -> Autocluster:
        group = Autocluster(
            next(self._numbers),
            signature,
            job.ad.project(sorted(keys)).to_wire(),
            submitter_of(job.ad, self._uid_domain, now),
            priority_of(job.ad, now),
            job.queue_name,
        )
        self.by_id[group.id] = self._by_signature[signature] = group
        return group


def _uses_eval(expr: Expr) -> bool:
    """Of the functions that hide what they read, only eval() can reach any attribute of the job."""
    return expr.opaque and b"eval(" in expr.wire.lower()
