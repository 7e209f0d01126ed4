"""The low-level client: a method for each daemon request. The API and every tool go through it."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from typing import TYPE_CHECKING, TypeVar

from msgspec import msgpack, structs

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.config import Config, load, pool_paths
from roost.protocol.messages import requests
from roost.protocol.messages.common import Done, JobId, Message, Refusal, WireAd
from roost.protocol.messages.requests import Selection

from .transport.connection import Connection, connect, no_answer_error

if TYPE_CHECKING:
    from roost.jobs.events import JobEvent
    from roost.protocol.messages.grow import SourceList
    from roost.protocol.messages.matchmaking import NodeAds, QueryNodeAds
    from roost.protocol.messages.usage import QueryUsage, QueryUsageOverTime, UsageOverTime, UsagePage

Answer = TypeVar("Answer", bound=Message)
CollectorPage = TypeVar("CollectorPage", bound="requests.Ads | NodeAds")

RESTART_TIMEOUT_S = 20
ANSWER_TIMEOUT_S = 300
MATCH_CHECK_TIMEOUT_S = 1
ALL_JOBS = Selection()


class Refused(UserError):
    """A daemon refused the request, and changed nothing."""


class Pool:
    """A client of a pool's daemons, which connects on first use. It is not thread-safe."""

    def __init__(self, config: Config | None = None, schedd: str | None = None) -> None:
        """With no `config`, the pool that CONDOR_CONFIG selects. `schedd` names one other than its own."""
        self.config = config or load()
        self.schedd = schedd
        self.now = time.time()
        """The pool's time in the latest answer that gave it."""
        self._connections: dict[object, Connection] = {}
        """By daemon, or by the reader of pages who awaits an answer on it."""

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def new_clusters(self, count: int = 1) -> requests.ClustersGranted:
        granted = self.call("schedd", requests.NewClusters(count), requests.ClustersGranted)
        self.now = granted.now
        return granted

    def submit(self, clusters: list[requests.ClusterAds]) -> list[str]:
        """Queue all the jobs or none, and return any warnings once the submit events are in the user logs."""
        return self.call("schedd", requests.Submit(clusters), requests.Submitted).warnings

    def jobs(
        self,
        selection: Selection = ALL_JOBS,
        attributes: Sequence[str] | None = None,
        limit: int | None = None,
    ) -> Iterator[ClassAd]:
        """Queued jobs in order of id, with at least `attributes` and what those read."""
        return self._pages(requests.QueryJobs(selection, _names(attributes), limit), requests.JobPage)

    def factories(
        self,
        selection: Selection = ALL_JOBS,
        attributes: Sequence[str] | None = None,
        limit: int | None = None,
    ) -> Iterator[ClassAd]:
        """An ad for each cluster with max_materialize or max_idle, with the state of its factory."""
        request = requests.QueryJobs(selection, _names(attributes), limit, factories=True)
        for ad in self._pages(request, requests.JobPage):
            del ad["ProcId"]
            yield ad

    def summary(
        self, selection: Selection = ALL_JOBS, attributes: Sequence[str] = ()
    ) -> requests.SummaryPage:
        """Counts by status, far cheaper than the jobs themselves."""
        request = requests.Summarize(selection, list(attributes))
        whole = page = self.call("schedd", request, requests.SummaryPage)
        while page.more_after is not None:
            request.after = page.more_after
            page = self.call("schedd", request, requests.SummaryPage)
            whole.groups += page.groups
        self.now = whole.now
        return whole

    def history(
        self,
        selection: Selection = ALL_JOBS,
        attributes: Sequence[str] | None = None,
        limit: int | None = None,
        forwards: bool = False,
        epoch_types: Sequence[str] = (),
    ) -> Iterator[ClassAd]:
        """Jobs that have left the queue, latest first, or the epoch history's records of `epoch_types`."""
        return self._pages(
            requests.QueryHistory(selection, _names(attributes), limit, forwards, None, list(epoch_types)),
            requests.HistoryPage,
        )

    def dag_history(self, cluster: int, attributes: Sequence[str]) -> Iterator[ClassAd]:
        """The jobs of a DAG's nodes that have left the queue, earliest first. No older history is read."""
        request = requests.QueryHistory(
            nodes_of_dag(cluster), list(attributes), forwards=True, from_cluster=cluster
        )
        return self._pages(request, requests.HistoryPage)

    def usage(self, request: "QueryUsage") -> "UsagePage":
        """One page of the totals of ended jobs."""
        from roost.protocol.messages.usage import UsagePage

        return self.call("schedd", request, UsagePage)

    def usage_over_time(self, request: "QueryUsageOverTime") -> "UsageOverTime":
        """Each user's core and GPU time, in equal steps."""
        from roost.protocol.messages.usage import UsageOverTime

        return self.call("schedd", request, UsageOverTime)

    def act(
        self,
        action: requests.JobAction,
        selection: Selection,
        reason: str = "",
        subcode: int = 0,
        transfer: bool = False,
    ) -> requests.Acted:
        return self.call("schedd", requests.Act(action, selection, reason, subcode, transfer), requests.Acted)

    def edit(
        self, selection: Selection, values: Mapping[str, object], add_priority: int = 0
    ) -> requests.Acted:
        """Set attributes to values or `Expr`s."""
        wire: WireAd = ClassAd(values).to_wire()
        return self.call(
            "schedd", requests.Edit(selection, wire, add_priority), requests.Acted, repeat=not add_priority
        )

    def explain(self, job: JobId) -> requests.Explanation:
        return self.call("schedd", requests.Explain(job), requests.Explanation)

    def attempts(self, cluster: int) -> dict[int, list[requests.Attempt]]:
        return self.call("schedd", requests.QueryAttempts(cluster), requests.Attempts).by_proc

    def peek(self, request: requests.Peek) -> requests.FilePart:
        return self.call("schedd", request, requests.FilePart)

    def queues(self) -> requests.QueueList:
        return self.call("schedd", requests.QueryQueues(), requests.QueueList)

    def pause_queue(self, name: str, paused: bool = True) -> None:
        self.call("schedd", requests.PauseQueue(name, paused), Done)

    def subscribe(self, selection: Selection = ALL_JOBS) -> "Subscription":
        """The events of these jobs from now on."""
        return Subscription(self.connect("schedd"), selection)

    def await_logs(self) -> None:
        """Wait until every committed event is in its user log. A query can show a change a moment earlier."""
        self.call("schedd", requests.AwaitLogs(), Done)

    def ads(
        self,
        my_type: str = "Machine",
        constraint: str = "",
        attributes: Sequence[str] | None = None,
        hosts: Sequence[str] = (),
    ) -> list[ClassAd]:
        """The collector's ads. `constraint` is in the new syntax. `hosts` leaves out nodes of other names."""
        request = requests.QueryAds(my_type, constraint, _names(attributes), list(hosts))
        pages = self._collector_pages(request, requests.Ads)
        return [ClassAd.from_wire(wire) for page in pages for wire in page.ads]

    def slots(self) -> list[ClassAd]:
        """The slots that jobs are matched to, by name. Those of a node share a parent ad, to save memory."""
        from roost.matching.clock import stamp_clock
        from roost.protocol.messages.matchmaking import NodeAds, QueryNodeAds

        slots = {}
        for page in self._collector_pages(QueryNodeAds(), NodeAds):
            for node in page.nodes:
                shared = ClassAd.from_wire(node.shared or {})
                stamp_clock(shared, page.now)
                for name, wire in node.ads.items():
                    slots[name] = ClassAd.from_wire(wire, shared)
                    if "timezone" in slots[name].attrs:
                        stamp_clock(slots[name], page.now)
        return [slots[name] for name in sorted(slots)]

    def unmatchable(self, clusters: list[requests.ClusterAds]) -> list[JobId]:
        """Those of the jobs that no machine could ever run. Empty unless the collector answers at once."""
        try:
            with closing(connect(self.config, "collector", 0)) as connection:
                connection.send(requests.CouldRun(clusters))
                return _read(connection.receive(MATCH_CHECK_TIMEOUT_S), requests.UnmatchableJobs).jobs
        except (OSError, UserError):
            return []

    def drain(self, request: requests.Drain) -> None:
        self.call("collector", request, Done)

    def clock(self) -> requests.ClockReading:
        return self.call("collector", requests.QueryClock(), requests.ClockReading)

    def set_clock(self, to: float | None = None, advance_s: float | None = None) -> requests.ClockReading:
        """With neither argument, go back to the real time. Returns once every daemon follows."""
        return self.call(
            "collector", requests.SetClock(to, advance_s), requests.ClockReading, repeat=not advance_s
        )

    def priorities(self) -> list[ClassAd]:
        answer = self.call("negotiator", requests.QueryPriorities(), requests.Ads)
        self.now = answer.now
        return [ClassAd.from_wire(ad) for ad in answer.ads]

    def set_priority(self, request: requests.SetPriority) -> None:
        self.call("negotiator", request, Done)

    def queue_position(self, schedd: str, request: int) -> requests.QueuePosition:
        return self.call("negotiator", requests.QueryQueuePosition(schedd, request), requests.QueuePosition)

    def sources(self, reconfigure: bool = False) -> "SourceList":
        """The sources of borrowed nodes. With `reconfigure`, the provisioner reads its settings first."""
        from roost.protocol.messages.grow import QuerySources, SourceList

        if not pool_paths.has_provisioner(self.config):
            return SourceList([], {})
        return self.call(pool_paths.PROVISIONER, QuerySources(reconfigure), SourceList)

    def connect(self, daemon: str) -> Connection:
        return connect(self.config, daemon, RESTART_TIMEOUT_S, self.schedd)

    def call(
        self,
        daemon: str,
        request: Message,
        answer: type[Answer],
        repeat: bool = True,
        sent_on: Connection | None = None,
    ) -> Answer:
        """Send a request and return its answer. With `repeat`, send it again if the daemon restarts.

        `sent_on` is a connection that has already carried the request.
        """
        for _ in range(3):
            connection = sent_on or self._connections.pop(daemon, None) or self.connect(daemon)
            sent, sent_on = sent_on is not None, None
            try:
                if not sent:
                    connection.send(request)
                    sent = True
                body = connection.receive(ANSWER_TIMEOUT_S)
            except ConnectionError:
                connection.close()
                if sent and not repeat:
                    raise UserError(
                        f"The {daemon} stopped before it answered.", outcome="The change may have been made."
                    ) from None
            except TimeoutError:
                connection.close()
                break
            except BaseException:
                connection.close()
                raise
            else:
                if self._connections.setdefault(daemon, connection) is not connection:
                    connection.close()
                return _read(body, answer)
        raise no_answer_error(self.config, daemon)

    def _pages(
        self,
        request: requests.QueryJobs | requests.QueryHistory,
        kind: type[requests.JobPage | requests.HistoryPage],
    ) -> Iterator[ClassAd]:
        def following(page: requests.JobPage | requests.HistoryPage) -> Message | None:
            request.limit = request.limit and request.limit - sum(len(each.procs) for each in page.clusters)
            is_last = page.more_after is None or request.limit == 0
            return None if is_last else structs.replace(request, after=page.more_after)

        for page in self._read_ahead("schedd", request, kind, following) if request.limit != 0 else ():
            self.now = page.now
            for cluster in page.clusters:
                shared = ClassAd.from_wire(cluster.shared)
                for proc in cluster.procs:
                    yield ClassAd.from_wire(proc, shared)

    def _collector_pages(
        self, request: "requests.QueryAds | QueryNodeAds", kind: type[CollectorPage]
    ) -> Iterator[CollectorPage]:
        def following(page: CollectorPage) -> Message | None:
            self.now = page.now
            return structs.replace(request, after=page.next_after) if page.next_after else None

        return self._read_ahead("collector", request, kind, following)

    def _read_ahead(
        self, daemon: str, first: Message, kind: type[Answer], following: Callable[[Answer], Message | None]
    ) -> Iterator[Answer]:
        """An answer's pages. The daemon makes each next one while the caller reads the last.

        `following` gives the request for the page after a given one, if there is any.
        """
        request: Message | None = first
        reader = object()
        try:
            while request:
                page = self.call(daemon, request, kind, sent_on=self._connections.pop(reader, None))
                if request := following(page):
                    self._connections[reader] = self._connections.pop(daemon)
                    with suppress(ConnectionError):  # `call` meets the same error, and asks again.
                        self._connections[reader].send(request)
                yield page
        finally:
            if unread := self._connections.pop(reader, None):
                unread.close()


class Subscription:
    """Job events as they happen. After a ConnectionError, some may have been missed: look at the queue."""

    def __init__(self, connection: Connection, selection: Selection) -> None:
        self._connection = connection
        try:
            connection.send(requests.Subscribe(selection))
            _read(connection.receive(ANSWER_TIMEOUT_S), Done)
        except BaseException:
            connection.close()
            raise

    def __enter__(self) -> "Subscription":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def interrupt(self) -> None:
        """From any thread, make `wait` raise ConnectionError."""
        self._connection.interrupt()

    def wait(self, timeout_s: float | None = None) -> "list[JobEvent]":
        """The next events, or none if the time runs out."""
        from roost.jobs.events import JobEvent

        try:
            body = self._connection.receive(timeout_s)
        except TimeoutError:
            return []
        return [JobEvent(*fields) for fields in _read(body, requests.JobEvents).events]


def nodes_of_dag(cluster: int) -> Selection:
    return Selection(constraint=f"DAGManJobId == {cluster}")


def _read(body: bytearray, expected: type[Answer]) -> Answer:
    answer: Answer | Refusal = msgpack.decode(body, type=expected | Refusal)
    if isinstance(answer, Refusal):
        raise Refused(answer.problem, hint=answer.hint)
    return answer


def _names(attributes: Sequence[str] | None) -> list[str] | None:
    return None if attributes is None else list(attributes)
