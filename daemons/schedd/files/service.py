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

from roost.config.settings import pool, schedd, transfer
from roost.jobs import chirp, file_transfer
from roost.jobs.credentials import PROXY
from roost.jobs.file_transfer import Inputs, OutputDestinations
from roost.protocol.addresses import Address, Role, name_of
from roost.protocol.core import Received, Send
from roost.protocol.messages.blobs import SpoolRequest
from roost.protocol.messages.claims import ChirpAnswer
from roost.protocol.messages.common import Blob, Bundle, Failure, JobId, RunId
from roost.transfer import pack_format
from roost.transfer.blob_exchange import BlobExchange
from roost.transfer.blob_store import TransferBlobs
from roost.transfer.delivery import OutputTransfer, deliver
from roost.transfer.errors import (
    RECEIVE_OUTPUTS,
    SEND_INPUTS,
    FileProblem,
    Problem,
    TransferSide,
)
from roost.transfer.packing import gather_inputs
from roost.transfer.workers import WorkerPool

from ...common.shell import Shell
from ..effects import (
    CheckDataflow,
    DataflowChecked,
    DropJobFiles,
    DropRunFiles,
    InputsPacked,
    JobsMade,
    LogResult,
    LogsWritten,
    MakeJobs,
    OutputsSaved,
    PackInputs,
    SaveOutputs,
    SaveState,
    ServeChirpFile,
    StateSaved,
    WriteLogs,
    WriteStream,
)
from ..storage.log_settings import POOL_LOG_OWNER, pool_log_rotation
from . import checkpoints, chirp_files, job_folders, worker_tasks
from .owner_workers import MAX_TRANSFERS, WorkersByOwner
from .spool import QueueAccess, Spool

FileAction = (
    PackInputs
    | SaveOutputs
    | SaveState
    | WriteStream
    | DropRunFiles
    | DropJobFiles
    | WriteLogs
    | CheckDataflow
    | ServeChirpFile
)

MAX_STREAM_BACKLOG_BYTES = 16 << 20

Work = Callable[[], Coroutine[Any, Any, None]]


@dataclass(slots=True)
class _Run:
    tasks: set[asyncio.Task[None]] = field(default_factory=set)
    inputs: tuple[TransferBlobs, Address] | None = None
    stream_backlog_bytes: int = 0
    streams_broken: bool = False


class JobFiles:
    """Carries out the core's file actions in workers, and passes spool requests to the `Spool`."""

    def __init__(self, shell: Shell, queue: QueueAccess) -> None:
        self._shell = shell
        self._exchange = BlobExchange(shell, Role.NODE)
        self._owners = WorkersByOwner(shell, shell.config[pool.SHARED_POOL])
        self._schedd_workers = WorkerPool(MAX_TRANSFERS)
        self._states = job_folders.JobFolders(f"{shell.state_dir}/states", 0o700)
        self._spool = Spool(shell, queue, self._exchange, self._owners, self._schedd_workers, self._job_lock)
        self._runs: dict[RunId, _Run] = {}
        self._job_locks: WeakValueDictionary[JobId, asyncio.Lock] = WeakValueDictionary()
        self._label = f"{zlib.crc32(f'{shell.address}{shell.state_dir}'.encode(errors='replace')):x}"
        self._read_limits()

    def perform(self, action: FileAction) -> None:
        if self._shell.config is not self._config:
            self._read_limits()
        match action:
            case WriteLogs():
                for append in action.appends.values() if action.owner == POOL_LOG_OWNER else ():
                    append.rotation = pool_log_rotation(self._config)
                answer = self._owners[action.owner].logs.add(action.appends)
                answer.add_done_callback(partial(self._report_logs, action))
            case PackInputs():
                plan = file_transfer.inputs_of(action.job, action.now, self._input_limit_mb)
                if streams := file_transfer.streamed_so_far(action.job, action.now):
                    plan = plan._replace(files=plan.files + streams)
                if self._allowed_folders:
                    plan = plan._replace(allowed_folders=self._folders_of(action.run))
                self._begin(action.run, partial(self._pack_inputs, action, plan))
            case SaveOutputs(run=run):
                destinations = self._destinations(action)
                outputs = OutputTransfer(
                    destinations, action.outputs, f"{self._label}.{run.cluster}.{run.proc}"
                )
                self._begin(run, partial(self._save_outputs, action, outputs))
            case DropRunFiles():
                self._drop_run(action.run)
            case DropJobFiles():
                self._drop_job(action.job)
            case SaveState():
                self._begin(action.run, partial(self._save_state, action))
            case WriteStream():
                self._queue_stream(action)
            case CheckDataflow():
                self._shell.spawn(self._check_dataflow(action))
            case ServeChirpFile():
                self._begin(action.request.run, partial(self._serve_chirp, action))

    def make_jobs(self, action: MakeJobs, shared: bytes, part: bytes) -> None:
        """Make a factory's jobs from these parts of its recipe. That looks at the owner's files."""
        self._shell.spawn(self._make_jobs(action, shared, part))

    def intercept(self, event: Received) -> bool:
        """Handle the message if it is a spool request, and return whether it was."""
        if isinstance(event.message, SpoolRequest):
            self._shell.spawn(self._spool.answer(event.peer, event.message))
            return True
        return False

    def keep_only(self, jobs: Iterable[JobId]) -> None:
        """Delete what a crash left of jobs that are no longer queued."""
        if strays := self._states.jobs | self._spool.folders.jobs:
            for job in strays.difference(jobs):
                self._drop_job(job)

    async def finish(self) -> None:
        for run in list(self._runs):
            self._drop_run(run)
        for owner in self._owners.values():
            owner.abandon()
        self._schedd_workers.abandon()

    def _read_limits(self) -> None:
        self._config = self._shell.config
        self._input_limit_mb = self._config[schedd.MAX_TRANSFER_INPUT_MB]
        self._output_limit_mb = self._config[schedd.MAX_TRANSFER_OUTPUT_MB]
        self._allowed_folders = self._config[transfer.LIMIT_DIRECTORY_ACCESS]

    def _folders_of(self, run: RunId) -> tuple[str, ...]:
        return (*self._allowed_folders, self._spool.folders.path(_job_of(run)))

    def _destinations(self, action: SaveOutputs | WriteStream) -> OutputDestinations:
        destinations = file_transfer.output_destinations_of(action.job, action.now, self._output_limit_mb)
        if self._allowed_folders:
            return destinations._replace(allowed_folders=self._folders_of(action.run))
        return destinations

    def _run(self, run: RunId) -> _Run:
        return self._runs.get(run) or self._runs.setdefault(run, _Run())

    def _begin(self, run: RunId, work: Work) -> None:
        tasks = self._run(run).tasks
        tasks.add(task := self._shell.spawn(self._run_locked(_job_of(run), work)))
        task.add_done_callback(tasks.discard)

    def _job_lock(self, job: JobId) -> asyncio.Lock:
        return self._job_locks.setdefault(job, asyncio.Lock())

    async def _run_locked(self, job: JobId, work: Work) -> None:
        async with self._job_lock(job):
            await work()

    def _drop_run(self, run: RunId) -> None:
        if state := self._runs.pop(run, None):
            for task in state.tasks:
                task.cancel()
            if state.inputs:
                self._exchange.release(*state.inputs)

    def _drop_job(self, job: JobId) -> None:
        for folders in (self._states, self._spool.folders):
            if job in folders.jobs:
                folders.jobs.remove(job)
                work = partial(self._schedd_workers.call, job_folders.clear, None, folders.path(job))
                self._shell.spawn(self._run_locked(job, work))

    async def _make_jobs(self, action: MakeJobs, shared: bytes, part: bytes) -> None:
        workers = self._owners[action.owner].factories
        try:
            jobs, problem = await workers.call(
                worker_tasks.make_jobs, None, shared, part, action.first_proc, action.count
            )
        except FileProblem as error:
            jobs, problem = [], error.problem.detail
        self._shell.post(JobsMade(action.cluster, jobs, problem))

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
        transfer_blobs = TransferBlobs(self._exchange.store)
        self._runs[action.run].inputs = transfer_blobs, action.node
        bundle = packed.bundle or await owner.transfers.call(gather_inputs, transfer_blobs, plan)
        for file in plan.credentials:
            if file.attribute == PROXY and self._config[transfer.DELEGATE_JOB_GSI_CREDENTIALS]:
                pem = bundle.credentials.get(file.name, b"")
                bundle.credentials[file.name] = await owner.proxies.call(
                    worker_tasks.delegate, None, file.path, pem
                )
        if with_state:
            bundle = pack_format.with_state(
                bundle,
                await self._schedd_workers.call(checkpoints.load, transfer_blobs, self._states.path(job)),
            )
        self._exchange.offer(transfer_blobs, action.node)
        return bundle

    async def _save_outputs(self, action: SaveOutputs, outputs: OutputTransfer) -> None:
        owner = self._owners[action.owner]
        try:
            if not outputs.bundle.pack:
                problem = None
            elif pack_format.is_small(outputs.bundle):
                problem = await owner.small_outputs.add(outputs)
            else:
                async with self._exchange.fetched(_within_limit(outputs), action.node) as transfer_blobs:
                    [problem] = await owner.transfers.call(deliver, transfer_blobs, [outputs])
        except FileProblem as error:
            problem = error.problem
        failure = self._failure(RECEIVE_OUTPUTS, problem, action.node) if problem else None
        self._shell.post(OutputsSaved(action.run, failure, lost=bool(problem and problem.kind == "gone")))

    async def _save_state(self, action: SaveState) -> None:
        job, failure = _job_of(action.run), None
        self._states.jobs.add(job)
        try:
            async with self._exchange.fetched(action.files.blobs, action.node) as transfer_blobs:
                await self._schedd_workers.call(
                    checkpoints.save, transfer_blobs, self._states.path(job), action.files
                )
        except FileProblem as error:
            # A node lets go of a checkpoint once there are newer ones, and the last one saved still stands.
            if error.problem.kind != "gone":
                failure = self._failure(RECEIVE_OUTPUTS, error.problem, action.node)
        self._shell.post(StateSaved(action.run, failure))

    def _queue_stream(self, action: WriteStream) -> None:
        """Queue streamed output. Streaming stops if it fails or lags: the run's end brings the whole file."""
        state = self._run(action.run)
        name = file_transfer.stream_names(action.job, action.now).get(action.stream)
        destinations = self._destinations(action)
        past_limit = file_transfer.NO_LIMIT != destinations.limit_bytes < action.offset + len(action.data)
        state.streams_broken |= past_limit or state.stream_backlog_bytes > MAX_STREAM_BACKLOG_BYTES
        if name and name in destinations.streamed and not state.streams_broken:
            state.stream_backlog_bytes += len(action.data)
            erases = not (action.offset or file_transfer.streamed_so_far(action.job, action.now))
            piece = worker_tasks.StreamPiece(destinations, name, action.offset, action.data, erases)
            self._begin(action.run, partial(self._write_stream, action.owner, state, piece))

    async def _write_stream(self, owner: str, state: _Run, piece: worker_tasks.StreamPiece) -> None:
        try:
            await self._owners[owner].transfers.call(worker_tasks.write_stream, None, piece)
        except FileProblem:
            state.streams_broken = True
        state.stream_backlog_bytes -= len(piece.data)

    async def _check_dataflow(self, action: CheckDataflow) -> None:
        workers = self._owners[action.owner].transfers
        try:
            is_up_to_date = await workers.call(worker_tasks.check_dataflow, None, action.files)
        except FileProblem:
            is_up_to_date = False
        self._shell.post(DataflowChecked(action.job, is_up_to_date))

    async def _serve_chirp(self, action: ServeChirpFile) -> None:
        request, workers = action.request, self._owners[action.owner].transfers
        allowed = self._folders_of(request.run) if self._allowed_folders else ()
        try:
            answer = await workers.call(chirp_files.serve, None, action.folder, allowed, request)
        except FileProblem as error:
            answer = ChirpAnswer(request.number, chirp.code_of(error.problem.number))
        self._shell.send(Send(action.node, answer))

    def _report_logs(self, action: WriteLogs, answer: asyncio.Future[dict[str, LogResult]]) -> None:
        try:
            results = answer.result()
        except FileProblem as error:
            results = dict.fromkeys(action.appends, LogResult(problem=error.problem.detail, uncertain=True))
        self._shell.post(LogsWritten(action.owner, results))

    def _failure(self, side: TransferSide, problem: Problem, node: Address) -> Failure:
        return side.failure(problem, name_of(self._shell.address), name_of(node))


def _within_limit(outputs: OutputTransfer) -> list[Blob]:
    """A file that alone is past the limit will be refused unread, so it need not cross the network."""
    if outputs.destinations.limit_bytes == file_transfer.NO_LIMIT:
        return outputs.bundle.blobs
    max_bytes = max(outputs.destinations.limit_bytes, pack_format.MAX_PART_BYTES)
    return [blob for blob in outputs.bundle.blobs if blob.size <= max_bytes]


def _job_of(run: RunId) -> JobId:
    return JobId(run.cluster, run.proc)
