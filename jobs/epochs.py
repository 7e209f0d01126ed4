"""The kinds of record in the epoch history, and the names of its files."""

import re

from roost.base.errors import UserError
from roost.base.text import split_list

SPAWN, EPOCH = "SPAWN", "EPOCH"
TRANSFER_TYPES = ("INPUT", "OUTPUT", "CHECKPOINT")
"""In the order of their TransferClass, from 1."""
ALL_TYPES = (SPAWN, EPOCH, *TRANSFER_TYPES)
TYPE_ATTRIBUTE = "EpochAdType"

JOB_FILE = "job.runs.{}.{}.ads"
"""A job's file in JOB_EPOCH_HISTORY_DIR, by its cluster and proc."""
JOB_FILE_PATTERN = re.compile(r"job\.runs\.(\d+)\.(\d+)\.ads(\.old)?")

_ALIASES = {"ALL": ALL_TYPES, "TRANSFER": TRANSFER_TYPES, "JOB": (EPOCH,)} | {
    kind: (kind,) for kind in ALL_TYPES
}


def types_named(text: str) -> list[str]:
    """The types of record that a list such as "spawn, transfer" selects. Raises UserError."""
    types: list[str] = []
    for name in split_list(text.upper()):
        if name not in _ALIASES:
            raise UserError(f"{name} is not a type of record.", expected=", ".join(_ALIASES))
        types += _ALIASES[name]
    return types
