"""Walking and removing folders that a job has written, which may have any depth, modes and links."""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import count

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def walk(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    """The name and status of all that can be seen below a folder, without following links."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        with suppress(OSError), os.scandir(f"{folder}/{prefix}") as children:
            for child in children:
                with suppress(FileNotFoundError):
                    yield prefix + child.name, (status := child.stat(follow_symlinks=False))
                    if stat.S_ISDIR(status.st_mode):  # What the caller saw, which the listing may not say.
                        pending.append(f"{prefix}{child.name}/")


def size_kib(folder: str) -> int:
    """The disk space of all that can be seen below a folder."""
    return sum(status.st_blocks for _, status in walk(folder)) // 2


def remove_tree(path: str) -> None:
    """Remove a folder if it exists. Raises OSError.

    It goes by descriptors and follows no link, so root may run it on a user's folder. Each subfolder is
    first moved to the top, which keeps both the stack and the open descriptors to two levels.
    """
    if not os.path.lexists(path):
        return
    top = _open_folder(path, None)
    try:
        unique_names = (f".{os.urandom(8).hex()}" for _ in count())
        pending = _empty(top, top, unique_names)
        while pending:
            folder = _open_folder(name := pending.pop(), top)
            try:
                pending += _empty(folder, top, unique_names)
            finally:
                os.close(folder)
            os.rmdir(name, dir_fd=top)
    finally:
        os.close(top)
    os.rmdir(path)


def _empty(folder: int, top: int, unique_names: Iterator[str]) -> list[str]:
    """Remove a folder's files and empty subfolders. Returns the names that the others now have at the top."""
    moved = []
    for name in os.listdir(folder):
        try:
            os.unlink(name, dir_fd=folder)
        except IsADirectoryError:
            with suppress(OSError):
                os.rmdir(name, dir_fd=folder)
                continue
            if folder != top:
                os.close(_open_folder(name, folder))  # Moving a folder takes the right to write it.
                os.rename(name, name := next(unique_names), src_dir_fd=folder, dst_dir_fd=top)
            moved.append(name)
    return moved


def _open_folder(name: str, parent: int | None) -> int:
    try:
        folder = os.open(name, _FOLDER, dir_fd=parent)
    except PermissionError:
        os.chmod(name, 0o700, dir_fd=parent)
        return os.open(name, _FOLDER, dir_fd=parent)
    with suppress(PermissionError):  # Another user's folder may be usable without the chmod.
        os.fchmod(folder, 0o700)
    return folder
