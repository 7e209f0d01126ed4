"""The pool's clock: an offset from the real time, which the collector keeps and every daemon follows."""

from roost.protocol.addresses import Address
from roost.protocol.core import NEVER, Action, Now, Send
from roost.protocol.messages.common import Refusal
from roost.protocol.messages.matchmaking import ClockIs
from roost.protocol.messages.requests import ClockReading, SetClock

FOLLOW_TIMEOUT_S = 2.0
MAX_TIME = 221_845_392_000
"""The start of the year 9000, which leaves the clock room to run before dates end."""


class SaveOffset(Action):
    """Store the clock's offset on disk, and apply it to the collector's own clock."""

    offset_s: float


class ClockSource:
    """Sends the offset to every daemon. SetClock is answered once all have confirmed it, or on a timeout."""

    def __init__(self, offset_s: float, timezone: str) -> None:
        self.offset_s = offset_s
        self.timezone = timezone
        self.daemons: dict[Address, None] = {}
        """Those that are in session."""
        self._lagging: set[Address] = set()
        self._callers: dict[Address, float] = {}
        """The callers of SetClock that await a reply, with their deadlines."""

    @property
    def wake_at(self) -> float:
        return min(self._callers.values(), default=NEVER)

    def reading(self, real_time: float) -> ClockReading:
        return ClockReading(real_time + self.offset_s, self.offset_s, self.timezone)

    def on_connected(self, daemon: Address) -> Send:
        self.daemons[daemon] = None
        self._lagging.add(daemon)
        return Send(daemon, ClockIs(self.offset_s))

    def on_lost(self, peer: Address) -> None:
        self.daemons.pop(peer, None)
        self._callers.pop(peer, None)
        self._lagging.discard(peer)

    def on_seen(self, daemon: Address, offset_s: float) -> None:
        if offset_s == self.offset_s:
            self._lagging.discard(daemon)

    def set(self, caller: Address, request: SetClock, real_time: float, now: Now) -> list[Action]:
        if request.to is not None:
            offset_s = request.to - real_time
        else:
            offset_s = 0.0 if request.advance_s is None else self.offset_s + request.advance_s
        if not 0 <= real_time + offset_s <= MAX_TIME:
            return [Send(caller, Refusal("The pool's clock can show only the years 1970 to 8999."))]
        self.offset_s = offset_s
        self._lagging = set(self.daemons)
        self._callers[caller] = now.steady + FOLLOW_TIMEOUT_S
        return [SaveOffset(offset_s), *(Send(daemon, ClockIs(offset_s)) for daemon in self.daemons)]

    def due_replies(self, real_time: float, now: Now) -> list[Action]:
        due = [caller for caller, until in self._callers.items() if not self._lagging or now.steady >= until]
        for caller in due:
            del self._callers[caller]
        return [Send(caller, self.reading(real_time)) for caller in due]
