"""Appending whole events to a log that others may be reading and appending to."""

import os
from collections import Counter
from collections.abc import Sequence

from .gathering import regular_file
from .pack import write_all
from .store import COPY_BYTES, chunks_of

EVENT_END = b"\n...\n"

_APPEND = os.O_APPEND | os.O_CREAT | os.O_NONBLOCK | os.O_NOCTTY


def append_events(path: str, texts: Sequence[bytes], only_missing: bool = False) -> os.stat_result:
    """Gives the log's status from before. It is not synced. Raises OSError, and then leaves no half event."""
    with regular_file(path, _APPEND | (os.O_RDWR if only_missing else os.O_WRONLY)) as log:
        before = os.fstat(log)
        data = _what_is_missing(log, texts) if only_missing else b"".join(texts)
        if data and (written := os.write(log, data)) < len(data):
            try:
                write_all(log, data[written:])
            except OSError:
                if os.fstat(log).st_size == before.st_size + written:
                    os.ftruncate(log, before.st_size)
                raise
        return before


def _what_is_missing(log: int, texts: Sequence[bytes]) -> bytes:
    """An event is known by its text. If a crash cut the last one short, it is finished."""
    wanted = {text.removesuffix(EVENT_END) for text in texts}
    present: Counter[bytes] = Counter()
    unfinished = b""
    for chunk in chunks_of(log, COPY_BYTES):
        *events, unfinished = (unfinished[-COPY_BYTES:] + chunk).split(EVENT_END)
        present.update(event + EVENT_END for event in filter(wanted.__contains__, events))
    missing = []
    for text in texts:
        present[text] -= 1
        if present[text] < 0:
            missing.append(text)
    data = b"".join(missing)
    if not data or data.startswith(unfinished):
        return data[len(unfinished) :]
    return EVENT_END + data
