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
from roost.jobs.hold_codes import HoldCode
from roost.jobs.spooling import MAX_SPOOLED_BYTES, spooled_changes
from roost.protocol.addresses import Address, login_of, user_and_host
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
from roost.transfer.blob_store import BlobWriter, TransferBlobs
from roost.transfer.errors import FileOperation, FileProblem
from roost.transfer.folders import remove_tree
from roost.transfer.fsync import sync_path
from roost.transfer.pack_format import BlobAccess
from roost.transfer.workers import WorkerPool

from ...common.shell import Shell
from ..effects import Fetched, Spooled
from ..storage.disk_reserve import check_disk_reserve
from . import worker_tasks
from .job_folders import JobFolders
from .owner_workers import OwnerWorkers, WorkersByOwner

IDLE_TIMEOUT_S = 60
MAX_CLIENTS_PER_LOGIN = 32


class QueueAccess(Protocol):
    def job_ad(self, job: JobId, /) -> ClassAd | None: ...

    def may_change(self, peer: Address, job: JobId, /) -> bool: ...


@dataclass(slots=True)
class _SpoolClient:
    transfer_blobs: TransferBlobs
    incoming: BlobWriter | None = None
    expiry: asyncio.TimerHandle | None = None
    """None while a request is being carried out."""


class Spool:
    """Serves remote submission and condor_transfer_data."""

    def __init__(
        self,
        shell: Shell,
        queue: QueueAccess,
        exchange: BlobExchange,
        owners: WorkersByOwner,
        worker_pool: WorkerPool,
        job_lock: Callable[[JobId], asyncio.Lock],
    ) -> None:
        """`worker_pool` has the schedd's own rights, and `job_lock` orders the work on a job's files."""
        self.folders = JobFolders(f"{shell.config[pool.SPOOL]}/jobs", 0o711)
        self._shell = shell
        self._queue = queue
        self._exchange = exchange
        self._owners = owners
        self._worker_pool = worker_pool
        self._job_lock = job_lock
        self._clients: dict[Address, _SpoolClient] = {}

    async def answer(self, peer: Address, request: SpoolRequest) -> None:
        client = self._admit(peer)
        try:
            answer = await self._carry_out(peer, client, request)
        except FileProblem as error:
            answer = Refusal(f"The schedd cannot use the job's spool: {error}")
        if answer:
            self._shell.send(Send(peer, answer))
        if client.transfer_blobs.blobs or client.incoming:
            client.expiry = asyncio.get_running_loop().call_later(IDLE_TIMEOUT_S, self._forget, peer)
        else:
            self._forget(peer)

    async def _carry_out(self, peer: Address, client: _SpoolClient, request: SpoolRequest) -> Message | None:
        """Return the answer, or None if the core will answer once it has committed the change."""
        if isinstance(request, GetChunk):
            return _get_chunk(client, request)
        async with self._job_lock(request.job):
            job, now = self._queue.job_ad(request.job), self._shell.clock.now().pool
            if job is None:
                return Refusal(f"Job {request.job} is not in the queue.")
            # Not even a super user, whose tool would write wherever the owner's ad says.
            is_owner = user_and_host(peer)[0] == job.string(attr.OWNER, now, "")
            if not (is_owner and self._queue.may_change(peer, request.job)):
                return Refusal(NOT_YOURS)
            if isinstance(request, FetchOutputs | OutputsFetched):
                if request.job not in self.folders.jobs or not file_transfer.is_spooled(job):
                    return Refusal(f"Job {request.job} has no spooled files.")
                if isinstance(request, FetchOutputs):
                    return await self._pack_outputs(peer, client, request.job, job, now)
                self._shell.post(Fetched(request.job, peer))
                return None
            if request.job in self.folders.jobs and file_transfer.is_spooled(job):
                return Done()
            if job.integer(attr.HOLD_REASON_CODE, now, 0) != HoldCode.SPOOLING_INPUT:
                return Refusal(f"Job {request.job} is not waiting for its inputs to be spooled.")
            if refusal := self._check_size(request):
                return refusal
            if isinstance(request, PutChunk):
                return _put_chunk(client, request)
            return await self._spool_inputs(peer, client, request, job, now)

    def _check_size(self, request: PutChunk | SpoolInputs) -> Refusal | None:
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
        self, peer: Address, client: _SpoolClient, request: SpoolInputs, job: ClassAd, now: float
    ) -> Refusal | None:
        if not client.transfer_blobs.blobs.issuperset(request.files.blobs):
            return Refusal(INTERRUPTED)
        folder, stamp = self.folders.path(request.job), int(time.time()) - 1
        owner, changes = self._owners[job.string(attr.OWNER, now, "")], spooled_changes(job, now, folder)
        self.folders.jobs.add(request.job)
        await self._worker_pool.call(_make_folder, None, folder, owner)
        await owner.transfers.call(
            worker_tasks.fill_spool, client.transfer_blobs, request.files, folder, stamp
        )
        changes.update({"StageInStart": stamp, "StageInFinish": int(now)})
        self._shell.post(Spooled(request.job, changes.to_wire(), peer))
        return None

    async def _pack_outputs(
        self, peer: Address, client: _SpoolClient, job_id: JobId, job: ClassAd, now: float
    ) -> SpooledOutputs:
        self._exchange.release(client.transfer_blobs, peer)
        client.transfer_blobs = TransferBlobs(self._exchange.store)
        contents = worker_tasks.SpoolContents(
            self.folders.path(job_id),
            job.integer("StageInStart", now, 0),
            {
                job.string(stream, now, ""): name
                for stream, name in file_transfer.stream_names(job, now).items()
            },
            os.path.basename(job.string(attr.USER_LOG, now, "")),
            file_transfer.output_destinations_of(job, now).listed is not None,
        )
        owner = self._owners[job.string(attr.OWNER, now, "")]
        return await owner.transfers.call(worker_tasks.pack_spool, client.transfer_blobs, contents)

    def _admit(self, peer: Address) -> _SpoolClient:
        if client := self._clients.get(peer):
            if client.expiry:
                client.expiry.cancel()
            client.expiry = None
            return client
        idle = [
            other
            for other, state in self._clients.items()
            if state.expiry and login_of(other) == login_of(peer)
        ]
        if len(idle) >= MAX_CLIENTS_PER_LOGIN:
            self._forget(idle[0])
        return self._clients.setdefault(peer, _SpoolClient(TransferBlobs(self._exchange.store)))

    def _forget(self, peer: Address) -> None:
        if client := self._clients.pop(peer, None):
            if client.expiry:
                client.expiry.cancel()
            if client.incoming:
                client.incoming.close()
            self._exchange.release(client.transfer_blobs, peer)


def _put_chunk(client: _SpoolClient, chunk: PutChunk) -> Done | Refusal:
    with FileOperation("writing to", "the file store"):
        if chunk.offset == 0:
            if client.incoming:
                client.incoming.close()
            client.incoming = client.transfer_blobs.store.begin()
        if client.incoming is None or client.incoming.size != chunk.offset:
            return Refusal(INTERRUPTED)
        if len(chunk.data) > SPOOL_CHUNK_BYTES:
            return Refusal(f"A chunk may have at most {SPOOL_CHUNK_BYTES} bytes.")
        client.incoming.write(chunk.data)
        if chunk.completes:
            with client.incoming as incoming:
                client.incoming = None
                if incoming.blob != chunk.completes:
                    return Refusal("A file's content does not match its checksum.")
                client.transfer_blobs.admit(incoming)
    return Done()


def _get_chunk(client: _SpoolClient, request: GetChunk) -> Chunk | Refusal:
    if request.blob not in client.transfer_blobs.blobs or not 0 <= request.offset < request.blob.size:
        return Refusal(INTERRUPTED)
    with FileOperation("reading from", "the file store"):
        return Chunk(
            request.blob,
            request.offset,
            client.transfer_blobs.read(request.blob, request.offset, SPOOL_CHUNK_BYTES),
        )


def _make_folder(_: BlobAccess | None, folder: str, owner: OwnerWorkers) -> None:
    credentials = owner.credentials()
    with FileOperation("making", folder):
        remove_tree(folder)
        os.mkdir(folder, 0o700)
        if credentials:
            os.chown(folder, credentials.uid, credentials.gid)
        sync_path(os.path.dirname(folder))
