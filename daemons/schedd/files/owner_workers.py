"""Each owner's workers. One owner's hung mount or large transfer never delays another's files."""

import asyncio
import errno
import os
import pwd
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

from roost.transfer import delivery
from roost.transfer.blob_exchange import ExchangeHost
from roost.transfer.errors import FileOperation, FileProblem, Problem
from roost.transfer.pack_format import BlobAccess
from roost.transfer.user_process import Credentials
from roost.transfer.workers import WorkerPool

from ...execution.accounts import ROOT
from ...execution.isolation.uid_registry import UidRegistry
from ..storage.log_settings import POOL_LOG_OWNER
from . import chirp_files, user_log_writer, worker_tasks

MAX_TRANSFERS = 8
MAX_BATCH = 256

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_WORK_MODULES = (chirp_files.__name__, delivery.__name__, user_log_writer.__name__, worker_tasks.__name__)
_PROXY_MODULES = (worker_tasks.__name__, "roost.jobs.x509", "cryptography.hazmat.backends.openssl")
_FACTORY_MODULES = (
    worker_tasks.__name__,
    "roost.jobs.submit.recipe",
    # The submit rules import these late.
    *("roost.jobs.file_transfer", "roost.jobs.times", "roost.jobs.x509", "roost.config.macros.printf"),
    *("fnmatch", "random", "shutil", "signal", "zoneinfo"),
)


class Batcher(Generic[Item, Answer]):
    """Passes a worker, in order, all the items that came while it was busy, so that they share syncs."""

    def __init__(
        self,
        host: ExchangeHost,
        worker_pool: WorkerPool,
        do_all: Callable[[BlobAccess | None, Sequence[Item]], list[Answer]],
    ) -> None:
        self._host = host
        self._worker_pool = worker_pool
        self._do_all = do_all
        self._waiting: list[tuple[Item, asyncio.Future[Answer]]] = []
        self._busy = False

    def add(self, item: Item) -> asyncio.Future[Answer]:
        """The future raises FileProblem if the worker itself fails."""
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append((item, answer))
        if not self._busy:
            self._busy = True
            self._host.spawn(self._drain())
        return answer

    async def _drain(self) -> None:
        while self._waiting:
            batch = [pair for pair in self._waiting[:MAX_BATCH] if not pair[1].cancelled()]
            del self._waiting[:MAX_BATCH]
            try:
                results = await self._worker_pool.call(self._do_all, None, [item for item, _ in batch])
            except FileProblem as error:
                for _, answer in batch:
                    if not answer.cancelled():
                        answer.set_exception(error)
            else:
                for (_, answer), result in zip(batch, results, strict=True):
                    if not answer.cancelled():
                        answer.set_result(result)
        self._busy = False


class OwnerWorkers:
    """The workers that read and write one user's files, with that user's rights."""

    def __init__(self, host: ExchangeHost, name: str, registry: UidRegistry | None) -> None:
        self.credentials: Callable[[], Credentials | None] = (
            partial(credentials_of, name, registry) if registry else lambda: None
        )
        self.transfers = WorkerPool(MAX_TRANSFERS, self.credentials)
        self.factories = WorkerPool(1, partial(self._credentials_with, _FACTORY_MODULES))
        self.proxies = WorkerPool(2, partial(self._credentials_with, _PROXY_MODULES))
        self._small = WorkerPool(3, self.credentials)  # A worker for each batcher.
        self.small_inputs = Batcher(host, self._small, worker_tasks.pack_small)
        self.small_outputs = Batcher(host, self._small, delivery.deliver)
        self.logs = Batcher(host, self._small, user_log_writer.write_logs)

    def abandon(self) -> None:
        self.factories.abandon()
        self.proxies.abandon()
        self.transfers.abandon()
        self._small.abandon()

    def _credentials_with(self, modules: tuple[str, ...]) -> Credentials | None:
        credentials = self.credentials()
        return credentials and credentials._replace(modules=modules)


class WorkersByOwner(dict[str, OwnerWorkers]):
    """Creates each owner's workers on first use."""

    def __init__(self, host: ExchangeHost, shared: bool) -> None:
        self._host = host
        self._registry = UidRegistry(host.config) if shared else None

    def __missing__(self, name: str) -> OwnerWorkers:
        owner = self[name] = OwnerWorkers(
            self._host, name, None if name == POOL_LOG_OWNER else self._registry
        )
        return owner


def credentials_of(owner: str, registry: UidRegistry) -> Credentials | None:
    """None if they are the schedd's own. Raises FileProblem."""
    uid, gid, groups = _ids_of(owner, registry)
    if uid == os.geteuid():
        return None
    _require_root(owner)
    return Credentials(uid, gid, groups, _WORK_MODULES)


def _ids_of(owner: str, registry: UidRegistry) -> tuple[int, int, tuple[int, ...]]:
    """A remote user with no account here gets a uid that owns nothing but that user's spool."""
    with suppress(KeyError):
        entry = pwd.getpwnam(owner)
        return entry.pw_uid, entry.pw_gid, tuple(os.getgrouplist(owner, entry.pw_gid))
    # The socket names a caller by number when its uid has no name.
    if owner == str(os.geteuid()):
        return os.geteuid(), os.getegid(), ()
    _require_root(owner)
    with FileOperation("finding a uid for", owner):
        guest = registry.account(owner).uid
    return int(owner) if owner.isdecimal() else guest, guest, ()


def _require_root(owner: str) -> None:
    if os.geteuid() != ROOT:
        raise FileProblem(
            Problem(f"the schedd is not root, so it cannot work on the files of {owner}", errno.EPERM)
        )
