"""JobEventLog and JobEvent. They need no pool, and read HTCondor's logs as well as Roost's."""

import math
import os
import time
import weakref
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Self

from roost.jobs.events import JobEvent as Event
from roost.jobs.events import LogFollower, format_event
from roost.jobs.events.notes import structured_notes

from ..classad2 import ClassAd
from .enums import JobEventType
from .session import HTCondorException, translated


class JobEvent(Mapping[str, Any]):
    def __init__(self, event: Event) -> None:
        self._event = event
        self.cluster = event.cluster
        self.proc = event.proc
        self.timestamp = int(event.time)

    @property
    def type(self) -> JobEventType:
        return JobEventType(self._event.code)

    @cached_property
    def _ad(self) -> ClassAd:
        notes = structured_notes(self._event.details.get("LogNotes", ""))
        return ClassAd(self._event.attributes() | ({"StructuredNotes": notes} if notes else {}))

    def __getitem__(self, key: str) -> Any:
        return self._ad[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._ad)

    def __len__(self) -> int:
        return len(self._ad)

    def __str__(self) -> str:
        return format_event(self._event).removesuffix("...\n")

    def __repr__(self) -> str:
        code = self._event.code
        return f"JobEvent(type={code}, cluster={self.cluster}, proc={self.proc}, timestamp={self.timestamp})"


class JobEventLog:
    """An iterator that gives each event of a log once, and waits for more. A pickled one reads on."""

    _unread: Iterator[Event]

    def __init__(self, filename: str | os.PathLike[str]) -> None:
        if not os.path.exists(filename):
            raise HTCondorException(f"Could not initialize JobEventLog: there is no file '{filename}'.")
        self.__setstate__((os.path.abspath(filename), 0, []))

    def events(self, stop_after: float | None = None) -> Self:
        """From now on, wait for events only until `stop_after` seconds have passed. None: for ever."""
        self._deadline = math.inf if stop_after is None else time.monotonic() + stop_after
        return self

    def close(self) -> None:
        self._follower.close()
        self._is_closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> JobEvent:
        if event := self._next_event():
            return JobEvent(event)
        raise StopIteration

    def __getstate__(self) -> tuple[str, int, list[Event]]:
        unread = list(self._unread)
        self._unread = iter(unread)
        (reader,) = self._follower.readers
        return reader.path, reader.offset, unread

    def __setstate__(self, state: tuple[str, int, list[Event]]) -> None:
        path, offset, unread = state
        self._follower = LogFollower(path)
        self._follower.readers[0].offset = offset
        self._unread = iter(unread)
        self._deadline = math.inf
        self._is_closed = False
        weakref.finalize(self, self._follower.close)

    @translated()
    def _next_event(self) -> Event | None:
        event = None if self._is_closed else next(self._unread, None)
        while event is None and not self._is_closed:
            self._unread = self._follower.read()
            if (event := next(self._unread, None)) or (left_s := self._deadline - time.monotonic()) <= 0:
                break
            self._follower.sleep(left_s)
        return event
