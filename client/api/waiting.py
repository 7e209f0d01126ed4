"""Waiting for jobs, and following their events. Nothing here polls.

A wait subscribes first and looks at the queue second, so nothing can happen unseen between the two. Whenever
it may have missed an event, as when the schedd restarts, it does both again.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager, suppress
from typing import Self

from roost.base.errors import UserError
from roost.jobs import attributes as attr
from roost.jobs.events import STATUS_AFTER, Code, JobEvent
from roost.jobs.status import ENDED_MARK, FINAL, FactoryMode, Status
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId
from roost.protocol.messages.requests import Selection

from ..explain.summary import describe_queue
from ..jobs.ids import NO_JOB, id_of
from ..pool import Pool, Subscription
from .results import Job, Jobs, projection_of, select

Borrow = Callable[[], AbstractContextManager[Pool]]

_FACTORY_MODE, _PAUSE_REASON = "JobMaterializePaused", "JobMaterializePauseReason"


class WaitTimeout(UserError, TimeoutError):
    """The time ran out. The message says why the jobs wait. They are left as they are."""


class JobHeld(UserError):
    """A job that was waited for is held."""


class EventsMissed(UserError):
    """The schedd went away for a while. The stream that raised this can be read on."""


class Cancelled(Exception):
    """Ends, in its own thread, a wait that another thread has cancelled."""


class _Subscriber:
    """Holds a subscription to job events, which can be renewed, and cancelled from any thread."""

    def __init__(self, borrow: Borrow, selection: Selection) -> None:
        self._borrow = borrow
        self._selection = selection
        self._subscription: Subscription | None = None
        self._cancelled = False
        self._lock = threading.Lock()

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            if self._subscription:
                self._subscription.interrupt()

    def _subscribe(self) -> None:
        self._unsubscribe()
        while not self._cancelled and not self._subscription:
            with suppress(ConnectionError), self._borrow() as pool:
                subscription = pool.subscribe(self._selection)
                with self._lock:
                    self._subscription = subscription
        if self._cancelled:
            self._unsubscribe()
            raise Cancelled

    def _unsubscribe(self) -> None:
        with self._lock:
            subscription, self._subscription = self._subscription, None
        if subscription:
            subscription.close()

    def _next_events(self, deadline: float | None) -> list[JobEvent]:
        """The next events, or none if the deadline passes. Raises ConnectionError."""
        if self._subscription is None:
            raise Cancelled
        return self._subscription.wait(None if deadline is None else deadline - time.monotonic())

    def _timeout_error(self, problem: str, selection: Selection) -> WaitTimeout:
        with self._borrow() as pool:
            return WaitTimeout(problem, outcome="\n  ".join(describe_queue(pool, selection)))


class Wait(_Subscriber):
    """One call of `Client.wait`: `run` blocks until it is over, and `cancel` ends it from any thread."""

    def __init__(
        self,
        borrow: Borrow,
        jobs: Jobs | None,
        until: Status | Collection[Status] = (),
        timeout: float | None = None,
        allow_holds: bool = False,
        attributes: Iterable[str] | None = None,
    ) -> None:
        super().__init__(borrow, select(jobs))
        self._target_statuses = FINAL.union(map(Status, [until] if isinstance(until, int) else until))
        self._timeout_s = timeout
        self._deadline = _deadline(timeout)
        self._allow_holds = allow_holds
        self._attributes = projection_of(attributes)
        self._pending: set[JobId] = set()
        self._reached: set[JobId] = set()
        self._awaited_factories: set[int] = set()
        """Clusters that have jobs to come and none unfinished in the queue, until their next event."""
        self._pending_before_restart: set[JobId] = set()
        """Jobs that were pending when the schedd restarted, and whose last events may have been missed."""

    def run(self) -> list[Job]:
        try:
            self._subscribe()
            # The last scan finds the jobs that a factory has materialized since the one before.
            while self._scan_queue():
                try:
                    self._follow_events()
                except ConnectionError:
                    self._subscribe()
        finally:
            self._unsubscribe()
        return self._final_jobs()

    def _scan_queue(self) -> bool:
        """Find from the queue which jobs are still to be waited for."""
        self._pending_before_restart |= self._pending
        self._pending.clear()
        with self._borrow() as pool:
            # Factories come first: one that has finished by then has no job that the scan could miss.
            unfinished = {
                ad[attr.CLUSTER_ID]: ad.get(_PAUSE_REASON)
                for ad in pool.factories(self._selection, [_FACTORY_MODE, _PAUSE_REASON])
                if ad[_FACTORY_MODE] in (FactoryMode.RUNNING, FactoryMode.HELD)
            }
            for ad in pool.jobs(self._selection, [attr.JOB_STATUS, attr.HOLD_REASON, ENDED_MARK]):
                job, status = id_of(ad), ad[attr.JOB_STATUS]
                if status in FINAL and ENDED_MARK not in ad:
                    status = None  # Its processes are still being stopped.
                self._record_status(job, status, ad.get(attr.HOLD_REASON))
                if status not in FINAL:
                    unfinished.pop(job.cluster, None)
        for cluster, reason in unfinished.items():
            if reason and not self._allow_holds:
                raise JobHeld(f"Cluster {cluster} is paused: {reason}", hint="Release it, or remove it.")
        self._awaited_factories = set(unfinished)
        return bool(self._pending or unfinished)

    def _follow_events(self) -> None:
        while self._pending or self._awaited_factories:
            events = self._next_events(self._deadline)
            for code, cluster, proc, _, details in events:
                self._awaited_factories.discard(cluster)
                if code in STATUS_AFTER:
                    self._record_status(
                        JobId(cluster, proc), STATUS_AFTER[code], details.get(attr.HOLD_REASON)
                    )
            waiting = [
                *self._pending,
                *(JobId(cluster, WHOLE_CLUSTER) for cluster in self._awaited_factories),
            ]
            if waiting and (not events or _has_passed(self._deadline)):
                count = len(waiting)
                raise self._timeout_error(
                    f"Still waiting for {count:,} job{'s' * (count > 1)} after {self._timeout_s:g} s.",
                    Selection(sorted(waiting)),
                )

    def _record_status(self, job: JobId, status: int | None, hold_reason: object) -> None:
        if status in self._target_statuses:
            self._reached.add(job)
            self._pending.discard(job)
        elif job not in self._reached:
            self._pending.add(job)
            if status == Status.HELD and not self._allow_holds:
                raise JobHeld(
                    f"Job {job} is held: {hold_reason}",
                    hint="Wait with until=Status.HELD to expect that, or allow_holds=True to go on waiting.",
                )

    def _final_jobs(self) -> list[Job]:
        selection = select(self._selection.ids or self._reached | self._pending_before_restart)
        with self._borrow() as pool:
            # The queue comes first: a job that leaves it meanwhile is then in both, and never in neither.
            ads = [*pool.jobs(selection, self._attributes), *pool.history(selection, self._attributes)]
            found = {job.id: job for job in (Job(ad, pool.now) for ad in ads)}
            pool.await_logs()
        known = {*found, *(JobId(job.cluster, WHOLE_CLUSTER) for job in found)}
        for job in self._selection.ids:
            if job.cluster != NO_JOB.cluster and job not in known:
                raise UserError(f"Job {job} is neither in the queue nor in the history.")
        return [found[job] for job in sorted(found)]


class EventStream(_Subscriber):
    """An iterator over events, from when it was made. Close it, or use it in a `with`."""

    def __init__(self, borrow: Borrow, selection: Selection, timeout_s: float | None) -> None:
        super().__init__(borrow, selection)
        self._timeout_s = timeout_s
        self.unread: deque[JobEvent] = deque()

    def open(self) -> Self:
        self._subscribe()
        return self

    def close(self) -> None:
        self.cancel()
        self._unsubscribe()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> JobEvent:
        if not (self.unread or self.fill()):
            raise StopIteration
        return self.unread.popleft()

    def fill(self) -> bool:
        """Wait for events and add them to `unread`. False once the stream is closed."""
        try:
            self.unread += self._receive()
        except Cancelled:
            return False
        return True

    def _receive(self) -> list[JobEvent]:
        try:
            events = self._next_events(_deadline(self._timeout_s))
        except ConnectionError:
            self._subscribe()
            raise EventsMissed(
                "The connection to the schedd was lost for a while, so events may be missing.",
                hint="A job's log has all of its events, and `wait` misses nothing.",
            ) from None
        if not events:
            raise self._timeout_error(f"No event came within {self._timeout_s:g} s.", self._selection)
        return [event._replace(code=Code(event.code)) for event in events]


def _deadline(timeout_s: float | None) -> float | None:
    if timeout_s is None or timeout_s >= threading.TIMEOUT_MAX:  # Such as math.inf, which a socket refuses.
        return None
    return time.monotonic() + timeout_s


def _has_passed(deadline: float | None) -> bool:
    return deadline is not None and time.monotonic() > deadline
