"""Committed events that are not yet known to be in their logs, with a queue for each log.

The oldest stored batch of a log holds the position at which its events begin. One commit drops the written
events and stores the position after them, so after a crash only the bytes beyond that position are in doubt.
"""

from collections import OrderedDict
from dataclasses import dataclass, field
from typing import NamedTuple

from roost.protocol.core import NEVER
from roost.protocol.deadlines import Deadlines

from ..effects import LogAppend, LogResult, LogsWritten, WriteLogs
from ..step import ScheddStep
from .records import Commit, LogBatch, LogPosition

FORGET_DELAY_S = 0.5
"""How long written events may stay in the store, waiting for a commit that is due anyway."""
RETRY_S = 2.0
RETRY_TIMEOUT_S = 24 * 3600.0
MAX_FAILED_EVENTS = 100_000
"""How many events are kept for a log that cannot be written. The oldest are dropped."""
MAX_IDLE_POSITIONS = 10_000
"""A log whose position was dropped costs one more commit at its next event."""


class Attempted(NamedTuple):
    """The first attempt to write a batch's events to one log has ended."""

    batch: int
    path: str
    problem: str


@dataclass(slots=True)
class _Log:
    """One user log that has unwritten events."""

    owner: str
    path: str
    position: LogPosition | None
    uncertain: bool = False
    relocated: bool = False
    batches: list[LogBatch] = field(default_factory=list)
    size: int = 0
    """The number of this log's events in `batches`."""
    unattempted: list[int] = field(default_factory=list)
    sent: int = 0
    """How many of the batches the write under way holds."""
    newest_when_sent: int = 0
    failing_since: float = NEVER


class LogBacklog:
    """Has committed events written to their user logs, in order, and retries failed writes."""

    def __init__(self, step: ScheddStep, stored: list[LogBatch]) -> None:
        self._step = step
        self._logs: dict[tuple[str, str], _Log] = {}
        self._idle_positions = OrderedDict[tuple[str, str], LogPosition]()
        self._ready: dict[str, dict[str, _Log]] = {}
        self._busy_owners: set[str] = set()
        self._retries = Deadlines[tuple[str, str]]()
        self._changed: dict[int, LogBatch] = {}
        self._store_at = NEVER
        self._last_number = stored[-1].number if stored else 0
        for batch in stored:
            for path in batch.events:
                if (key := (batch.owner, path)) not in self._logs:
                    self._logs[key] = _Log(*key, batch.positions.get(path), uncertain=True)
                self._enqueue(self._logs[key], batch)

    @property
    def wake_at(self) -> float:
        return min(self._store_at, self._retries.next_at)

    @property
    def is_writing(self) -> bool:
        return bool(self._busy_owners or self._ready)

    def add(self, owner: str, events: dict[str, list[str]]) -> int:
        """Take over `events` for this step's commit, and return their batch's number."""
        self._last_number += 1
        batch = self._changed[self._last_number] = LogBatch(self._last_number, owner, events)
        self._store_at = -NEVER
        for path in events:
            if (key := (owner, path)) not in self._logs:
                position = batch.positions[path] = self._idle_positions.pop(key, LogPosition())
                self._logs[key] = _Log(owner, path, position)
            self._enqueue(self._logs[key], batch)
        return batch.number

    def flush(self, commit: Commit, force: bool) -> None:
        """Store what has changed, and start each owner's next write. `force`: there is a commit anyway."""
        if force or self._step.steady >= self._store_at:
            commit.batches = [batch for batch in self._changed.values() if batch.events]
            commit.written_batches = [number for number, batch in self._changed.items() if not batch.events]
            self._changed, self._store_at = {}, NEVER
        for key in self._retries.take_due(self._step.steady):
            self._make_ready(self._logs[key])
        for owner in [owner for owner in self._ready if owner not in self._busy_owners]:
            self._busy_owners.add(owner)
            appends = {path: self._send(log) for path, log in self._ready.pop(owner).items()}
            self._step.do(WriteLogs(owner, appends))

    def on_written(self, event: LogsWritten) -> list[Attempted]:
        self._busy_owners.remove(event.owner)
        attempted = []
        for path, result in event.results.items():
            log = self._logs[event.owner, path]
            log.uncertain, log.relocated = result.uncertain, False
            newest = self._on_failure(log, result) if result.problem else self._on_success(log, result)
            attempted += [Attempted(each, path, result.problem) for each in log.unattempted if each <= newest]
            log.unattempted, log.sent = [each for each in log.unattempted if each > newest], 0
            if not log.batches:
                self._retire(log)
            elif log.unattempted or not result.problem:
                self._make_ready(log)
            else:
                failing_s = self._step.steady - log.failing_since
                self._retries.set_by((log.owner, path), self._step.steady + RETRY_S + failing_s / 10)
        return attempted

    def _enqueue(self, log: _Log, batch: LogBatch) -> None:
        log.batches.append(batch)
        log.size += len(batch.events[log.path])
        log.unattempted.append(batch.number)
        if not log.sent:
            self._make_ready(log)

    def _make_ready(self, log: _Log) -> None:
        self._ready.setdefault(log.owner, {})[log.path] = log

    def _send(self, log: _Log) -> LogAppend:
        """A failing log gets only its oldest batch, so that an attempt costs the same however many wait."""
        self._retries.cancel((log.owner, log.path))
        log.sent = 1 if log.failing_since < NEVER and log.position else len(log.batches)
        log.newest_when_sent = log.batches[-1].number
        events = [text for batch in log.batches[: log.sent] for text in batch.events[log.path]]
        return LogAppend(events, log.position, log.uncertain, log.relocated)

    def _on_success(self, log: _Log, result: LogResult) -> int:
        """Returns the number of the newest batch that is now written."""
        log.position = result.position
        if result.relocated:
            log.relocated, self._store_at = True, -NEVER
            self._drop(log, 0)
            return 0
        log.failing_since = NEVER
        newest = log.batches[log.sent - 1].number
        self._drop(log, log.sent)
        return newest

    def _on_failure(self, log: _Log, result: LogResult) -> int:
        """Returns the number of the newest batch that the failure concerns."""
        now = self._step.steady
        if log.failing_since == NEVER:
            log.failing_since = now
            self._step.note("cannot write an event log", path=log.path, problem=result.problem)
        excess = log.size - (MAX_FAILED_EVENTS if now < log.failing_since + RETRY_TIMEOUT_S else 0)
        count = 0
        while excess > 0 and count < len(log.batches) and log.batches[count].number <= log.newest_when_sent:
            excess -= len(log.batches[count].events[log.path])
            count += 1
        if count:
            self._drop(log, count)
        return log.newest_when_sent

    def _drop(self, log: _Log, count: int) -> None:
        """Drop the log's events from its oldest batches, and put its position in the next."""
        for batch in log.batches[:count]:
            log.size -= len(batch.events.pop(log.path))
            batch.positions.pop(log.path, None)
        self._changed.update((batch.number, batch) for batch in log.batches[: count + 1])
        del log.batches[:count]
        if log.batches and log.position:
            log.batches[0].positions[log.path] = log.position
        self._store_at = min(self._store_at, self._step.steady + FORGET_DELAY_S)

    def _retire(self, log: _Log) -> None:
        del self._logs[log.owner, log.path]
        if log.position:
            self._idle_positions[log.owner, log.path] = log.position
        if len(self._idle_positions) > MAX_IDLE_POSITIONS:
            self._idle_positions.popitem(last=False)
