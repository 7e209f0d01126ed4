"""Appending to users' event logs. Runs with the owner's rights."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from ....protocol.files.appending import append_events
from ....protocol.files.pack import Vault
from ....protocol.files.problems import printable
from ....protocol.files.syncing import sync_paths


class LogBatch(NamedTuple):
    events: dict[str, list[str]]
    recovering: bool


def write_logs(_: Vault | None, batches: Sequence[LogBatch]) -> list[dict[str, str]]:
    """Append all, then sync each log once. Gives each batch's problems by path."""
    problems: dict[str, str] = {}
    devices: dict[str, int] = {}
    for batch in batches:
        for path, events in batch.events.items():
            if path == os.devnull:
                continue
            try:
                status = append_events(
                    path, [event.encode(errors="replace") for event in events], batch.recovering
                )
            except (OSError, ValueError) as error:
                problems[path] = printable(getattr(error, "strerror", None) or str(error))
                continue
            devices[path] = status.st_dev
            if not status.st_size:  # A new file is not on the disk until its folder is.
                devices[os.path.dirname(path)] = status.st_dev
    problems |= {path: error.strerror or "" for path, error in sync_paths(devices.items()).items()}
    return [{path: problems[path] for path in batch.events if path in problems} for batch in batches]
