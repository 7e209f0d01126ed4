"""Telling, without the risk of waiting, whether opening a user's path could make the daemon wait."""

import os
import re
import stat
import time
from functools import lru_cache

LOCAL_FILE_SYSTEMS = frozenset({"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"})
MAX_FILE_BYTES = 32 << 20
"""Emptying or loading a larger file takes a while."""


def is_nearby(path: str) -> bool:
    """Whether the path is a folder, a small file or nothing at all, on a local disk and through no link."""
    far, reached, status = _far_mounts(int(time.monotonic())), "", None
    if "/" in far:
        return False
    for part in filter(None, path.split("/")):
        reached = os.path.normpath(f"{reached.rstrip('/')}/{part}")  # Sound, since no link has been passed.
        if reached in far:
            return False
        try:
            status = os.lstat(reached)
        except (OSError, ValueError) as error:
            return isinstance(error, FileNotFoundError)
        if not (stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode)):
            return False
    return status is None or status.st_size <= MAX_FILE_BYTES


@lru_cache(maxsize=1)
def _far_mounts(_second: int) -> frozenset[str]:
    with open("/proc/self/mounts", encoding="utf-8", errors="surrogateescape") as table:
        kinds = {_unescaped(fields[1]): fields[2] for fields in (line.split(" ") for line in table)}
    return frozenset(point for point, kind in kinds.items() if kind not in LOCAL_FILE_SYSTEMS)


def _unescaped(point: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda found: chr(int(found[1], 8)), point)
