"""File work that runs in a worker with the owner's rights: small inputs, streamed output and the spool."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import msgpack

from roost.jobs.dataflow import DataflowFiles, is_up_to_date
from roost.jobs.file_transfer import NO_LIMIT, NULL_FILE, Inputs, OutputDestinations, TransferSource
from roost.protocol.messages.blobs import SpooledOutputs
from roost.protocol.messages.common import Bundle, WireAd, WireRecord
from roost.transfer.delivery import Delivery
from roost.transfer.errors import FileOperation, FileProblem, NeedsWorker, Problem
from roost.transfer.folders import walk
from roost.transfer.fsync import sync_tree
from roost.transfer.links import is_target
from roost.transfer.pack_format import BlobAccess
from roost.transfer.packing import READING, BundleBuilder, gather_inputs, regular_file
from roost.transfer.unpacking import WRITING, Catalog, unpack, was_rewritten

CATALOG = "_condor_input_catalog"
"""The file in a spool that has the checksums of its inputs."""


class Packed(WireRecord):
    """The result of `pack_small`. With neither field set, the inputs are too large for it."""

    bundle: Bundle | None = None
    problem: Problem | None = None


class StreamPiece(NamedTuple):
    destinations: OutputDestinations
    name: str
    offset: int
    data: bytes
    erases: bool


class SpoolContents(NamedTuple):
    folder: str
    stamp: int
    """The modification time that the spooled inputs were given."""
    streams: dict[str, str]
    """The names under which the files of Out and Err travel."""
    log: str
    has_folders: bool
    """Whether the outputs are listed, and so may be folders with links in them."""


def pack_small(_: BlobAccess | None, plans: Sequence[Inputs]) -> list[Packed]:
    """Pack many jobs' small inputs. Those that jobs share, as in a cluster, are read once."""
    packed = {plan: _pack_small(plan) for plan in set(plans)}
    return [packed[plan] for plan in plans]


def check_dataflow(_: BlobAccess | None, files: DataflowFiles) -> bool:
    return is_up_to_date(files)


def make_jobs(
    _: BlobAccess | None, shared: bytes, part: bytes, first_proc: int, count: int
) -> tuple[list[WireAd], str]:
    """Make a factory's next jobs. A recipe comes from its owner, so no fault in it may stop the schedd."""
    from roost.jobs.submit import recipe

    try:
        return recipe.make_jobs(shared, part, first_proc, count)
    except Exception as error:
        return [], f"Its stored description cannot be used: {error!a}"


def delegate(_: BlobAccess | None, path: str, pem: bytes) -> bytes:
    """Delegate a proxy, whose content comes from its owner and may be slow to check. Raises FileProblem."""
    from roost.jobs import x509

    with FileOperation("delegating the proxy", path):
        return x509.delegate(pem)


def write_stream(_: BlobAccess | None, piece: StreamPiece) -> None:
    """Write streamed output, unsynced, as it all comes again when the run ends. Raises FileProblem."""
    place = piece.destinations.place(piece.name)
    if place is None or place.named == NULL_FILE:
        return
    flags = os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK | (os.O_TRUNC if piece.erases else 0)
    with FileOperation(WRITING, place.named):
        path = Delivery(piece.destinations, "", None).prepare(place)
        with regular_file(path, flags) as target:
            os.pwrite(target, piece.data, piece.offset)


def fill_spool(blob_access: BlobAccess | None, files: Bundle, folder: str, stamp: int) -> None:
    """Unpack a job's inputs into its spool, with their checksums, and sync. Raises FileProblem."""
    catalog = unpack(blob_access, files, folder, stamp, deep=True)
    with FileOperation(WRITING, folder):
        Path(folder, CATALOG).write_bytes(msgpack.encode(catalog))
        sync_tree(folder)


def pack_spool(blob_access: BlobAccess | None, contents: SpoolContents) -> SpooledOutputs:
    """Pack all that has changed in a spool since its inputs came. Raises FileProblem."""
    folder, catalog = contents.folder, _read_catalog(contents.folder)
    found = dict(walk(folder))
    parents = {os.path.dirname(name) for name in found}
    files, log = BundleBuilder(folder, NO_LIMIT, blob_access), BundleBuilder(folder, NO_LIMIT, blob_access)
    for name, status in found.items():
        if name == contents.log:
            log.add(TransferSource(name, "log"))
        elif name == CATALOG or (
            status.st_mtime_ns == contents.stamp * 10**9 and not was_rewritten(folder, name, catalog)
        ):
            continue
        elif stat.S_ISREG(status.st_mode) or (stat.S_ISDIR(status.st_mode) and name not in parents):
            files.add(TransferSource(name, contents.streams.get(name, name), optional=True))
        elif stat.S_ISLNK(status.st_mode) and contents.has_folders:
            with FileOperation(READING, path := f"{folder}/{name}"):
                if is_target(target := os.readlink(path)):
                    files.add_link(name, target)
    return SpooledOutputs(files.finish(), log.finish())


def _read_catalog(folder: str) -> Catalog:
    """Read the inputs' checksums. Without a catalog, the files' times alone say what has changed."""
    with FileOperation(READING, path := f"{folder}/{CATALOG}"):
        if not os.path.exists(path):
            return {}
        with regular_file(path) as file:
            return msgpack.decode(os.read(file, os.fstat(file).st_size), type=Catalog)


def _pack_small(plan: Inputs) -> Packed:
    try:
        return Packed(gather_inputs(None, plan))
    except NeedsWorker:
        return Packed()
    except FileProblem as error:
        return Packed(problem=error.problem)
