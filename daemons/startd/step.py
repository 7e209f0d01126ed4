"""What the core's components share during a step: the time, the actions so far, timers and transitions."""

from collections.abc import Callable, Hashable

from roost.protocol.core import Action, Now
from roost.protocol.deadlines import Deadlines

from ..common.transitions import TransitionLog


class StartdStep:
    """The context of the current step, and the named timers that outlast it."""

    def __init__(self) -> None:
        self.now = Now(0.0, 0.0)
        self.actions: list[Action] = []
        self.transitions = TransitionLog()
        self._deadlines: Deadlines[Hashable] = Deadlines()
        self._callbacks: dict[Hashable, Callable[[], None]] = {}

    def at(self, steady: float, name: Hashable, callback: Callable[[], None]) -> None:
        """Set a timer, in place of any other of this name."""
        self._deadlines.set(name, steady)
        self._callbacks[name] = callback

    def after(self, wait_s: float, name: Hashable, callback: Callable[[], None]) -> None:
        self.at(self.now.steady + wait_s, name, callback)

    def due_at(self, name: Hashable) -> float:
        return self._deadlines.due_at(name)

    def cancel(self, name: Hashable) -> None:
        if self._callbacks.pop(name, None):
            self._deadlines.cancel(name)

    @property
    def wake_at(self) -> float:
        return self._deadlines.next_at

    def run_due_timers(self) -> None:
        """Call back the timers that are due."""
        for name in self._deadlines.take_due(self.now.steady):
            self._callbacks.pop(name)()
