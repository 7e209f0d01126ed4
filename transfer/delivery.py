"""Delivering a job's output bundle to the paths that its ad names, with the calling process's rights.

Each file is written beside its place, synced, and only then renamed, so a crash leaves the old file or
the whole new one. The sender is not trusted: a name that the job would not send is refused, and below
what the ad names, a link is replaced or refused but never followed. A link that is sent must stay
below the path that the ad names.
"""

import errno
import os
import stat
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from roost.base.text import printable
from roost.jobs.file_transfer import NO_LIMIT, NULL_FILE, OutputDestinations, OutputPath, ancestry
from roost.protocol.messages.common import Bundle

from .allowed_folders import check_allowed
from .errors import FileOperation, FileProblem, Problem, over_limit, refusal
from .fsync import sync_paths
from .links import make_link
from .pack_format import BlobAccess, EntryKind, PackEntry, entries, write_content
from .packing import check_regular, regular_file
from .unpacking import FOLDER_MODE, WRITING, create, make_folders

MAX_LINKS = 40


class OutputTransfer(NamedTuple):
    """One job's output bundle and where its files go."""

    destinations: OutputDestinations
    bundle: Bundle
    label: str
    """Names the temporary files. A repeat after a crash has the same label, and so leaves none behind."""


class _Written(NamedTuple):
    temporary: str
    path: str
    device: int
    empty: bool


def deliver(blob_access: BlobAccess | None, transfers: Sequence[OutputTransfer]) -> list[Problem | None]:
    """Save what can be saved of several jobs' outputs, sharing syncs. Returns each job's first problem."""
    deliveries = [Delivery(job.destinations, job.label, blob_access) for job in transfers]
    for delivery, job in zip(deliveries, transfers, strict=True):
        delivery.write(entries(job.bundle, blob_access))
    commit(deliveries)
    return [delivery.problem for delivery in deliveries]


def commit(deliveries: Sequence["Delivery"]) -> None:
    """Sync the written files, rename them into place, and sync their folders."""
    files = [file for delivery in deliveries for file in delivery.written if not file.empty]
    errors = sync_paths((file.temporary, file.device) for file in files)
    for delivery in deliveries:
        delivery.rename(errors)
    errors = sync_paths({pair for delivery in deliveries for pair in delivery.changed_folders.items()})
    for delivery in deliveries:
        for folder in errors.keys() & delivery.changed_folders:
            delivery.fail(folder, errors[folder])


class Delivery:
    """Writes one job's outputs to temporary files, which `commit` then renames into place."""

    def __init__(self, destinations: OutputDestinations, label: str, blob_access: BlobAccess | None) -> None:
        self.problem: Problem | None = None
        self.written: list[_Written] = []
        self.changed_folders: dict[str, int] = {}
        self._destinations = destinations
        self._label = label
        self._blob_access = blob_access
        self._checked: set[str] = set()
        self._size = 0

    def __enter__(self) -> "Delivery":
        return self

    def __exit__(self, *_: object) -> None:
        """Remove what was written and, through an interruption, not renamed."""
        for file in self.written:
            with suppress(OSError):
                os.unlink(file.temporary)

    def write(self, outputs: Iterable[PackEntry]) -> None:
        try:
            for entry in outputs:
                self._write_or_record_problem(entry)
        except FileProblem as error:
            self.problem = self.problem or error.problem

    def rename(self, sync_errors: dict[str, OSError]) -> None:
        for file in self.written:
            try:
                if file.temporary in sync_errors:
                    raise sync_errors[file.temporary]
                os.rename(file.temporary, file.path)
            except OSError as error:
                self.fail(file.path, error)
                with suppress(OSError):
                    os.unlink(file.temporary)
        self.written.clear()

    def fail(self, path: str, error: OSError) -> None:
        self.problem = self.problem or FileOperation(WRITING, path).problem(error)

    def prepare(self, place: OutputPath, folder_mode: int | None = None) -> str:
        """Make the folders for a file, or for a folder of this mode, and return its path. Raises OSError."""
        check_allowed(place.named, self._destinations.allowed_folders)
        if not place.below and folder_mode is None:
            self._make_named(os.path.dirname(place.named))
            return _resolve_links(place.named)
        self._make_named(place.named, (not place.below and folder_mode) or FOLDER_MODE)
        below = place.below if folder_mode else place.below.rpartition("/")[0]
        if below and f"{place.named}/{below}" not in self._checked:
            for name in reversed(ancestry(below)):
                self._make_real_folder(
                    f"{place.named}/{name}", (name == place.below and folder_mode) or FOLDER_MODE
                )
        return f"{place.named}/{place.below}"

    def _write_or_record_problem(self, entry: PackEntry) -> None:
        place = self._destinations.place(entry.name) if entry.kind != EntryKind.RESTORED else None
        if place is None:
            detail = f"{printable(entry.name)} was sent, but is not one of the job's outputs"
            raise FileProblem(Problem(detail, errno.EPERM))
        try:
            if (
                self._destinations.limit_bytes != NO_LIMIT
                and self._size + entry.size > self._destinations.limit_bytes
            ):
                raise over_limit(entry.name, self._destinations.limit_bytes)
            with FileOperation(WRITING, f"{place.named}/{place.below}" if place.below else place.named):
                if place.named != NULL_FILE:
                    self._write(entry, place)
            self._size += entry.size
        except FileProblem as error:
            self.problem = self.problem or error.problem

    def _write(self, entry: PackEntry, place: OutputPath) -> None:
        if entry.kind == EntryKind.FOLDER:
            self.prepare(place, folder_mode=entry.mode | 0o700)
            return
        if entry.kind == EntryKind.LINK:
            self._link_beside(entry, place)
            return
        path, mode = self.prepare(place), entry.mode | 0o400
        if path == NULL_FILE:
            return
        if not place.below and (status := _regular_status(path)):
            if entry.name in self._destinations.streamed or not os.access(os.path.dirname(path), os.W_OK):
                self._overwrite(entry, path)
                return
            if (
                entry.name in self._destinations.streams
            ):  # A stream's mode is the node's choice, not the job's.
                mode = status.st_mode & 0o777
        self._write_beside(entry, path, mode)

    def _overwrite(self, entry: PackEntry, path: str) -> None:
        """Write in place: for a stream that `tail -f` may be following, or a file that cannot be replaced."""
        with regular_file(path, os.O_WRONLY | os.O_NONBLOCK) as target:
            write_content(entry, target, self._blob_access)
            os.ftruncate(target, entry.size)
            os.fsync(target)
            self.changed_folders[os.path.dirname(path)] = os.fstat(target).st_dev

    def _write_beside(self, entry: PackEntry, path: str, mode: int) -> None:
        folder, name = os.path.dirname(path), self._temporary_name()
        target = create(folder, name)
        try:
            write_content(entry, target, self._blob_access)
            os.fchmod(target, mode)
            if folder not in self.changed_folders:
                self.changed_folders[folder] = os.fstat(target).st_dev
        except BaseException:
            os.unlink(f"{folder}/{name}")
            raise
        finally:
            os.close(target)
        self.written.append(_Written(f"{folder}/{name}", path, self.changed_folders[folder], not entry.size))

    def _link_beside(self, entry: PackEntry, place: OutputPath) -> None:
        if not place.below or self._destinations.listed is None:
            raise refusal(errno.EPERM, "a link may come only within a folder")
        path = self.prepare(place)
        folder = os.path.dirname(path)
        temporary = f"{folder}/{self._temporary_name()}"
        with suppress(FileNotFoundError):
            os.unlink(temporary)
        make_link(temporary, entry.target, place.named)
        self._mark_parent_changed(temporary)
        self.written.append(_Written(temporary, path, self.changed_folders[folder], empty=True))

    def _temporary_name(self) -> str:
        return f".roost.{self._label}.{len(self.written)}"

    def _make_named(self, folder: str, mode: int = FOLDER_MODE) -> None:
        """Make a folder that the ad names, only within the job's own. A deleted Iwd is not made again."""
        if folder in self._checked:
            return
        destinations = self._destinations
        if not os.path.isdir(folder):
            if not destinations.may_make(folder):
                raise refusal(errno.ENOENT)
            base = destinations.iwd if f"{folder}/".startswith(f"{destinations.iwd}/") else ""
            os.stat(f"{base}/")
            make_folders(base, name := folder[len(base) + 1 :], mode)
            for made in ancestry(name):
                self._mark_parent_changed(f"{base}/{made}")
        self._checked.add(folder)

    def _make_real_folder(self, folder: str, mode: int) -> None:
        if folder in self._checked:
            return
        try:
            os.mkdir(folder, mode)
            self._mark_parent_changed(folder)
        except FileExistsError:
            if not stat.S_ISDIR(os.lstat(folder).st_mode):
                raise refusal(errno.ENOTDIR, f"{folder} is a file or a link") from None
        self._checked.add(folder)

    def _mark_parent_changed(self, folder: str) -> None:
        parent = os.path.dirname(folder)
        self.changed_folders[parent] = os.stat(parent).st_dev


def _regular_status(path: str) -> os.stat_result | None:
    """A file's status, or None if it is missing. Raises OSError if it is not a regular file."""
    try:
        check_regular(status := os.stat(path))
    except FileNotFoundError:
        return None
    return status


def _resolve_links(path: str) -> str:
    """Where a chain of links ends. A link in /proc, as behind /dev/stdout, is refused: it is our own."""
    for _ in range(MAX_LINKS):
        if not os.path.islink(path):
            return path
        if os.lstat(path).st_dev == os.stat("/proc").st_dev:
            raise refusal(errno.EPERM, "it names one of a process's open files")
        path = os.path.join(os.path.dirname(path), os.readlink(path))
    raise refusal(errno.ELOOP)
