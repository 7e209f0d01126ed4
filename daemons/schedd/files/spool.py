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
from roost.transfer.blob_exchange import Exchange
from roost.transfer.blob_store import Holding, Incoming
from roost.transfer.errors import Doing, FileProblem
from roost.transfer.folders import remove_tree
from roost.transfer.fsync import sync_path
from roost.transfer.pack_format import Vault
from roost.transfer.workers import Crew

from ...common.shell import Shell
from ..effects import Fetched, LogAppend, Spooled
from ..storage.disk_reserve import lacks_room
from . import worker_tasks
from .job_folders import Shelf
from .owner_workers import Owner, Owners

IDLE_S = 60
MAX_CALLERS_PER_LOGIN = 32


class Queue(Protocol):
    def job_ad(self, job: JobId, /) -> ClassAd | None: ...

    def may_change(self, peer: Address, job: JobId, /) -> bool: ...


@dataclass(slots=True)
class _Caller:
    holding: Holding
    incoming: Incoming | None = None
    expiry: asyncio.TimerHandle | None = None
    """None while a request is being carried out."""


class Spool:
    def __init__(
        self,
        shell: Shell,
        queue: Queue,
        exchange: Exchange,
        owners: Owners,
        crew: Crew,
        turn: Callable[[JobId], asyncio.Lock],
    ) -> None:
        """`crew` has the schedd's own rights, and `turn` orders the work on a job's files."""
        self.shelf = Shelf(f"{shell.config[pool.SPOOL]}/jobs", 0o711)
        self._shell = shell
        self._queue = queue
        self._exchange = exchange
        self._owners = owners
        self._crew = crew
        self._turn = turn
        self._callers: dict[Address, _Caller] = {}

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

    async def _carry_out(self, peer: Address, caller: _Caller, request: SpoolRequest) -> Message | None:
        """None: the core answers, once it has committed the change."""
        if isinstance(request, GetChunk):
            return _get_chunk(caller, request)
        async with self._turn(request.job):
            job, now = self._queue.job_ad(request.job), self._shell.clock.now().pool
            if job is None:
                return Refusal(f"Job {request.job} is not in the queue.")
            # Not even a super user, whose tool would write wherever the owner's ad says.
            is_owner = user_and_host(peer)[0] == job.string("Owner", now, "")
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
            if job.integer("HoldReasonCode", now, 0) != HoldCode.SPOOLING_INPUT:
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
        with Doing("measuring the room in", folder):
            return lacks_room(config, folder, more)

    async def _spool_inputs(
        self, peer: Address, caller: _Caller, request: SpoolInputs, job: ClassAd, now: float
    ) -> Refusal | None:
        if not caller.holding.blobs.issuperset(request.files.blobs):
            return Refusal(INTERRUPTED)
        folder, stamp = self.shelf.path(request.job), int(time.time()) - 1
        owner, changes = self._owners[job.string("Owner", now, "")], spooled_changes(job, now, folder)
        self.shelf.jobs.add(request.job)
        await self._crew.call(_make_folder, None, folder, owner)
        await owner.transfers.call(worker_tasks.fill_spool, caller.holding, request.files, folder, stamp)
        if log := changes.string("UserLog", now, ""):
            # A remote submitter's own log was out of reach, and will get this event with the rest.
            host = contact(self._shell.config[pool.FULL_HOSTNAME])
            submitted = format_event(build.submitted(job, job.integer("QDate", now, now), host))
            await owner.logs.add({log: LogAppend([submitted], relocated=True)})
        changes.update({"StageInStart": stamp, "StageInFinish": int(now)})
        self._shell.post(Spooled(request.job, changes.to_wire(), peer))
        return None

    async def _pack_outputs(
        self, peer: Address, caller: _Caller, job_id: JobId, job: ClassAd, now: float
    ) -> SpooledOutputs:
        self._exchange.release(caller.holding, peer)
        caller.holding = Holding(self._exchange.store)
        contents = worker_tasks.SpoolContents(
            self.shelf.path(job_id),
            job.integer("StageInStart", now, 0),
            {
                job.string(stream, now, ""): name
                for stream, name in file_transfer.stream_names(job, now).items()
            },
            os.path.basename(job.string("UserLog", now, "")),
            file_transfer.landing_of(job, now).listed is not None,
        )
        owner = self._owners[job.string("Owner", now, "")]
        return await owner.transfers.call(worker_tasks.pack_spool, caller.holding, contents)

    def _admit(self, peer: Address) -> _Caller:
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
        return self._callers.setdefault(peer, _Caller(Holding(self._exchange.store)))

    def _forget(self, peer: Address) -> None:
        if caller := self._callers.pop(peer, None):
            if caller.expiry:
                caller.expiry.cancel()
            if caller.incoming:
                caller.incoming.close()
            self._exchange.release(caller.holding, peer)


def _put_chunk(caller: _Caller, chunk: PutChunk) -> Done | Refusal:
    with Doing("writing to", "the file store"):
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


def _get_chunk(caller: _Caller, request: GetChunk) -> Chunk | Refusal:
    if request.blob not in caller.holding.blobs or not 0 <= request.offset < request.blob.size:
        return Refusal(INTERRUPTED)
    with Doing("reading from", "the file store"):
        return Chunk(
            request.blob, request.offset, caller.holding.read(request.blob, request.offset, SPOOL_CHUNK_BYTES)
        )


def _make_folder(_: Vault | None, folder: str, owner: Owner) -> None:
    credentials = owner.credentials()
    with Doing("making", folder):
        remove_tree(folder)
        os.mkdir(folder, 0o700)
        if credentials:
            os.chown(folder, credentials.uid, credentials.gid)
        sync_path(os.path.dirname(folder))
