"""Checkpoints, and the files that ON_EXIT_OR_EVICT saves, from which a job's next run starts.

A job's folder holds numbered generations, each a plain tree that only the schedd reads. One gets its
number by a rename, after it is synced, so the highest is always whole. Runs with the schedd's own rights.
"""

import os

from roost.jobs.file_transfer import NO_LIMIT, Inputs, TransferSource
from roost.protocol.messages.common import Bundle
from roost.transfer.errors import FileOperation
from roost.transfer.folders import remove_tree
from roost.transfer.fsync import sync_path, sync_tree
from roost.transfer.pack_format import BlobAccess
from roost.transfer.packing import gather_inputs
from roost.transfer.unpacking import unpack


def save(blob_access: BlobAccess | None, folder: str, files: Bundle) -> None:
    """Store the files as the newest generation. On FileProblem, the earlier one is kept."""
    draft = f"{folder}/draft"
    with FileOperation("saving the job's state in", folder):
        os.makedirs(folder, exist_ok=True)
        remove_tree(draft)
        os.mkdir(draft)
        unpack(blob_access, files, draft, mtime=0)
        sync_tree(draft)
        earlier = _generations(folder)
        os.rename(draft, f"{folder}/{max(earlier, default=0) + 1}")
        sync_path(folder)
        sync_path(os.path.dirname(folder))
        for generation in earlier:
            remove_tree(f"{folder}/{generation}")


def load(blob_access: BlobAccess | None, folder: str) -> Bundle:
    """Pack the newest generation, or nothing if there is none. Raises FileProblem."""
    with FileOperation("reading the job's state from", folder):
        generations = _generations(folder) if os.path.isdir(folder) else []
    if not generations:
        return Bundle()
    return gather_inputs(
        blob_access, Inputs(folder, (TransferSource(f"{max(generations)}/", ""),), (), NO_LIMIT)
    )


def _generations(folder: str) -> list[int]:
    return [int(name) for name in os.listdir(folder) if name.isdecimal()]
