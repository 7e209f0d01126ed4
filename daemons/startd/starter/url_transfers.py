"""One run's transfers by URL.

Built-in schemes are moved by workers with the job's rights. A plug-in is started as the job's own program
is, so it has the job's account and confinement, and none of its processes outlives it.
"""

import asyncio
import errno
import os
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from roost.base.text import printable
from roost.classads import ClassAd
from roost.jobs import credentials, file_transfer
from roost.jobs.file_transfer import TransferSource, scheme_of, without_secrets
from roost.jobs.hold_codes import PluginFault
from roost.protocol.messages.claims import ProcessExit, UrlReport
from roost.transfer.errors import FileOperation, FileProblem, Problem
from roost.transfer.unpacking import Catalog
from roost.transfer.urls import copying, plugins, s3
from roost.transfer.urls.copying import DOWNLOADING, UPLOADING, Remote
from roost.transfer.urls.plugins import FileRequest, Invocation, PluginResult
from roost.transfer.urls.schemes import BuiltIn, Handler, MappedFolder, Plugin, UrlSchemes
from roost.transfer.workers import WorkerPool

from ...execution.launcher import JOB_AD, MACHINE_AD
from ...execution.process_trees import ProcessTree, StartError
from ...execution.spawning import Launch

MAX_FAILED_UPLOADS = 5
"""Past this, a server that is down is not tried again for each file of a large folder."""
MAX_REQUEST_CHARS = 128 << 20
"""For a run's URLs in one direction, each with its PluginData. One long value is repeated for every file."""
MAX_REPORTED_ADS = 100
MAX_REPORTED_AD_BYTES = 8 << 10
_PUBLIC_VARIABLE = re.compile(r"PATH|LANG|SSL_CERT_(FILE|DIR)|(?i:(https?|no)_proxy)")


class UrlSandbox(NamedTuple):
    """The sandbox that files move in and out of, and the means to act in it with the job's rights."""

    path: str
    workers: WorkerPool
    start: Callable[[Launch], ProcessTree]
    has_own_account: bool


class UrlTransfers:
    """Moves a job's URLs, and keeps the reports on them. Its methods raise FileProblem."""

    def __init__(
        self, schemes: UrlSchemes, job: ClassAd, now: float, sandbox: UrlSandbox, keys: Mapping[str, bytes]
    ) -> None:
        own = file_transfer.job_plugins(job, now) if schemes.enabled else {}
        self._schemes = schemes.with_plugins(
            {scheme: Plugin(f"{sandbox.path}/{os.path.basename(path)}") for scheme, path in own.items()}
        )
        self._job = job
        self._now = now
        self._sandbox = sandbox
        self._keys = keys
        self._tree: ProcessTree | None = None
        self.reports = UrlReport("Input"), UrlReport("Output")
        self.was_interrupted = False

    def check_uploads(self) -> None:
        """Refuse a scheme before the job runs, and not when its outputs are due."""
        for url in file_transfer.output_urls(self._job, self._now):
            self._handler(url, uploads=True)

    async def download(self, sources: Sequence[TransferSource], mtime: int) -> Catalog:
        if not sources:
            return {}
        folder, workers = self._sandbox.path, self._sandbox.workers
        before = await workers.call(copying.changed_times, None, folder)
        await self._move([FileRequest(each.path, f"{folder}/{each.name}") for each in sources], False)
        runnable = frozenset(source.name for source in sources if source.runnable)
        return await workers.call(copying.mark_as_inputs, None, folder, before, runnable, mtime)

    async def upload(self, files: Iterable[tuple[str, str]]) -> None:
        """Send each (URL, path). It goes on past a file that fails, and then raises the first problem."""
        await self._move(map(FileRequest._make, files), True)

    async def version(self, url: str) -> str:
        """A text that changes with a URL's content, or "" if only a download can tell."""
        handler = self._handler(url, uploads=False)
        if isinstance(handler, Plugin) or handler is BuiltIn.S3:
            return ""
        remote = Remote(url, handler if isinstance(handler, MappedFolder) else None)
        return await asyncio.shield(self._sandbox.workers.call(copying.version, None, remote))

    def interrupt(self) -> None:
        """Kill the plug-in that is running, if one is, and move no more files."""
        if self._tree:
            self.was_interrupted = True
            self._tree.kill()

    async def _move(self, files: Iterable[FileRequest], uploads: bool) -> None:
        by_handler: dict[Handler, list[FileRequest]] = {}
        data = (value for key, value in self._job.flattened().attrs.items() if key.endswith("plugindata"))
        data_chars, chars = sum(len(str(value)) for value in data), 0
        for file in files:
            if (chars := chars + len(file.url) + data_chars) > MAX_REQUEST_CHARS:
                detail = f"the job's URLs, each with its PluginData, take over {MAX_REQUEST_CHARS >> 20} MiB"
                raise FileProblem(Problem(detail, errno.E2BIG))
            by_handler.setdefault(self._handler(file.url, uploads), []).append(file)
        problems: list[FileProblem] = []
        for handler, group in by_handler.items():
            size = plugins.MAX_FILES_AT_ONCE if isinstance(handler, Plugin) and handler.protocol > 1 else 1
            for start in range(0, len(group), size):
                try:
                    if isinstance(handler, Plugin):
                        batch = group[start : start + size]
                        await self._invoke(Invocation(handler, batch, uploads, self._sandbox.path))
                    else:
                        await self._copy(handler, group[start], uploads)
                except FileProblem as error:
                    problems.append(error)
                    if not uploads or self.was_interrupted or len(problems) >= MAX_FAILED_UPLOADS:
                        raise problems[0] from None
        if problems:
            raise problems[0]

    def _handler(self, url: str, uploads: bool) -> Handler:
        try:
            return self._schemes.handler(url)
        except LookupError as error:
            detail = f"{UPLOADING if uploads else DOWNLOADING} {without_secrets(url)}: {error}"
            raise FileProblem(Problem(printable(detail), PluginFault.NOT_FOUND.value)) from None

    async def _copy(self, handler: BuiltIn | MappedFolder, file: FileRequest, uploads: bool) -> None:
        folder, workers = self._sandbox.path, self._sandbox.workers
        result = ClassAd(
            {
                "TransferProtocol": scheme_of(file.url),
                "TransferType": "upload" if uploads else "download",
                "TransferUrl": printable(without_secrets(file.url)),
                "TransferFileName": printable(file.path),
            }
        )
        try:
            remote = Remote(file.url, handler if isinstance(handler, MappedFolder) else None)
            if handler is BuiltIn.S3:
                remote = remote._replace(signed_url=await asyncio.to_thread(self._sign, file.url, uploads))
            if uploads:
                work = workers.call(copying.upload, None, remote, file.path)
            else:
                work = workers.call(copying.download, None, remote, folder, file.path[len(folder) + 1 :])
            # A server may take a minute to answer, and a run that is stopped does not wait for it.
            result.update({"TransferTotalBytes": await asyncio.shield(work), "TransferSuccess": True})
        except FileProblem as error:
            result.update({"TransferError": error.problem.detail, "TransferSuccess": False})
            raise
        finally:
            _record(self.reports[uploads], [result])

    def _sign(self, url: str, uploads: bool) -> str:
        key_id, secret_key = (self._keys.get(name, b"") for name in credentials.S3_KEY_NAMES)
        region = self._job.string("AWSRegion", self._now, "")
        with FileOperation(UPLOADING if uploads else DOWNLOADING, without_secrets(url)):
            return s3.sign("PUT" if uploads else "GET", url, region, key_id, secret_key)

    async def _invoke(self, invocation: Invocation) -> None:
        folder, workers = self._sandbox.path, self._sandbox.workers
        await workers.call(plugins.write_request, None, folder, invocation.request(self._job))
        began_s, problem = time.monotonic(), None
        try:
            status, in_time = await self._run(invocation)
        except StartError as error:
            status, in_time = ProcessExit(0), True
            problem = Problem(error.failure.reason, PluginFault.EXEC_FAILED.value)
        output = await workers.call(plugins.take_output, None, folder)
        results = [] if problem else await asyncio.to_thread(invocation.results, output, status)
        if problem:
            outcome = PluginResult.EXEC_FAILED
        elif not in_time:
            outcome = PluginResult.TIMED_OUT
            problem = invocation.timed_out(self._schemes.plugin_timeout_s, results)
        else:
            problem = invocation.problem(status, results, output.messages)
            outcome = PluginResult.ERROR if problem else PluginResult.SUCCESS
        report = self.reports[invocation.uploads]
        _record(report, results)
        if len(report.invocations) < MAX_REPORTED_ADS:
            report.invocations.append(_invocation_ad(invocation, outcome, status, time.monotonic() - began_s))
        if problem:
            raise FileProblem(problem)

    async def _run(self, invocation: Invocation) -> tuple[ProcessExit, bool]:
        """How the plug-in ended, and whether that was in time. Raises StartError."""
        launch = Launch(invocation.argv(), self._environment(), self._sandbox.path)
        launch.stdout, launch.stderr = invocation.stdout, invocation.stderr
        tree = self._tree = self._sandbox.start(launch)
        in_time = True
        try:
            async with asyncio.timeout(self._schemes.plugin_timeout_s):
                await tree.started()
                await asyncio.shield(tree.ended())
        except TimeoutError:
            in_time = False
        finally:
            self._tree = None
            tree.kill()
            status = await asyncio.shield(tree.ended())
        return status, in_time

    def _environment(self) -> dict[str, str]:
        """The daemon's variables, as in HTCondor. Another account gets only those that a transfer needs."""
        folder, is_limited = self._sandbox.path, self._sandbox.has_own_account
        return {
            **{
                n: value for n, value in os.environ.items() if not is_limited or _PUBLIC_VARIABLE.fullmatch(n)
            },
            **credentials.variables(self._job, self._now, folder),
            "_CONDOR_JOB_AD": f"{folder}/{JOB_AD}",
            "_CONDOR_MACHINE_AD": f"{folder}/{MACHINE_AD}",
            "_CONDOR_SCRATCH_DIR": folder,
        }


def _record(report: UrlReport, results: Iterable[ClassAd]) -> None:
    for ad in results:
        protocol, size = ad.get("TransferProtocol"), ad.get("TransferTotalBytes")
        if isinstance(protocol, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9]{0,39}", protocol):
            for name, amount in (("FilesCount", 1), ("SizeBytes", size)):
                if type(amount) is int and 0 <= amount < 2**50:
                    key = protocol.upper() + name
                    report.totals[key] = report.totals.get(key, 0) + amount
        is_wanted = len(report.results) < MAX_REPORTED_ADS * (1 if ad.get("TransferSuccess") is True else 2)
        if is_wanted and len(str(ad)) <= MAX_REPORTED_AD_BYTES:
            report.results.append(ad.to_wire())


def _invocation_ad(
    invocation: Invocation, outcome: PluginResult, status: ProcessExit, duration_s: float
) -> dict[str, object]:
    return {
        "TransferClass": 2 if invocation.uploads else 1,
        "PluginBasename": printable(os.path.basename(invocation.plugin.path)),
        "Schemes": ",".join(invocation.schemes),
        "Result": int(outcome),
        "DurationInSeconds": int(duration_s),
        "ExitBySignal": status.by_signal,
        "ExitSignal" if status.by_signal else "ExitCode": status.code,
    }
