"""Version 1's JobEventLog and JobEvent."""

import os
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from .. import classad1, htcondor2
from .adapter import enumeration
from .errors import HTCondorIOError, raising

JobEventType = enumeration("JobEventType", htcondor2.JobEventType)


class JobEvent(htcondor2.JobEvent):
    @property
    def type(self) -> Any:
        return JobEventType(self._event.code)

    @cached_property
    def _ad(self) -> classad1.ClassAd:
        return classad1.ClassAd(self._event.attributes())

    def has_key(self, key: str) -> bool:
        return key in self

    def iterkeys(self) -> Iterator[str]:
        return iter(self)

    def itervalues(self) -> Iterator[Any]:
        return iter(self.values())

    def iteritems(self) -> Iterator[tuple[str, Any]]:
        return iter(self.items())


class JobEventLog(htcondor2.JobEventLog):
    def __init__(self, filename: str | os.PathLike[str]) -> None:
        with raising(HTCondorIOError):
            super().__init__(filename)

    def __next__(self) -> JobEvent:
        with raising(HTCondorIOError):
            event = self._next_event()
        if event is None:
            raise StopIteration
        return JobEvent(event)
