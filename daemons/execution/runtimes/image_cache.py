"""The node's cache of the images that it has fetched for Apptainer.

Each user has entries of their own, since a fetch runs with that user's rights and could be tampered with.
An entry is checked against its source once for each cluster, so a rebuilt image is never missed. A run gets
a hard link to the image, so an entry can be dropped while jobs use it.
"""

import asyncio
import errno
import hashlib
import os
import stat
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from weakref import WeakValueDictionary

from roost.transfer.folders import remove_tree, size_kib

IMAGE, LAYERS, VERSION = "image.sif", "layers", "version"
MAX_CLUSTERS_REMEMBERED = 1024

Fetch = Callable[[bool], Awaitable[None]]
ReadVersion = Callable[[], Awaitable[str]]


class ImageCache:
    def __init__(self, folder: str, max_kib: int) -> None:
        """`folder` must be on the sandboxes' file system."""
        self._folder = folder
        self._max_kib = max_kib
        self._locks = WeakValueDictionary[str, asyncio.Lock]()
        self._checked: dict[tuple[str, object], None] = {}
        self._trimming = asyncio.Lock()

    async def obtain(
        self,
        key: object,
        cluster: object,
        work: str,
        target: str,
        fetch: Fetch,
        read_version: ReadVersion | None = None,
    ) -> None:
        """Link an image to `target`. With no `cluster`, any cached copy will do. Raises OSError.

        `fetch` is told whether a copy is cached. It writes IMAGE in `work`, the user's folder, unless that
        copy is to stay. What it keeps in LAYERS there is given back to the next fetch. There is no fetch
        while `read_version` gives the same text as for the cached copy, unless that text is empty.
        """
        name = hashlib.sha256(repr(key).encode()).hexdigest()
        entry = f"{self._folder}/{name}"
        async with self._locks.setdefault(name, asyncio.Lock()):
            is_cached = os.access(f"{entry}/{IMAGE}", os.F_OK)
            is_current = is_cached and (cluster is None or (name, cluster) in self._checked)
            if not is_current:
                version = (await read_version() if read_version else "").encode()
                if not (is_cached and version and version == _stored_version(entry)):
                    await self._refresh(entry, work, fetch, is_cached)
                    await asyncio.to_thread(Path(entry, VERSION).write_bytes, version)
                self._checked[name, cluster] = None
                if len(self._checked) > MAX_CLUSTERS_REMEMBERED:
                    del self._checked[next(iter(self._checked))]
            os.link(f"{entry}/{IMAGE}", target)
            os.utime(entry)
            if not is_current:
                await self._trim()

    async def _refresh(self, entry: str, work: str, fetch: Fetch, is_cached: bool) -> None:
        with suppress(FileNotFoundError):
            os.rename(f"{entry}/{LAYERS}", f"{work}/{LAYERS}")
        await fetch(is_cached)
        os.makedirs(self._folder, 0o700, exist_ok=True)
        os.makedirs(entry, exist_ok=True)
        with suppress(FileNotFoundError):
            os.rename(f"{work}/{LAYERS}", f"{entry}/{LAYERS}")
        if not is_cached or IMAGE in os.listdir(work):
            _take(f"{work}/{IMAGE}", f"{entry}/{IMAGE}", os.stat(work).st_uid)

    async def _trim(self) -> None:
        """Drop the entries that were used longest ago, except those in use by `obtain`."""
        async with self._trimming:
            entries = sorted(os.scandir(self._folder), key=lambda entry: entry.stat().st_mtime_ns)
            sizes_kib = [await asyncio.to_thread(size_kib, entry.path) for entry in entries]
            total_kib = sum(sizes_kib)
            for entry, kib in zip(entries, sizes_kib, strict=True):
                lock = self._locks.setdefault(entry.name, asyncio.Lock())
                if total_kib > self._max_kib and not lock.locked():
                    async with lock:
                        await asyncio.to_thread(remove_tree, entry.path)
                    total_kib -= kib


def _stored_version(entry: str) -> bytes:
    try:
        return Path(entry, VERSION).read_bytes()
    except FileNotFoundError:
        return b""


def _take(source: str, target: str, uid: int) -> None:
    """Make a user's file the cache's. It is checked only once it lies where the user cannot swap it."""
    os.rename(source, arrived := f"{target}.{os.urandom(8).hex()}")
    status = os.lstat(arrived)
    if not stat.S_ISREG(status.st_mode) or status.st_uid != uid:
        os.rename(arrived, source)
        raise OSError(errno.EINVAL, "the fetched image is not a plain file")
    os.chown(arrived, os.geteuid(), os.getegid())
    os.chmod(arrived, 0o444)
    os.rename(arrived, target)
