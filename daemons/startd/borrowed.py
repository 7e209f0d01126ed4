"""The core of a startd that runs in an allocation: it adds the decision when to leave.

The node leaves by itself when it is idle, near the walltime, or cut off from its pool. So no allocation
outlives a pool that has crashed, and no job is matched to a node that is leaving for lack of jobs.
"""

from collections import deque
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from roost.classads import ClassAd
from roost.matching import borrowed
from roost.protocol.addresses import COLLECTOR
from roost.protocol.core import NEVER, Action, Connected, Event, Lost, Now, Shutdown
from roost.protocol.messages.claims import Ending, RunEnded

from .claims.machine_policy import ALLOCATION_ENDING
from .core import SHUTDOWN_VACATE_S, Startd
from .effects import CronPublished, DeleteResult, Execute, Leaving, RunKey, RunReported

MIN_MARGIN_S = 3
MAX_MARGIN_S = 120
MAX_PUBLISH_INTERVAL_S = 30
RUNS_REMEMBERED = 16
SIGNAL_SPREAD_S = 0.5
"""An engine signals the jobs together with the startd. A failure waits this long to see if that caused it."""


class Terms(Struct, frozen=True):
    """How long a borrowed node may stay."""

    walltime_s: float
    idle_s: float
    contact_timeout_s: float


class BorrowedStartd:
    """Wraps a `Startd`, tells it how much time is left, and shuts it down."""

    def __init__(self, startd: Startd, terms: Terms) -> None:
        self.accepts = startd.accepts
        self.startd = startd
        self.why_leaving = ""
        self._terms = terms
        self._margin_s = min(max(int(terms.walltime_s / 10), MIN_MARGIN_S), MAX_MARGIN_S)
        self._publish_interval_s = min(max(terms.walltime_s / 60, 1), MAX_PUBLISH_INTERVAL_S)
        self._lifetime_s = terms.walltime_s - self._margin_s
        self._ends_at = self._publish_at = self._idle_since = self._out_of_contact_since = NEVER
        self._has_joined = False
        self._began_at: dict[RunKey, float] = {}
        """The runs whose results the schedd does not have yet."""
        self._durations_s: deque[float] = deque(maxlen=RUNS_REMEMBERED)
        self._held_back: deque[tuple[float, RunReported]] = deque()

    @property
    def wake_at(self) -> float:
        own = () if self.why_leaving else (self._publish_at, *self._deadlines().values())
        return min(self.startd.wake_at, self._held_back[0][0] if self._held_back else NEVER, *own)

    def step(self, events: Sequence[Event], now: Now) -> list[Action]:
        if self._ends_at == NEVER:
            self._ends_at = now.steady + self._lifetime_s
            self._publish_at = self._out_of_contact_since = now.steady
        passed_on = self._leave_if_due(events, now.steady)
        passed_on += [event for event in events if self._note(event, now.steady)]
        while self._held_back and (self.why_leaving or self._held_back[0][0] <= now.steady):
            passed_on.append(self._held_back.popleft()[1])
        if self.why_leaving:
            passed_on = list(map(_without_blame, passed_on))
        elif now.steady >= self._publish_at:
            passed_on.insert(0, self._time_left(now.steady))
        actions = self.startd.step(passed_on, now)
        self._note_runs(actions, now.steady)
        return actions

    def validate(self) -> None:
        self.startd.validate()

    def _deadlines(self) -> dict[str, float]:
        return {
            "its walltime is nearly over": self._ends_at,
            "it had no job": self._idle_since + self._terms.idle_s,
            "its pool was out of reach": self._out_of_contact_since + self._terms.contact_timeout_s,
        }

    def _leave_if_due(self, events: Sequence[Event], steady: float) -> list[Event]:
        if self.why_leaving:
            return []
        if any(isinstance(event, Shutdown) for event in events):
            self.why_leaving = "its allocation was ended"
            return [Leaving(ALLOCATION_ENDING, SHUTDOWN_VACATE_S)]
        self.why_leaving = next((why for why, at in self._deadlines().items() if at <= steady), "")
        return [Leaving(ALLOCATION_ENDING, self._margin_s / 2)] if self.why_leaving else []

    def _note(self, event: Event, steady: float) -> bool:
        """Note an event, and return whether the startd gets it now."""
        match event:
            case Connected(peer) if peer == COLLECTOR:
                self._has_joined, self._out_of_contact_since = True, NEVER
            case Lost(peer) if peer == COLLECTOR:
                self._out_of_contact_since = min(self._out_of_contact_since, steady)
            case RunReported(schedd, RunEnded(run, Ending.EXITED) as ended):
                self._durations_s.append(steady - self._began_at[RunKey(schedd, run)])
                if ended.exit and ended.exit.code:
                    self._held_back.append((steady + SIGNAL_SPREAD_S, event))
                    return False
        return not isinstance(event, Shutdown)

    def _note_runs(self, actions: list[Action], steady: float) -> None:
        for action in actions:
            if isinstance(action, Execute):
                self._began_at[action.key] = steady
            elif isinstance(action, DeleteResult):
                self._began_at.pop(action.key, None)
        is_idle = self._has_joined and not (self.startd.node.claimed or self._began_at)
        self._idle_since = min(self._idle_since, steady) if is_idle else NEVER

    def _time_left(self, steady: float) -> CronPublished:
        """The time that will still be left at the next update. A count needs no agreement between clocks."""
        self._publish_at = steady + self._publish_interval_s
        attributes = {
            borrowed.TIME_LEFT: max(round(self._ends_at - self._publish_at), 0),
            borrowed.LIFETIME: max(round(self._lifetime_s - self._publish_interval_s), 0),
            borrowed.SHORTEST_RUN: int(min(self._durations_s, default=0)),
            borrowed.MARGIN: self._margin_s,
        }
        return CronPublished("the allocation", ClassAd(attributes))


def _without_blame(event: Event) -> Event:
    """Turn an exit into an eviction: the job may only have obeyed the engine's signal."""
    match event:
        case RunReported(schedd, RunEnded(_, Ending.EXITED) as ended):
            return RunReported(
                schedd, replace(ended, ending=Ending.EVICTED, reason=ALLOCATION_ENDING, failure=None)
            )
    return event
