"""Finding, packing and reading a sandbox's output files. This code runs with the job's rights.

A function that is given no `BlobAccess` runs inline in the daemon. It raises NeedsWorker if the work is
large, or would follow a link or enter a folder.
"""

import errno
import os
import stat
from contextlib import suppress
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

from roost.base.text import printable
from roost.jobs.file_transfer import NULL_FILE, STDERR, STDOUT, Outputs, TransferSource, ancestry
from roost.protocol.messages.common import Bundle, Failure, WireRecord
from roost.transfer.errors import FileOperation, FileProblem, NeedsWorker, Problem, refusal
from roost.transfer.folders import walk
from roost.transfer.links import is_within
from roost.transfer.pack_format import MAX_QUICK_FILES, SMALL_FILE_BYTES, BlobAccess, needed
from roost.transfer.packing import READ_FLAGS, READING, BundleBuilder, regular_file
from roost.transfer.unpacking import Catalog, was_rewritten

STDERR_TAIL_BYTES = 2048
MAX_LEFT_BEHIND = 20
MAX_READ_BYTES = 1 << 20
TRIMMED_END_BYTES = 1 << 20


class Outcome(Enum):
    """How a run ended, which decides the files that are sent back."""

    SUCCESS = auto()
    FAILURE = auto()
    EVICTED = auto()
    """The job will run again."""
    STOPPED = auto()
    REMOVED_WITH_OUTPUTS = auto()


class CollectedOutputs(NamedTuple):
    """What a sandbox contributes to its run's RunEnded."""

    outputs: Bundle | None
    state: Bundle | None
    failure: Failure | None
    stderr_tail: str
    left_behind: list[str]
    disk_kib: int


class StagedSandbox(NamedTuple):
    """What was put in a sandbox before its job began."""

    folder: str
    inputs: Catalog
    input_mtime: int
    internal_files: frozenset[str]


class BundleRequest(NamedTuple):
    """Which parts of a sandbox go into one bundle."""

    plan: Outputs
    streams: bool
    files: bool


class PackedOutputs(WireRecord):
    """The result of `pack_outputs`, with one bundle for each request."""

    bundles: list[Bundle]
    problem: Problem | None
    left_behind: list[str]
    disk_kib: int
    uploads: list[tuple[bytes, bytes]] = []
    """The name and the path of each file that is to go to a URL."""


class _SandboxScan(NamedTuple):
    changed: dict[str, int]
    """The mode of each file, link and folder that the job made or changed, as their times show."""
    disk_kib: int


class _OutputBundleBuilder(BundleBuilder):
    """Lists the outputs that have a URL, and packs the rest. It goes on past a file that fails."""

    def __init__(self, folder: str, plan: Outputs, blob_access: BlobAccess | None) -> None:
        super().__init__(folder, plan.limit_bytes, blob_access)
        self.problem: Problem | None = None
        self.uploads: list[tuple[bytes, bytes]] = []
        self._plan = plan

    def add(self, source: TransferSource) -> None:
        """A missing output with a URL is left to what uploads it, whose hold code counts in HTCondor."""
        path = os.path.join(self._folder, source.path)
        if (
            source.name
            and not source.optional
            and self._plan.url_for(source.name)
            and not os.path.lexists(path)
        ):
            self.uploads.append((os.fsencode(source.name), os.fsencode(path)))
        else:
            super().add(source)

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

    def add_file(self, path: str, source: int, name: str, mode: int, size: int) -> None:
        if name in self._plan.credentials:
            return
        if self._plan.url_for(name):
            self.uploads.append((os.fsencode(name), os.fsencode(path)))
        else:
            super().add_file(path, source, name, mode, size)


def pack_outputs(
    blob_access: BlobAccess | None, staged: StagedSandbox, requests: list[BundleRequest]
) -> PackedOutputs:
    """Pack every requested file that can be sent, and give the first problem. Raises only NeedsWorker."""
    with suppress(OSError):
        os.chmod(staged.folder, 0o700)  # The job may have locked it.
    scan = _scan(blob_access, staged)
    packed = PackedOutputs([], None, [], scan.disk_kib)
    sent: set[str] = set()
    for plan, streams, files in requests:
        sources = list(plan.streams if streams else ())
        if files:
            sources += (
                _detect_outputs(blob_access, staged, scan, plan) if plan.listed is None else plan.listed
            )
        # A path with folders may lead out of the sandbox, to a mount that hangs.
        if len(sources) > MAX_QUICK_FILES or any("/" in source.path for source in sources):
            needed(blob_access)
        _gather(blob_access, staged.folder, plan, sources, packed)
        sent.update(plan.credentials, (os.path.normpath(source.path) for source in sources))
    left = (name for name, mode in scan.changed.items() if not stat.S_ISDIR(mode) and "." not in sent)
    left_behind = sorted(islice((name for name in left if sent.isdisjoint(ancestry(name))), MAX_LEFT_BEHIND))
    packed.left_behind = list(map(printable, left_behind))
    return packed


def measure(blob_access: BlobAccess | None, staged: StagedSandbox) -> int:
    """The sandbox's size in KiB."""
    return _scan(blob_access, staged).disk_kib


def read_range(blob_access: BlobAccess | None, path: str, offset: int, max_bytes: int) -> tuple[int, bytes]:
    """Return the offset and the bytes read. A negative offset asks for the end. Raises FileProblem."""
    max_bytes = min(max(max_bytes, 0), MAX_READ_BYTES)
    with FileOperation(READING, path):
        if path == NULL_FILE:
            raise refusal(errno.ENOENT, "the job does not keep this stream")
        if blob_access is None and os.path.islink(path):
            raise NeedsWorker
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
    blob_access: BlobAccess | None,
    folder: str,
    plan: Outputs,
    sources: list[TransferSource],
    packed: PackedOutputs,
) -> None:
    """Add one bundle to `packed`."""
    builder = _OutputBundleBuilder(folder, plan, blob_access)
    for source in sources:
        builder.add(source)
    try:
        bundle, problem = builder.finish(), builder.problem
    except FileProblem as error:
        bundle, problem = Bundle(), error.problem
    packed.bundles.append(bundle)
    packed.uploads += builder.uploads
    packed.problem = packed.problem or problem


def _detect_outputs(
    blob_access: BlobAccess | None, staged: StagedSandbox, scan: _SandboxScan, plan: Outputs
) -> list[TransferSource]:
    """The top-level files that the job made or changed, for a job without transfer_output_files."""

    def is_file(name: str, mode: int) -> bool:
        if stat.S_ISLNK(mode):
            needed(blob_access)
            return os.path.isfile(f"{staged.folder}/{name}")
        return stat.S_ISREG(mode)

    candidates = ((name, mode) for name, mode in scan.changed.items() if "/" not in name)
    names = [name for name, mode in candidates if name not in plan.ignored and is_file(name, mode)]
    others = {
        name: blob.size
        for key, blob in staged.inputs.items()
        if (name := os.fsdecode(key)) not in scan.changed
        and name not in plan.ignored
        and name not in staged.internal_files
    }
    if sum(others.values()) > SMALL_FILE_BYTES:
        needed(blob_access)
    names += (name for name in others if was_rewritten(staged.folder, name, staged.inputs))
    return [TransferSource(name, name) for name in names]


def _scan(blob_access: BlobAccess | None, staged: StagedSandbox) -> _SandboxScan:
    if len(staged.inputs) > MAX_QUICK_FILES:  # The job may have deleted them, and each is still looked for.
        needed(blob_access)
    changed: dict[str, int] = {}
    size = 0
    stamp_ns = staged.input_mtime * 10**9
    for count, (name, status) in enumerate(walk(staged.folder), 1):
        size += status.st_blocks * 512
        # A running job may replace a folder with a link.
        if count > MAX_QUICK_FILES or stat.S_ISDIR(status.st_mode):
            needed(blob_access)
        original = staged.inputs.get(os.fsencode(name))
        untouched = status.st_mtime_ns == stamp_ns and (
            "/" in name or (original.size == status.st_size if original else stat.S_ISLNK(status.st_mode))
        )
        if not untouched and name not in staged.internal_files:
            changed[name] = status.st_mode
    return _SandboxScan(changed, size >> 10)
