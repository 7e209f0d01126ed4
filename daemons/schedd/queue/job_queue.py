"""The jobs in the queue, and what has changed among them since the last commit.

Whoever changes a job calls `changed`. That has it stored, and has the `Reconciler` work out whether
it is offered to machines, stopped, watched by policy or moved to the history.
"""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from msgspec import structs

from roost.jobs import attributes as attr
from roost.jobs.status import Status
from roost.protocol.deadlines import Deadlines
from roost.protocol.messages.common import JobId

from ...common.transitions import TransitionLog
from ..phases import JOB_TRANSITIONS
from ..requests.selector import Selector
from ..storage.records import Commit, HistoryTransfer
from .factory import Factory
from .job import Account, Cluster, Job


class JobQueue:
    """The clusters and jobs in memory, their counts, and the changes for the next commit."""

    def __init__(self, transitions: TransitionLog) -> None:
        self._transitions = transitions
        self.clusters: dict[int, Cluster] = {}
        self.totals: dict[str, Counter[int]] = {}
        """Job counts by owner and status."""
        self.accounts: dict[tuple[Account, Status], int] = {}
        """Job counts by account and status. No count is zero."""
        self.dormant_totals: Counter[str] = Counter()
        """Dormant jobs by owner. They are in no other count, but take as much memory as the rest."""
        self.locked: set[Cluster] = set()
        """Clusters that a large request is changing. No other request changes them, and no job enters."""
        self.revision = 0
        """Grows whenever the counts change."""
        self.to_reconcile: dict[Job, None] = {}
        self.to_notify: dict[Job, None] = {}
        """The jobs whose status has changed in this step."""
        self.timers = Deadlines[Job]()
        """When to reconcile jobs, on the pool's clock. Reconciling a job sets its next time again."""
        self.timeouts = Deadlines[Job]()
        """As `timers`, on the steady clock."""
        self.pending = Commit()
        """The next commit, to which `take_commit` adds the changed jobs."""
        self._unsaved: dict[Job, None] = {}
        self._unsaved_factories: dict[Cluster, None] = {}
        self._order: list[int] = []

    def __iter__(self) -> Iterator[Job]:
        return (job for cluster in self.clusters.values() for job in cluster.jobs.values())

    @property
    def size(self) -> int:
        return sum(counts.total() for counts in self.totals.values())

    def get(self, job: JobId) -> Job | None:
        cluster = self.clusters.get(job[0])
        return cluster.jobs.get(job[1]) if cluster else None

    def find(self, job: JobId) -> Job | None:
        """As `get`, but the job may be dormant."""
        cluster = self.clusters.get(job.cluster)
        return self.get(job) or (cluster.factory.find(job.proc) if cluster and cluster.factory else None)

    def members(self) -> Iterator[Job]:
        """Iterate over the queued and the dormant jobs."""
        return (job for cluster in self.clusters.values() for job in cluster.members())

    def sizes(self) -> Counter[str]:
        """The queued and dormant jobs, by owner."""
        sizes = self.dormant_totals.copy()
        sizes.update({owner: counts.total() for owner, counts in self.totals.items()})
        return sizes

    def add_cluster(self, cluster: Cluster) -> None:
        self.clusters[cluster.id] = cluster
        insort(self._order, cluster.id)

    def add(self, job: Job) -> None:
        job.cluster.jobs[job.id.proc] = job
        job.update_account()
        self._count(job, 1)
        self.to_reconcile[job] = None

    def add_dormant(self, factory: Factory, jobs: Sequence[Job]) -> None:
        factory.dormant += jobs
        factory.record.varying.update(*(job.ad.attrs for job in jobs))
        self.dormant_totals[jobs[0].cluster.owner] += len(jobs)

    def take_dormant(self, cluster: Cluster, factory: Factory, count: int) -> list[Job]:
        jobs = [factory.dormant.popleft() for _ in range(count)]
        factory.record.next_proc = jobs[-1].id.proc + 1
        self.dormant_totals[cluster.owner] -= count
        self.save_factory(cluster)
        return jobs

    def store(self, jobs: Iterable[Job]) -> None:
        """Store new jobs as they are now."""
        self.pending.jobs += [(job.id, job.record()) for job in jobs]

    def save_factory(self, cluster: Cluster) -> None:
        self._unsaved_factories[cluster] = None

    def changed(self, job: Job) -> None:
        self._unsaved[job] = self.to_reconcile[job] = None

    def recount(self, job: Job) -> None:
        """Update the counts after an edit, which may have changed the job's accounting group."""
        self._count(job, -1)
        job.update_account()
        self._count(job, 1)

    def save(self, jobs: Iterable[Job]) -> None:
        self._unsaved.update(dict.fromkeys(jobs))

    def reconcile(self, jobs: Iterable[Job]) -> None:
        """Have unchanged jobs reconciled, because something that they depend on has changed."""
        self.to_reconcile.update(dict.fromkeys(jobs))

    def reconcile_at(self, moment: float, job: Job) -> None:
        self.timers.set_by(job, moment)

    def reconcile_at_steady(self, moment: float, job: Job) -> None:
        self.timeouts.set_by(job, moment)

    def set_status(self, job: Job, status: Status, now: float) -> None:
        if status is not job.status:
            self._transitions.record(JOB_TRANSITIONS, job.status, status, now, job.id, "job", job.id)
            self._count(job, -1)
            job.ad["LastJobStatus"] = int(job.status)
            job.ad[attr.JOB_STATUS] = int(status)
            job.ad[attr.ENTERED_CURRENT_STATUS] = int(now)
            job.status = status
            self.to_notify[job] = None
            self._count(job, 1)
        self.changed(job)

    def depart(self, job: Job, succeeded: bool) -> None:
        """Move a job from the queue to the history."""
        self.pending.departures.append(HistoryTransfer(job.id, job.cluster.owner, succeeded, job.record()))
        self._unsaved.pop(job, None)
        self.timers.cancel(job)
        self.timeouts.cancel(job)
        self._count(job, -1)
        del job.cluster.jobs[job.id.proc]

    def discard(self, cluster: Cluster, factory: Factory) -> None:
        """Delete from the store the jobs that are still to enter the queue."""
        for job in factory.dormant:
            self._unsaved.pop(job, None)
        self.dormant_totals[cluster.owner] -= len(factory.dormant)
        self.pending.discarded.append(JobId(cluster.id, factory.record.next_proc))
        self.save_factory(cluster)

    def drop_recipe(self, cluster: Cluster) -> None:
        self.pending.discarded.append(JobId(cluster.id, cluster.size))

    def drop_cluster(self, cluster: Cluster) -> None:
        del self.clusters[cluster.id]
        del self._order[bisect_left(self._order, cluster.id)]
        if cluster.factory:
            cluster.factory = None
            self.save_factory(cluster)

    def take_commit(self) -> Commit:
        commit, self.pending = self.pending, Commit()
        commit.jobs += [(job.id, job.record()) for job in self._unsaved]
        commit.factories = [
            (cluster.id, structs.replace(cluster.factory.record) if cluster.factory else None)
            for cluster in self._unsaved_factories
        ]
        self._unsaved, self._unsaved_factories = {}, {}
        return commit

    def named_clusters(self, selector: Selector, first: int = 0) -> Iterator[tuple[Cluster, set[int] | None]]:
        """Clusters in order of id, each with the procs that the selector names, or None for all."""
        numbers = sorted(selector.procs) if selector.procs and not selector.owners else self._order
        for number in islice(numbers, bisect_left(numbers, first), None):
            if cluster := self.clusters.get(number):
                procs = selector.named_procs(number, cluster.owner)
                if procs is None or procs:
                    yield cluster, procs

    def scan(self, selector: Selector, after: JobId | None = None) -> Iterator[Job]:
        """The jobs that the selector names, in order of id. Its constraint is left to the caller."""
        for cluster, procs in self.named_clusters(selector, after.cluster if after else 0):
            first = max(after.proc + 1, 0) if after and after.cluster == cluster.id else 0
            if procs is None and not first:
                yield from cluster.jobs.values()
            else:
                end = cluster.factory.record.next_proc if cluster.factory else cluster.size
                wanted = range(first, end) if procs is None else sorted(p for p in procs if p >= first)
                yield from filter(None, map(cluster.jobs.get, wanted))

    def _count(self, job: Job, change: int) -> None:
        owner = job.cluster.owner
        if (counts := self.totals.get(owner)) is None:
            counts = self.totals[owner] = Counter()
        counts[job.status] += change
        if factory := job.cluster.factory:
            factory.counts[job.status] += change
        key = job.account, job.status
        if count := self.accounts.pop(key, 0) + change:
            self.accounts[key] = count
        self.revision += 1
