"""The order of one engine's commands.

Only one runs at a time. A listing therefore began after every earlier submit had ended, and an allocation
that it lacks is really over.
"""

from collections.abc import Container, Sequence

from roost.protocol.core import NEVER

from .effects import Cancel, List, Submit
from .engines import Engine
from .store import Allocation

QUIET_ROUNDS = 6
"""While nothing is expected to change, the engine is asked only once in this many rounds."""
WATCHED_ROUNDS = 24
"""The engine is asked for this long after any submit, since one that failed may yet take effect."""
CANCEL_POLL_S = 1.0


class EngineQueue:
    """Chooses an engine's next command, and remembers the one that is running."""

    def __init__(self, engine: Engine, steady: float) -> None:
        self.engine = engine
        self.running: Submit | List | Cancel | None = None
        self.to_cancel: list[str] = []
        """The ids that the last listing showed and that must go."""
        self.problem = ""
        """What the last listing or cancellation said, if it failed."""
        self._listed_at = -NEVER
        self._submitted_at = steady
        self._cancellations = 0
        """How many listings in a row have led to a cancellation or have failed."""

    def listing_due_at(self, live: Sequence[Allocation], present: Container[str], interval_s: float) -> float:
        """`present` has the names of the pool's machines."""
        rounds_since_submit = (self._listed_at - self._submitted_at) / interval_s
        if any(each.is_cancelled for each in live):
            wait_s = min(min(CANCEL_POLL_S, interval_s) * self._cancellations, QUIET_ROUNDS * interval_s)
        elif any(each.phase == "running" and each.name not in present for each in live) or (
            rounds_since_submit < QUIET_ROUNDS and any(each.phase == "queued" for each in live)
        ):
            wait_s = interval_s
        elif live or self._cancellations or rounds_since_submit < WATCHED_ROUNDS:
            wait_s = QUIET_ROUNDS * interval_s
        else:
            return NEVER
        return self._listed_at + wait_s

    def next_command(
        self, live: Sequence[Allocation], is_listing_due: bool, steady: float
    ) -> Submit | List | Cancel | None:
        if self.running:
            return None
        if self.to_cancel:
            self.running, self.to_cancel = Cancel(self.engine, self.to_cancel), []
        elif new := next((each for each in live if each.phase == "new"), None):
            self.running, self._submitted_at = Submit(new), steady
        elif is_listing_due:
            self.running = List(self.engine, [each.name for each in live])
        return self.running

    def on_listed(self, to_cancel: list[str], problem: str, steady: float) -> None:
        self.to_cancel, self._listed_at = to_cancel, steady
        self._cancellations = self._cancellations + 1 if to_cancel or problem else 0
        if problem or not to_cancel:
            self.problem = problem
