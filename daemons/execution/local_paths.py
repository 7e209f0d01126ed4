"""Deciding, without blocking, whether the daemon can open a user's path without blocking."""

import os
import re
import stat
import time
from functools import lru_cache

LOCAL_FILE_SYSTEMS = frozenset({"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"})
MAX_FILE_BYTES = 32 << 20
"""Truncating or executing a larger file would stall the daemon."""


def is_quick_to_open(path: str) -> bool:
    """Whether the path is a folder, a small file or nothing at all, on a local disk and through no link."""
    remote, prefix, status = _remote_mounts(int(time.monotonic())), "", None
    if "/" in remote:
        return False
    for part in filter(None, path.split("/")):
        prefix = os.path.normpath(f"{prefix.rstrip('/')}/{part}")  # Sound, since no link has been passed.
        if prefix in remote:
            return False
        try:
            status = os.lstat(prefix)
        except (OSError, ValueError) as error:
            return isinstance(error, FileNotFoundError)
        if not (stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode)):
            return False
    return status is None or status.st_size <= MAX_FILE_BYTES


@lru_cache(maxsize=1)
def _remote_mounts(_second: int) -> frozenset[str]:
    """The mount points that are not on a local disk. The argument expires the cache each second."""
    with open("/proc/self/mounts", encoding="utf-8", errors="surrogateescape") as table:
        kinds = {_unescaped(fields[1]): fields[2] for fields in (line.split(" ") for line in table)}
    return frozenset(point for point, kind in kinds.items() if kind not in LOCAL_FILE_SYSTEMS)


def _unescaped(point: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), point)
