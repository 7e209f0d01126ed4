"""The pack: a stream of msgpack records, each `[kind, name, mode, content]`, that lists files in order.

A small file's content is in its record, and a large one's is a blob. A bundle's own pack is always
small: records past that are cut into parts, which are blobs too, so no side holds more than one in memory.
Packs come from other machines, and are checked as they are read.
"""

import errno
import os
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple, Protocol

import msgpack

from roost.jobs.file_transfer import is_name
from roost.protocol.messages.common import Blob, Bundle

from .errors import FileProblem, NeedsWorker, Problem
from .links import is_target

INLINE_BYTES = 16 << 10
SMALL_FILE_BYTES = 64 << 10
MAX_QUICK_FILES = 32
PART_BYTES = 1 << 20
MAX_PART_BYTES = 2 * PART_BYTES
MAX_FILES = 1_000_000
MAX_BLOBS = 200_000
MAX_NAME_BYTES = 4096


class BlobAccess(Protocol):
    """Where one transfer's blobs are kept. Methods raise OSError, and may take long.

    Work that is given None in place of this must be quick, and raises NeedsWorker rather than go on.
    """

    def put(self, source: int) -> Blob:
        """Keep the content of an open file."""

    def add(self, data: bytes) -> Blob: ...

    def read(self, blob: Blob) -> bytes: ...

    def copy(self, blob: Blob, target: int) -> None:
        """Write the content to an open file."""


class EntryKind(IntEnum):
    FILE = 0
    FOLDER = 1
    PART = 2
    RESTORED = 3
    """The records after it are what an earlier run of the job left."""
    LINK = 4
    """A symbolic link, whose content is its target."""


class PackEntry(NamedTuple):
    kind: int
    name: str
    mode: int
    content: bytes | Blob

    @property
    def size(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.size

    @property
    def target(self) -> str:
        """A link's target."""
        return os.fsdecode(self.content) if isinstance(self.content, bytes) else ""


class Packer:
    """Encodes entries into a bundle, moving its records into PART blobs as they grow."""

    def __init__(self, blob_access: BlobAccess | None) -> None:
        self.size = 0
        self._blob_access = blob_access
        self._encode = msgpack.Packer().pack
        self._records = bytearray()
        self._parts = bytearray()
        self._blobs: dict[Blob, None] = {}
        self._count = 0

    def add(self, kind: EntryKind, name: str, mode: int, content: bytes | Blob = b"") -> None:
        self._count += 1
        if self._count > MAX_FILES or len(self._blobs) >= MAX_BLOBS:
            limits = f"{MAX_FILES:,} files, of which {MAX_BLOBS:,} may be over {SMALL_FILE_BYTES >> 10} KB"
            raise OSError(errno.EMFILE, f"A transfer may have {limits}")
        if isinstance(content, bytes):
            self.size += len(content)
        else:
            self.size += content.size
            self._blobs[content] = None
        self._records += self._encode((int(kind), os.fsencode(name), mode, content))
        if len(self._records) > (PART_BYTES if self._blob_access else INLINE_BYTES):
            self._cut_part()

    def finish(self) -> Bundle:
        if len(self._records) > INLINE_BYTES:
            self._cut_part()
        return Bundle(bytes(self._parts + self._records), list(self._blobs), self.size)

    def _cut_part(self) -> None:
        blob = needed(self._blob_access).add(bytes(self._records))
        self._blobs[blob] = None
        self._parts += self._encode((int(EntryKind.PART), b"", 0, blob))
        self._records.clear()


def needed(blob_access: BlobAccess | None) -> BlobAccess:
    """Return `blob_access`. Without one the work is running inline, so raise NeedsWorker."""
    if blob_access is None:
        raise NeedsWorker
    return blob_access


def is_small(bundle: Bundle) -> bool:
    """Whether a bundle is all within its message."""
    return not bundle.blobs and len(bundle.pack) <= INLINE_BYTES


def is_small_and_flat(bundle: Bundle) -> bool:
    """Whether a bundle can be unpacked inline: it is small, and has only a few files, all at its top."""
    return is_small(bundle) and all(
        count < MAX_QUICK_FILES and entry.kind == EntryKind.FILE and "/" not in entry.name
        for count, entry in enumerate(_records(bundle.pack))
    )


def with_state(inputs: Bundle, state: Bundle) -> Bundle:
    """One bundle of a job's inputs followed by the files that its earlier run left."""
    divider = msgpack.packb((int(EntryKind.RESTORED), b"", 0, b""))
    blobs = list(dict.fromkeys(inputs.blobs + state.blobs))
    return Bundle(inputs.pack + divider + state.pack, blobs, inputs.size + state.size, inputs.credentials)


def entries(bundle: Bundle, blob_access: BlobAccess | None) -> Iterator[PackEntry]:
    """A bundle's entries, with each PART replaced by its records. Names are safe to join to a folder."""
    count = 0
    for record in _records(bundle.pack):
        for entry in _part(record.content, blob_access) if record.kind == EntryKind.PART else (record,):
            count += 1
            if entry.kind == EntryKind.PART or count > 2 * MAX_FILES:  # Inputs and state.
                raise _damaged("it has too many records")
            yield entry


def write_content(entry: PackEntry, target: int, blob_access: BlobAccess | None) -> None:
    if isinstance(entry.content, bytes):
        write_all(target, entry.content)
    else:
        needed(blob_access).copy(entry.content, target)


def write_all(target: int, data: bytes) -> None:
    while data:
        data = data[os.write(target, data) :]


def _part(blob: bytes | Blob, blob_access: BlobAccess | None) -> Iterator[PackEntry]:
    if isinstance(blob, bytes) or blob.size > MAX_PART_BYTES:
        raise _damaged("a part is not as it should be")
    try:
        return _records(needed(blob_access).read(blob))
    except OSError as error:
        raise _damaged(f"a part cannot be read: {error.strerror}") from None


def _records(pack: bytes) -> Iterator[PackEntry]:
    reader = msgpack.Unpacker(use_list=False, max_buffer_size=len(pack) + 1, max_array_len=4, max_map_len=0)
    reader.feed(pack)
    while reader.tell() < len(pack):
        try:
            record = reader.unpack()
        except (ValueError, msgpack.UnpackException):
            raise _damaged("it is not msgpack") from None
        yield _entry(record)


def _entry(record: object) -> PackEntry:
    match record:
        case (int(kind), bytes(name), int(mode), bytes(data)):
            entry = PackEntry(kind, os.fsdecode(name), mode & 0o777, data)
        case (int(kind), bytes(name), int(mode), (str(digest), int(size))) if size >= 0:
            entry = PackEntry(kind, os.fsdecode(name), mode & 0o777, Blob(digest, size))
        case _:
            raise _damaged("a record has the wrong fields")
    if kind in (EntryKind.FILE, EntryKind.FOLDER, EntryKind.LINK):
        if len(name) > MAX_NAME_BYTES or not is_name(entry.name):
            raise _damaged(f"{name[:200]!r} is not a name within a folder")
        if kind == EntryKind.LINK and not is_target(entry.target):
            raise _damaged(f"the link {name[:200]!r} has a target that may leave its folder")
    elif kind not in (EntryKind.PART, EntryKind.RESTORED):
        raise _damaged(f"a record is of the unknown kind {kind}")
    return entry


def _damaged(why: str) -> FileProblem:
    return FileProblem(Problem(f"the list of files is damaged: {why}", errno.EBADMSG))
