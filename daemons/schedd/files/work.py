"""Work on a job's paths, with the owner's rights. What takes a list does many jobs' small work at once."""

import os
import stat
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ....jobs.transfer import NO_LIMIT, NULL_FILE, Inputs, Landing, Source
from ....protocol.files.delivery import Delivery
from ....protocol.files.folders import walk
from ....protocol.files.gathering import gather_inputs, regular_file
from ....protocol.files.messages import SpooledOutputs
from ....protocol.files.pack import Vault
from ....protocol.files.problems import Doing, FileProblem, Problem, TooLarge
from ....protocol.files.syncing import sync_tree
from ....protocol.files.unpacking import WRITING, unpack
from ....protocol.message import Bundle, Record


class Packed(Record):
    """With neither field, the inputs are not small."""

    bundle: Bundle | None = None
    problem: Problem | None = None


class StreamPiece(NamedTuple):
    landing: Landing
    name: str
    offset: int
    data: bytes
    erases: bool


class SpoolContents(NamedTuple):
    folder: str
    stamp: int
    """The time that its inputs were given."""
    streams: dict[str, str]
    """The names under which the files of Out and Err travel."""
    log: str


def pack_small(_: Vault | None, plans: Sequence[Inputs]) -> list[Packed]:
    """Jobs of a cluster often have the same inputs, which are then read once."""
    packed = {plan: _pack_small(plan) for plan in set(plans)}
    return [packed[plan] for plan in plans]


def write_stream(_: Vault | None, piece: StreamPiece) -> None:
    """Not synced, as the whole stream comes again when the run ends. Raises FileProblem."""
    place = piece.landing.place(piece.name)
    if place is None or place.named == NULL_FILE:
        return
    flags = os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK | (os.O_TRUNC if piece.erases else 0)
    with Doing(WRITING, place.named):
        path = Delivery(piece.landing, "", None).prepare(place)
        with regular_file(path, flags) as target:
            os.pwrite(target, piece.data, piece.offset)


def fill_spool(vault: Vault | None, files: Bundle, folder: str, stamp: int) -> None:
    """Raises FileProblem."""
    unpack(vault, files, folder, stamp)
    with Doing("syncing", folder):
        sync_tree(folder)


def pack_spool(vault: Vault | None, contents: SpoolContents) -> SpooledOutputs:
    """All that has changed in a spool since its inputs came. Raises FileProblem."""

    def gather(sources: Iterable[Source]) -> Bundle:
        return gather_inputs(vault, Inputs(contents.folder, tuple(sources), (), NO_LIMIT))

    found = dict(walk(contents.folder))
    parents = {os.path.dirname(name) for name in found}
    made = (
        Source(name, contents.streams.get(name, name), optional=True)
        for name, status in found.items()
        if status.st_mtime_ns != contents.stamp * 10**9
        and (stat.S_ISREG(status.st_mode) or (stat.S_ISDIR(status.st_mode) and name not in parents))
        and name != contents.log
    )
    return SpooledOutputs(
        gather(made), gather([Source(contents.log, "log")] if contents.log in found else [])
    )


def _pack_small(plan: Inputs) -> Packed:
    try:
        return Packed(gather_inputs(None, plan))
    except TooLarge:
        return Packed()
    except FileProblem as error:
        return Packed(problem=error.problem)
