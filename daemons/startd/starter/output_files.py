"""What a sandbox holds when its job has stopped, and which of it is sent. Runs with the job's rights."""

import errno
import os
import stat
from contextlib import suppress
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from roost.jobs.file_transfer import NULL_FILE, STDERR, STDOUT, Outputs, TransferSource, ancestry
from roost.protocol.messages.common import Bundle, Failure, WireRecord
from roost.transfer.errors import FileOperation, FileProblem, Problem, TooLarge, printable, refusal
from roost.transfer.folders import walk
from roost.transfer.links import is_within
from roost.transfer.pack_format import SMALL_FILE_BYTES, BlobAccess, needed
from roost.transfer.packing import READ_FLAGS, READING, Gatherer, regular_file
from roost.transfer.unpacking import Catalog, was_rewritten

MAX_QUICK_FILES = 32
STDERR_TAIL_BYTES = 2048
MAX_LEFT_BEHIND = 20
MAX_FAILED_UPLOADS = 5
"""Past this, a server that is down is not tried again for each file of a large folder."""
MAX_READ_BYTES = 1 << 20
TRIMMED_END_BYTES = 1 << 20


class Ended(Enum):
    SUCCESS = auto()
    FAILURE = auto()
    EVICTED = auto()
    """The job will run again."""
    STOPPED = auto()


class Collected(NamedTuple):
    outputs: Bundle | None
    state: Bundle | None
    failure: Failure | None
    stderr_tail: str
    left_behind: list[str]
    disk_kib: int


class Contents(NamedTuple):
    """What was put in a sandbox before its job began."""

    folder: str
    inputs: Catalog
    stamp: int
    own_files: frozenset[str]


class Wanted(NamedTuple):
    """One bundle's worth of a sandbox."""

    plan: Outputs
    streams: bool
    files: bool


class OutputRequest(WireRecord):
    bundles: list[Bundle]
    problem: Problem | None
    left_behind: list[str]
    disk_kib: int


class _Survey(NamedTuple):
    made: dict[str, int]
    """The mode of each file, link and folder that the job made or changed, as their times show."""
    disk_kib: int


class _OutputGatherer(Gatherer):
    """Sends to a URL what is bound for one, and packs the rest. It goes on past a file that fails."""

    def __init__(self, folder: str, plan: Outputs, blob_access: BlobAccess | None) -> None:
        super().__init__(folder, plan.limit_bytes, blob_access)
        self.problem: Problem | None = None
        self._plan = plan
        self._failed_uploads = 0

    def on_problem(self, error: FileProblem) -> None:
        self.problem = self.problem or error.problem

    def takes_links(self, name: str) -> bool:
        return not self._plan.url_for(name)

    def check_linked_folder(self, path: str) -> None:
        if not is_within(os.path.realpath(path), os.path.realpath(self._folder)):
            raise refusal(errno.EPERM, "it is a link to a folder outside the sandbox")

    def add_folder(self, name: str, mode: int) -> None:
        if not self._plan.url_for(name):
            super().add_folder(name, mode)

    def add_file(self, source: int, name: str, mode: int, size: int) -> None:
        if url := self._plan.url_for(name):
            needed(self._blob_access)
            self._upload(source, url)
        else:
            super().add_file(source, name, mode, size)

    def _upload(self, source: int, url: str) -> None:
        from roost.transfer.urls import upload

        if self._failed_uploads < MAX_FAILED_UPLOADS:
            try:
                upload(source, url)
            except FileProblem:
                self._failed_uploads += 1
                raise


def harvest(blob_access: BlobAccess | None, contents: Contents, wanted: list[Wanted]) -> OutputRequest:
    """Whatever can be sent is, and the first problem is given. Raises TooLarge only."""
    with suppress(OSError):
        os.chmod(contents.folder, 0o700)  # The job may have locked it.
    survey = _survey(blob_access, contents)
    bundles, first_problem = [], None
    sent: set[str] = set()
    for plan, streams, files in wanted:
        sources = list(plan.streams if streams else ())
        if files:
            sources += _automatic(blob_access, contents, survey, plan) if plan.listed is None else plan.listed
        if any("/" in source.path for source in sources):
            needed(blob_access)  # It may lead out of the sandbox, to a mount that hangs.
        bundle, problem = _gather(blob_access, contents.folder, plan, sources)
        bundles.append(bundle)
        first_problem = first_problem or problem
        sent.update(os.path.normpath(source.path) for source in sources)
    left = (name for name, mode in survey.made.items() if not stat.S_ISDIR(mode) and "." not in sent)
    left_behind = sorted(islice((name for name in left if sent.isdisjoint(ancestry(name))), MAX_LEFT_BEHIND))
    return OutputRequest(bundles, first_problem, list(map(printable, left_behind)), survey.disk_kib)


def measure(blob_access: BlobAccess | None, contents: Contents) -> int:
    """The sandbox's size in KiB."""
    return _survey(blob_access, contents).disk_kib


def read_part(blob_access: BlobAccess | None, path: str, offset: int, max_bytes: int) -> tuple[int, bytes]:
    """A negative offset asks for the end. Gives the offset too. Raises FileProblem."""
    max_bytes = min(max(max_bytes, 0), MAX_READ_BYTES)
    with FileOperation(READING, path):
        if path == NULL_FILE:
            raise refusal(errno.ENOENT, "the job does not keep this stream")
        if blob_access is None and os.path.islink(path):
            raise TooLarge
        with regular_file(path, READ_FLAGS | (0 if blob_access else os.O_NOFOLLOW)) as source:
            size = os.fstat(source).st_size
            start = max(size - max_bytes, 0) if offset < 0 else min(offset, size)
            return start, os.pread(source, max_bytes, start)


def trim_streams(_: BlobAccess | None, folder: str) -> None:
    """Keep only the two ends of a long stdout or stderr."""
    for name in (STDOUT, STDERR):
        flags = os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW
        with suppress(OSError), regular_file(f"{folder}/{name}", flags) as stream:
            cut = os.fstat(stream).st_size - 2 * TRIMMED_END_BYTES
            if cut > 0:
                tail = os.pread(stream, TRIMMED_END_BYTES, TRIMMED_END_BYTES + cut)
                os.ftruncate(stream, TRIMMED_END_BYTES)
                os.pwrite(stream, f"\n[{cut:,} bytes are left out here]\n".encode() + tail, TRIMMED_END_BYTES)


def _gather(
    blob_access: BlobAccess | None, folder: str, plan: Outputs, sources: list[TransferSource]
) -> tuple[Bundle, Problem | None]:
    gatherer = _OutputGatherer(folder, plan, blob_access)
    for source in sources:
        gatherer.add(source)
    try:
        return gatherer.finish(), gatherer.problem
    except FileProblem as error:
        return Bundle(), error.problem


def _automatic(
    blob_access: BlobAccess | None, contents: Contents, survey: _Survey, plan: Outputs
) -> list[TransferSource]:
    def is_file(name: str, mode: int) -> bool:
        if stat.S_ISLNK(mode):
            needed(blob_access)
            return os.path.isfile(f"{contents.folder}/{name}")
        return stat.S_ISREG(mode)

    candidates = ((name, mode) for name, mode in survey.made.items() if "/" not in name)
    names = [name for name, mode in candidates if name not in plan.ignored and is_file(name, mode)]
    others = {
        name: blob.size
        for key, blob in contents.inputs.items()
        if (name := os.fsdecode(key)) not in survey.made
        and name not in plan.ignored
        and name not in contents.own_files
    }
    if sum(others.values()) > SMALL_FILE_BYTES:
        needed(blob_access)
    names += (name for name in others if was_rewritten(contents.folder, name, contents.inputs))
    return [TransferSource(name, name) for name in names]


def _survey(blob_access: BlobAccess | None, contents: Contents) -> _Survey:
    made: dict[str, int] = {}
    size = 0
    stamp_ns = contents.stamp * 10**9
    for count, (name, status) in enumerate(walk(contents.folder), 1):
        size += status.st_blocks * 512
        if count > MAX_QUICK_FILES:
            needed(blob_access)
        original = contents.inputs.get(os.fsencode(name))
        untouched = status.st_mtime_ns == stamp_ns and (
            "/" in name or (original.size == status.st_size if original else stat.S_ISLNK(status.st_mode))
        )
        if not untouched and name not in contents.own_files:
            made[name] = status.st_mode
    return _Survey(made, size >> 10)
