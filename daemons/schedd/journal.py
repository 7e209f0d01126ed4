"""Job events on their way to users' logs and to subscribers.

An event is committed with the change that it tells of, and forgotten only once it is in its log. After a
crash the committed ones are written again unless the log has them, so each appears exactly once.
"""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Concatenate, ParamSpec

from ...classads import ClassAd, spent
from ...config.text import split_list
from ...jobs.events import Code, JobEvent, build, format_event
from ...jobs.events.writer import format_for_each
from ...protocol.addresses import Address
from ...protocol.core import NEVER, Hangup, Send
from ...protocol.message import Message
from ...protocol.requests import JobEvents
from .arrears import Arrears
from .effects import LogsWritten, WriteLogs
from .job import Job
from .records import Commit, LogBatch
from .selector import Selector
from .turn import Turn

Details = ParamSpec("Details")

FORGET_DELAY_S = 0.5
"""How long the news that a batch is written may wait for another commit to ride on."""
MAX_SUBSCRIPTION_COST = 2000

_SETS_APART = frozenset(
    {"userlog", "dagmannodeslog", "dagmannodesmask", "iwd", "jobadinformationattrs"}
    | {"submiteventnotes", "submiteventusernotes", "dagnodename"}
)
"""A job that has one of these in its own ad may not log what its cluster's other jobs do."""


@dataclass(slots=True)
class _Batch:
    events: dict[str, list[str]] = field(default_factory=dict)
    jobs: dict[Job, None] = field(default_factory=dict)
    news: dict[Address, JobEvents] = field(default_factory=dict)
    answers: list[Send] = field(default_factory=list)


def logs_of(job: Job) -> tuple[str, ...]:
    lookup = job.ad.lookup
    return _log_paths(lookup("iwd"), lookup("userlog"), lookup("dagmannodeslog"))


def _logs_taking(job: Job, code: int) -> tuple[str, ...]:
    """A DAG's nodes log takes only the events that DAGManNodesMask lists, if it lists any."""
    lookup = job.ad.lookup
    if isinstance(mask := lookup("dagmannodesmask"), str) and mask and str(int(code)) not in split_list(mask):
        return _log_paths(lookup("iwd"), lookup("userlog"))
    return logs_of(job)


@lru_cache(maxsize=16)
def _log_paths(iwd: object, *names: object) -> tuple[str, ...]:
    folder = iwd if isinstance(iwd, str) else ""
    paths = (os.path.join(folder, name) for name in names if name and isinstance(name, str))
    return tuple(path for path in dict.fromkeys(paths) if path != os.devnull)


class Journal:
    def __init__(self, turn: Turn, unwritten: list[LogBatch]) -> None:
        self.subscribers: dict[Address, Selector] = {}
        self._turn = turn
        self._open = defaultdict[str, _Batch](_Batch)
        self._writing: dict[str, dict[int, _Batch]] = {}
        self._written: list[int] = []
        self._forget_at = NEVER
        self._arrears = Arrears()
        self._last_number = unwritten[-1].number if unwritten else 0
        for batch in unwritten:
            self._writing.setdefault(batch.owner, {})[batch.number] = _Batch(batch.events)
            turn.do(WriteLogs(batch.number, batch.owner, batch.events, recovering=True))

    @property
    def wake_at(self) -> float:
        return min(self._forget_at, self._arrears.wake_at)

    def record(
        self,
        job: Job,
        make: Callable[Concatenate[ClassAd, float, Details], JobEvent],
        *args: Details.args,
        **kwargs: Details.kwargs,
    ) -> None:
        """Make an event from the job as it stands, unless nobody would see it."""
        paths = logs_of(job)
        listeners = self._listeners(job) if self.subscribers else ()
        if not (paths or listeners):
            return
        event = make(job.ad, self._turn.now, *args, **kwargs)
        batch = self._open[job.cluster.owner]
        for peer in listeners:
            batch.news.setdefault(peer, JobEvents([])).events.append(event)
        if paths:
            texts, information = [format_event(event)], []
            if isinstance(names := job.ad.lookup("jobadinformationattrs"), str) and split_list(names):
                information.append(format_event(build.ad_information(job.ad, event, split_list(names))))
            for path in _logs_taking(job, event.code):
                batch.events.setdefault(path, []).extend(texts)
            for path in _logs_taking(job, Code.JOB_AD_INFORMATION) if information else ():
                batch.events.setdefault(path, []).extend(information)
            batch.jobs[job] = None

    def record_alike(
        self,
        jobs: Iterable[Job],
        make: Callable[Concatenate[ClassAd, float, Details], JobEvent],
        *args: Details.args,
        **kwargs: Details.kwargs,
    ) -> None:
        """As `record` for jobs to which the same has happened. A cluster's event is made only once."""
        for cluster, members in groupby(jobs, attrgetter("cluster")):
            group = list(members)
            if (
                self.subscribers
                or "jobadinformationattrs" in cluster.ad.attrs
                or not all(_SETS_APART.isdisjoint(job.ad.attrs) for job in group)
            ):
                for job in group:
                    self.record(job, make, *args, **kwargs)
            elif logs_of(group[0]):
                event = make(group[0].ad, self._turn.now, *args, **kwargs)
                texts = format_for_each(event, [job.id.proc for job in group])
                batch = self._open[cluster.owner]
                batch.jobs.update(dict.fromkeys(group))
                for path in _logs_taking(group[0], event.code):
                    batch.events.setdefault(path, []).extend(texts)

    def answer(self, peer: Address, owner: str, message: Message) -> None:
        """Answer once the events that this step has recorded for `owner` are in their logs."""
        if (batch := self._open.get(owner)) and batch.events:
            batch.answers.append(Send(peer, message))
        else:
            self._turn.send(peer, message)

    def answer_when_written(self, peer: Address, owner: str, message: Message) -> None:
        """As `answer`, but the events of earlier steps count too."""
        if writing := self._writing.get(owner):
            writing[max(writing)].answers.append(Send(peer, message))
        else:
            self.answer(peer, owner, message)

    def on_written(self, event: LogsWritten) -> list[tuple[Job, str]]:
        """Returns the jobs whose log could not be written, each with the cause."""
        batches = self._writing[event.owner]
        batch = batches.pop(event.batch)
        if not batches:
            del self._writing[event.owner]
        for path, problem in event.problems.items():
            if not self._arrears.is_failing(event.owner, path):
                self._turn.note("cannot write an event log", path=path, problem=problem)
        if self._arrears.settle(
            event.owner, event.batch, batch.events, set(event.problems), self._turn.steady
        ):
            self._written.append(event.batch)
            self._forget_at = min(self._forget_at, self._turn.steady + FORGET_DELAY_S)
        self._tell(batch)
        return [
            (job, f"{path}: {event.problems[path]}")
            for job in (batch.jobs if event.problems else ())
            for path in logs_of(job)
            if path in event.problems
        ]

    @property
    def is_writing(self) -> bool:
        return bool(self._writing or self._open)

    def flush(self, commit: Commit, force: bool) -> None:
        """Put this step's events into its commit. `force`: there will be a commit anyway."""
        for owner in self._arrears.due(self._turn.steady):
            self._open.setdefault(owner, _Batch())
        batches, self._open = self._open, defaultdict(_Batch)
        for owner, batch in batches.items():
            if debt := self._arrears.take(owner):
                batch.events |= {
                    path: owed + batch.events.get(path, []) for path, owed in debt.events.items()
                }
                self._written += debt.batches
            if batch.events:
                self._last_number += 1
                self._writing.setdefault(owner, {})[self._last_number] = batch
                commit.batches.append(LogBatch(self._last_number, owner, batch.events))
                self._turn.do(WriteLogs(self._last_number, owner, batch.events, recovering=bool(debt)))
            else:
                self._tell(batch)
        if force or commit.batches or self._turn.steady >= self._forget_at:
            commit.written_batches, self._written, self._forget_at = self._written, [], NEVER

    def _tell(self, batch: _Batch) -> None:
        self._turn.actions += batch.answers
        for peer, news in batch.news.items():
            if peer in self.subscribers:
                self._turn.send(peer, news)

    def _listeners(self, job: Job) -> list[Address]:
        listeners, costly = [], []
        for peer, selector in self.subscribers.items():
            before = spent()
            if selector.names(job.id, job.cluster.owner) and selector.admits(job.ad, self._turn.now):
                listeners.append(peer)
            if spent() - before > MAX_SUBSCRIPTION_COST:
                costly.append(peer)
        for peer in costly:
            del self.subscribers[peer]
            self._turn.note("dropped a subscription whose constraint costs too much", peer=peer)
            self._turn.do(Hangup(peer))
        return listeners
