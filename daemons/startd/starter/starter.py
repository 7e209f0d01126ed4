"""One run on the real machine: its sandbox, its processes and its reports. It always ends in one RunEnded."""

import asyncio
import errno
import signal
import time

from roost.classads import ClassAd
from roost.jobs.file_transfer import NULL_FILE, succeeded
from roost.jobs.status import HoldCode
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
from ...execution.command import MACHINE_AD
from ...execution.process_trees import ProcessTree, ProcessTrees, StartError
from ...execution.spawning import Launch
from ..claims.machine_policy import disk_failure, is_for_disk
from ..effects import Execute, News, RunReported, Stop
from ..node.hardware import is_disk_short
from .job_environment import SlotEnvironment
from .output_files import Ended
from .sandbox import Sandbox, Sandboxes

FIRST_MEASURE_S = 0.5
STREAM_EVERY_S = 0.25
STREAM_BYTES = 256 * 1024
MIN_CHECKPOINT_CYCLE_S = 0.5
"""Or a job that always exits at once with its checkpoint code would keep two daemons busy."""


class Starter:
    def __init__(
        self,
        shell: Shell,
        supervisor: ProcessTrees,
        sandboxes: Sandboxes,
        slot_environment: SlotEnvironment,
        order: Execute,
    ) -> None:
        self.key = order.key
        self.box: Sandbox | None = None
        self.is_measured = False
        self._shell = shell
        self._supervisor = supervisor
        self._slot_environment = slot_environment
        self._job = order.job
        self._transfers = order.inputs is not None
        self._tree: ProcessTree | None = None
        self._staging = self._paused = self._over = False
        self._stop: Stop | None = None
        self._began_at = time.monotonic()
        self._disk_kib = 0
        self._reported_usage: WireAd = {}
        self._streamed: dict[str, int] = {}
        self._task = shell.spawn(self._see_through(sandboxes, order))

    @property
    def is_running(self) -> bool:
        return self._tree is not None and not self._tree.is_loading and not self._over

    @property
    def is_settled(self) -> bool:
        """Whether it has run long enough for a measurement to say anything."""
        return time.monotonic() - self._began_at >= FIRST_MEASURE_S

    def stop(self, order: Stop) -> None:
        tree = self._tree
        if tree and tree.exit and not self._is_checkpoint(tree.exit):
            return
        self._stop = order
        if self._staging:
            self._task.cancel()
        elif tree:
            tree.signal(order.signal or signal.SIGKILL)
            if self._paused:
                self._paused = False
                tree.pause(False)

    def pause(self, paused: bool) -> None:
        if self._tree and not self._over:
            self._paused = paused
            self._report(RunPaused(self.key.run, paused, self._tree.pause(paused)))

    def report_afresh(self) -> None:
        """What was sent in an earlier session may not have arrived."""
        self._streamed = dict.fromkeys(self._streamed, 0)
        self._reported_usage = {}

    async def peek(self, request: PeekRun) -> None:
        assert self.box is not None
        try:
            part = await self.box.read(request.file, request.stream, request.offset, request.max_bytes)
            answer = RunPeeked(request.peek_id, *part)
        except OSError as error:
            answer = RunPeeked(request.peek_id, 0, b"", error.strerror or str(error))
        self._shell.send(Send(self.key.schedd, answer))

    async def report_usage(self) -> None:
        """The supervisor has just measured the processes."""
        if self.box and self.is_running:
            self.is_measured = self.is_settled
            self._disk_kib = await self.box.disk_kib()
        if self.is_running and (usage := self._usage()) != self._reported_usage:
            self._reported_usage = usage
            self._report(RunUpdate(self.key.run, usage))

    async def _see_through(self, sandboxes: Sandboxes, order: Execute) -> None:
        run = self.key.run
        try:
            launch = await self._prepare(sandboxes, order)
            result = await self._run(launch) if launch else RunEnded(run, Ending.EVICTED, self._now())
        except TransferError as error:
            ending, failure = (Ending.DECLINED, None) if error.passing else (Ending.FAILED, error.failure)
            result = RunEnded(run, ending, self._now(), error.failure.reason, failure=failure)
        except StartError as error:
            if self._tree:
                await self._tree.ended()
            result = RunEnded(run, Ending.FAILED, self._now(), error.failure.reason, failure=error.failure)
        self._over = True
        self._report(result)
        if self.box:
            self.box.remove()

    async def _prepare(self, sandboxes: Sandboxes, order: Execute) -> Launch | None:
        """None if the run was stopped meanwhile."""
        job, slot_environment, now = self._job, self._slot_environment, self._now()
        if self._stop:
            return None
        try:
            account = slot_environment.account(job, now)
            box = self.box = sandboxes.new(*self.key, job, now, order.inputs, account)
            self._staging = True
            await box.stage(slot_environment.ad_files(job))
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
        imposed = {**slot_environment.imposed, "_CONDOR_MACHINE_AD": f"{box.path}/{MACHINE_AD}"}
        launch = slot_environment.launcher.launch(
            job,
            now,
            box.executable,
            box.cwd,
            box.path,
            slot_environment.defaults,
            imposed,
            slot_environment.slot,
        )
        launch.stdin, launch.stdout, launch.stderr = box.stdin, box.stdout, box.stderr
        launch.account, launch.fresh_folder, launch.append = account, box.path, box.appends
        return launch

    async def _run(self, launch: Launch) -> RunEnded:
        box, run = self.box, self.key.run
        assert box is not None
        tree = await self._start(launch)
        if not self._stop:
            self._report(RunStarted(run, self._now(), box.path))
            self._start_streaming()
        began, status, failure = time.monotonic(), await tree.ended(), None
        while self._is_checkpoint(status) and not self._stop and not (failure := await self._checkpoint(box)):
            await asyncio.sleep(began + MIN_CHECKPOINT_CYCLE_S - time.monotonic())
            if not self._stop:
                began, launch.append = time.monotonic(), True
                tree = await self._start(launch)
                status = await tree.ended()
        self._over, now = True, self._now()
        failure = failure or await self._filled_the_disk(box, status)
        if is_for_disk(failure) or (self._stop and self._stop.overgrown):
            await box.trim_streams()
        how = self._how_it_ended(status, now) if failure is None else Ended.STOPPED
        collected = await box.collect(how)
        self._disk_kib = max(self._disk_kib, collected.disk_kib)
        return RunEnded(
            run,
            Ending.EXITED if how in (Ended.SUCCESS, Ended.FAILURE) else Ending.EVICTED,
            now,
            exit=status,
            failure=failure or collected.failure,
            usage=self._usage(),
            outputs=collected.outputs,
            state=collected.state,
            stderr_tail=collected.stderr_tail,
            left_behind=collected.left_behind,
        )

    async def _start(self, launch: Launch) -> ProcessTree:
        tree = self._tree = self._supervisor.start(launch, self._tree.usage if self._tree else None)
        await tree.started()
        if self._paused:
            tree.pause(True)
        return tree

    async def _filled_the_disk(self, box: Sandbox, status: ProcessExit) -> Failure | None:
        """A job can fill the disk, and fail of that, between two measurements."""
        if status.code == 0 or self._stop or not is_disk_short(box.path):
            return None
        self._disk_kib, slot_kib = await box.disk_kib(), self._slot_environment.slot["Disk"]
        return disk_failure(self._disk_kib, slot_kib, True) if self._disk_kib > slot_kib else None

    def _how_it_ended(self, status: ProcessExit, now: float) -> Ended:
        if self._stop:
            return Ended.EVICTED if self._stop.keep_state else Ended.STOPPED
        return Ended.SUCCESS if succeeded(self._job, (status.code, status.by_signal), now) else Ended.FAILURE

    def _is_checkpoint(self, status: ProcessExit) -> bool:
        name = "SuccessCheckpointExitSignal" if status.by_signal else "SuccessCheckpointExitCode"
        return name in self._job and self._job.integer(name, self._now(), None) == status.code

    async def _checkpoint(self, box: Sandbox) -> Failure | None:
        try:
            if self._transfers:
                self._report(RunCheckpointed(self.key.run, await box.checkpoint()))
        except TransferError as error:
            return error.failure
        return None

    def _start_streaming(self) -> None:
        if self._transfers and (streams := _streams(self._job)):
            self._streamed = dict.fromkeys(streams, 0)
            self._shell.spawn(self._stream())

    async def _stream(self) -> None:
        assert self.box is not None
        while not self._over:
            for stream in list(self._streamed):
                offsets = self._streamed
                try:
                    offset, data = await self.box.read(stream, True, offsets[stream], STREAM_BYTES)
                except OSError:
                    continue
                if data and offsets is self._streamed and not self._over:
                    offsets[stream] = offset + len(data)
                    self._report(RunOutput(self.key.run, stream, offset, data))
            await asyncio.sleep(STREAM_EVERY_S)

    def _usage(self) -> WireAd:
        assert self._tree is not None
        usage = self._tree.usage.attributes()
        if self._disk_kib:
            usage["DiskUsage"] = self._disk_kib
        return usage

    def _report(self, message: News) -> None:
        self._shell.post(RunReported(self.key.schedd, message))

    def _now(self) -> float:
        return self._shell.clock.now().pool


def _streams(job: ClassAd) -> list[str]:
    """The streams that are sent while the job runs."""
    return [
        name for name in ("Out", "Err") if job.get("Stream" + name) is True and job.get(name) != NULL_FILE
    ]
