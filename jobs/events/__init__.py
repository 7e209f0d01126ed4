"""The user log (HTCondor's job event log): building events, writing them, reading them, and following a log.

`build` is the only module here that needs ClassAds, so it is imported by name and not from here.
"""

from .event import ENDINGS, STATUS_AFTER, Code, JobEvent
from .follow import LogFollower
from .reader import LogReader, parse_events
from .writer import format_event

__all__ = [
    "ENDINGS",
    "STATUS_AFTER",
    "Code",
    "JobEvent",
    "LogFollower",
    "LogReader",
    "format_event",
    "parse_events",
]
