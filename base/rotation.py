"""Rotating a log that has grown to its limit."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise


def rotate(path: str, suffixes: Sequence[str]) -> None:
    """Rename the file to have the first suffix, and each earlier copy to have the next. The last is lost."""
    for older, newer in pairwise(reversed([path, *(path + suffix for suffix in suffixes)])):
        with suppress(FileNotFoundError):
            os.replace(newer, older)
