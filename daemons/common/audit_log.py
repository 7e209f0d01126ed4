"""The audit log: a line of JSON for each change that a person asked for. Daemons and commands all append."""

import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from roost.base.errors import describe
from roost.base.rotation import rotate
from roost.config import Config
from roost.config.settings import administration, pool
from roost.protocol.addresses import account_name

FORMAT = 1


def record(config: Config, who: str, action: str, details: dict[str, object]) -> None:
    """Append an entry, in one write, so that those of several processes never mix. Raises OSError."""
    if not (path := config[administration.AUDIT_LOG]):
        return
    entry = {"time": time.strftime("%Y-%m-%dT%H:%M:%S%z"), "who": who, "action": action}
    line = json.dumps(entry | details | {"format": FORMAT}) + "\n"
    with open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(line.encode())
        is_full = 0 < config[administration.MAX_AUDIT_LOG] <= file.tell()
    if is_full:
        rotate(path, _suffixes(config))


def record_command(config: Config, action: str, **details: object) -> None:
    """Record what the caller has done on this machine. The act stands even if it cannot be recorded."""
    if os.getuid() == 0 and (person := os.environ.get("SUDO_USER")):
        details["sudo_user"] = person
    try:
        os.makedirs(config[pool.LOG], exist_ok=True)
        record(config, f"{account_name(os.getuid())}@{config[pool.FULL_HOSTNAME]}", action, details)
    except OSError as error:
        print(f"WARNING: This is not in the audit log: {describe(error)}.", file=sys.stderr)


def paths(config: Config) -> list[str]:
    """The log's files that exist, oldest first."""
    path = config[administration.AUDIT_LOG]
    return list(filter(os.path.exists, [*(path + suffix for suffix in reversed(_suffixes(config))), path]))


def entries(config: Config) -> Iterator[dict[str, Any]]:
    """Every entry, oldest first. A line that a full disk or a power cut has torn is passed over."""
    for path in paths(config):
        with open(path, "rb") as file:
            for line in file:
                with suppress(ValueError):
                    yield json.loads(line)


def _suffixes(config: Config) -> list[str]:
    return [f".{number + 1}" for number in range(config[administration.MAX_NUM_AUDIT_LOG])]
