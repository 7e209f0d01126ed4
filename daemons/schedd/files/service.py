"""Carries out the file actions of the schedd's core, and posts their events.

No user's path is touched here: that is for the owner's workers. One job's actions are done in order.
"""

import asyncio
import zlib
from collections.abc import Callable, Coroutine, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from roost.config.settings import pool, schedd
from roost.jobs import file_transfer
from roost.jobs.file_transfer import Inputs
from roost.protocol.addresses import Address, Role, name_of
from roost.protocol.core import Received
from roost.protocol.messages.blobs import SpoolRequest
from roost.protocol.messages.common import Blob, Bundle, Failure, JobId, RunId
from roost.transfer import pack_format
from roost.transfer.blob_exchange import BlobExchange
from roost.transfer.blob_store import TransferBlobs
from roost.transfer.delivery import OutputTransfer, deliver
from roost.transfer.errors import RECEIVE_OUTPUTS, SEND_INPUTS, FileProblem, Problem, TransferSide
from roost.transfer.packing import gather_inputs
from roost.transfer.workers import WorkerPool

from ...common.shell import Shell
from ..effects import (
    DropJobFiles,
    DropRunFiles,
    InputsPacked,
    LogResult,
    LogsWritten,
    OutputsSaved,
    PackInputs,
    SaveOutputs,
    SaveState,
    StateSaved,
    WriteLogs,
    WriteStream,
)
from . import checkpoints, job_folders, worker_tasks
from .owner_workers import MAX_TRANSFERS, Owners
from .spool import QueueAccess, Spool

FileAction = PackInputs | SaveOutputs | SaveState | WriteStream | DropRunFiles | DropJobFiles | WriteLogs

MAX_STREAM_BACKLOG_BYTES = 16 << 20

Step = Callable[[], Coroutine[Any, Any, None]]


@dataclass(slots=True)
class _Run:
    tasks: set[asyncio.Task[None]] = field(default_factory=set)
    inputs: tuple[TransferBlobs, Address] | None = None
    stream_backlog_bytes: int = 0
    streams_broken: bool = False


class JobFiles:
    def __init__(self, shell: Shell, queue: QueueAccess) -> None:
        self._shell = shell
        self._exchange = BlobExchange(shell, Role.NODE)
        self._owners = Owners(shell, shell.config[pool.SHARED_POOL])
        self._own_crew = WorkerPool(MAX_TRANSFERS)
        self._states = job_folders.JobFolders(f"{shell.state_dir}/states", 0o700)
        self._spool = Spool(shell, queue, self._exchange, self._owners, self._own_crew, self._step)
        self._runs: dict[RunId, _Run] = {}
        self._turns: WeakValueDictionary[JobId, asyncio.Lock] = WeakValueDictionary()
        self._label = f"{zlib.crc32(f'{shell.address}{shell.state_dir}'.encode(errors='replace')):x}"
        self._read_limits()

    def perform(self, action: FileAction) -> None:
        if self._shell.config is not self._config:
            self._read_limits()
        match action:
            case WriteLogs():
                answer = self._owners[action.owner].logs.add(action.appends)
                answer.add_done_callback(partial(self._report_logs, action))
            case PackInputs():
                plan = file_transfer.inputs_of(action.job, action.now, self._input_limit_mb)
                if streams := file_transfer.streamed_so_far(action.job, action.now):
                    plan = plan._replace(files=plan.files + streams)
                self._begin(action.run, partial(self._pack_inputs, action, plan))
            case SaveOutputs(run=run):
                landing = file_transfer.landing_of(action.job, action.now, self._output_limit_mb)
                outputs = OutputTransfer(landing, action.outputs, f"{self._label}.{run.cluster}.{run.proc}")
                self._begin(run, partial(self._save_outputs, action, outputs))
            case DropRunFiles():
                self._drop_run(action.run)
            case DropJobFiles():
                self._drop_job(action.job)
            case SaveState():
                self._begin(action.run, partial(self._save_state, action))
            case WriteStream():
                self._queue_stream(action)

    def intercept(self, event: Received) -> bool:
        """Take a request for the spool, and say so."""
        if isinstance(event.message, SpoolRequest):
            self._shell.spawn(self._spool.answer(event.peer, event.message))
            return True
        return False

    def keep_only(self, jobs: Iterable[JobId]) -> None:
        """Delete what a crash left of jobs that are no longer queued."""
        if strays := self._states.jobs | self._spool.shelf.jobs:
            for job in strays.difference(jobs):
                self._drop_job(job)

    async def finish(self) -> None:
        for run in list(self._runs):
            self._drop_run(run)
        for owner in self._owners.values():
            owner.abandon()
        self._own_crew.abandon()

    def _read_limits(self) -> None:
        self._config = self._shell.config
        self._input_limit_mb = self._config[schedd.MAX_TRANSFER_INPUT_MB]
        self._output_limit_mb = self._config[schedd.MAX_TRANSFER_OUTPUT_MB]

    def _run(self, run: RunId) -> _Run:
        return self._runs.get(run) or self._runs.setdefault(run, _Run())

    def _begin(self, run: RunId, step: Step) -> None:
        tasks = self._run(run).tasks
        tasks.add(task := self._shell.spawn(self._in_turn(_job_of(run), step)))
        task.add_done_callback(tasks.discard)

    def _step(self, job: JobId) -> asyncio.Lock:
        return self._turns.setdefault(job, asyncio.Lock())

    async def _in_turn(self, job: JobId, step: Step) -> None:
        async with self._step(job):
            await step()

    def _drop_run(self, run: RunId) -> None:
        if state := self._runs.pop(run, None):
            for task in state.tasks:
                task.cancel()
            if state.inputs:
                self._exchange.release(*state.inputs)

    def _drop_job(self, job: JobId) -> None:
        for shelf in (self._states, self._spool.shelf):
            if job in shelf.jobs:
                shelf.jobs.remove(job)
                step = partial(self._own_crew.call, job_folders.clear, None, shelf.path(job))
                self._shell.spawn(self._in_turn(job, step))

    async def _pack_inputs(self, action: PackInputs, plan: Inputs) -> None:
        try:
            event = InputsPacked(action.run, await self._inputs(action, plan))
        except FileProblem as error:
            event = InputsPacked(action.run, None, self._failure(SEND_INPUTS, error.problem, action.node))
        self._shell.post(event)

    async def _inputs(self, action: PackInputs, plan: Inputs) -> Bundle:
        owner, job = self._owners[action.owner], _job_of(action.run)
        packed = await owner.small_inputs.add(plan)
        if packed.problem:
            raise FileProblem(packed.problem)
        with_state = action.with_state and job in self._states.jobs
        if packed.bundle and not with_state:
            return packed.bundle
        holding = TransferBlobs(self._exchange.store)
        self._runs[action.run].inputs = holding, action.node
        bundle = packed.bundle or await owner.transfers.call(gather_inputs, holding, plan)
        if with_state:
            bundle = pack_format.with_state(
                bundle, await self._own_crew.call(checkpoints.load, holding, self._states.path(job))
            )
        self._exchange.offer(holding, action.node)
        return bundle

    async def _save_outputs(self, action: SaveOutputs, outputs: OutputTransfer) -> None:
        owner = self._owners[action.owner]
        try:
            if not outputs.bundle.pack:
                problem = None
            elif pack_format.is_small(outputs.bundle):
                problem = await owner.small_outputs.add(outputs)
            else:
                async with self._exchange.fetched(_within_limit(outputs), action.node) as holding:
                    [problem] = await owner.transfers.call(deliver, holding, [outputs])
        except FileProblem as error:
            problem = error.problem
        failure = self._failure(RECEIVE_OUTPUTS, problem, action.node) if problem else None
        self._shell.post(OutputsSaved(action.run, failure, lost=bool(problem and problem.kind == "gone")))

    async def _save_state(self, action: SaveState) -> None:
        job, failure = _job_of(action.run), None
        self._states.jobs.add(job)
        try:
            async with self._exchange.fetched(action.files.blobs, action.node) as holding:
                await self._own_crew.call(checkpoints.save, holding, self._states.path(job), action.files)
        except FileProblem as error:
            # A node lets go of a checkpoint once there are newer ones, and the last one saved still stands.
            if error.problem.kind != "gone":
                failure = self._failure(RECEIVE_OUTPUTS, error.problem, action.node)
        self._shell.post(StateSaved(action.run, failure))

    def _queue_stream(self, action: WriteStream) -> None:
        """When streaming fails or falls behind it stops. The run's end brings the whole, or the reason."""
        state = self._run(action.run)
        name = file_transfer.stream_names(action.job, action.now).get(action.stream)
        landing = file_transfer.landing_of(action.job, action.now, self._output_limit_mb)
        past_limit = file_transfer.NO_LIMIT != landing.limit_bytes < action.offset + len(action.data)
        state.streams_broken |= past_limit or state.stream_backlog_bytes > MAX_STREAM_BACKLOG_BYTES
        if name and name in landing.streamed and not state.streams_broken:
            state.stream_backlog_bytes += len(action.data)
            erases = not (action.offset or file_transfer.streamed_so_far(action.job, action.now))
            piece = worker_tasks.StreamPiece(landing, name, action.offset, action.data, erases)
            self._begin(action.run, partial(self._write_stream, action.owner, state, piece))

    async def _write_stream(self, owner: str, state: _Run, piece: worker_tasks.StreamPiece) -> None:
        try:
            await self._owners[owner].transfers.call(worker_tasks.write_stream, None, piece)
        except FileProblem:
            state.streams_broken = True
        state.stream_backlog_bytes -= len(piece.data)

    def _report_logs(self, action: WriteLogs, answer: asyncio.Future[dict[str, LogResult]]) -> None:
        try:
            results = answer.result()
        except FileProblem as error:
            results = dict.fromkeys(action.appends, LogResult(problem=error.problem.detail, uncertain=True))
        self._shell.post(LogsWritten(action.owner, results))

    def _failure(self, leg: TransferSide, problem: Problem, node: Address) -> Failure:
        return leg.failure(problem, name_of(self._shell.address), name_of(node))


def _within_limit(outputs: OutputTransfer) -> list[Blob]:
    """A file that alone is past the limit will be refused unread, so it need not cross the network."""
    if outputs.landing.limit_bytes == file_transfer.NO_LIMIT:
        return outputs.bundle.blobs
    most_bytes = max(outputs.landing.limit_bytes, pack_format.MAX_PART_BYTES)
    return [blob for blob in outputs.bundle.blobs if blob.size <= most_bytes]


def _job_of(run: RunId) -> JobId:
    return JobId(run.cluster, run.proc)
