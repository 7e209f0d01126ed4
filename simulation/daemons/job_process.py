"""A job's simulated process, which does what the `Simulated...` attributes of its ad say.

A job's checkpoint holds one number: how many seconds of its work are done.
"""

import random
from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from signal import SIGKILL

from roost.base.errors import UserError
from roost.classads import UNDEFINED, ClassAd, Expr, unparse
from roost.daemons.startd.effects import RunReport
from roost.jobs.hold_codes import HoldCode
from roost.protocol.core import NEVER
from roost.protocol.messages.claims import (
    Ending,
    ProcessExit,
    RunCheckpointed,
    RunEnded,
    RunPaused,
    RunStarted,
    RunUpdate,
)
from roost.protocol.messages.common import Bundle, Failure, RunId, WireAd

from ..virtual_time import Task
from .shell import SimulatedShell

RUNTIME = "SimulatedRuntime"
EXIT_CODE = "SimulatedExitCode"
CHECKPOINT_INTERVAL = "SimulatedCheckpointInterval"
VACATE_TIME = "SimulatedVacateTime"
MEMORY = "SimulatedMemory"
LINEAGE = "SimulatedLineage"
"""Names a cluster by its submission and DAG nodes. With a DAG running, cluster ids depend on the policy."""

MAX_NUMBER = 10 * 366 * 86_400
"""The largest value of a `Simulated...` attribute: ten years in seconds."""
MIN_CHECKPOINT_INTERVAL_S = 1.0


class Stage(Enum):
    STAGING = auto()
    RUNNING = auto()
    DEAD = auto()


class SimulatedProcess:
    """One run of a job. Unless it is killed, it ends by reporting one RunEnded."""

    def __init__(
        self,
        host: SimulatedShell,
        run: RunId,
        job: ClassAd,
        slot: ClassAd | None,
        inputs: Bundle | None,
        report: Callable[[RunReport], None],
    ) -> None:
        """With no `slot` it runs beside the schedd. With no `inputs` it uses a shared file system."""
        self.host = host
        self.run = run
        self.job = job
        self.slot = slot
        self.stage = Stage.STAGING
        self.launched_at = host.environment.virtual_clock.now
        self.exit: ProcessExit | None = None
        self.was_stopped = False
        self.saved_s = self.done_s = float(inputs.pack or 0) if inputs else 0.0
        self.transfers = inputs is not None
        self._report = report
        self._working_since: float | None = None
        self._work_s = self._interval_s = NEVER
        self._vacate_s, self._memory_mib, self._exit_code = 0.0, 0, 0
        self._generation = 0
        host.environment.observer.on_launch(self)
        self._schedule(host.environment.latency(), self._start)

    @property
    def is_working(self) -> bool:
        return self._working_since is not None

    def stop(self, signal: int | None, keep_state: bool) -> None:
        if self.stage is Stage.DEAD:
            return
        self.was_stopped = True
        self._stop_work()
        wait_s = self._vacate_s if signal else 0.0
        self._schedule(wait_s, partial(self._evict, signal or SIGKILL, keep_state and signal is not None))

    def pause(self, paused: bool) -> None:
        if self.stage is Stage.RUNNING and not self.was_stopped:
            self._stop_work()
            self._report(RunPaused(self.run, paused, 1))
            if not paused:
                self.work()

    def kill(self) -> None:
        """End the process without reporting to its daemon."""
        if self.stage is not Stage.DEAD:
            self._stop_work()
            self.stage = Stage.DEAD
            self.host.environment.observer.on_death(self)

    def prepare(self) -> Failure | None:
        """Work out what the program will do, or why it cannot be started."""
        try:
            self._work_s = self._number(RUNTIME)
            self._exit_code = int(self._number(EXIT_CODE, 0, each_run=True)) % 256
            self._vacate_s, self._memory_mib = self._number(VACATE_TIME, 0), int(self._number(MEMORY, 0))
            if self.transfers and (interval_s := self._number(CHECKPOINT_INTERVAL, 0)):
                self._interval_s = max(interval_s, MIN_CHECKPOINT_INTERVAL_S)
        except ValueError as error:
            return Failure(str(error), HoldCode.FAILED_TO_CREATE_PROCESS)
        return None

    def work(self) -> None:
        """Start or resume the work, until the next checkpoint or the exit."""
        self._working_since = self.host.environment.virtual_clock.now
        left_s, until_checkpoint_s = self._work_s - self.done_s, self.saved_s + self._interval_s - self.done_s
        if until_checkpoint_s < left_s:
            self._schedule(max(until_checkpoint_s, 0.0), self._checkpoint)
        else:
            self._schedule(max(left_s, 0.0), partial(self.exit_with, self._exit_code))

    def exit_with(self, code: int) -> None:
        self.exit = ProcessExit(code)
        self._end(RunEnded(self.run, Ending.EXITED, self.host.time, exit=self.exit))

    def _start(self) -> None:
        if failure := self.prepare():
            self._end(RunEnded(self.run, Ending.FAILED, self.host.time, failure.reason, failure=failure))
            return
        self.stage = Stage.RUNNING
        self.host.environment.observer.on_start(self)
        self._report(RunStarted(self.run, self.host.time))
        if memory_mib := self._memory_mib:
            self._report(
                RunUpdate(self.run, {"MemoryUsage": memory_mib, "ResidentSetSize": memory_mib << 10})
            )
        self.work()

    def _checkpoint(self) -> None:
        self._stop_work()
        self._report(RunCheckpointed(self.run, self._save()))
        self.work()

    def _evict(self, signal: int, keep_state: bool) -> None:
        result = RunEnded(self.run, Ending.EVICTED, self.host.time)
        if self.stage is Stage.RUNNING:
            result.exit = ProcessExit(signal, by_signal=True)
            if keep_state and self.transfers and self.job.get("WhenToTransferOutput") == "ON_EXIT_OR_EVICT":
                result.state = self._save() if self._interval_s < NEVER else Bundle()
        self._end(result)

    def _end(self, result: RunEnded) -> None:
        if self.transfers and self.stage is Stage.RUNNING:
            result.outputs = output_of(self.run)
        self.kill()
        self.host.later(self.host.environment.latency(), partial(self._report, result))

    def _save(self) -> Bundle:
        self.saved_s = self.done_s
        return Bundle(repr(self.done_s).encode())

    def _stop_work(self) -> None:
        """Count the work done so far, and cancel what was scheduled."""
        self._generation += 1
        if self._working_since is not None:
            self.done_s += self.host.environment.virtual_clock.now - self._working_since
            self._working_since = None

    def _schedule(self, wait_s: float, task: Task) -> None:
        self.host.environment.virtual_clock.after(
            wait_s, partial(self._run_if_current, self._generation, task)
        )

    def _run_if_current(self, generation: int, task: Task) -> None:
        if generation == self._generation:
            task()

    def _number(self, name: str, default: float | None = None, each_run: bool = False) -> float:
        """Evaluate an attribute. Its random numbers are the same under any policy, for a fair comparison."""
        value = self.job.get(name, UNDEFINED)
        if isinstance(value, Expr):
            identity = self.run if each_run else (self.job.get(LINEAGE, self.run.cluster), self.run.proc)
            random.seed(f"{self.host.environment.seed} {name} {identity}")
            value = value.evaluate(self.job, self.slot, self.host.time)
        return default if value is UNDEFINED and default is not None else _checked(name, value)


def output_of(run: RunId) -> Bundle:
    """A run's output files, which tell it from the job's other runs."""
    return Bundle(b"%d" % run.attempt)


def ensure_runtimes(source: str, shared: WireAd, procs: list[WireAd], default_s: int | None) -> None:
    """Raise UserError unless each job of a cluster says how long it takes, or gets the default."""
    name = next((name for name in shared if name.lower() == RUNTIME.lower()), RUNTIME)
    for ad in (shared, *procs):
        value = ad.get(name, shared.get(name, b"undefined"))
        if value == b"undefined" and default_s is not None:
            ad[name] = default_s
        elif value == b"undefined":
            raise UserError(
                f"{source} does not say how long its jobs run.",
                hint=f"Add `+{RUNTIME} = 3600`, in seconds, or give all such jobs a time with --runtime 1h.",
            )
        elif not isinstance(value, bytes):
            try:
                _checked(RUNTIME, value)
            except ValueError as error:
                raise UserError(f"{source}: {error}.", hint="An hour is 3600, or 60 * 60.") from None


def _checked(name: str, value: object) -> float:
    if isinstance(value, int | float) and 0 <= value <= MAX_NUMBER:
        return value
    raise ValueError(f"{name} is {unparse(Expr.of(value))}, and not a number from 0 to {MAX_NUMBER:,}")
