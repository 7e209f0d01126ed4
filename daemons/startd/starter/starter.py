"""The starter: one run's sandbox, processes and reports."""

import asyncio
import errno
import signal
import time

from roost.classads import ClassAd
from roost.jobs.containers import image_of
from roost.jobs.file_transfer import NULL_FILE, succeeded
from roost.jobs.status import HoldCode
from roost.protocol.addresses import name_of
from roost.protocol.core import Send
from roost.protocol.messages.claims import (
    Ending,
    PeekRun,
    ProcessExit,
    RunCheckpointed,
    RunEnded,
    RunOutput,
    RunPaused,
    RunPeeked,
    RunStarted,
    RunUpdate,
)
from roost.protocol.messages.common import Failure, WireAd
from roost.transfer import TransferError

from ...common.shell import Shell
from ...execution.launcher import MACHINE_AD
from ...execution.limits.interface import Limits
from ...execution.limits.proc_access import deleted_files_kib
from ...execution.process_trees import StartError
from ...execution.runtimes.interface import Execution, JobRun, RunRequest, RuntimeOffline
from ...execution.runtimes.node_runtimes import NodeRuntimes
from ...execution.spawning import Launch
from ..claims.machine_policy import disk_failure, is_for_disk
from ..effects import Execute, RunReport, RunReported, Stop
from ..node.hardware import is_disk_short
from .disk_overruns import DiskOverruns
from .job_environment import SlotEnvironment
from .output_files import Outcome
from .run_sessions import RunSessions
from .sandbox import Sandbox, Sandboxes

DISK_FILLED_BY_ANOTHER = "The job failed while another job's files filled the disk"
FIRST_MEASURE_S = 0.5
STREAM_INTERVAL_S = 0.25
STREAM_BYTES = 256 * 1024
MIN_CHECKPOINT_CYCLE_S = 0.5
"""Without this, a job that always exits at once with its checkpoint code would keep two daemons busy."""


class Starter:
    """Carries out one `Execute`: stages the inputs, runs the job and collects its outputs.

    It always ends by reporting exactly one RunEnded.
    """

    def __init__(
        self,
        shell: Shell,
        runtimes: NodeRuntimes,
        sandboxes: Sandboxes,
        slot_environment: SlotEnvironment,
        action: Execute,
        limits: Limits | None,
        disk_overruns: DiskOverruns,
    ) -> None:
        self.key = action.key
        self.sandbox: Sandbox | None = None
        self.is_measured = False
        self.sessions = RunSessions(action.job, action.slot)
        self._shell = shell
        self._runtimes = runtimes
        self._slot_environment = slot_environment
        self._job = action.job
        self._limits = limits
        self._disk_overruns = disk_overruns
        self._transfers = action.inputs is not None
        self._tree: Execution | None = None
        self._staging = self._has_started = self._paused = self._ended = False
        self._stop: Stop | None = None
        self._began_at = time.monotonic()
        self._disk_kib = 0
        self._reported_usage: WireAd = {}
        self._streamed: dict[str, int] = {}
        self._task = shell.spawn(self._run_and_report(sandboxes, action))

    @property
    def is_running(self) -> bool:
        return self._tree is not None and not self._tree.is_starting and not self._ended

    @property
    def takes_sessions(self) -> bool:
        return self.is_running and not (self._paused or self._stop)

    @property
    def is_measurable(self) -> bool:
        """Whether the job has run long enough for a measurement to be useful."""
        return time.monotonic() - self._began_at >= FIRST_MEASURE_S

    def stop(self, action: Stop) -> None:
        tree = self._tree
        if tree and tree.exit and not self._is_checkpoint(tree.exit):
            if action.signal is None or not action.keep_state:
                self._interrupt_uploads()
            return
        self._stop = action
        if self._staging:
            self._task.cancel()
        elif tree:
            tree.signal(action.signal or signal.SIGKILL)
            if self._paused:
                self._paused = False
                tree.pause(False)

    def pause(self, paused: bool) -> None:
        if self._tree and not self._ended:
            self._paused = paused
            self._report(RunPaused(self.key.run, paused, self._tree.pause(paused)))

    def resend_reports(self) -> None:
        """Send usage and streamed output again: what an earlier session sent may not have arrived."""
        self._streamed = dict.fromkeys(self._streamed, 0)
        self._reported_usage = {}

    async def peek(self, request: PeekRun) -> None:
        assert self.sandbox is not None
        try:
            part = await self.sandbox.read(request.file, request.stream, request.offset, request.max_bytes)
            answer = RunPeeked(request.peek_id, *part)
        except OSError as error:
            answer = RunPeeked(request.peek_id, 0, b"", error.strerror or str(error))
        self._shell.send(Send(self.key.schedd, answer))

    async def report_usage(self) -> None:
        """Report the usage if it has changed. Call it after `ProcessTrees.measure`."""
        if self.sandbox and self.is_running:
            self.is_measured = self.is_measurable
            self._disk_kib = await self.sandbox.disk_kib() + await self._deleted_kib(self.sandbox)
        if self.is_running and (usage := self._usage()) != self._reported_usage:
            self._reported_usage = usage
            self._report(RunUpdate(self.key.run, usage))

    async def _deleted_kib(self, sandbox: Sandbox) -> int:
        if not (self._limits and self._tree):
            return 0
        return await asyncio.to_thread(deleted_files_kib, self._tree.last_seen_pids, sandbox.path)

    async def _run_and_report(self, sandboxes: Sandboxes, action: Execute) -> None:
        run = self.key.run
        try:
            job_run = await self._prepare(sandboxes, action)
            result = await self._run(job_run) if job_run else RunEnded(run, Ending.EVICTED, self._now())
        except TransferError as error:
            ending, failure = (Ending.DECLINED, None) if error.transient else (Ending.FAILED, error.failure)
            result = RunEnded(run, ending, self._now(), error.failure.reason, failure=failure)
        except RuntimeOffline as error:
            result = RunEnded(
                run, Ending.EVICTED if self._has_started else Ending.DECLINED, self._now(), str(error)
            )
        except StartError as error:
            result = RunEnded(run, Ending.FAILED, self._now(), error.failure.reason, failure=error.failure)
        self._ended = True
        if self.sandbox and (urls := self.sandbox.urls):
            result.urls = urls.reports
            if urls.was_interrupted:  # The outputs are not whole, so the job has not completed.
                result.ending, result.failure = Ending.EVICTED, None
        self._report(result)
        if self.sandbox:
            self._disk_overruns.slot_kib.pop(self.sandbox, None)
            self.sandbox.remove()

    async def _prepare(self, sandboxes: Sandboxes, action: Execute) -> JobRun | None:
        """Stage the sandbox and fetch the job's image. Returns None if the run was stopped meanwhile."""
        job, slot_environment, now = self._job, self._slot_environment, self._now()
        if self._stop:
            return None
        try:
            isolation = slot_environment.isolation(job, now)
            sandbox = self.sandbox = sandboxes.new(
                *self.key, job, now, action.inputs, isolation, self._limits
            )
            self._staging = True
            await sandbox.stage(slot_environment.ad_files(job), image_of(job, slot_environment.slot, now))
            request = RunRequest(
                name_of(self.key.schedd),
                job,
                slot_environment.slot,
                now,
                sandbox.path,
                self._transfers,
                self._launch(sandbox, now),
                slot_environment.launcher.wrapper,
                self._limits,
                sandbox.download_image,
            )
            sandbox.run = self._runtimes.new_run(request)
            await sandbox.run.prepare()
        except asyncio.CancelledError:
            if self._stop is None:
                raise
            self._task.uncancel()
            return None
        except (OSError, LookupError) as error:
            number = getattr(error, "errno", None) or errno.EPERM
            raise StartError(
                Failure(
                    f"Cannot prepare the job's sandbox: {error}", HoldCode.FAILED_TO_CREATE_PROCESS, number
                )
            ) from None
        finally:
            self._staging = False
        return sandbox.run

    def _launch(self, sandbox: Sandbox, now: float) -> Launch:
        job, slot_environment = self._job, self._slot_environment
        imposed = {**slot_environment.imposed, "_CONDOR_MACHINE_AD": f"{sandbox.path}/{MACHINE_AD}"}
        launch = slot_environment.launcher.launch(
            job,
            now,
            sandbox.executable,
            sandbox.cwd,
            sandbox.path,
            slot_environment.defaults,
            imposed,
            slot_environment.slot,
        )
        launch.stdin, launch.stdout, launch.stderr = sandbox.stdin, sandbox.stdout, sandbox.stderr
        launch.new_sandbox, launch.append = sandbox.path, sandbox.appends
        sandbox.confine(launch)
        return launch

    async def _run(self, job_run: JobRun) -> RunEnded:
        sandbox, run = self.sandbox, self.key.run
        assert sandbox is not None
        self._disk_overruns.slot_kib[sandbox] = self._slot_environment.slot["Disk"]
        tree = await self._start(job_run)
        if not self._stop:
            self._report(RunStarted(run, self._now(), sandbox.path))
            self._start_streaming()
        began, status, failure = time.monotonic(), await tree.ended(), None
        while (
            self._is_checkpoint(status)
            and not (self._stop or tree.failure or tree.eviction_reason)
            and not (failure := await self._checkpoint(sandbox))
        ):
            await asyncio.sleep(began + MIN_CHECKPOINT_CYCLE_S - time.monotonic())
            if not self._stop:
                began, job_run.request.launch.append = time.monotonic(), True
                tree = await self._start(job_run)
                status = await tree.ended()
        self._ended, now = True, self._now()
        if self.sessions.ended_job:
            status = ProcessExit(0)
        failure, eviction_reason = failure or (None if self._stop else tree.failure), tree.eviction_reason
        if status.code != 0 and not (failure or eviction_reason or self._stop):
            failure, eviction_reason = await self._blame_full_disk(sandbox)
        if is_for_disk(failure) or (self._stop and self._stop.trim_streams):
            if is_disk_short(sandbox.path):
                self._disk_overruns.blame(self._disk_kib - self._slot_environment.slot["Disk"])
            await sandbox.trim_streams()
        outcome = (
            Outcome.STOPPED if failure or tree.failure or eviction_reason else self._outcome(status, now)
        )
        collected = await sandbox.collect(outcome)
        self._disk_kib = max(self._disk_kib, collected.disk_kib)
        return RunEnded(
            run,
            Ending.EXITED if outcome in (Outcome.SUCCESS, Outcome.FAILURE) else Ending.EVICTED,
            now,
            eviction_reason,
            exit=status,
            failure=failure or collected.failure,
            usage=self._usage(),
            outputs=collected.outputs,
            state=collected.state,
            stderr_tail=collected.stderr_tail,
            left_behind=collected.left_behind,
        )

    async def _start(self, job_run: JobRun) -> Execution:
        tree = self._tree = job_run.start(self._tree.usage if self._tree else None)
        try:
            await tree.started()
        except (StartError, RuntimeOffline):
            await tree.ended()
            raise
        self._has_started = True
        self.sessions.on_job_started(tree, job_run, self._now())
        if self._paused:
            tree.pause(True)
        return tree

    async def _blame_full_disk(self, sandbox: Sandbox) -> tuple[Failure | None, str]:
        """For a job that has failed: its hold if it filled the disk, or why it runs again if another did."""
        is_short = is_disk_short(sandbox.path)
        if not is_short and not self._disk_overruns.blamed_kib:
            return None, ""
        self._disk_kib, slot_kib = await sandbox.disk_kib(), self._slot_environment.slot["Disk"]
        others_kib = await self._disk_overruns.largest_kib(besides=sandbox)
        if is_short and self._disk_kib - slot_kib > (others_kib if self._limits else 0):
            return disk_failure(self._disk_kib, slot_kib, True), ""
        return None, DISK_FILLED_BY_ANOTHER if self._limits and others_kib else ""

    def _outcome(self, status: ProcessExit, now: float) -> Outcome:
        if self._stop:
            return Outcome.EVICTED if self._stop.keep_state else Outcome.STOPPED
        return (
            Outcome.SUCCESS if succeeded(self._job, (status.code, status.by_signal), now) else Outcome.FAILURE
        )

    def _is_checkpoint(self, status: ProcessExit) -> bool:
        name = "SuccessCheckpointExitSignal" if status.by_signal else "SuccessCheckpointExitCode"
        return name in self._job and self._job.integer(name, self._now(), None) == status.code

    async def _checkpoint(self, sandbox: Sandbox) -> Failure | None:
        try:
            if self._transfers:
                self._report(RunCheckpointed(self.key.run, await sandbox.checkpoint()))
        except TransferError as error:
            return error.failure
        return None

    def _interrupt_uploads(self) -> None:
        if self.sandbox and self.sandbox.urls:
            self.sandbox.urls.interrupt()

    def _start_streaming(self) -> None:
        if self._transfers and (streams := _streams(self._job)):
            self._streamed = dict.fromkeys(streams, 0)
            self._shell.spawn(self._stream())

    async def _stream(self) -> None:
        assert self.sandbox is not None
        while not self._ended:
            for stream in list(self._streamed):
                offsets = self._streamed
                try:
                    offset, data = await self.sandbox.read(stream, True, offsets[stream], STREAM_BYTES)
                except OSError:
                    continue
                if data and offsets is self._streamed and not self._ended:
                    offsets[stream] = offset + len(data)
                    self._report(RunOutput(self.key.run, stream, offset, data))
            await asyncio.sleep(STREAM_INTERVAL_S)

    def _usage(self) -> WireAd:
        assert self._tree is not None
        usage = self._tree.usage.attributes()
        if self._disk_kib:
            usage["DiskUsage"] = self._disk_kib
        return usage

    def _report(self, message: RunReport) -> None:
        self._shell.post(RunReported(self.key.schedd, message))

    def _now(self) -> float:
        return self._shell.clock.now().pool


def _streams(job: ClassAd) -> list[str]:
    """The streams that are sent while the job runs."""
    return [
        name for name in ("Out", "Err") if job.get("Stream" + name) is True and job.get(name) != NULL_FILE
    ]
