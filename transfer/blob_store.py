"""The blob store: large files by content hash, shared by the daemons of one machine and read by nobody else.

`cache/` has every blob. A daemon that needs one also links it into a folder of its own, so a blob with one
link is needed by no one, and its ctime says since when. Nothing is synced: a store lasts one boot.
All of it may be called from any thread.
"""

import ctypes
import errno
import fcntl
import hashlib
import os
import re
import shutil
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import count

from roost.config import Config
from roost.config.settings import pool
from roost.protocol.messages.common import Blob

from .folders import remove_tree
from .pack_format import write_all

COPY_BYTES = 1 << 20
NEW_FILE = os.O_RDWR | os.O_CREAT | os.O_EXCL
MAX_SLACK_BYTES = 256 << 20
MAX_SOURCES = 1024
COMPARE_BYTES = 64 << 10
"""Two such buffers stay in the processor's cache."""
CACHED_COPY_BYTES = 256 << 10
"""A buffer of this size stays in the processor's cache, so the copy beats sendfile."""
_FICLONE = 0x40049409
_FALLOC_FL_KEEP_SIZE = 1
_libc = ctypes.CDLL(None)
_DIGEST = re.compile(r"[0-9a-f]{64}")
_BOOT_FOLDER = re.compile(r"v1-[0-9a-f-]{36}")


@dataclass(slots=True)
class _Source:
    """A file that has been put in the store."""

    blob: Blob | None = None
    """Its content when it was last read."""
    reading: threading.Lock = field(default_factory=threading.Lock)
    reads_begun: int = 0
    last_whole_read: int = 0
    """The number of the read that gave `blob`."""


class BlobStore:
    """One daemon's access to the machine's store, with a count of its holds on each blob."""

    def __init__(self, folder: str, holder: str, max_bytes: int) -> None:
        """`holder` names this daemon. The holds of its last process are released."""
        with open("/proc/sys/kernel/random/boot_id", encoding="utf-8") as file:
            boot = f"v1-{file.read().strip()}"
        self._cache = f"{folder}/{boot}/cache"
        self._own = f"{folder}/{boot}/held-by-{holder}"
        self._max_bytes = max_bytes
        self._lock = threading.RLock()
        self._holds: Counter[str] = Counter()
        self._sources: dict[tuple[int, int], _Source] = {}
        self._serials = count()
        self._freed_bytes = self._slack_bytes = 0
        os.makedirs(folder, mode=0o700, exist_ok=True)
        for name in filter(_BOOT_FOLDER.fullmatch, set(os.listdir(folder)) - {boot}):
            with suppress(OSError):  # Another daemon may be removing it too.
                remove_tree(f"{folder}/{name}")
        with suppress(FileExistsError):
            os.mkdir(f"{folder}/{boot}", 0o700)
        os.makedirs(self._cache, exist_ok=True)
        self.was_in_use = os.path.isdir(self._own) and bool(os.listdir(self._own))
        remove_tree(self._own)
        os.mkdir(self._own)

    @classmethod
    def of(cls, config: Config, login: str) -> "BlobStore":
        folder = config[pool.FILE_STORE]
        private = "" if config[pool.SHARED_FILE_STORE] else f"/{login}"
        return cls(folder + private, login, config[pool.MAX_FILE_STORE_MB] << 20)

    def path(self, blob: Blob) -> str:
        """The blob's file. It exists while this daemon holds the blob."""
        return f"{self._own}/{blob.digest}"

    def hold(self, blob: Blob) -> bool:
        """Keep a blob until `release_hold`. Returns False if the store lacks it."""
        if not _DIGEST.fullmatch(blob.digest):
            return False
        with self._lock:
            cached = f"{self._cache}/{blob.digest}"
            try:
                if os.stat(self.path(blob) if blob.digest in self._holds else cached).st_size != blob.size:
                    return False
                if blob.digest not in self._holds:
                    os.link(cached, self.path(blob))
            except FileNotFoundError:
                return False
            self._holds[blob.digest] += 1
            return True

    def release_hold(self, blob: Blob) -> None:
        with self._lock:
            self._holds[blob.digest] -= 1
            if not self._holds[blob.digest]:
                del self._holds[blob.digest]
                self._freed_bytes += blob.size
                with suppress(FileNotFoundError):
                    os.unlink(self.path(blob))

    def is_trim_due(self) -> bool:
        """Whether the caller should call `trim` now.

        Trimming reads the whole cache, so after the first time it waits until enough has been released.
        """
        with self._lock:
            is_due = self._freed_bytes > self._slack_bytes
            if is_due:
                self._freed_bytes, self._slack_bytes = 0, min(self._max_bytes // 16, MAX_SLACK_BYTES)
            return is_due

    def trim(self) -> None:
        """Delete blobs that no one holds, the longest unused first, until the store is within its size.

        On a disk that is filling up, its size is at most half of the space that is available to it.
        """
        found = []
        for entry in os.scandir(self._cache):
            with suppress(FileNotFoundError):
                found.append((entry.stat(), entry.path))
        size = sum(status.st_size for status, _ in found)
        excess = size - min(self._max_bytes, (size + shutil.disk_usage(self._cache).free) // 2)
        for status, path in sorted(found, key=lambda pair: pair[0].st_ctime_ns):
            if excess > 0 and status.st_nlink == 1:
                excess -= status.st_size
                with suppress(FileNotFoundError):
                    os.unlink(path)

    def begin(self) -> "BlobWriter":
        return BlobWriter(f"{self._own}/incoming.{next(self._serials)}")

    def admit(self, incoming: "BlobWriter") -> Blob:
        """Add a fully written blob to the store, and hold it."""
        blob, cached = incoming.blob, f"{self._cache}/{incoming.blob.digest}"
        with self._lock:
            if not self.hold(blob):
                os.link(incoming.path, self.path(blob))
                os.rename(incoming.path, cached)
                self._holds[blob.digest] += 1
        return blob

    def source(self, descriptor: int) -> _Source:
        """What is remembered of an open file. Only the latest files are."""
        status = os.fstat(descriptor)
        key = status.st_dev, status.st_ino
        with self._lock:
            source = self._sources[key] = self._sources.pop(key, _Source())
            if len(self._sources) > MAX_SOURCES:
                del self._sources[next(iter(self._sources))]
            return source


class BlobWriter:
    """A blob that is being written. It is deleted on `close` unless the store has admitted it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.size = 0
        self._hash = hashlib.sha256()
        self._file = open(os.open(path, NEW_FILE, 0o400), "wb", buffering=0)  # noqa: SIM115

    def __enter__(self) -> "BlobWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def blob(self) -> Blob:
        return Blob(self._hash.hexdigest(), self.size)

    def write(self, data: bytes) -> None:
        write_all(self._file.fileno(), data)
        self._hash.update(data)
        self.size += len(data)

    def close(self) -> None:
        self._file.close()
        with suppress(FileNotFoundError):
            os.unlink(self.path)


class TransferBlobs:
    """The blobs of one transfer: a `BlobAccess` limited to them. Releasing it stops work in progress."""

    __slots__ = ("_lock", "_released", "blobs", "store")

    def __init__(self, store: BlobStore) -> None:
        self.store = store
        self.blobs: set[Blob] = set()
        self._released = False
        self._lock = threading.Lock()

    def claim(self, blob: Blob) -> bool:
        """Add a blob to the transfer if the store has it, and return whether it does."""
        return blob in self.blobs or (self.store.hold(blob) and bool(self._adopt_hold(blob)))

    def admit(self, incoming: BlobWriter) -> Blob:
        return self._adopt_hold(self.store.admit(incoming))

    def release(self) -> None:
        with self._lock:
            self._released = True
            blobs, self.blobs = self.blobs, set()
        for blob in blobs:
            self.store.release_hold(blob)

    def put(self, source: int) -> Blob:
        """Store an open file. It is always read: its content can change under the same size and times.

        Transfers that wait for the same file share one read, if it begins after they have asked.
        """
        known = self.store.source(source)
        earlier_reads = known.reads_begun
        with known.reading:
            if not (known.last_whole_read > earlier_reads and known.blob and self.claim(known.blob)):
                known.reads_begun += 1
                known.blob = self._read_in(source, known.blob)
                known.last_whole_read = known.reads_begun
            return known.blob

    def add(self, data: bytes) -> Blob:
        if self.claim(blob := blob_of([data])):
            return blob
        with self.store.begin() as incoming:
            incoming.write(data)
            return self.admit(incoming)

    def open(self, blob: Blob) -> int:
        self._check_not_released()
        if blob not in self.blobs:
            raise OSError(errno.ENOENT, "Its content was not sent")
        return os.open(self.store.path(blob), os.O_RDONLY)

    def read(self, blob: Blob, offset: int = 0, max_bytes: int | None = None) -> bytes:
        source = self.open(blob)
        try:
            return os.pread(source, blob.size if max_bytes is None else max_bytes, offset)
        finally:
            os.close(source)

    def copy(self, blob: Blob, target: int) -> None:
        copy_and_close(self.open(blob), target)

    def _adopt_hold(self, blob: Blob) -> Blob:
        """Take over one hold on a blob."""
        with self._lock:
            spare = self._released or blob in self.blobs
            if not spare:
                self.blobs.add(blob)
        if spare:
            self.store.release_hold(blob)
        self._check_not_released()
        return blob

    def _read_in(self, source: int, former: Blob | None) -> Blob:
        """A file that was stored before is compared with that blob, which is quicker than hashing it."""
        if former and self.store.hold(former):
            with ExitStack() as undo:
                undo.callback(self.store.release_hold, former)
                if self._has_content(source, former):
                    undo.pop_all()
                    return self._adopt_hold(former)
        with self.store.begin() as incoming:
            for chunk in self._read_until_released(source):
                incoming.write(chunk)
            return self.admit(incoming)

    def _has_content(self, source: int, blob: Blob) -> bool:
        with open(self.store.path(blob), "rb", buffering=0) as stored:
            chunks = self._read_until_released(source, COMPARE_BYTES)
            return all(chunk == stored.read(len(chunk)) for chunk in chunks) and not stored.read(1)

    def _read_until_released(self, source: int, chunk_bytes: int = COPY_BYTES) -> Iterator[bytes]:
        for chunk in chunks_of(source, chunk_bytes):
            self._check_not_released()
            yield chunk

    def _check_not_released(self) -> None:
        if self._released:
            raise OSError(errno.ECANCELED, "The transfer was given up")


def blob_of(chunks: Iterable[bytes]) -> Blob:
    checksum, size = hashlib.sha256(), 0
    for chunk in chunks:
        checksum.update(chunk)
        size += len(chunk)
    return Blob(checksum.hexdigest(), size)


def chunks_of(source: int, chunk_bytes: int) -> Iterator[bytes]:
    offset = 0
    while chunk := os.pread(source, chunk_bytes, offset):
        offset += len(chunk)
        yield chunk


def _preallocate(target: int, size: int) -> None:
    """Spare the file system a search for each page's block. A lack of space shows in the writes.

    Where this is not supported, posix_fallocate would write to every block.
    """
    _libc.fallocate(target, _FALLOC_FL_KEEP_SIZE, ctypes.c_long(0), ctypes.c_long(size))


def copy_and_close(source: int, target: int) -> None:
    """Copy an open file, as a reflink where the file system has them, and close `source`."""
    try:
        fcntl.ioctl(target, _FICLONE, source)
    except OSError:
        _preallocate(target, os.fstat(source).st_size)
        for chunk in chunks_of(source, CACHED_COPY_BYTES):
            write_all(target, chunk)
    finally:
        os.close(source)
