"""Job events on their way to users' logs, to the pool's EVENT_LOG, and to subscribers.

An event is committed with the change that caused it, and `LogBacklog` gets it written. Answers and
notifications to subscribers wait for the first attempt to write it.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby, takewhile
from operator import attrgetter
from typing import Concatenate, ParamSpec

from roost.base.text import split_list
from roost.classads import ClassAd, spent
from roost.config.log_format import PLAIN, LogFormat
from roost.jobs import attributes as attr
from roost.jobs.events import JobEvent, build, format_event
from roost.jobs.events.writer import format_for_each
from roost.jobs.hold_codes import HoldCode
from roost.protocol.addresses import Address, contact, login_of
from roost.protocol.core import Hangup, Send
from roost.protocol.messages.common import Message
from roost.protocol.messages.requests import JobEvents

from ..effects import LogsWritten
from ..queue.job import Job
from ..requests.selector import Selector
from ..settings import ScheddSettings
from ..step import ScheddStep
from .log_settings import POOL_LOG_OWNER
from .records import Commit, LogBatch
from .user_log_backlog import LogBacklog

Details = ParamSpec("Details")

MAX_SUBSCRIPTION_COST = 2000
MAX_LOGIN_SUBSCRIPTIONS_COST = 20_000
"""The limit for all of one login's subscriptions, since every user's events pay for them."""

_PER_JOB_ATTRIBUTES = frozenset(
    {"userlog", "dagmannodeslog", "dagmannodesmask", "iwd", "jobadinformationattrs"}
    | {"submiteventnotes", "submiteventusernotes", "dagnodename", "userlogusexml"}
)
"""With one of these in its own ad, a job's events or logs may differ from its cluster's."""


@dataclass(slots=True)
class _Batch:
    """One owner's events of one step, and the messages that wait for them to be written."""

    events: dict[str, list[str]] = field(default_factory=dict)
    jobs: dict[Job, None] = field(default_factory=dict)
    notifications: dict[Address, JobEvents] = field(default_factory=dict)
    answers: list[Send] = field(default_factory=list)
    unattempted: int = 0
    """How many of its logs have not yet taken or refused it."""
    problems: dict[str, str] = field(default_factory=dict)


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


def _with_information(job: ClassAd, event: JobEvent, names: Sequence[str]) -> list[JobEvent]:
    return [event, build.ad_information(job, event, names)] if names else [event]


def submit_event(job: ClassAd, now: float, host: str) -> JobEvent:
    """A job that is to be spooled has it twice, with one date, so that condor_transfer_data keeps one."""
    if job.get(attr.HOLD_REASON_CODE) == HoldCode.SPOOLING_INPUT:
        now = job.integer(attr.Q_DATE, now, now)
    return build.submitted(job, now, host)


class UserLogs:
    """Records job events for user logs and subscribers, and delays answers until they are written."""

    def __init__(self, step: ScheddStep, settings: ScheddSettings, unwritten: list[LogBatch]) -> None:
        self.subscribers: dict[Address, Selector] = {}
        self._step = step
        self._settings = settings
        self._open = defaultdict[str, _Batch](_Batch)
        self._writing: dict[str, dict[int, _Batch]] = {}
        self._backlog = LogBacklog(step, unwritten)
        for batch in unwritten:
            self._writing.setdefault(batch.owner, {})[batch.number] = _Batch(unattempted=len(batch.events))

    @property
    def wake_at(self) -> float:
        return self._backlog.wake_at

    def record(
        self,
        job: Job,
        make: Callable[Concatenate[ClassAd, float, Details], JobEvent],
        *args: Details.args,
        **kwargs: Details.kwargs,
    ) -> None:
        """Make an event from the job as it stands, unless nobody would see it."""
        paths, logs = logs_of(job), self._settings.logs
        listeners = self._listeners(job) if self.subscribers else ()
        if not (paths or listeners or logs.pool_path):
            return
        ad = job.expanded_ad()
        event = make(ad, self._step.now, *args, **kwargs)
        batch = self._open[job.cluster.owner]
        for peer, seen in listeners:
            shown = event if seen is job.ad else make(seen, self._step.now, *args, **kwargs)
            batch.notifications.setdefault(peer, JobEvents([])).events.append(shown)
        if paths:
            names = ad.lookup("jobadinformationattrs")
            for each in _with_information(ad, event, split_list(names) if isinstance(names, str) else ()):
                for path, form in self._formats(job, each.code):
                    batch.events.setdefault(path, []).append(format_event(each, form))
            batch.jobs[job] = None
        if logs.pool_path:
            seen = logs.for_pool_log(ad)
            shown = event if seen is ad else make(seen, self._step.now, *args, **kwargs)
            self._open[POOL_LOG_OWNER].events.setdefault(logs.pool_path, []).extend(
                format_event(each, logs.pool_format)
                for each in _with_information(seen, shown, logs.pool_attributes)
            )

    def record_alike(
        self,
        jobs: Iterable[Job],
        make: Callable[Concatenate[ClassAd, float, Details], JobEvent],
        *args: Details.args,
        **kwargs: Details.kwargs,
    ) -> None:
        """Record the same event for many jobs. It is built only once for each cluster."""
        for cluster, members in groupby(jobs, attrgetter("cluster")):
            group = list(members)
            if (
                self.subscribers
                or self._settings.logs.pool_path
                or "jobadinformationattrs" in cluster.ad.attrs
                or not all(_PER_JOB_ATTRIBUTES.isdisjoint(job.ad.attrs) for job in group)
            ):
                for job in group:
                    self.record(job, make, *args, **kwargs)
            elif logs_of(group[0]):
                event = make(group[0].ad, self._step.now, *args, **kwargs)
                procs = [job.id.proc for job in group]
                batch = self._open[cluster.owner]
                batch.jobs.update(dict.fromkeys(group))
                for path, form in self._formats(group[0], event.code):
                    batch.events.setdefault(path, []).extend(format_for_each(event, procs, form))

    def begin_spooled_log(self, job: Job) -> None:
        """Repeat the submit event in the spool's log, since a remote submitter's own was out of reach."""
        event = submit_event(job.ad, self._step.now, contact(self._settings.machine))
        text = format_event(event, self._settings.logs.format_for(job.ad))
        self._open[job.cluster.owner].events.setdefault(job.text(attr.USER_LOG), []).append(text)

    def answer(self, peer: Address, owner: str, message: Message) -> None:
        """Answer once the events that this step has recorded for `owner` are in their logs."""
        if (batch := self._open.get(owner)) and batch.events:
            batch.answers.append(Send(peer, message))
        else:
            self._step.send(peer, message)

    def answer_when_written(self, peer: Address, owner: str, message: Message) -> None:
        """As `answer`, but the events of earlier steps count too."""
        has_new_events = owner in self._open and self._open[owner].events
        if not has_new_events and (writing := self._writing.get(owner)):
            writing[max(writing)].answers.append(Send(peer, message))
        else:
            self.answer(peer, owner, message)

    def on_written(self, event: LogsWritten) -> list[tuple[Job, str]]:
        """Returns the jobs whose log could not be written, each with the cause."""
        batches = self._writing.get(event.owner, {})
        for number, path, problem in self._backlog.on_written(event):
            batches[number].unattempted -= 1
            if problem:
                batches[number].problems[path] = problem
        refused = []
        for number in list(takewhile(lambda number: not batches[number].unattempted, batches)):
            self._notify(batch := batches.pop(number))
            refused += [
                (job, f"{path}: {batch.problems[path]}")
                for job in (batch.jobs if batch.problems else ())
                for path in logs_of(job)
                if path in batch.problems
            ]
        if not batches:
            self._writing.pop(event.owner, None)
        return refused

    @property
    def is_writing(self) -> bool:
        return bool(self._open) or self._backlog.is_writing

    def flush(self, commit: Commit, force: bool) -> None:
        """Put this step's events into its commit. `force`: there will be a commit anyway."""
        batches, self._open = self._open, defaultdict(_Batch)
        for owner, batch in batches.items():
            if batch.events:
                batch.unattempted = len(batch.events)
                self._writing.setdefault(owner, {})[self._backlog.add(owner, batch.events)] = batch
            else:
                self._notify(batch)
        self._backlog.flush(commit, force)

    def _formats(self, job: Job, code: int) -> list[tuple[str, LogFormat]]:
        """The logs that take this event of the job, each with its format. A DAG's nodes log is plain."""
        lookup, form = job.ad.lookup, self._settings.logs.format_for(job.ad)
        plain = () if form == PLAIN else _log_paths(lookup("iwd"), lookup("dagmannodeslog"))
        return [(path, PLAIN if path in plain else form) for path in _logs_taking(job, code)]

    def _notify(self, batch: _Batch) -> None:
        self._step.actions += batch.answers
        for peer, notifications in batch.notifications.items():
            if peer in self.subscribers:
                self._step.send(peer, notifications)

    def _listeners(self, job: Job) -> list[tuple[Address, ClassAd]]:
        """The subscribers to this job's events, each with the ad that it may see."""
        listeners, costly, owner = [], [], job.cluster.owner
        costs = Counter[str]()
        for peer, selector in self.subscribers.items():
            before = spent()
            if selector.names(job.id, owner):
                seen = selector.view(job.ad, owner)
                if selector.admits(seen, self._step.now):
                    listeners.append((peer, seen))
            if cost := spent() - before:
                costs[login := login_of(peer)] += cost
                if cost > MAX_SUBSCRIPTION_COST or costs[login] > MAX_LOGIN_SUBSCRIPTIONS_COST:
                    costly.append(peer)
        for peer in costly:
            del self.subscribers[peer]
            self._step.note("dropped a subscription whose constraint costs too much", peer=peer)
            self._step.do(Hangup(peer))
        return listeners
