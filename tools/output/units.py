"""Times and sizes as HTCondor's tables show them."""

import time
from functools import lru_cache

LATEST_DATE = 2**35


def duration(seconds: float) -> str:
    """Such as "  0+01:02:03"."""
    whole = max(int(seconds), 0)
    return f"{whole // 86400:3d}+{whole // 3600 % 24:02d}:{whole // 60 % 60:02d}:{whole % 60:02d}"


@lru_cache(maxsize=256)
def date(seconds: float) -> str:
    """Such as " 1/2  09:21"."""
    if not 0 <= seconds < LATEST_DATE:
        return "    ???    "
    moment = time.localtime(seconds)
    return f"{moment.tm_mon:2d}/{moment.tm_mday:<2d} {moment.tm_hour:02d}:{moment.tm_min:02d}"


def size(count: float) -> str:
    """A number of bytes, such as "23.5 GB"."""
    for unit in ("B ", "KB", "MB", "GB"):
        if count <= 1024:
            return f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.1f} TB"
