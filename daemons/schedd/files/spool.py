"""The spool: a folder for each job whose submitter sends its inputs and later fetches its outputs.

A caller reaches only the blobs that it has put, or was told of, on its own connection: knowing a file's
hash gives no way to its content. Every request may be repeated, and one that continues what the schedd
has forgotten is refused as INTERRUPTED.
"""

import asyncio
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from roost.classads import ClassAd
from roost.config.settings import pool
from roost.jobs import attributes as attr
from roost.jobs import file_transfer
from roost.jobs.events import build, format_event
from roost.jobs.spooling import MAX_SPOOLED_BYTES, spooled_changes
from roost.jobs.status import HoldCode
from roost.protocol.addresses import Address, contact, login_of, user_and_host
from roost.protocol.core import Send
from roost.protocol.messages.blobs import (
    INTERRUPTED,
    NOT_YOURS,
    SPOOL_CHUNK_BYTES,
    Chunk,
    FetchOutputs,
    GetChunk,
    OutputsFetched,
    PutChunk,
    SpooledOutputs,
    SpoolInputs,
    SpoolRequest,
)
from roost.protocol.messages.common import Done, JobId, Message, Refusal
from roost.transfer.blob_exchange import BlobExchange
from roost.transfer.blob_store import Incoming, TransferBlobs
from roost.transfer.errors import FileOperation, FileProblem
from roost.transfer.folders import remove_tree
from roost.transfer.fsync import sync_path
from roost.transfer.pack_format import BlobAccess
from roost.transfer.workers import WorkerPool

from ...common.shell import Shell
from ..effects import Fetched, LogAppend, Spooled
from ..storage.disk_reserve import check_disk_reserve
from . import worker_tasks
from .job_folders import JobFolders
from .owner_workers import Owner, Owners

IDLE_S = 60
MAX_CALLERS_PER_LOGIN = 32


class QueueAccess(Protocol):
    def job_ad(self, job: JobId, /) -> ClassAd | None: ...

    def may_change(self, peer: Address, job: JobId, /) -> bool: ...


@dataclass(slots=True)
class _SpoolClient:
    holding: TransferBlobs
    incoming: Incoming | None = None
    expiry: asyncio.TimerHandle | None = None
    """None while a request is being carried out."""


class Spool:
    def __init__(
        self,
        shell: Shell,
        queue: QueueAccess,
        exchange: BlobExchange,
        owners: Owners,
        worker_pool: WorkerPool,
        step: Callable[[JobId], asyncio.Lock],
    ) -> None:
        """`worker_pool` has the schedd's own rights, and `step` orders the work on a job's files."""
        self.shelf = JobFolders(f"{shell.config[pool.SPOOL]}/jobs", 0o711)
        self._shell = shell
        self._queue = queue
        self._exchange = exchange
        self._owners = owners
        self._worker_pool = worker_pool
        self._step = step
        self._callers: dict[Address, _SpoolClient] = {}

    async def answer(self, peer: Address, request: SpoolRequest) -> None:
        caller = self._admit(peer)
        try:
            answer = await self._carry_out(peer, caller, request)
        except FileProblem as error:
            answer = Refusal(f"The schedd cannot use the job's spool: {error}")
        if answer:
            self._shell.send(Send(peer, answer))
        if caller.holding.blobs or caller.incoming:
            caller.expiry = asyncio.get_running_loop().call_later(IDLE_S, self._forget, peer)
        else:
            self._forget(peer)

    async def _carry_out(self, peer: Address, caller: _SpoolClient, request: SpoolRequest) -> Message | None:
        """None: the core answers, once it has committed the change."""
        if isinstance(request, GetChunk):
            return _get_chunk(caller, request)
        async with self._step(request.job):
            job, now = self._queue.job_ad(request.job), self._shell.clock.now().pool
            if job is None:
                return Refusal(f"Job {request.job} is not in the queue.")
            # Not even a super user, whose tool would write wherever the owner's ad says.
            is_owner = user_and_host(peer)[0] == job.string(attr.OWNER, now, "")
            if not (is_owner and self._queue.may_change(peer, request.job)):
                return Refusal(NOT_YOURS)
            if isinstance(request, FetchOutputs | OutputsFetched):
                if request.job not in self.shelf.jobs or not file_transfer.is_spooled(job):
                    return Refusal(f"Job {request.job} has no spooled files.")
                if isinstance(request, FetchOutputs):
                    return await self._pack_outputs(peer, caller, request.job, job, now)
                self._shell.post(Fetched(request.job, peer))
                return None
            if request.job in self.shelf.jobs and file_transfer.is_spooled(job):
                return Done()
            if job.integer(attr.HOLD_REASON_CODE, now, 0) != HoldCode.SPOOLING_INPUT:
                return Refusal(f"Job {request.job} is not waiting for its inputs to be spooled.")
            if refusal := self._too_much(request):
                return refusal
            if isinstance(request, PutChunk):
                return _put_chunk(caller, request)
            return await self._spool_inputs(peer, caller, request, job, now)

    def _too_much(self, request: PutChunk | SpoolInputs) -> Refusal | None:
        config = self._shell.config
        if isinstance(request, PutChunk):
            folder, before, more = config[pool.FILE_STORE], request.offset, len(request.data)
        else:
            folder, before, more = config[pool.SPOOL], 0, request.files.size
        if before + more > MAX_SPOOLED_BYTES:
            return Refusal(f"A job may spool at most {MAX_SPOOLED_BYTES >> 30} GiB of inputs.")
        with FileOperation("measuring the room in", folder):
            return check_disk_reserve(config, folder, more)

    async def _spool_inputs(
        self, peer: Address, caller: _SpoolClient, request: SpoolInputs, job: ClassAd, now: float
    ) -> Refusal | None:
        if not caller.holding.blobs.issuperset(request.files.blobs):
            return Refusal(INTERRUPTED)
        folder, stamp = self.shelf.path(request.job), int(time.time()) - 1
        owner, changes = self._owners[job.string(attr.OWNER, now, "")], spooled_changes(job, now, folder)
        self.shelf.jobs.add(request.job)
        await self._worker_pool.call(_make_folder, None, folder, owner)
        await owner.transfers.call(worker_tasks.fill_spool, caller.holding, request.files, folder, stamp)
        if log := changes.string(attr.USER_LOG, now, ""):
            # A remote submitter's own log was out of reach, and will get this event with the rest.
            host = contact(self._shell.config[pool.FULL_HOSTNAME])
            submitted = format_event(build.submitted(job, job.integer(attr.Q_DATE, now, now), host))
            await owner.logs.add({log: LogAppend([submitted], relocated=True)})
        changes.update({"StageInStart": stamp, "StageInFinish": int(now)})
        self._shell.post(Spooled(request.job, changes.to_wire(), peer))
        return None

    async def _pack_outputs(
        self, peer: Address, caller: _SpoolClient, job_id: JobId, job: ClassAd, now: float
    ) -> SpooledOutputs:
        self._exchange.release(caller.holding, peer)
        caller.holding = TransferBlobs(self._exchange.store)
        contents = worker_tasks.SpoolContents(
            self.shelf.path(job_id),
            job.integer("StageInStart", now, 0),
            {
                job.string(stream, now, ""): name
                for stream, name in file_transfer.stream_names(job, now).items()
            },
            os.path.basename(job.string(attr.USER_LOG, now, "")),
            file_transfer.landing_of(job, now).listed is not None,
        )
        owner = self._owners[job.string(attr.OWNER, now, "")]
        return await owner.transfers.call(worker_tasks.pack_spool, caller.holding, contents)

    def _admit(self, peer: Address) -> _SpoolClient:
        if caller := self._callers.get(peer):
            if caller.expiry:
                caller.expiry.cancel()
            caller.expiry = None
            return caller
        idle = [
            other for other, its in self._callers.items() if its.expiry and login_of(other) == login_of(peer)
        ]
        if len(idle) >= MAX_CALLERS_PER_LOGIN:
            self._forget(idle[0])
        return self._callers.setdefault(peer, _SpoolClient(TransferBlobs(self._exchange.store)))

    def _forget(self, peer: Address) -> None:
        if caller := self._callers.pop(peer, None):
            if caller.expiry:
                caller.expiry.cancel()
            if caller.incoming:
                caller.incoming.close()
            self._exchange.release(caller.holding, peer)


def _put_chunk(caller: _SpoolClient, chunk: PutChunk) -> Done | Refusal:
    with FileOperation("writing to", "the file store"):
        if chunk.offset == 0:
            if caller.incoming:
                caller.incoming.close()
            caller.incoming = caller.holding.store.begin()
        if caller.incoming is None or caller.incoming.size != chunk.offset:
            return Refusal(INTERRUPTED)
        if len(chunk.data) > SPOOL_CHUNK_BYTES:
            return Refusal(f"A chunk may have at most {SPOOL_CHUNK_BYTES} bytes.")
        caller.incoming.write(chunk.data)
        if chunk.completes:
            with caller.incoming as incoming:
                caller.incoming = None
                if incoming.blob != chunk.completes:
                    return Refusal("A file's content does not match its checksum.")
                caller.holding.admit(incoming)
    return Done()


def _get_chunk(caller: _SpoolClient, request: GetChunk) -> Chunk | Refusal:
    if request.blob not in caller.holding.blobs or not 0 <= request.offset < request.blob.size:
        return Refusal(INTERRUPTED)
    with FileOperation("reading from", "the file store"):
        return Chunk(
            request.blob, request.offset, caller.holding.read(request.blob, request.offset, SPOOL_CHUNK_BYTES)
        )


def _make_folder(_: BlobAccess | None, folder: str, owner: Owner) -> None:
    credentials = owner.credentials()
    with FileOperation("making", folder):
        remove_tree(folder)
        os.mkdir(folder, 0o700)
        if credentials:
            os.chown(folder, credentials.uid, credentials.gid)
        sync_path(os.path.dirname(folder))
