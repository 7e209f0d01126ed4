"""From files on disk to a bundle, with the rights of the calling thread's process.

Nothing here waits on a FIFO or a device. Links to files are followed. A link to a folder is followed only
when it is listed with a trailing slash, so a walk always ends.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ...jobs.transfer import NO_LIMIT, Inputs, Source, is_name
from ..message import Bundle
from .pack import SMALL_FILE_BYTES, Kind, Packer, Vault, needed
from .problems import Doing, FileProblem, Problem, TooLarge, over_limit, printable, refusal

READING = "reading from file"
READ_FLAGS = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY


class Gatherer:
    def __init__(self, folder: str, limit_bytes: int, vault: Vault | None) -> None:
        self._folder = folder
        self._limit_bytes = limit_bytes
        self._vault = vault
        self._packer = Packer(vault)
        self._problem: Problem | None = None

    def add(self, source: Source) -> None:
        path = os.path.join(self._folder, source.path)
        with Doing(READING, path):
            if source.name and not is_name(source.name):
                raise refusal(errno.EPERM, "with preserve_relative_paths, a path may not go up with ..")
            try:
                is_folder = self._add(path, source.name, source.runnable)
            except FileNotFoundError:
                if source.optional:
                    return
                raise
        if is_folder:
            self._add_contents(path, source.name)

    def add_what_exists(self, sources: Iterable[Source]) -> None:
        """Go on past a source that fails. `finish` tells of the first."""
        for source in sources:
            try:
                self.add(source)
            except FileProblem as error:
                self._problem = self._problem or error.problem

    def finish(self) -> tuple[Bundle, Problem | None]:
        with Doing("packing the files of", self._folder):
            return self._packer.finish(), self._problem

    def _add_contents(self, path: str, name: str) -> None:
        pending = [(path, name and f"{name}/")]
        while pending:
            path, prefix = pending.pop()
            with Doing("reading from folder", path):
                # In order, so that an unchanged folder gives the same parts.
                children = sorted(os.scandir(path), key=lambda child: child.name)
            for child in children:
                with Doing(READING, child.path):
                    if not child.is_file() and stat.S_ISSOCK(child.stat().st_mode):
                        continue
                    if self._add(child.path, prefix + child.name):
                        pending.append((child.path, f"{prefix}{child.name}/"))

    def _add(self, path: str, name: str, runnable: bool = False) -> bool:
        """Add a file, or a folder without its contents, and say whether it was a folder."""
        source = self._open(path)
        try:
            status = os.fstat(source)
            if stat.S_ISDIR(status.st_mode) and not runnable:
                self._enter(path, name, status)
                return True
            check_regular(status)
            self.add_file(source, name, status.st_mode & 0o777 | (0o755 if runnable else 0), status.st_size)
            return False
        finally:
            os.close(source)

    def _open(self, path: str) -> int:
        if self._vault:
            return os.open(path, READ_FLAGS)
        try:
            return os.open(path, READ_FLAGS | os.O_NOFOLLOW)
        except OSError as error:
            if error.errno == errno.ELOOP:  # A link may lead to a mount that hangs.
                raise TooLarge from None
            raise

    def _enter(self, path: str, name: str, status: os.stat_result) -> None:
        needed(self._vault)
        if os.path.islink(path):
            raise refusal(errno.EISDIR, "transfer of symlinks to directories is not supported")
        if name:
            self.add_folder(name, status.st_mode & 0o777)

    def add_folder(self, name: str, mode: int) -> None:
        self._packer.add(Kind.FOLDER, name, mode)

    def add_file(self, source: int, name: str, mode: int, size: int) -> None:
        if self._limit_bytes != NO_LIMIT and self._packer.size + size > self._limit_bytes:
            raise over_limit(name, self._limit_bytes)
        if size <= SMALL_FILE_BYTES and len(data := os.read(source, size + 1)) == size:
            self._packer.add(Kind.FILE, name, mode, data)
        else:
            self._packer.add(Kind.FILE, name, mode, needed(self._vault).put(source))


@contextmanager
def regular_file(path: str, flags: int = READ_FLAGS) -> Iterator[int]:
    """`flags` must include O_NONBLOCK."""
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


def gather_inputs(vault: Vault | None, inputs: Inputs) -> Bundle:
    """Raises FileProblem."""
    gatherer = Gatherer(inputs.iwd, inputs.limit_bytes, vault)
    _check_iwd(inputs.iwd)
    for source in inputs.files:
        gatherer.add(source)
    return gatherer.finish()[0]


def _check_iwd(iwd: str) -> None:
    with Doing("using the folder", iwd):
        try:
            os.stat(f"{iwd}/.")
        except OSError as error:
            detail = printable(f"Cannot access initial working directory {iwd}: {error.strerror}")
            raise FileProblem(Problem(detail, error.errno or 0, "iwd")) from None
