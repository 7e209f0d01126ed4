"""Packing files on disk into a bundle, with the calling process's rights.

Nothing here waits on a FIFO or a device. A link that is listed, or that leads to a file, is followed. Any
other link is sent as a link if it leads to a place that is sent too. If not, its folder is sent in its place.
No link within a container's image is followed, since its target is a path in the container.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from roost.base.text import printable
from roost.jobs.credentials import MAX_CREDENTIAL_BYTES
from roost.jobs.file_transfer import NO_LIMIT, Inputs, TransferSource, is_name
from roost.protocol.messages.common import Bundle

from .allowed_folders import check_allowed
from .errors import FileOperation, FileProblem, NeedsWorker, Problem, over_limit, refusal
from .links import is_within
from .pack_format import SMALL_FILE_BYTES, BlobAccess, EntryKind, Packer, needed

READING = "reading from file"
READ_FLAGS = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY


class _Folder(NamedTuple):
    """A folder whose contents are still to be added."""

    path: str
    name: str
    links: tuple[str, ...] = ()
    """The real path of the folder of each link that was followed on the way to it."""


class BundleBuilder:
    """Reads files and folders below one folder into a bundle, within a size limit."""

    def __init__(
        self,
        folder: str,
        limit_bytes: int,
        blob_access: BlobAccess | None,
        allowed_folders: tuple[str, ...] = (),
    ) -> None:
        self._allowed_folders = allowed_folders
        self._folder = folder
        self._limit_bytes = limit_bytes
        self._blob_access = blob_access
        self._packer = Packer(blob_access)

    def add(self, source: TransferSource) -> None:
        path = os.path.join(self._folder, source.path)
        with self._reading(path):
            if source.name and not is_name(source.name):
                raise refusal(errno.EPERM, "with preserve_relative_paths, a path may not go up with ..")
            try:
                is_folder = self._add(path, source.name, source.runnable)
            except FileNotFoundError:
                if source.optional:
                    return
                raise
            if is_folder and source.is_image:
                self._add_image(path, source.name)
            elif is_folder:
                self._add_contents(_Folder(path, source.name))

    def finish(self) -> Bundle:
        with FileOperation("packing the files of", self._folder):
            return self._packer.finish()

    def on_problem(self, error: FileProblem) -> None:
        """Handle a file that failed. If an override returns, the other files are still added."""
        raise error

    def takes_links(self, name: str) -> bool:
        """Whether this name's destination can hold a link."""
        return True

    def check_linked_folder(self, path: str) -> None:
        """Raises OSError for a link to a folder that may not be followed."""

    @contextmanager
    def _reading(self, path: str) -> Iterator[None]:
        try:
            with FileOperation(READING, path):
                yield
        except FileProblem as error:
            self.on_problem(error)

    def _add_contents(self, top: _Folder) -> None:
        pending, sent = [top], {os.path.realpath(top.path): top.name}
        while pending:
            folder = pending.pop()
            with FileOperation("reading from folder", folder.path):
                # In order, so that an unchanged folder gives the same parts.
                children = sorted(os.scandir(folder.path), key=lambda child: child.name)
            for child in children:
                with self._reading(child.path):
                    name = os.path.join(folder.name, child.name)
                    if not child.is_file(follow_symlinks=False) and _is_socket(child.path):
                        continue
                    if child.is_symlink() and not os.path.isfile(child.path):
                        pending += self._add_linked(_Folder(child.path, name, folder.links), sent)
                    elif self._add(child.path, name):
                        pending.append(_Folder(child.path, name, folder.links))

    def _add_image(self, root: str, name: str) -> None:
        """Add a container's root folder. Its links become relative, and its devices are left out."""
        pending = ["/"]
        while pending:
            folder = pending.pop()
            with FileOperation("reading from folder", root + folder):
                children = sorted(os.scandir(root + folder), key=lambda child: child.name)
            for child in children:
                with self._reading(child.path):
                    inside = os.path.join(folder, child.name)
                    child_name = (name + inside).lstrip("/")
                    if child.is_symlink():
                        end = os.path.join(folder, os.readlink(child.path))
                        self.add_link(child_name, os.path.relpath(end, folder))
                    elif (child.is_file() or child.is_dir()) and self._add(child.path, child_name):
                        pending.append(inside)

    def _add_linked(self, link: _Folder, sent: dict[str, str]) -> list[_Folder]:
        """Add a link that leads to no file. `sent` has the name of each tree that is sent, by real path."""
        end, parent = os.path.realpath(link.path), os.path.dirname(link.name)
        tree = next((tree for tree in sent if is_within(end, tree)), None)
        is_special = os.path.exists(end) and not os.path.isdir(end)
        if tree is not None and not is_special and self.takes_links(link.name):
            target = os.path.relpath(f"/{sent[tree]}/{os.path.relpath(end, tree)}", f"/{parent}")
            self.add_link(link.name, target)
            return []
        if not os.path.exists(link.path):
            raise refusal(errno.ENOENT, f"it is a link to {os.readlink(link.path)}, which does not exist")
        links = (*link.links, os.path.realpath(os.path.dirname(link.path)))
        if any(is_within(place, end) for place in links):
            raise refusal(errno.ELOOP, f"it is a link to {end}, which holds the link itself")
        if not self._add(link.path, link.name):
            return []
        sent[end] = link.name
        return [link._replace(path=end, links=links)]

    def _add(self, path: str, name: str, runnable: bool = False) -> bool:
        """Add a file, or a folder without its contents, and return whether it was a folder."""
        source = self._open(path)
        try:
            _check_opened(source, self._allowed_folders)
            status = os.fstat(source)
            if stat.S_ISDIR(status.st_mode) and not runnable:
                self._enter(path, name, status)
                return True
            check_regular(status)
            mode = status.st_mode & 0o777 | (0o755 if runnable else 0)
            self.add_file(path, source, name, mode, status.st_size)
            return False
        finally:
            os.close(source)

    def _open(self, path: str) -> int:
        if self._blob_access:
            return os.open(path, READ_FLAGS)
        try:
            return os.open(path, READ_FLAGS | os.O_NOFOLLOW)
        except OSError as error:
            if error.errno == errno.ELOOP:  # A link may lead to a mount that hangs.
                raise NeedsWorker from None
            raise

    def _enter(self, path: str, name: str, status: os.stat_result) -> None:
        needed(self._blob_access)
        if os.path.islink(path):
            self.check_linked_folder(path)
        if name:
            self.add_folder(name, status.st_mode & 0o777)

    def add_folder(self, name: str, mode: int) -> None:
        self._packer.add(EntryKind.FOLDER, name, mode)

    def add_link(self, name: str, target: str) -> None:
        self._packer.add(EntryKind.LINK, name, 0o777, os.fsencode(target))

    def add_file(self, path: str, source: int, name: str, mode: int, size: int) -> None:
        if self._limit_bytes != NO_LIMIT and self._packer.size + size > self._limit_bytes:
            raise over_limit(name, self._limit_bytes)
        if size <= SMALL_FILE_BYTES and len(data := os.read(source, size + 1)) == size:
            self._packer.add(EntryKind.FILE, name, mode, data)
        else:
            self._packer.add(EntryKind.FILE, name, mode, needed(self._blob_access).put(source))


@contextmanager
def regular_file(path: str, flags: int = READ_FLAGS) -> Iterator[int]:
    """Open a path that must be a regular file. `flags` must include O_NONBLOCK."""
    descriptor = os.open(path, flags, 0o644)
    try:
        check_regular(os.fstat(descriptor))
        yield descriptor
    finally:
        os.close(descriptor)


def check_regular(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise refusal(errno.EISDIR)
    if not stat.S_ISREG(status.st_mode):
        raise refusal(errno.EINVAL, "it is a FIFO, a socket or a device, not a regular file")


def gather_inputs(blob_access: BlobAccess | None, inputs: Inputs) -> Bundle:
    """Pack a job's input files. Raises FileProblem."""
    builder = BundleBuilder(inputs.iwd, inputs.limit_bytes, blob_access, inputs.allowed_folders)
    _check_iwd(inputs.iwd)
    for source in inputs.files:
        builder.add(source)
    bundle = builder.finish()
    for file in inputs.credentials:
        needed(blob_access)  # It is seldom in the Iwd, so it may be on a mount that hangs.
        with FileOperation(READING, file.path), regular_file(file.path) as descriptor:
            _check_opened(descriptor, inputs.allowed_folders)
            if os.fstat(descriptor).st_size > MAX_CREDENTIAL_BYTES:
                raise refusal(errno.EFBIG, f"a credential has at most {MAX_CREDENTIAL_BYTES >> 10} KB")
            bundle.credentials[file.name] = os.read(descriptor, MAX_CREDENTIAL_BYTES)
    return bundle


def _check_opened(descriptor: int, allowed_folders: tuple[str, ...]) -> None:
    """Check the file that was opened and not its path, in which a link may have changed since."""
    check_allowed(f"/proc/self/fd/{descriptor}", allowed_folders)


def _is_socket(path: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(path).st_mode)
    except OSError:
        return False


def _check_iwd(iwd: str) -> None:
    with FileOperation("using the folder", iwd):
        try:
            os.stat(f"{iwd}/.")
        except OSError as error:
            detail = printable(f"Cannot access initial working directory {iwd}: {error.strerror}")
            raise FileProblem(Problem(detail, error.errno or 0, "iwd")) from None
