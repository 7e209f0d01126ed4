"""The node's folder of sandboxes: making them, and getting rid of them without holding up the loop.

Freeing a disk block takes up to a millisecond where the disk is told of each, and so does finding an inode
where many were just freed. So the next job has a short job's folder under a new name, emptied of all but the
files that it is about to write over.
"""

import asyncio
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from itertools import count

import structlog

from ....protocol.files.exchange import Host
from ....protocol.files.folders import empty_tree, remove_tree
from ....protocol.files.pack import Vault
from ....protocol.files.workers import Crew
from ....protocol.message import RunId

MAX_REMOVALS = 2
SPARE_S = 0.1

log = structlog.get_logger()


class Scratch:
    def __init__(self, host: Host, folder: str) -> None:
        self._host = host
        self._prefix = f"{folder}/dir_{os.urandom(3).hex()}_"
        self._serials = count(1)
        self._spares: dict[str, asyncio.TimerHandle] = {}
        self._remover = Crew(MAX_REMOVALS)
        self._removals: set[asyncio.Task[None]] = set()
        os.makedirs(folder, exist_ok=True)
        os.chmod(folder, 0o711)
        for name in os.listdir(folder):
            self.remove(f"{folder}/{name}")

    def new_path(self, run: RunId) -> str:
        return f"{self._prefix}{next(self._serials)}_{run.cluster}.{run.proc}"

    def make(self, path: str, coming: Iterable[str]) -> list[str]:
        """Gives those of the `coming` files that are there to be written over. Raises OSError."""
        if self._spares:
            spare, expiry = self._spares.popitem()
            expiry.cancel()
            with suppress(OSError):
                if not os.listxattr(spare):  # A job may have set an ACL.
                    kept = [name for name in coming if _is_plain(f"{spare}/{name}")]
                    empty_tree(spare, kept)
                    os.rename(spare, path)
                    return kept
            self.remove(spare)
        os.mkdir(path, 0o700)
        return []

    def recycle(self, path: str) -> None:
        """For a small sandbox that only the daemon's own account has had."""
        self._spares[path] = asyncio.get_running_loop().call_later(SPARE_S, self.remove, path)

    def remove(self, path: str) -> None:
        if expiry := self._spares.pop(path, None):
            expiry.cancel()
        task = self._host.spawn(self._remover.call(_remove, None, path))
        self._removals.add(task)
        task.add_done_callback(self._removals.discard)

    async def finish(self) -> None:
        for path in list(self._spares):
            self.remove(path)
        if self._removals:
            await asyncio.wait(self._removals)


def _is_plain(path: str) -> bool:
    """Whether it is a regular file of ours, with no other name and nothing attached."""
    try:
        status = os.lstat(path)
        is_ours = (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid())
        return stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and is_ours and not os.listxattr(path)
    except OSError:
        return False


def _remove(_: Vault | None, path: str) -> None:
    try:
        remove_tree(path)
    except OSError as error:
        log.warning("cannot remove a sandbox", path=path, problem=str(error))
