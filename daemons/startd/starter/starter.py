"""The starter: one run's sandbox, processes and reports."""

import asyncio
import errno
import os
import signal
import time
from dataclasses import replace

from roost.classads import ClassAd
from roost.config.settings import Setting, starter
from roost.jobs import chirp, credentials
from roost.jobs.containers import image_of
from roost.jobs.file_transfer import NULL_FILE, succeeded
from roost.jobs.hold_codes import HoldCode
from roost.protocol.addresses import name_of
from roost.protocol.core import Send
from roost.protocol.messages.claims import (
    Ending,
    PeekRun,
    ProcessExit,
    RunCheckpointed,
    RunEnded,
    RunNotice,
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
from ...execution.process_trees import ProcessTree, StartError
from ...execution.runtimes.interface import Execution, JobRun, RunRequest, RuntimeOffline
from ...execution.runtimes.node_runtimes import NodeRuntimes
from ...execution.spawning import Launch
from ..claims.machine_policy import disk_failure, is_for_disk
from ..effects import Execute, RunReport, RunReported, Stop
from ..node.hardware import is_disk_short
from .chirp_server import ChirpServer, RunChirp
from .disk_overruns import DiskOverruns
from .hooks import HookDeclined, JobHooks, hook_keyword, with_changes
from .job_environment import SlotEnvironment
from .output_files import Outcome
from .run_sessions import RunSessions
from .sandbox import Sandbox, Sandboxes
from .scripts import POST, PRE, Script, check_scripts, without_command_line

DISK_FILLED_BY_ANOTHER = "The job failed while another job's files filled the disk"
FIRST_MEASURE_S = 0.5
STREAM_INTERVAL_S = 0.25
STREAM_BYTES = 256 * 1024
MIN_CHECKPOINT_CYCLE_S = 0.5
"""Without this, a job that always exits at once with its checkpoint code would keep two daemons busy."""
_EXITED = (Outcome.SUCCESS, Outcome.FAILURE)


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
        chirp_server: ChirpServer,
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
        self._chirp_server = chirp_server
        self._chirp: RunChirp | None = None
        keyword = hook_keyword(shell.config, action.job, self._now())
        self._hooks = JobHooks(shell.config, keyword, self._start_hook) if keyword else None
        self._transfers = action.inputs is not None
        self._tree: Execution | None = None
        self._staging = self._has_started = self._paused = self._ended = False
        self._has_next_program = False
        self._stop: Stop | None = None
        self._began_at = time.monotonic()
        self._disk_kib = 0
        self._reported_usage: WireAd = {}
        self._attributes: dict[str, str] = {}
        """For the job's ad: what the job has set through Chirp, and how its scripts ended."""
        self._reported_attributes: dict[str, str] = {}
        self._streamed: dict[str, int] = {}
        self._task = shell.spawn(self._run_and_report(sandboxes, action))

    @property
    def is_running(self) -> bool:
        return self._tree is not None and not self._tree.is_starting and not self._ended

    @property
    def is_downloading(self) -> bool:
        return self.sandbox is not None and self.sandbox.is_downloading

    @property
    def takes_sessions(self) -> bool:
        return self.is_running and not (self._paused or self._stop)

    @property
    def is_measurable(self) -> bool:
        """Whether the job has run long enough for a measurement to be useful."""
        return time.monotonic() - self._began_at >= FIRST_MEASURE_S

    def stop(self, action: Stop) -> None:
        tree = self._tree
        if tree and tree.exit and not (self._has_next_program or self._is_checkpoint(tree.exit)):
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
        self._reported_usage, self._reported_attributes = {}, {}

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
        if self.sandbox and self.is_downloading:
            disk_kib = await self.sandbox.disk_kib()
            if self.is_downloading and disk_kib > self._slot_environment.slot["Disk"]:
                self._report(RunUpdate(self.key.run, {"DiskUsage": disk_kib}, {}))
            return
        if self.sandbox and self.is_running:
            self.is_measured = self.is_measurable
            self._disk_kib = await self.sandbox.disk_kib() + await self._deleted_kib(self.sandbox)
        changes = dict(self._attributes.items() - self._reported_attributes.items())
        if self.is_running and ((usage := self._usage()) != self._reported_usage or changes):
            self._reported_usage = usage
            self._reported_attributes |= changes
            self._report(RunUpdate(self.key.run, usage, changes))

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
        except HookDeclined as error:
            self._report(RunNotice(run, str(error), is_error=True))
            result = RunEnded(run, Ending.DECLINED, self._now(), str(error))
        self._ended, result.attributes = True, self._attributes
        if self._chirp:
            self._chirp_server.close(self._chirp)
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
        check_scripts(self._shell.config, job, slot_environment.slot, now)
        try:
            isolation = slot_environment.isolation(job, now)
            sandbox = self.sandbox = sandboxes.new(
                *self.key, job, now, action.inputs, isolation, self._limits
            )
            self._staging = True
            await sandbox.create()
            await self._run_prepare_hook(sandbox, starter.HOOK_PREPARE_JOB_BEFORE_TRANSFER)
            image = image_of(self._job, slot_environment.slot, now)
            await sandbox.stage(slot_environment.ad_files(self._job) | await self._open_chirp(now), image)
            await self._run_prepare_hook(sandbox, starter.HOOK_PREPARE_JOB)
            launch = self._job_launch(sandbox, now)
            await sandbox.begin_manifest(launch.environment)
            request = RunRequest(
                name_of(self.key.schedd),
                self._job,
                slot_environment.slot,
                now,
                sandbox.path,
                self._transfers,
                launch,
                slot_environment.launcher.wrapper,
                self._limits,
                sandbox.download_image,
                sandbox.image_version,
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

    async def _open_chirp(self, now: float) -> dict[str, bytes]:
        """Admit the run to the Chirp server, and return the file that tells the job of it."""
        self._chirp = await self._chirp_server.open(self.key, self._job, now, self._attributes)
        return {chirp.CONFIG_FILE: self._chirp_server.config_text(self._chirp)} if self._chirp else {}

    async def _run_prepare_hook(self, sandbox: Sandbox, hook: Setting[str]) -> None:
        if not self._hooks:
            return
        changes, message = await self._hooks.prepare(hook, self._job)
        if message:
            self._report(RunNotice(self.key.run, message))
        if changes:
            self._job = with_changes(self._job, changes)
            sandbox.set_job(self._job)
            sandbox.add_internal_files(self._slot_environment.ad_files(self._job))

    def _start_hook(self, argv: list[str], stdin: int, stdout: int) -> ProcessTree:
        assert self.sandbox is not None
        launch = self._launch(self.sandbox, without_command_line(self._job), argv[0], self._now())
        return self.sandbox.start(replace(launch, argv=argv, stdin=stdin, stdout=stdout))

    def _job_launch(self, sandbox: Sandbox, now: float) -> Launch:
        launch = self._launch(sandbox, self._job, sandbox.executable, now)
        launch.stdin, launch.stdout, launch.stderr = sandbox.stdin, sandbox.stdout, sandbox.stderr
        launch.append = sandbox.appends
        if not (self._hooks or PRE.program(self._job, now)):  # Either might leave a FIFO there.
            launch.new_sandbox = sandbox.path
        in_place = () if self._transfers else credentials.variables(self._job, now, None).values()
        sandbox.confine(launch, *in_place)
        return launch

    def _launch(self, sandbox: Sandbox, job: ClassAd, program: str, now: float) -> Launch:
        """How a program starts in the sandbox, with the arguments and environment of this ad."""
        slot_environment = self._slot_environment
        imposed = {**slot_environment.imposed, "_CONDOR_MACHINE_AD": f"{sandbox.path}/{MACHINE_AD}"}
        if self._chirp:
            imposed[chirp.CONFIG_VARIABLE] = f"{sandbox.path}/{chirp.CONFIG_FILE}"
        return slot_environment.launcher.launch(
            job,
            now,
            program,
            sandbox.cwd,
            sandbox.path,
            slot_environment.defaults,
            imposed,
            slot_environment.slot,
        )

    async def _run(self, job_run: JobRun) -> RunEnded:
        sandbox, run = self.sandbox, self.key.run
        assert sandbox is not None
        self._disk_overruns.slot_kib[sandbox] = self._slot_environment.slot["Disk"]
        updates = self._shell.spawn(self._hooks.keep_updating(self._hook_ad)) if self._hooks else None
        try:
            status, failure = await self._run_programs(sandbox, job_run)
        finally:
            if updates:
                updates.cancel()
        tree, self._ended, now = self._tree, True, self._now()
        assert tree is not None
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
        if self._hooks:
            cause = "hold" if failure else self._stop.cause if self._stop else "evict"
            await self._hooks.on_exit(self._hook_ad(status), "exit" if outcome in _EXITED else cause)
        collected = await sandbox.collect(outcome)
        self._disk_kib = max(self._disk_kib, collected.disk_kib)
        return RunEnded(
            run,
            Ending.EXITED if outcome in _EXITED else Ending.EVICTED,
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

    async def _run_programs(self, sandbox: Sandbox, job_run: JobRun) -> tuple[ProcessExit, Failure | None]:
        """Run PreCmd, the job and PostCmd, until one is cut short. The status is the job's, if it ran."""
        if PRE.program(self._job, self._now()):
            self._has_next_program = True
            status, failure = await self._run_script(sandbox, job_run, PRE)
            if failure or self._is_cut_short():
                return status, failure
        self._has_next_program = bool(POST.program(self._job, self._now()))
        status, failure = await self._run_job(sandbox, job_run)
        if self._has_next_program and not (failure or self._is_cut_short()):
            self._has_next_program = False
            _, failure = await self._run_script(sandbox, job_run, POST)
        return status, failure

    async def _run_job(self, sandbox: Sandbox, job_run: JobRun) -> tuple[ProcessExit, Failure | None]:
        """Run the job's own program, and again after each checkpoint."""
        while True:
            began, tree = time.monotonic(), await self._start(job_run)
            self.sessions.on_job_started(tree, job_run, self._now())
            status = await tree.ended()
            if not self._is_checkpoint(status) or self._is_cut_short():
                return status, None
            if failure := await self._checkpoint(sandbox):
                return status, failure
            await asyncio.sleep(began + MIN_CHECKPOINT_CYCLE_S - time.monotonic())
            if self._stop:
                return status, None
            job_run.request.launch.append = True

    async def _run_script(
        self, sandbox: Sandbox, job_run: JobRun, script: Script
    ) -> tuple[ProcessExit, Failure | None]:
        """A script counts as part of the job: it has the same account and limits, but no container."""
        job, now = self._job, self._now()
        program = os.path.join(sandbox.cwd, script.program(job, now))
        launch = self._launch(sandbox, script.launch_ad(job, now), program, now)
        sandbox.confine(launch, program)
        tree = await self._start(JobRun(job_run.trees, job_run.request._replace(launch=launch)))
        status = await tree.ended()
        self._attributes |= script.results(status)
        return status, None if self._is_cut_short() else script.failure(job, status, now)

    def _is_cut_short(self) -> bool:
        assert self._tree is not None
        return bool(self._stop or self._tree.failure or self._tree.eviction_reason)

    def _hook_ad(self, status: ProcessExit | None = None) -> ClassAd:
        """The job's ad with its present state and usage."""
        ad = self._job.copy()
        ad.update_wire(self._usage() if self._tree else {})
        ad["JobState"] = "Exited" if status else "Suspended" if self._paused else "Running"
        if status:
            ad.update({"ExitBySignal": status.by_signal, "JobDuration": time.monotonic() - self._began_at})
            ad["ExitSignal" if status.by_signal else "ExitCode"] = status.code
        return ad

    async def _start(self, job_run: JobRun) -> Execution:
        tree = self._tree = job_run.start(self._tree.usage if self._tree else None)
        try:
            await tree.started()
        except (StartError, RuntimeOffline):
            await tree.ended()
            raise
        if not (self._has_started or self._stop):
            self._report(RunStarted(self.key.run, self._now(), job_run.request.sandbox))
            self._start_streaming()
        self._has_started = True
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
        if self._stop and self._stop.send_outputs:
            return Outcome.REMOVED_WITH_OUTPUTS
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
        return usage | (self.sandbox.stream_times() if self.sandbox else {})

    def _report(self, message: RunReport) -> None:
        self._shell.post(RunReported(self.key.schedd, message))

    def _now(self) -> float:
        return self._shell.clock.now().pool


def _streams(job: ClassAd) -> list[str]:
    """The streams that are sent while the job runs."""
    return [
        name for name in ("Out", "Err") if job.get("Stream" + name) is True and job.get(name) != NULL_FILE
    ]
