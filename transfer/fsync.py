"""Syncing many files to disk at about the cost of one.

One `syncfs` does the work of thousands of `fsync`s, but also writes out whatever else is dirty on that
file system, such as a sandbox of gigabytes. So it is used only when little else is waiting.
"""

import ctypes
import errno
import os
import stat
from collections import defaultdict
from collections.abc import Iterable

from .folders import walk

MIN_FOR_SYNCFS = 8
DIRTY_BYTES_PER_FSYNC = 256 << 10
"""About what a disk writes in the time of one fsync."""

# ext4, XFS, Btrfs, overlayfs, tmpfs and F2FS. Others, such as FUSE, may not pass a syncfs on to the disk.
_SYNCFS_FILE_SYSTEMS = {0xEF53, 0x58465342, 0x9123683E, 0x794C7630, 0x01021994, 0xF2F52010}
_libc = ctypes.CDLL(None)


def sync_paths(paths: Iterable[tuple[str, int]]) -> dict[str, OSError]:
    """Sync files and folders, each given with its st_dev, and return the errors by path."""
    by_device: dict[int, list[str]] = defaultdict(list)
    for path, device in paths:
        by_device[device].append(path)
    errors: dict[str, OSError] = {}
    for group in by_device.values():
        if len(group) < MIN_FOR_SYNCFS or not _syncfs(group):
            for path in group:
                try:
                    sync_path(path)
                except OSError as error:
                    errors[path] = error
    return errors


def sync_tree(folder: str) -> None:
    """Sync a folder and all that it holds. Raises OSError."""
    # A link cannot be opened, and is synced with its folder.
    paths = [
        (f"{folder}/{name}", status.st_dev)
        for name, status in walk(folder)
        if not stat.S_ISLNK(status.st_mode)
    ]
    for error in sync_paths([(folder, os.stat(folder).st_dev), *paths]).values():
        raise error


def sync_path(path: str) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except PermissionError:  # A folder or file that can be written but not read.
        os.sync()
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)


def _syncfs(paths: list[str]) -> bool:
    """Try one syncfs for all the paths. If it returns False, syncing them singly shows which fails."""
    try:
        if _dirty_bytes() > len(paths) * DIRTY_BYTES_PER_FSYNC:
            return False
        descriptor = os.open(paths[0], os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        statfs = (ctypes.c_ulong * 32)()  # Its first field is the type.
        known = _libc.fstatfs(descriptor, statfs) == 0 and statfs[0] in _SYNCFS_FILE_SYSTEMS
        return known and _libc.syncfs(descriptor) == 0
    finally:
        os.close(descriptor)


def _dirty_bytes() -> int:
    with open("/proc/meminfo", "rb", buffering=0) as file:
        return int(file.read(4096).partition(b"Dirty:")[2].partition(b"kB")[0] or 0) << 10
