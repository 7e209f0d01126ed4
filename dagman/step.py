"""What the parts of the core share: the time, the limits, this step's actions, and the timers."""

from collections.abc import Callable

from roost.protocol.deadlines import Deadlines

from .effects import Action, DebugLine, JobStateLine
from .nodes.states import NodeProgress
from .settings import DagmanSettings


class DagmanStep:
    def __init__(self, limits: DagmanSettings, wants_milestones: bool) -> None:
        self.limits = limits
        self.now = 0.0
        self.actions: list[Action] = []
        self._wants_milestones = wants_milestones
        self._timers = Deadlines[Callable[[], None]]()

    def do(self, action: Action) -> None:
        self.actions.append(action)

    def say(self, text: str) -> None:
        self.do(DebugLine(text))

    def note(self, task: NodeProgress, name: str, value: str = "") -> None:
        if self._wants_milestones:
            last_job = f"{task.jobs.cluster}.{task.jobs.size - 1}" if task.jobs else "-"
            self.do(JobStateLine(task.node, task.try_number, name, value or last_job))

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
