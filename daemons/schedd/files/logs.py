"""Appending to users' event logs. Runs with the owner's rights."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from ....protocol.files.appending import append_events
from ....protocol.files.pack import Vault
from ....protocol.files.problems import printable
from ....protocol.files.syncing import sync_paths

EVENTS_PER_WRITE = 1000
"""The C library would keep a thread's larger buffers for good."""


class LogBatch(NamedTuple):
    events: dict[str, list[str]]
    recovering: bool


def write_logs(_: Vault | None, batches: Sequence[LogBatch]) -> list[dict[str, str]]:
    """Append all, then sync each log once. Gives each batch's problems by path."""
    problems: dict[str, str] = {}
    devices: dict[str, int] = {}
    for batch in batches:
        for path, events in batch.events.items():
            try:
                status = _append(path, events, batch.recovering)
            except (OSError, ValueError) as error:
                problems[path] = printable(getattr(error, "strerror", None) or str(error))
                continue
            devices[path] = status.st_dev
            if not status.st_size:  # A new file is not on the disk until its folder is.
                devices[os.path.dirname(path)] = status.st_dev
    problems |= {path: error.strerror or "" for path, error in sync_paths(devices.items()).items()}
    return [{path: problems[path] for path in batch.events if path in problems} for batch in batches]


def _append(path: str, events: list[str], recovering: bool) -> os.stat_result:
    """Gives the log's status from before. What it lacks can be told only of all the events together."""
    size = len(events) if recovering else EVENTS_PER_WRITE
    statuses = [
        append_events(
            path, [event.encode(errors="replace") for event in events[first : first + size]], recovering
        )
        for first in range(0, len(events), size)
    ]
    return statuses[0]
