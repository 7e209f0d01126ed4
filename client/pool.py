"""One method for each thing that a pool can be asked. The API and every tool go through it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, TypeVar

from msgspec import msgpack, structs

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.config import Config, load
from roost.protocol.messages import requests as ask
from roost.protocol.messages.common import Done, JobId, Message, Refusal, WireAd
from roost.protocol.messages.requests import Selection

from .transport.connection import Connection, connect, silent

if TYPE_CHECKING:
    from roost.jobs.events import JobEvent

Answer = TypeVar("Answer", bound=Message)

RESTART_TIMEOUT_S = 20
ANSWER_TIMEOUT_S = 300
ADVICE_TIMEOUT_S = 1
ALL_JOBS = Selection()


class Refused(UserError):
    """The pool answered no, and changed nothing."""


class Pool:
    """A pool's daemons, connected to on first use. Use one from one thread at a time."""

    def __init__(self, config: Config | None = None, schedd: str | None = None) -> None:
        """With no `config`, the pool that CONDOR_CONFIG selects. `schedd` names one other than its own."""
        self.config = config or load()
        self.schedd = schedd
        self.now = time.time()
        """The pool's time in the latest answer that gave it."""
        self._connections: dict[str, Connection] = {}

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._connections:
            self._connections.popitem()[1].close()

    def new_clusters(self, count: int = 1) -> ask.ClustersGranted:
        granted = self.call("schedd", ask.NewClusters(count), ask.ClustersGranted)
        self.now = granted.now
        return granted

    def submit(self, clusters: list[ask.ClusterAds]) -> list[str]:
        """Queue all of the jobs or none, and return any warnings. Their submit events are in their logs."""
        return self.call("schedd", ask.Submit(clusters), ask.Submitted).warnings

    def jobs(
        self,
        selection: Selection = ALL_JOBS,
        attributes: Sequence[str] | None = None,
        limit: int | None = None,
    ) -> Iterator[ClassAd]:
        """Queued jobs in order of id, with at least `attributes` and what those read."""
        return self._pages(ask.QueryJobs(selection, _names(attributes), limit), ask.JobPage)

    def summary(self, selection: Selection = ALL_JOBS, attributes: Sequence[str] = ()) -> ask.SummaryPage:
        """Counts by status, far cheaper than the jobs themselves."""
        request = ask.Summarize(selection, list(attributes))
        whole = page = self.call("schedd", request, ask.SummaryPage)
        while page.more_after is not None:
            request.after = page.more_after
            page = self.call("schedd", request, ask.SummaryPage)
            whole.groups += page.groups
        self.now = whole.now
        return whole

    def history(
        self,
        selection: Selection = ALL_JOBS,
        attributes: Sequence[str] | None = None,
        limit: int | None = None,
        forwards: bool = False,
    ) -> Iterator[ClassAd]:
        """Jobs that have left the queue, latest first."""
        return self._pages(ask.QueryHistory(selection, _names(attributes), limit, forwards), ask.HistoryPage)

    def act(
        self, action: ask.JobAction, selection: Selection, reason: str = "", subcode: int = 0
    ) -> ask.Acted:
        return self.call("schedd", ask.Act(action, selection, reason, subcode), ask.Acted)

    def edit(self, selection: Selection, values: Mapping[str, object], add_priority: int = 0) -> ask.Acted:
        """Set attributes to values or `Expr`s."""
        wire: WireAd = ClassAd(values).to_wire()
        return self.call(
            "schedd", ask.Edit(selection, wire, add_priority), ask.Acted, repeat=not add_priority
        )

    def explain(self, job: JobId) -> ask.Explanation:
        return self.call("schedd", ask.Explain(job), ask.Explanation)

    def attempts(self, cluster: int) -> dict[int, list[ask.Attempt]]:
        return self.call("schedd", ask.QueryAttempts(cluster), ask.Attempts).by_proc

    def peek(self, request: ask.Peek) -> ask.FilePart:
        return self.call("schedd", request, ask.FilePart)

    def queues(self) -> ask.QueueList:
        return self.call("schedd", ask.QueryQueues(), ask.QueueList)

    def pause_queue(self, name: str, paused: bool = True) -> None:
        self.call("schedd", ask.PauseQueue(name, paused), Done)

    def subscribe(self, selection: Selection = ALL_JOBS) -> "Subscription":
        """The events of these jobs from now on."""
        return Subscription(self.connect("schedd"), selection)

    def await_logs(self) -> None:
        """A query can show a change a moment before its event is in the job's log. This waits that out."""
        self.call("schedd", ask.AwaitLogs(), Done)

    def ads(
        self, my_type: str = "Machine", constraint: str = "", attributes: Sequence[str] | None = None
    ) -> list[ClassAd]:
        """The collector's ads. `constraint` is in the new syntax."""
        return self._ads("collector", ask.QueryAds(my_type, constraint, _names(attributes)))

    def hopeless(self, clusters: list[ask.ClusterAds]) -> list[JobId]:
        """Those of the jobs that no machine could ever take. None, unless the collector answers at once."""
        try:
            with closing(connect(self.config, "collector", 0)) as connection:
                connection.send(ask.CouldRun(clusters))
                return _read(connection.receive(ADVICE_TIMEOUT_S), ask.UnmatchableJobs).jobs
        except (OSError, UserError):
            return []

    def drain(self, request: ask.Drain) -> None:
        self.call("collector", request, Done)

    def clock(self) -> ask.ClockReading:
        return self.call("collector", ask.QueryClock(), ask.ClockReading)

    def set_clock(self, to: float | None = None, advance_s: float | None = None) -> ask.ClockReading:
        """With neither argument, go back to the real time. Returns once every daemon follows."""
        return self.call("collector", ask.SetClock(to, advance_s), ask.ClockReading, repeat=not advance_s)

    def priorities(self) -> list[ClassAd]:
        return self._ads("negotiator", ask.QueryPriorities())

    def set_priority(self, request: ask.SetPriority) -> None:
        self.call("negotiator", request, Done)

    def standing(self, schedd: str, request: int) -> ask.QueuePosition:
        return self.call("negotiator", ask.QueryQueuePosition(schedd, request), ask.QueuePosition)

    def connect(self, daemon: str) -> Connection:
        return connect(self.config, daemon, RESTART_TIMEOUT_S, self.schedd)

    def call(self, daemon: str, request: Message, answer: type[Answer], repeat: bool = True) -> Answer:
        """One request and its answer. If the daemon restarts meanwhile, ask again where that is harmless."""
        for _ in range(3):
            fresh = daemon not in self._connections
            connection = self.connect(daemon) if fresh else self._connections.pop(daemon)
            sent = False
            try:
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
                self._connections[daemon] = connection
                return _read(body, answer)
        raise silent(self.config, daemon)

    def _pages(
        self, request: ask.QueryJobs | ask.QueryHistory, kind: type[ask.JobPage | ask.HistoryPage]
    ) -> Iterator[ClassAd]:
        while request.limit != 0:
            page: ask.JobPage | ask.HistoryPage = self.call("schedd", request, kind)
            self.now = page.now
            for cluster in page.clusters:
                shared = ClassAd.from_wire(cluster.shared)
                yield from (ClassAd.from_wire(proc, shared) for proc in cluster.procs)
                if request.limit:
                    request.limit -= len(cluster.procs)
            if page.more_after is None:
                return
            request = structs.replace(request, after=page.more_after)

    def _ads(self, daemon: str, request: Message) -> list[ClassAd]:
        answer = self.call(daemon, request, ask.Ads)
        self.now = answer.now
        return [ClassAd.from_wire(ad) for ad in answer.ads]


class Subscription:
    """Job events as they happen. After a ConnectionError, some may have been missed: look at the queue."""

    def __init__(self, connection: Connection, selection: Selection) -> None:
        self._connection = connection
        try:
            connection.send(ask.Subscribe(selection))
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
        return [JobEvent(*fields) for fields in _read(body, ask.JobEvents).events]


def _read(body: bytearray, expected: type[Answer]) -> Answer:
    answer: Answer | Refusal = msgpack.decode(body, type=expected | Refusal)
    if isinstance(answer, Refusal):
        raise Refused(answer.problem, hint=answer.hint)
    return answer


def _names(attributes: Sequence[str] | None) -> list[str] | None:
    return None if attributes is None else list(attributes)
