"""LIMIT_DIRECTORY_ACCESS: the folders in which the schedd reads inputs and writes outputs."""

import errno
import os
from fnmatch import fnmatchcase

from .errors import refusal


def check_allowed(path: str, allowed: tuple[str, ...]) -> None:
    """Raise OSError unless `path`, with its links followed, is within one of the folders, if any are given.

    A `*` in a folder stands for any text, as in HTCondor.
    """
    if not allowed:
        return
    real = os.path.realpath(path)
    patterns = (
        os.path.realpath(folder).rstrip("/").replace("[", "[[]").replace("?", "[?]") for folder in allowed
    )
    if real != os.devnull and not any(fnmatchcase(f"{real}/", f"{pattern}/*") for pattern in patterns):
        raise refusal(errno.EACCES, "it is outside the pool's LIMIT_DIRECTORY_ACCESS")
