"""A run's scratch folder, from staging its inputs to removing it.

Small work on plain files at the sandbox's top is done inline, and the rest in a worker. When the job has an
account of its own, both have only that account's rights, so the job's links gain it nothing. As root, the
daemon only makes the folder, creates its own files at the top, and removes it.
"""

import asyncio
import errno
import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING, Concatenate, NamedTuple

from roost.classads import ClassAd
from roost.jobs import file_transfer
from roost.jobs.containers import REGISTRY_SCHEMES
from roost.jobs.credentials import S3_KEY_NAMES
from roost.jobs.file_transfer import NULL_FILE, STDERR, STDOUT, TransferSource
from roost.jobs.hold_codes import HoldCode
from roost.protocol.addresses import Address, Role, name_of
from roost.protocol.messages.common import Bundle, Failure, RunId
from roost.transfer.blob_exchange import BlobExchange, ExchangeHost
from roost.transfer.blob_store import TransferBlobs
from roost.transfer.errors import (
    RECEIVE_INPUTS,
    SEND_OUTPUTS,
    FileOperation,
    FileProblem,
    NeedsWorker,
    Problem,
    TransferError,
    TransferSide,
)
from roost.transfer.pack_format import BlobAccess, is_small_and_flat, write_all
from roost.transfer.unpacking import Catalog, create, unpack
from roost.transfer.urls.schemes import UrlSchemes
from roost.transfer.user_process import Credentials
from roost.transfer.workers import Arguments, Result, WorkerPool

from ...execution.isolation.file_rights import file_rights
from ...execution.isolation.leases import AccountLeases
from ...execution.isolation.runs import RunIsolation
from ...execution.isolation.uid_registry import UidRegistry
from ...execution.limits.interface import Limits
from ...execution.process_trees import ProcessTree, ProcessTrees
from ...execution.runtimes.containers import ContainerRun
from ...execution.runtimes.interface import JobRun
from ...execution.spawning import Launch
from . import manifest, output_files
from .execute_dir import ExecuteDir
from .output_files import BundleRequest, CollectedOutputs, Outcome, PackedOutputs, StagedSandbox

if TYPE_CHECKING:
    from .url_transfers import UrlTransfers

# The most workers of each kind for one account.
MAX_TRANSFERS = 8
MAX_DOWNLOADS = 16
MAX_READS = 4

CHECKPOINTS_KEPT = 2
SCHEDD_TIMEOUT_S = 60
"""A run gives its slot back if the schedd sends nothing of its inputs for this long."""

_IMAGE_FILE = "_condor_image"
_WORK_MODULES = (
    manifest.__name__,
    output_files.__name__,
    "roost.transfer.urls.copying",
    "roost.transfer.urls.plugins",
    "encodings.idna",
)


class SandboxWorkers(NamedTuple):
    """Separate pools, so that a slow web server or a large output never delays reading a job's files."""

    transfers: WorkerPool
    downloads: WorkerPool
    reads: WorkerPool


class BlobOffer(NamedTuple):
    """Blobs that a schedd may fetch."""

    exchange: BlobExchange
    blobs: TransferBlobs
    schedd: Address

    def release(self) -> None:
        self.exchange.release(self.blobs, self.schedd)


class Sandboxes:
    """Creates the node's sandboxes, and owns the workers and the blob exchange that they share."""

    def __init__(self, host: ExchangeHost, folder: str, trees: ProcessTrees) -> None:
        """Whatever is in `folder` is removed, so end the jobs of an earlier process first."""
        self.host = host
        self.trees = trees
        self.url_schemes = UrlSchemes()
        self.exchange = BlobExchange(host, Role.SCHEDD, SCHEDD_TIMEOUT_S)
        self.execute_dir = ExecuteDir(host, folder)
        self.leases = AccountLeases(UidRegistry(host.config), folder)
        self._worker_pools: dict[Credentials | None, SandboxWorkers] = {}

    def new(
        self,
        schedd: Address,
        run: RunId,
        job: ClassAd,
        now: float,
        inputs: Bundle | None,
        isolation: RunIsolation | None = None,
        limits: Limits | None = None,
    ) -> "Sandbox":
        return Sandbox(self, self.execute_dir.new_path(run), schedd, job, now, inputs, isolation, limits)

    def offer_again(self, schedd: Address, bundles: Iterable[Bundle]) -> BlobOffer:
        """Serve what an earlier process collected, as far as the store still has it."""
        offer = self.new_offer(schedd)
        for bundle in bundles:
            for blob in bundle.blobs:
                if not offer.blobs.claim(blob):
                    self.exchange.listen()  # To tell the schedd that the blob is gone.
        self.exchange.offer(offer.blobs, schedd)
        return offer

    async def finish(self) -> None:
        for worker_pools in self._worker_pools.values():
            for worker_pool in worker_pools:
                worker_pool.abandon()
        await self.leases.finish()
        await self.execute_dir.finish()

    def new_offer(self, schedd: Address) -> BlobOffer:
        return BlobOffer(self.exchange, TransferBlobs(self.exchange.store), schedd)

    def worker_pools(self, credentials: Credentials | None) -> SandboxWorkers:
        if credentials not in self._worker_pools:
            sizes = MAX_TRANSFERS, MAX_DOWNLOADS, MAX_READS
            self._worker_pools[credentials] = SandboxWorkers(
                *(WorkerPool(size, lambda: credentials) for size in sizes)
            )
        return self._worker_pools[credentials]


class Sandbox:
    """One run's scratch folder, and the transfers into and out of it."""

    def __init__(
        self,
        sandboxes: Sandboxes,
        path: str,
        schedd: Address,
        job: ClassAd,
        now: float,
        inputs: Bundle | None,
        isolation: RunIsolation | None,
        limits: Limits | None,
    ) -> None:
        self.path = path
        self.appends = file_transfer.keeps_streams(job, now)
        """Whether stdout and stderr go on from what an earlier run left."""
        self.urls: UrlTransfers | None = None
        """Set by `stage`, if the job has URLs."""
        self.is_downloading = False
        """Whether inputs are coming from URLs, whose size nobody has checked."""
        self.run: JobRun | None = None
        """Its folders count towards the sandbox's disk usage, and are removed with it."""
        self._image_url = ""
        self._sandboxes = sandboxes
        self._schedd = schedd
        self._now = now
        self._inputs = inputs
        self._isolation = isolation
        self._limits = limits
        self._credentials: Credentials | None = None
        self._catalog: Catalog = {}
        self._input_mtime = 0
        self._internal_files = {STDOUT, STDERR}
        self._offers: list[BlobOffer] = []
        self._exists = False
        self.set_job(job)

    def set_job(self, job: ClassAd) -> None:
        """Take the job's ad, which a hook may have changed."""
        self._job = job
        layout = file_transfer.job_paths_of(job, self._now, None if self._inputs is None else self.path)
        self.cwd, self.executable, self.stdin, self.stdout, self.stderr = layout

    async def create(self) -> None:
        """Make the folder. Raises TransferError for it, and OSError or LookupError for the account."""
        try:
            with FileOperation("making the sandbox", self.path):
                os.mkdir(self.path, 0o700)
        except FileProblem as error:
            raise self._error(RECEIVE_INPUTS, error.problem) from None
        self._exists = True
        await self._isolate()

    async def stage(self, internal_files: Mapping[str, bytes], image: str = "") -> None:
        """Bring the inputs, and add the pool's own files, which are never sent back.

        An `image` that is a URL is left to `download_image`, since the node may have it already.
        Raises TransferError for the inputs, and OSError for the pool's files.
        """
        if file_transfer.is_url(image) and not image.startswith(REGISTRY_SCHEMES):
            self._image_url = image
        try:
            self._input_mtime = int(time.time()) - 1
            if self._inputs is not None:
                await self._unpack(self._inputs)
        except FileProblem as error:
            raise self._error(RECEIVE_INPUTS, error.problem) from None
        self.add_internal_files(internal_files)
        if self._inputs is not None or self._image_url:
            await self._begin_url_transfers(self._inputs or Bundle())

    def add_internal_files(self, internal_files: Mapping[str, bytes]) -> None:
        """Create or replace files that are never sent back. Raises OSError."""
        self._internal_files.update(internal_files)
        for name, data in internal_files.items():
            target = create(self.path, name)
            try:
                write_all(target, data)
                os.fchmod(target, 0o644)
            finally:
                os.close(target)

    async def begin_manifest(self, environment: Mapping[str, str]) -> None:
        """Raises TransferError."""
        if problem := await self._write_manifest("in", environment):
            raise self._error(RECEIVE_INPUTS, problem)

    async def image_version(self) -> str:
        """Raises TransferError."""
        assert self.urls is not None
        try:
            return await self.urls.version(self._image_url)
        except FileProblem as error:
            raise self._error(RECEIVE_INPUTS, error.problem) from None

    async def download_image(self, path: str) -> None:
        """Raises TransferError and OSError."""
        assert self.urls is not None
        try:
            await self.urls.download([TransferSource(self._image_url, _IMAGE_FILE)], self._input_mtime)
        except FileProblem as error:
            raise self._error(RECEIVE_INPUTS, error.problem) from None
        os.rename(f"{self.path}/{_IMAGE_FILE}", path)

    def confine(self, launch: Launch, *needed: str) -> None:
        """Give a process this sandbox's account and namespaces, in which it sees the `needed` paths too."""
        if self._isolation:
            self._isolation.apply(launch, (self.executable, self.stdin, launch.argv[0], *needed))

    def start(self, launch: Launch) -> ProcessTree:
        """Start a hook or a plug-in. A job's own has the job's limits, or it would be a way around them."""
        self.confine(launch)
        is_own = os.path.dirname(launch.argv[0]) == self.path
        return self._sandboxes.trees.start(launch, limits=self._limits if is_own else None)

    async def collect(self, outcome: Outcome) -> CollectedOutputs:
        """Pack the outputs that are due, once the job's processes are dead."""
        manifest_problem = await self._write_manifest("out")
        try:
            packed = await self._pack_outputs(self._bundle_requests(outcome))
            packed.problem = packed.problem or manifest_problem
        except FileProblem as error:
            packed = PackedOutputs([], error.problem, [], 0)
        uses_tmp = (self._isolation and self._isolation.may_use_disk()) or isinstance(self.run, ContainerRun)
        if self.urls and packed.uploads:
            problem = await self._upload(self.urls, packed.uploads)
            packed.problem = packed.problem or problem
        outputs, state, *_ = *packed.bundles, None, None
        return CollectedOutputs(
            outputs,
            None if packed.problem else state,
            self._error(SEND_OUTPUTS, packed.problem).failure if packed.problem else None,
            "" if outcome is Outcome.SUCCESS and not packed.problem else await self._stderr_tail(),
            packed.left_behind if outputs and outcome in (Outcome.SUCCESS, Outcome.FAILURE) else [],
            packed.disk_kib + (await self._temporary_kib() if uses_tmp else 0),
        )

    async def checkpoint(self) -> Bundle:
        """The files from which the job can start again. Raises TransferError."""
        if self._inputs is None:
            return Bundle()
        plan = file_transfer.outputs_of(self._job, self._now, checkpoint=True)._replace(uploads={})
        try:
            packed = await self._pack_outputs([BundleRequest(plan, streams=True, files=True)])
            if packed.problem:
                raise FileProblem(packed.problem)
        except FileProblem as error:
            reason = f"Starter failed to upload checkpoint: {error}"
            raise TransferError(Failure(reason, HoldCode.FAILED_TO_CHECKPOINT, -1)) from None
        while len(self._offers) > CHECKPOINTS_KEPT:
            self._offers.pop(0).release()
        return packed.bundles[0]

    async def read(self, file: str, stream: bool, offset: int, max_bytes: int) -> tuple[int, bytes]:
        """Part of "Out" or "Err", or of a file in the sandbox, and its offset. Raises OSError."""
        if stream:
            path = self.stderr if file == "Err" else self.stdout
        elif file_transfer.is_name(name := file.removeprefix("./")):
            path = f"{self.cwd}/{name}"
        else:
            raise OSError(errno.EPERM, f"{file} is not within the job's folder")
        is_at_top = path == NULL_FILE or os.path.dirname(path) == self.path
        try:
            return await self._run_inline_or_in_worker(
                self._worker_pools.reads, is_at_top, output_files.read_range, None, path, offset, max_bytes
            )
        except FileProblem as error:
            raise OSError(error.problem.number, error.problem.detail) from None

    def stream_times(self) -> dict[str, int]:
        """When the job last wrote to stdout and stderr, if those are files at the top of its sandbox."""
        times = {}
        for attribute, path in (("StdoutMtime", self.stdout), ("StderrMtime", self.stderr)):
            if os.path.dirname(path) == self.path:
                with suppress(OSError):
                    times[attribute] = int(os.lstat(path).st_mtime)
        return times

    async def trim_streams(self) -> None:
        """Shorten the stdout and stderr of a job that printed too much. Call it before `collect`."""
        with suppress(FileProblem):
            await self._worker_pools.transfers.call(output_files.trim_streams, None, self.path)

    async def disk_kib(self) -> int:
        try:
            return await self._temporary_kib() + await self._run_inline_or_in_worker(
                self._worker_pools.reads, True, output_files.measure, None, self._staged
            )
        except FileProblem:
            return 0

    def remove(self) -> None:
        if self._exists:
            self._exists = False
            folders = [self.path, *(self.run.close() if self.run else ())]
            self.run = None  # It refers to this sandbox, so both would wait for the garbage collector.
            if self._isolation:
                self._isolation.end(self._sandboxes.leases)
                folders += filter(None, [self._isolation.storage])
            self._sandboxes.execute_dir.remove(*folders)

    def release(self) -> None:
        """Remove the folder, and stop serving what was collected from it."""
        self.remove()
        while self._offers:
            self._offers.pop().release()

    @property
    def _worker_pools(self) -> SandboxWorkers:
        return self._sandboxes.worker_pools(self._credentials)

    @property
    def _staged(self) -> StagedSandbox:
        return StagedSandbox(self.path, self._catalog, self._input_mtime, frozenset(self._internal_files))

    async def _run_inline_or_in_worker(
        self,
        worker_pool: WorkerPool,
        may_be_quick: bool,
        work: Callable[Concatenate[BlobAccess | None, Arguments], Result],
        blobs: TransferBlobs | None,
        *arguments: Arguments.args,
        **named: Arguments.kwargs,
    ) -> Result:
        if may_be_quick:
            with (
                suppress(NeedsWorker),
                file_rights(self._credentials) if self._credentials else nullcontext(),
            ):
                return work(None, *arguments, **named)
        return await worker_pool.call(
            work, blobs or TransferBlobs(self._sandboxes.exchange.store), *arguments, **named
        )

    async def _write_manifest(
        self, name: str, environment: Mapping[str, str] | None = None
    ) -> Problem | None:
        if not (folder := file_transfer.manifest_folder(self._job, self._now)):
            return None
        path = os.path.join(self.cwd, folder if self._inputs is None else os.path.basename(folder))
        text = None if environment is None else manifest.environment_text(environment)
        try:
            await self._worker_pools.transfers.call(manifest.write, None, self.path, path, name, text)
        except FileProblem as error:
            return error.problem
        return None

    async def _isolate(self) -> None:
        leases, schedd = self._sandboxes.leases, name_of(self._schedd)
        if self._isolation and (account := await self._isolation.begin(leases, schedd, self.path)):
            self._credentials = Credentials(account.uid, account.gid, account.groups, _WORK_MODULES)

    async def _temporary_kib(self) -> int:
        run_kib = await self.run.disk_kib() if self.run else 0
        return run_kib + (await asyncio.to_thread(self._isolation.disk_kib) if self._isolation else 0)

    async def _unpack(self, inputs: Bundle) -> None:
        for_job = {name: data for name, data in inputs.credentials.items() if name not in S3_KEY_NAMES}
        inputs = Bundle(inputs.pack, inputs.blobs, inputs.size, for_job)
        async with self._sandboxes.exchange.fetched(inputs.blobs, self._schedd) as blobs:
            worker_pool, quick = self._worker_pools.transfers, is_small_and_flat(inputs)
            self._catalog = await self._run_inline_or_in_worker(
                worker_pool, quick, unpack, blobs, inputs, self.path, self._input_mtime
            )

    async def _begin_url_transfers(self, inputs: Bundle) -> None:
        """Check the schemes of the outputs, and download the inputs."""
        job, now = self._job, self._now
        if not (self._image_url or file_transfer.input_urls(job, now) or file_transfer.output_urls(job, now)):
            return
        from .url_transfers import UrlSandbox, UrlTransfers

        place = UrlSandbox(self.path, self._worker_pools.downloads, self.start, bool(self._credentials))
        self.urls = UrlTransfers(self._sandboxes.url_schemes, job, now, place, inputs.credentials)
        side = SEND_OUTPUTS
        try:
            self.urls.check_uploads()
            side = RECEIVE_INPUTS
            sources = [
                each for each in file_transfer.inputs_of(job, now).urls if each.path != self._image_url
            ]
            self.is_downloading = True
            self._catalog |= await self.urls.download(sources, self._input_mtime)
        except FileProblem as error:
            raise self._error(side, error.problem) from None
        finally:
            self.is_downloading = False

    async def _upload(self, urls: "UrlTransfers", files: list[tuple[bytes, bytes]]) -> Problem | None:
        plan = file_transfer.outputs_of(self._job, self._now)
        try:
            await urls.upload((plan.url_for(os.fsdecode(name)), os.fsdecode(path)) for name, path in files)
        except FileProblem as error:
            return error.problem
        return None

    def _bundle_requests(self, outcome: Outcome) -> list[BundleRequest]:
        if self._inputs is None:
            return []
        plan = file_transfer.outputs_of(self._job, self._now)
        when = file_transfer.when_to_transfer(self._job, self._now)
        files_are_due = outcome in (Outcome.SUCCESS, Outcome.REMOVED_WITH_OUTPUTS) or (
            outcome is Outcome.FAILURE and when != "ON_SUCCESS"
        )
        if outcome is Outcome.FAILURE and not files_are_due:
            plan, files_are_due = (
                plan._replace(listed=file_transfer.failure_files(self._job, self._now)),
                True,
            )
        always = plan.streams
        if name := os.path.basename(file_transfer.manifest_folder(self._job, self._now)):
            always += (TransferSource(name, name, optional=True),)
        requests = [BundleRequest(plan._replace(streams=always), streams=True, files=files_are_due)]
        if outcome is Outcome.EVICTED and when == "ON_EXIT_OR_EVICT":
            requests.append(BundleRequest(plan._replace(uploads={}), self.appends, files=True))
        return requests

    async def _pack_outputs(self, requests: list[BundleRequest]) -> PackedOutputs:
        self._offers.append(offer := self._sandboxes.new_offer(self._schedd))
        packed = await self._run_inline_or_in_worker(
            self._worker_pools.transfers, True, output_files.pack_outputs, offer.blobs, self._staged, requests
        )
        offer.exchange.offer(offer.blobs, self._schedd)
        return packed

    async def _stderr_tail(self) -> str:
        try:
            _, data = await self.read("Err", True, -1, output_files.STDERR_TAIL_BYTES)
        except OSError:
            return ""
        return data.decode(errors="replace")

    def _error(self, side: TransferSide, problem: Problem) -> TransferError:
        failure = side.failure(problem, name_of(self._schedd), name_of(self._sandboxes.host.address))
        return TransferError(failure, transient=problem.kind == "gone")
