"""Unpacking a bundle into a folder that the daemon made: a sandbox, a job's saved state or its spool."""

import errno
import os
from contextlib import suppress
from itertools import islice

from roost.jobs.file_transfer import ancestry, is_name
from roost.protocol.messages.common import Blob, Bundle

from .blob_store import COPY_BYTES, NEW_FILE, blob_of, chunks_of
from .errors import FileOperation, refusal
from .folders import remove_tree
from .links import make_link
from .pack_format import BlobAccess, EntryKind, PackEntry, entries, write_content
from .packing import READ_FLAGS, regular_file

WRITING = "writing to file"
FOLDER_MODE = 0o755
CREDENTIAL_MODE = 0o600

Catalog = dict[bytes, Blob]
"""The hash and size of each input file, by name."""


def unpack(
    blob_access: BlobAccess | None, bundle: Bundle, folder: str, mtime: int, deep: bool = False
) -> Catalog:
    """Write a bundle's files into `folder`, and return their catalog. Raises FileProblem.

    Inputs get `mtime`, which must be in the past, so that a write to one shows. What an earlier run left is
    not an input, and keeps the present time. The catalog has the inputs at the folder's top, or with `deep`
    all of them.
    """
    catalog: Catalog = {}
    restored = False
    for entry in entries(bundle, blob_access):
        if entry.kind == EntryKind.RESTORED:
            restored = True
            continue
        path = f"{folder}/{entry.name}"
        with FileOperation(WRITING, path):
            _write(entry, folder, blob_access)
            if restored or entry.kind == EntryKind.FOLDER:
                continue
            os.utime(path, (mtime, mtime), follow_symlinks=False)
        if entry.kind == EntryKind.FILE and (deep or "/" not in entry.name):
            content = entry.content
            catalog[os.fsencode(entry.name)] = blob_of([content]) if isinstance(content, bytes) else content
    for name, secret in bundle.credentials.items():
        with FileOperation(WRITING, path := f"{folder}/{name}"):
            if "/" in name or not is_name(name):
                raise refusal(errno.EPERM, "it is not a name within the folder")
            _write(PackEntry(EntryKind.FILE, name, CREDENTIAL_MODE, secret), folder, None)
            os.utime(path, (mtime, mtime), follow_symlinks=False)
        catalog[os.fsencode(name)] = blob_of([secret])
    return catalog


def was_rewritten(folder: str, name: str, catalog: Catalog) -> bool:
    """Whether an input's content has changed. Its time may not show that: `cp -p`, or mmap on tmpfs."""
    if (original := catalog.get(os.fsencode(name))) is None:
        return False
    try:
        with regular_file(f"{folder}/{name}", READ_FLAGS | os.O_NOFOLLOW) as file:
            # One chunk more than the input had shows that it has grown, however large it is now.
            return blob_of(islice(chunks_of(file, COPY_BYTES), original.size // COPY_BYTES + 2)) != original
    except OSError:  # The job has made it unreadable, so it could not be sent either.
        return False


def _write(entry: PackEntry, folder: str, blob_access: BlobAccess | None) -> None:
    """An entry replaces a link of its name, and a link replaces anything."""
    path = f"{folder}/{entry.name}"
    if entry.kind == EntryKind.FOLDER:
        if os.path.islink(path):
            os.unlink(path)
        make_folders(folder, entry.name, entry.mode)
    elif entry.kind == EntryKind.LINK:
        if os.path.isdir(path) and not os.path.islink(path):
            remove_tree(path)
        os.close(create(folder, entry.name))  # Makes the folders above, and clears the name.
        os.unlink(path)
        make_link(path, entry.target, folder)
    else:
        target = create(folder, entry.name)
        try:
            write_content(entry, target, blob_access)
            os.fchmod(target, entry.mode | 0o400)
        finally:
            os.close(target)


def create(folder: str, name: str) -> int:
    """Open a new file in place of any that has the name. It never writes through a link of that name."""
    path = f"{folder}/{name}"
    try:
        return os.open(path, NEW_FILE, 0o600)
    except FileExistsError:
        os.unlink(path)
    except FileNotFoundError:
        make_folders(folder, name.rpartition("/")[0])
    return os.open(path, NEW_FILE, 0o600)


def make_folders(folder: str, name: str, mode: int = FOLDER_MODE) -> None:
    """Make `name` and what is missing above it, but never `folder` itself."""
    for parent in reversed(ancestry(name)):
        with suppress(FileExistsError):
            os.mkdir(f"{folder}/{parent}", (mode if parent == name else FOLDER_MODE) | 0o700)
