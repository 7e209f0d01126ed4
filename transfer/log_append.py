"""Appending whole events to a user log that others may be reading and appending to."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial

from .blob_store import COPY_BYTES
from .pack_format import write_all
from .packing import regular_file

EVENT_END = b"\n...\n"
EVENT_ENDS = (EVENT_END, b"\n</c>\n", b"\n}\n")
"""The last line of an event in text, XML and JSON. No other line of an event can be one of these."""
FRAGMENT_END = b"\n999 (the event above was cut short)" + EVENT_END
"""Closes an unfinished event. The line that looks like a header makes Roost's reader skip the fragment,
and the dots keep HTCondor's reader from taking the next event for the rest of it."""

Reader = Callable[[int, int], bytes]
"""Takes a size and an offset, as `os.pread` does."""

_ANY_END = re.compile(b"(%s)" % b"|".join(map(re.escape, EVENT_ENDS)))
_APPEND = os.O_APPEND | os.O_CREAT | os.O_NONBLOCK | os.O_NOCTTY


def open_log(path: str, readable: bool) -> AbstractContextManager[int]:
    return regular_file(path, _APPEND | (os.O_RDWR if readable else os.O_WRONLY))


def append_whole(log: int, data: bytes) -> None:
    """Append without syncing. On OSError a partial write is undone, unless another writer has followed."""
    if (written := os.write(log, data)) < len(data):
        start = os.lseek(log, 0, os.SEEK_CUR) - written
        try:
            write_all(log, data[written:])
        except OSError:
            if os.fstat(log).st_size == start + written:
                os.ftruncate(log, start)
            raise


def split_events(text: bytes) -> tuple[list[bytes], bytes]:
    """The whole events of a piece of a log, and what follows the last."""
    *parts, rest = _ANY_END.split(text)
    return list(map(bytes.__add__, parts[::2], parts[1::2])), rest


def events_from(read: Reader, offset: int) -> Iterator[bytes]:
    """A log's events from `offset` on. The last may be unfinished."""
    unfinished = bytearray()
    while chunk := read(COPY_BYTES, offset):
        offset += len(chunk)
        searched = max(len(unfinished) - max(map(len, EVENT_ENDS)), 0)
        unfinished += chunk
        if _ANY_END.search(unfinished, searched):
            events, rest = split_events(bytes(unfinished))
            unfinished = bytearray(rest)
            yield from events
    if unfinished:
        yield bytes(unfinished)


def fragment_size(read: Reader, size: int) -> int:
    """The length of the unfinished event at the end of a log of `size` bytes, or 0 if it has none."""
    start = max(size - COPY_BYTES, 0)
    _, tail = split_events(read(size - start, start))
    return len(tail) if re.match(rb"[\d<{]", tail) and not tail.endswith(b"...\r\n") else 0


def finish_event(tail: bytes, event: bytes) -> bytes:
    """What to append so that `event` is whole in a log that ends with the unfinished event `tail`."""
    return event[len(tail) :] if event.startswith(tail) else FRAGMENT_END + event


def merge_events(path: str, events: Sequence[bytes]) -> None:
    """Add the events of another log, so that each is there as often as in that one. Raises OSError."""
    with open_log(path, readable=True) as log:
        unmatched, tail = Counter(events), b""
        for found in events_from(partial(os.pread, log), 0):
            tail = b"" if found.endswith(EVENT_ENDS) else found
            if found in unmatched:
                unmatched[found] -= 1
        missing = []
        for event in reversed(events):
            if unmatched[event] > 0:
                unmatched[event] -= 1
                missing.append(event)
        if missing:
            append_whole(log, finish_event(tail, b"".join(reversed(missing))))
