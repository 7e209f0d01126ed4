"""From a bundle to files in a new folder of our own making: a sandbox, a job's saved state or its spool."""

import os
from contextlib import suppress

from ...jobs.transfer import ancestry
from ..message import Bundle
from .pack import Kind, Vault, entries, write_content
from .problems import Doing

WRITING = "writing to file"
FOLDER_MODE = 0o755
NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL

Catalog = dict[bytes, tuple[int, int]]
"""The inode and size of each input at the top of a folder, by name."""


def unpack(vault: Vault | None, bundle: Bundle, folder: str, stamp: int) -> Catalog:
    """Inputs get `stamp` as their time, which must be in the past, so that any change to one shows.

    What an earlier run left is not an input: it keeps the present time. Raises FileProblem.
    """
    catalog: Catalog = {}
    restored = False
    for entry in entries(bundle, vault):
        if entry.kind == Kind.RESTORED:
            restored = True
            continue
        path = f"{folder}/{entry.name}"
        with Doing(WRITING, path):
            if entry.kind == Kind.FOLDER:
                make_folders(folder, entry.name, entry.mode)
                continue
            target = create(folder, entry.name)
            try:
                write_content(entry, target, vault)
                os.fchmod(target, entry.mode | 0o400)
                if not restored:
                    mark_as_input(target, entry.name, stamp, catalog)
            finally:
                os.close(target)
    return catalog


def mark_as_input(file: int, name: str, stamp: int, catalog: Catalog) -> None:
    os.utime(file, (stamp, stamp))
    if "/" not in name:
        status = os.fstat(file)
        catalog[os.fsencode(name)] = status.st_ino, status.st_size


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
