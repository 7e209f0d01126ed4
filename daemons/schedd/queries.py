"""Reading the queue and the history. A page ends when it is full or has cost enough."""

from collections.abc import Iterable, Iterator

from ...classads import ClassAd, Expr, spent
from ...config.errors import UserError
from ...protocol import requests as ask
from ...protocol.message import JobId, WireAd
from .job import Cluster, Job
from .queue import JobQueue
from .records import MAX_SERIAL, History, HistoryEntry
from .selector import Selector
from .turn import Turn

PAGE_COST = 500_000
PAGE_JOBS = 10_000
PAGE_WHOLE_ADS = 2_000
"""Each may bring a cluster's ad, with a whole environment, and the page must fit in one message."""
PAGE_VISITS = 100_000
HISTORY_PAGE_VISITS = 5_000
_IDS = ("ClusterId", "ProcId")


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
        for key in self.keys & attrs.keys():
            if type(value := attrs[key]) is Expr:
                return ad.project(ad.reads(self._names).own).to_wire()
            wire[spellings.get(key) or spellings.setdefault(key, ad.spelling(key))] = value
        return wire


class _Page:
    """The selected jobs of one page. Afterwards, `more_after` says where the next begins."""

    def __init__(self, queue: JobQueue, selection: ask.Selection, after: JobId | None, most: int, now: float):
        self.more_after: JobId | None = None
        self._selector = Selector(selection)
        self._jobs = queue.scan(self._selector, after)
        self._most = most
        self._now = now

    def __iter__(self) -> Iterator[Job]:
        selector, now, room, budget = self._selector, self._now, self._most, spent() + PAGE_COST
        for visits, job in enumerate(self._jobs, 1):
            if selector.constraint is None or selector.admits(job.ad, now):
                yield job
                room -= 1
            if room <= 0 or visits >= PAGE_VISITS or (selector.constraint and spent() > budget):
                self.more_after = job.id
                return


class Queries:
    def __init__(self, turn: Turn, queue: JobQueue, history: History) -> None:
        self._turn = turn
        self._queue = queue
        self._history = history

    def jobs(self, request: ask.QueryJobs) -> ask.JobPage:
        room = PAGE_WHOLE_ADS if request.attributes is None else PAGE_JOBS
        now, most = self._turn.now, min(request.limit or room, room)
        page = _Page(self._queue, request.selection, request.after, most, now)
        clusters = _packed((job.ad for job in page), request.attributes, {"ServerTime": int(now)})
        return ask.JobPage(clusters, page.more_after, now)

    def summary(self, request: ask.Summarize, schedd: str) -> ask.SummaryPage:
        now, groups = self._turn.now, dict[object, ask.JobGroup]()
        page = _Page(self._queue, request.selection, request.after, PAGE_VISITS, now)
        current: Cluster | None = None
        for job in page:
            if job.cluster is not current:
                current = job.cluster
                keys = current.ad.reads([*request.attributes, "ClusterId"]).own
            own = () if keys.isdisjoint(job.ad.attrs) else tuple(map(job.ad.attrs.get, keys))
            if (group := groups.get((current, own))) is None:
                ad = job.ad.project(job.ad.reads(keys).own).to_wire()
                group = groups[current, own] = ask.JobGroup(ad, {}, job.id.proc, job.id.proc)
            group.counts[job.status] = group.counts.get(job.status, 0) + 1
            group.last_proc = job.id.proc
        totals = {owner: dict(+counts) for owner, counts in self._queue.totals.items() if counts.total()}
        return ask.SummaryPage(list(groups.values()), page.more_after, now, totals, schedd)

    def history(self, request: ask.QueryHistory) -> ask.HistoryPage:
        if request.after is not None and not 0 <= request.after <= MAX_SERIAL:
            raise UserError(f"{request.after} is not a place in the history.")
        selector, now, budget = Selector(request.selection), self._turn.now, spent() + PAGE_COST
        most, ads, more_after = min(request.limit or PAGE_WHOLE_ADS, PAGE_WHOLE_ADS), [], None
        entries = self._history.entries(selector.named, request.after, request.forwards)
        for visits, (entry, ad) in enumerate(with_ads(entries), 1):
            if selector.names(entry.id, entry.cluster.owner) and selector.admits(ad, now):
                ads.append(ad)
            if len(ads) >= most or visits >= HISTORY_PAGE_VISITS or spent() > budget:
                more_after = entry.serial
                break
        return ask.HistoryPage(_packed(ads, request.attributes, {}), more_after, now)


def _packed(ads: Iterable[ClassAd], names: list[str] | None, extra: WireAd) -> list[ask.ClusterAds]:
    """Jobs' ads as they are sent: what neighbours of one cluster share goes once, with any `extra`."""
    clusters, current = list[ask.ClusterAds](), None
    for ad in ads:
        if ad.parent is not None and ad.parent is not current:
            current = ad.parent
            projection = _Projection(current, names)
            wanted = {key: extra[key] for key in extra if names is None or key.lower() in projection.keys}
            clusters.append(ask.ClusterAds(current["ClusterId"], projection.shared | wanted, []))
        clusters[-1].procs.append(projection.own(ad))
    return clusters


def with_ads(entries: Iterable[HistoryEntry]) -> Iterator[tuple[HistoryEntry, ClassAd]]:
    shared: dict[int, ClassAd] = {}
    for entry in entries:
        if entry.id.cluster not in shared:
            shared[entry.id.cluster] = ClassAd.from_wire(entry.cluster.ad)
        yield entry, ClassAd.from_wire(entry.job.ad, shared[entry.id.cluster])
