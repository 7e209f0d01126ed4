"""Letting news of short jobs gather, so that many share a commit and the syncs of their logs and outputs.

News waits only while its claim has runs to go on with. Nothing is lost by that: a node repeats what has not
been released. Any other event ends the wait, so each peer's messages keep their order.
"""

from collections.abc import Sequence

from ...protocol.claims import RunEnded, RunStarted
from ...protocol.core import NEVER, Event, Heard, Received
from .effects import InputsPacked, LogsWritten, OutputsSaved
from .runs import Runs
from .turn import Turn

FEWEST_RUNS = 8
PATIENCE_PER_RUN_S = 0.0006

_OVERTAKING = (Heard, InputsPacked, LogsWritten)
"""These call for no commit, and may come in any order with the news."""


class Intake:
    def __init__(self, turn: Turn, runs: Runs) -> None:
        self.wake_at = NEVER
        self._turn = turn
        self._runs = runs
        self._held: list[Event] = []

    def admit(self, events: Sequence[Event]) -> list[Event]:
        """Those to apply in this step, with any that have waited long enough."""
        admitted: list[Event] = []
        for event in events:
            if isinstance(event, _OVERTAKING):
                admitted.append(event)
            else:
                self._held.append(event)
                self.wake_at = min(self.wake_at, self._turn.steady + self._patience_s(event))
        if self._turn.steady >= self.wake_at:
            admitted += self._held
            self._held, self.wake_at = [], NEVER
        return admitted

    def _patience_s(self, event: Event) -> float:
        news = event.message if isinstance(event, Received) else event
        run = (
            self._runs.by_id.get(news.run) if isinstance(news, (RunStarted, RunEnded, OutputsSaved)) else None
        )
        runs = run.claim.runs if run and run.claim else 0
        return runs * PATIENCE_PER_RUN_S if runs >= FEWEST_RUNS else 0.0
