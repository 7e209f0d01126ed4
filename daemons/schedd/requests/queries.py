"""Reading the queue and the history. A page ends when it is full or has cost enough."""

from collections.abc import Iterable, Iterator

from roost.base.errors import UserError
from roost.classads import ClassAd, Expr, spent
from roost.jobs import attributes as attr
from roost.jobs.status import ACTIVE, FactoryMode, Status
from roost.protocol.messages import requests
from roost.protocol.messages.common import JobId, WireAd

from ..queue.job import Cluster, Job
from ..queue.job_queue import JobQueue
from ..step import ScheddStep
from ..storage.history import History
from ..storage.history_prefilter import HistoryPrefilter
from ..storage.records import MAX_SERIAL, HistoryEntry
from .admission import size_of
from .selector import MaySee, Selector

PAGE_COST = 500_000
PAGE_JOBS = 2_000
PAGE_BYTES = 16 << 20
"""Ads may be large, and a page must fit in one message."""
PAGE_VISITS = 100_000
HISTORY_PAGE_VISITS = 5_000
HISTORY_PAGE_SPAN = 100_000
"""How many history entries a page may span, for a search whose prefilter lets few through."""
_IDS = (attr.CLUSTER_ID, attr.PROC_ID)


class _Projection:
    """Some attributes of one cluster's jobs, with all that they read."""

    def __init__(self, shared: ClassAd, names: list[str] | None) -> None:
        self._names = None if names is None else [*names, *_IDS]
        self.keys = frozenset() if self._names is None else shared.reads(self._names).own
        self._spellings: dict[str, str] = {}
        self.shared = (shared if names is None else shared.project(self.keys)).to_wire()

    def own(self, ad: ClassAd) -> WireAd:
        if self._names is None:
            return ad.to_wire()
        wire, attrs, spellings = {}, ad.attrs, self._spellings
        for key in self.keys:
            if (value := attrs.get(key)) is None:
                continue
            if type(value) is Expr:
                return ad.project(ad.reads(self._names).own).to_wire()
            wire[spellings.get(key) or spellings.setdefault(key, ad.spelling(key))] = value
        return wire


class _AdBatch:
    """The ads of one page. What consecutive jobs of a cluster share is sent once, with any `extra`."""

    def __init__(self, names: list[str] | None, limit: int | None, extra: WireAd) -> None:
        self.clusters: list[requests.ClusterAds] = []
        self._names = names
        self._extra = extra
        self._jobs_left = min(limit or PAGE_JOBS, PAGE_JOBS)
        self._bytes_left = PAGE_BYTES
        self._parent: ClassAd | None = None

    def add(self, ad: ClassAd) -> bool:
        """Add a job's ad, and return whether more will fit."""
        if ad.parent is not None and ad.parent is not self._parent:
            self._begin_cluster(ad.parent)
        self.clusters[-1].procs.append(own := self._projection.own(ad))
        self._jobs_left -= 1
        self._bytes_left -= size_of(own)
        return self._jobs_left > 0 and self._bytes_left > 0

    def _begin_cluster(self, parent: ClassAd) -> None:
        self._parent = parent
        self._projection = projection = _Projection(parent, self._names)
        shared = projection.shared | {
            name: value
            for name, value in self._extra.items()
            if self._names is None or name.lower() in projection.keys
        }
        self.clusters.append(requests.ClusterAds(parent[attr.CLUSTER_ID], shared, []))
        self._bytes_left -= size_of(shared)


class _Page:
    """One page's jobs, each with the ad that the caller may see. `more_after` says where the next begins."""

    def __init__(self, jobs: Iterator[Job], selector: Selector, now: float) -> None:
        self.more_after: JobId | None = None
        self.wants_more = True
        """The caller clears this to end the page."""
        self._selector = selector
        self._jobs = jobs
        self._now = now

    def __iter__(self) -> Iterator[tuple[Job, ClassAd]]:
        selector, now, budget = self._selector, self._now, spent() + PAGE_COST
        for visits, job in enumerate(self._jobs, 1):
            ad = selector.view(job.ad, job.cluster.owner)
            if selector.constraint is None or selector.admits(ad, now):
                yield job, ad
            if not self.wants_more or visits >= PAGE_VISITS or (selector.constraint and spent() > budget):
                self.more_after = job.id
                return


class Queries:
    """Answers condor_q and condor_history, a page at a time."""

    def __init__(self, step: ScheddStep, queue: JobQueue, history: History) -> None:
        self._step = step
        self._queue = queue
        self._history = history

    def jobs(self, request: requests.QueryJobs, may_see: MaySee) -> requests.JobPage:
        now = self._step.now
        selector = Selector(request.selection, may_see, request.attributes)
        scan = self._factories if request.factories else self._queue.scan
        page = _Page(scan(selector, request.after), selector, now)
        batch = _AdBatch(request.attributes, request.limit, {"ServerTime": int(now)})
        for _, ad in page:
            page.wants_more = batch.add(ad)
        return requests.JobPage(batch.clusters, page.more_after, now)

    def summary(self, request: requests.Summarize, schedd: str, may_see: MaySee) -> requests.SummaryPage:
        now, groups = self._step.now, dict[object, requests.JobGroup]()
        selector = Selector(request.selection, may_see, request.attributes)
        page = _Page(self._queue.scan(selector, request.after), selector, now)
        current: Cluster | None = None
        bytes_left = PAGE_BYTES
        for job, seen in page:
            if job.cluster is not current:
                current = job.cluster
                keys = current.ad.reads([*request.attributes, attr.CLUSTER_ID]).own
            own = () if keys.isdisjoint(seen.attrs) else tuple(map(seen.attrs.get, keys))
            if (group := groups.get((current, own))) is None:
                ad = seen.project(seen.reads(keys).own).to_wire()
                group = groups[current, own] = requests.JobGroup(ad, {}, job.id.proc, job.id.proc)
                bytes_left -= size_of(ad)
                page.wants_more = bytes_left > 0
            group.counts[job.status] = group.counts.get(job.status, 0) + 1
            group.last_proc = job.id.proc
        totals = {owner: dict(+counts) for owner, counts in self._queue.totals.items() if counts.total()}
        return requests.SummaryPage(list(groups.values()), page.more_after, now, totals, schedd)

    def history(self, request: requests.QueryHistory, may_see: MaySee) -> requests.HistoryPage:
        if request.after is not None and not 0 <= request.after <= MAX_SERIAL:
            raise UserError(f"{request.after} is not a place in the history.")
        selector, now, budget = (
            Selector(request.selection, may_see, request.attributes),
            self._step.now,
            spent() + PAGE_COST,
        )
        batch, wants_more = _AdBatch(request.attributes, request.limit, {}), True
        prefilter = HistoryPrefilter(selector.constraint, now, may_see) if selector.constraint else None
        after = request.after
        if after is None and request.forwards and request.from_cluster > 0:
            after = self._history.serial_before(request.from_cluster)
        entries = self._history.entries(
            selector.named, after, request.forwards, prefilter, request.epoch_types
        )
        for visits, (entry, ad) in enumerate(with_ads(entries), 1):
            if visits == 1:
                first = entry.serial
            owner = entry.cluster.owner
            if selector.names(entry.id, owner) and selector.admits(seen := selector.view(ad, owner), now):
                wants_more = batch.add(seen)
            has_gone_far = visits >= HISTORY_PAGE_VISITS or abs(entry.serial - first) >= HISTORY_PAGE_SPAN
            if not wants_more or has_gone_far or spent() > budget:
                return requests.HistoryPage(batch.clusters, entry.serial, now)
        return requests.HistoryPage(batch.clusters, None, now)

    def _factories(self, selector: Selector, after: JobId | None) -> Iterator[Job]:
        """A stand-in for each named cluster with max_materialize or max_idle, with its factory's state."""
        for cluster, procs in self._queue.named_clusters(selector, after.cluster + 1 if after else 0):
            if procs is None and (factory := cluster.factory) and cluster.is_limited:
                job, counts = cluster.stand_in(), factory.counts
                job.ad.update(
                    {
                        "JobsPresent": len(cluster.jobs),
                        "JobsRunning": sum(counts[status] for status in ACTIVE),
                        "JobsIdle": counts[Status.IDLE],
                        "JobsHeld": counts[Status.HELD],
                        "JobMaterializeNextProcId": factory.record.next_proc,
                        "JobMaterializeNextRow": factory.next_row,
                        "JobMaterializePaused": int(factory.mode),
                    }
                )
                if factory.mode is FactoryMode.HELD:
                    job.ad[attr.JOB_MATERIALIZE_PAUSE_REASON] = factory.record.pause_reason
                yield job


def with_ads(entries: Iterable[HistoryEntry]) -> Iterator[tuple[HistoryEntry, ClassAd]]:
    shared: dict[tuple[int, bool], ClassAd] = {}
    for entry in entries:
        if (key := (entry.id.cluster, entry.inherits)) not in shared:
            shared[key] = ClassAd.from_wire(entry.cluster.ad if entry.inherits else {attr.CLUSTER_ID: key[0]})
        yield entry, ClassAd.from_wire(entry.job.ad, shared[key])
