"""What the core's classes share during a step: the time, the settings, the actions and the timers."""

from collections.abc import Callable

from roost.protocol.deadlines import Deadlines

from .effects import Action, DebugLine, JobStateLine
from .nodes.states import NodeProgress
from .settings import DagmanSettings


class DagmanStep:
    def __init__(self, limits: DagmanSettings, has_jobstate_log: bool) -> None:
        self.limits = limits
        self.now = 0.0
        self.actions: list[Action] = []
        self._has_jobstate_log = has_jobstate_log
        self._timers = Deadlines[Callable[[], None]]()

    def do(self, action: Action) -> None:
        self.actions.append(action)

    def log(self, text: str) -> None:
        self.do(DebugLine(text))

    def log_job_state(self, progress: NodeProgress, name: str, value: str = "") -> None:
        if self._has_jobstate_log:
            last_job = f"{progress.jobs.cluster}.{progress.jobs.size - 1}" if progress.jobs else "-"
            self.do(JobStateLine(progress.node, progress.try_number, name, value or last_job))

    @property
    def wake_at(self) -> float:
        return self._timers.next_at

    def later(self, delay_s: float, call: Callable[[], None]) -> None:
        self._timers.set(call, self.now + delay_s)

    def run_timers(self) -> None:
        for call in self._timers.take_due(self.now):
            call()

    def cancel_timers(self) -> None:
        self._timers = Deadlines()
