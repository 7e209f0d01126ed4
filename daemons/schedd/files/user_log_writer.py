"""Appending to users' event logs. Runs with the owner's rights.

Events go only where a recovery would look for them: exactly at the stored position, or beyond it in the same
file, to which others may have appended. For any other log the schedd must first store a new position.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from roost.base.rotation import rotate
from roost.base.text import printable
from roost.transfer.fsync import sync_paths
from roost.transfer.log_append import (
    EVENT_ENDS,
    Reader,
    append_whole,
    events_from,
    finish_event,
    fragment_size,
    open_log,
)
from roost.transfer.pack_format import BlobAccess

from ..effects import LogAppend, LogResult
from ..storage.records import LogPosition

EVENTS_PER_WRITE = 1000
"""The C library would keep a thread's larger buffers for good."""

_JOB_OF_EVENT = re.compile(rb"(?!008|016)\d{3} (\(\d+\.\d+)")
"""Events 008 and 016 are DAGMan's."""


def write_logs(_: BlobAccess | None, writes: Sequence[dict[str, LogAppend]]) -> list[dict[str, LogResult]]:
    """Append all, then sync each log once."""
    devices: dict[str, int] = {}
    results = [{path: _append(path, append, devices) for path, append in write.items()} for write in writes]
    for path, error in sync_paths(devices.items()).items():
        for by_path in results:
            if path in by_path:
                by_path[path] = LogResult(problem=_describe(error), uncertain=True)
    return results


def plan_append(append: LogAppend, end: LogPosition, read: Reader) -> Iterator[bytes] | LogResult:
    """What to append to a log that ends at `end`, or the result if there is nothing to append."""
    start = append.position or LogPosition(end.inode, _format_1_offset(append.events, read))
    is_same_file = start.inode == end.inode and start.offset <= end.offset
    if append.uncertain:
        count, offset, tail = _written_part(append.events, start, read)
        if count == len(append.events):
            return LogResult(LogPosition(end.inode, offset), uncertain=True)
        following = _encode(append.events[count])
        if is_same_file or count or (0 < len(tail) == end.offset - offset and following.startswith(tail)):
            return _chunks(append.events[count + 1 :], finish_event(tail, following))
    # A second move in a row is not waited out: some file systems give a new inode number at each look.
    if is_same_file or start.offset == end.offset or append.relocated:
        return _chunks(append.events)
    # A position before a crash's fragment makes the next attempt a recovery, which closes that fragment.
    fragment = fragment_size(read, end.offset)
    return LogResult(LogPosition(end.inode, end.offset - fragment), relocated=True, uncertain=fragment > 0)


def _append(path: str, append: LogAppend, devices: dict[str, int]) -> LogResult:
    """Adds what must be synced to `devices`."""
    uncertain = append.uncertain
    try:
        if append.rotation and not uncertain and _size(path) >= append.rotation.max_bytes:
            # The store must first forget the old file's events, or a recovery would repeat them in the new.
            if append.position != LogPosition():
                return LogResult(LogPosition(), relocated=True)
            rotate(path, append.rotation.suffixes)
        if append.position == LogPosition():  # A folder that goes missing later may be a mount that returns.
            with suppress(FileExistsError):
                os.makedirs(os.path.dirname(path), exist_ok=True)
        with open_log(path, readable=uncertain) as log:
            before = os.fstat(log)
            read = partial(os.pread, log) if uncertain else partial(_read_if_allowed, path)
            plan = plan_append(append, LogPosition(before.st_ino, before.st_size), read)
            if not isinstance(plan, LogResult):
                try:
                    for chunk in plan:
                        append_whole(log, chunk)
                finally:
                    uncertain |= os.fstat(log).st_size != before.st_size
                plan = LogResult(LogPosition(before.st_ino, os.lseek(log, 0, os.SEEK_CUR)))
    except (OSError, ValueError) as error:
        return LogResult(problem=_describe(error), uncertain=uncertain)
    if not plan.relocated:
        devices[path] = before.st_dev
        if append.uncertain or not before.st_size:  # A new file is not on the disk until its folder is.
            devices[os.path.dirname(path)] = before.st_dev
    return plan


def _size(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0


def _read_if_allowed(path: str, size: int, offset: int) -> bytes:
    """A log that its owner may write but not read counts as empty."""
    try:
        with open_log(path, readable=True) as log:
            return os.pread(log, size, offset)
    except PermissionError:
        return b""


class _WrittenPart(NamedTuple):
    events: int
    offset: int
    """Where the last of them ends."""
    tail: bytes
    """The log's last event, if that is unfinished."""


def _written_part(events: list[str], start: LogPosition, read: Reader) -> _WrittenPart:
    """Compare the log from `start` with the events in their order, passing over those of other writers.

    A log that the schedd had not seen is written only if it is empty, so there they must come first.
    """
    count, offset, reached = 0, start.offset, start.offset
    for found in events_from(read, offset):
        if not found.endswith(EVENT_ENDS):
            return _WrittenPart(count, offset, found)
        reached += len(found)
        if found.endswith(_encode(events[count])):  # Another writer's half event may come before it.
            count, offset = count + 1, reached
        if count == len(events) or not (count or start.inode):
            break
    return _WrittenPart(count, offset, b"")


def _format_1_offset(events: list[str], read: Reader) -> int:
    """Format 1 has no positions. The events can only follow every other event of their jobs."""
    texts = set(map(_encode, events))
    jobs = {job[1] for job in map(_JOB_OF_EVENT.match, texts) if job}
    offset = reached = 0
    for found in events_from(read, 0):
        reached += len(found)
        job = _JOB_OF_EVENT.match(found)
        if job and job[1] in jobs and found not in texts and found.endswith(EVENT_ENDS):
            offset = reached
    return offset


def _chunks(events: list[str], first: bytes = b"") -> Iterator[bytes]:
    if first:
        yield first
    for start in range(0, len(events), EVENTS_PER_WRITE):
        yield _encode("".join(events[start : start + EVENTS_PER_WRITE]))


def _encode(text: str) -> bytes:
    return text.encode(errors="replace")


def _describe(error: Exception) -> str:
    return printable(getattr(error, "strerror", None) or str(error))
