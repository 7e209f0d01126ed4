"""The node's folder of sandboxes: making them, and getting rid of them without holding up the loop.

Removing even an empty folder frees a disk block, which takes up to a millisecond where the disk is told of
each. So a short job's folder is emptied, and the next job has it under a new name.
"""

import asyncio
import os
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

    def make(self, path: str) -> None:
        """Raises OSError."""
        if self._spares:
            spare, expiry = self._spares.popitem()
            expiry.cancel()
            os.rename(spare, path)
        else:
            os.mkdir(path, 0o700)

    def recycle(self, path: str) -> None:
        """For a small sandbox that only the daemon's own account has had."""
        with suppress(OSError):
            empty_tree(path)
            if not os.listxattr(path):  # A job may have set an ACL.
                self._spares[path] = asyncio.get_running_loop().call_later(SPARE_S, self.remove, path)
                return
        self.remove(path)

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


def _remove(_: Vault | None, path: str) -> None:
    try:
        remove_tree(path)
    except OSError as error:
        log.warning("cannot remove a sandbox", path=path, problem=str(error))
