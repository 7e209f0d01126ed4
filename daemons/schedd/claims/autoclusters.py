"""Autoclusters: the ready jobs, in groups that no expression in the pool can tell apart."""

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
    """Ready jobs with equal significant attributes. The negotiator sees them as one request."""

    __slots__ = (
        "ad",
        "claims",
        "heap",
        "id",
        "idle",
        "pending_claims",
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
        """The ids of its jobs, oldest first. Ids of jobs that have left are removed lazily."""
        self.claims = 0
        self.pending_claims = 0
        """Claims that are matched and have not had their first job."""

    @property
    def wanted(self) -> int:
        """How many more claims the autocluster could use."""
        return max(0, self.idle - self.pending_claims)


class _Basis(NamedTuple):
    """The significant attributes of one ad, with all that they read, and their values."""

    keys: frozenset[str]
    values: frozenset[tuple[str, type, object]]


class Autoclusters:
    """Sorts the jobs that are offered to machines into autoclusters."""

    def __init__(self, queue: JobQueue, uid_domain: str) -> None:
        self.by_id: dict[int, Autocluster] = {}
        self.changed: dict[Autocluster, None] = {}
        """The autoclusters whose demand may have changed in this step."""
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
        autocluster = self._by_signature.get(signature) or self._create(signature, job, basis.keys, now)
        if autocluster is not job.offer:
            self.withdraw(job)
            job.offer = autocluster
            autocluster.idle += 1
            heappush(autocluster.heap, job.id)
            self.changed[autocluster] = None

    def withdraw(self, job: Job) -> None:
        if autocluster := job.offer:
            job.offer = None
            autocluster.idle -= 1
            self.changed[autocluster] = None

    def first(self, autocluster: Autocluster) -> Job | None:
        while autocluster.heap:
            if job := self._member(autocluster, autocluster.heap[0]):
                return job
            heappop(autocluster.heap)
        return None

    def ahead_of(self, job: Job) -> int:
        """Count the jobs ahead in the autocluster, from the nearer end: most who ask have just submitted."""
        if not (autocluster := job.offer):
            return 0
        behind = set(filter(job.id.__lt__, autocluster.heap))
        if 2 * len(behind) < len(autocluster.heap):
            return autocluster.idle - 1 - sum(1 for other in behind if self._member(autocluster, other))
        return sum(
            1 for other in set(filter(job.id.__gt__, autocluster.heap)) if self._member(autocluster, other)
        )

    def add_significant(self, names: Iterable[str]) -> bool:
        """Add significant attributes. If any is new, have the offered jobs sorted again, and return True."""
        significant = self._significant | {name.lower() for name in names}
        if significant == self._significant:
            return False
        self._significant = significant
        self._bases.clear()
        self._by_signature.clear()
        offered = [job for job in self._queue if job.offer]
        for job in offered:
            self.withdraw(job)
        self._queue.reconcile(offered)
        return True

    def forget_cluster(self, cluster: Cluster) -> None:
        """Call when the cluster's own ad changes, and when it leaves."""
        self._bases.pop(cluster, None)

    def on_unmatched(self, reasons: dict[int, str], now: float) -> None:
        """As in HTCondor, only the job that stands for its autocluster is marked."""
        for number, reason in reasons.items():
            if (autocluster := self.by_id.get(number)) and (job := self.first(autocluster)):
                job.ad.update({"LastRejMatchReason": reason, "LastRejMatchTime": int(now)})
                self._queue.changed(job)

    def prune(self, autocluster: Autocluster) -> None:
        """Compact an autocluster's heap, and drop it if unused. Call at the end of a step that changed it."""
        if len(autocluster.heap) > 2 * autocluster.idle + 64:
            # Unlike a set, a dict keeps the heap's order, from which sorting is quick.
            ids = dict.fromkeys(autocluster.heap if autocluster.idle else ())
            autocluster.heap = sorted(member for member in ids if self._member(autocluster, member))
        if not (autocluster.idle or autocluster.claims):
            self.by_id.pop(autocluster.id, None)
            if self._by_signature.get(autocluster.signature) is autocluster:
                del self._by_signature[autocluster.signature]

    def _member(self, autocluster: Autocluster, job_id: JobId) -> Job | None:
        job = self._queue.get(job_id)
        return job if job and job.offer is autocluster else None

    def _basis(self, ad: ClassAd) -> _Basis:
        keys = ad.reads(self._significant).own
        if any(isinstance(value := ad.lookup(key), Expr) and value.reads_any for key in keys):
            keys |= {name.lower() for name in ad}
        values = ((key, ad.lookup(key)) for key in keys)
        return _Basis(
            keys, frozenset((key, type(value), value) for key, value in values if value is not None)
        )

    def _create(self, signature: Hashable, job: Job, keys: frozenset[str], now: float) -> Autocluster:
        autocluster = Autocluster(
            next(self._numbers),
            signature,
            job.ad.project(sorted(keys)).to_wire(),
            submitter_of(job.ad, self._uid_domain, now),
            priority_of(job.ad, now),
            job.queue_name,
        )
        self.by_id[autocluster.id] = self._by_signature[signature] = autocluster
        return autocluster
