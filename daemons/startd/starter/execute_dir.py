"""The execute directory: naming sandboxes, and removing them without blocking the event loop.

No folder or name is used twice, so a process that outlives one run cannot write into another's sandbox.
"""

import asyncio
import fcntl
import os
import struct
from contextlib import ExitStack, suppress
from itertools import count

import structlog

from roost.base.errors import UserError, describe
from roost.protocol.messages.common import RunId
from roost.transfer.blob_exchange import ExchangeHost
from roost.transfer.folders import remove_tree
from roost.transfer.pack_format import BlobAccess
from roost.transfer.workers import WorkerPool

MAX_REMOVALS = 2
_FS_IOC_GETFLAGS, _FS_IOC_SETFLAGS, _FS_TOPDIR_FL = 0x80086601, 0x40086602, 0x20000

log = structlog.get_logger()


class ExecuteDir:
    """The node's folder under EXECUTE. Creating it removes the sandboxes of an earlier process."""

    def __init__(self, host: ExchangeHost, folder: str) -> None:
        self._host = host
        self._prefix = f"{folder}/dir_{os.urandom(3).hex()}_"
        self._serials = count(1)
        self._remover = WorkerPool(MAX_REMOVALS)
        self._removals: set[asyncio.Task[None]] = set()
        try:
            os.makedirs(folder, exist_ok=True)
            os.chmod(folder, 0o711)
        except OSError as error:
            raise UserError(
                f"Cannot make a folder for sandboxes: {describe(error)}.",
                hint="Set EXECUTE to a folder that the pool's account can write to.",
            ) from None
        _spread_subfolders(folder)
        for name in os.listdir(folder):
            self.remove(f"{folder}/{name}")

    def new_path(self, run: RunId) -> str:
        return f"{self._prefix}{next(self._serials)}_{run.cluster}.{run.proc}"

    def remove(self, *paths: str) -> None:
        task = self._host.spawn(self._remover.call(_remove, None, paths))
        self._removals.add(task)
        task.add_done_callback(self._removals.discard)

    async def finish(self) -> None:
        if self._removals:
            await asyncio.wait(self._removals)


def _spread_subfolders(folder: str) -> None:
    """Do as `chattr +T`, which tells ext4 that the sandboxes are unrelated. Other file systems refuse.

    Otherwise all share one group of inodes. Without a journal, ext4 then passes over each inode that was
    freed in the last minutes, for every file that it creates.
    """
    with suppress(OSError), ExitStack() as stack:
        stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
        (flags,) = struct.unpack("I", fcntl.ioctl(descriptor, _FS_IOC_GETFLAGS, bytes(4)))
        fcntl.ioctl(descriptor, _FS_IOC_SETFLAGS, struct.pack("I", flags | _FS_TOPDIR_FL))


def _remove(_: BlobAccess | None, paths: tuple[str, ...]) -> None:
    for path in paths:
        try:
            remove_tree(path)
        except OSError as error:
            log.warning("cannot remove a sandbox", path=path, problem=str(error))
