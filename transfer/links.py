"""The symbolic links that a bundle may carry: those that stay within the folder that they were sent with.

A target is some `..` and then names. So, if each link's own `..` stay within the folder, no chain of such
links leaves it, in whatever order they are made or replaced.
"""

import errno
import os
from itertools import dropwhile

from roost.jobs.file_transfer import is_name

from .errors import refusal


def is_target(target: str) -> bool:
    return target == "." or all(map(is_name, dropwhile("..".__eq__, target.split("/"))))


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or below it. Both must be absolute and normalized."""
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def make_link(path: str, target: str, folder: str) -> None:
    """Make a link whose target passes `is_target`, unless it would lead out of `folder`. Raises OSError."""
    end, folder = f"{os.path.realpath(os.path.dirname(path))}/{target}", os.path.realpath(folder)
    top = os.path.normpath(end.removesuffix(target) + "../" * target.split("/").count(".."))
    if not (is_within(top, folder) and is_within(os.path.realpath(end), folder)):
        raise refusal(errno.EPERM, f"the link to {target} would lead out of {folder}")
    os.symlink(target, path)
