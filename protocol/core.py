"""The interface between a daemon's core and whatever runs it: a real shell or the simulator.

A core is synchronous and touches no clock, socket or disk, except that the schedd's reads its history. It is
given events and the time, and returns actions, which are carried out in order.

Cores talk in sessions. Between `Connected` and `Lost`, a peer's messages arrive once each and in order.
When a session ends, what was on its way may be gone, so on `Connected` each side sends again all that the
other needs to know. A message sent outside a session is dropped.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from roost.config import Config

from .addresses import Address
from .messages.common import Message
from .transport.handshake import Release

NEVER = float("inf")

Accepts = Mapping[str, Any]
"""For each role, the union of the messages that it may send. Anything else never reaches the core."""


class Now(NamedTuple):
    pool: float
    """Seconds since 1970 on the pool's clock, which users can set: for policy and timestamps."""
    steady: float
    """This machine's CLOCK_BOOTTIME: for leases, timeouts and back-off."""
    offset_s: float = 0.0
    """How far the pool's clock is ahead of the real time. A change in it is time that did not pass."""
    duty_cycle: float = 0.0
    """How busy the daemon has been of late, from 0 to 1: only for its ad."""


class Event(Struct):
    """Something that happened to a core."""


class Action(Struct):
    """Something that a core wants done."""


class Core(Protocol):
    """A daemon's state machine."""

    accepts: Accepts

    @property
    def wake_at(self) -> float:
        """The steady time by which `step` must be called again, even with no events."""

    def step(self, events: Sequence[Event], now: Now) -> list[Action]:
        """Apply the events and whatever timers are due. The first call comes at start-up."""


class Connected(Event):
    """A session begins, which ends any earlier one with this peer."""

    peer: Address


class Received(Event):
    peer: Address
    message: Message


class Heard(Event):
    """A packet came from the peer, in or out of a session. Leases count from these two steady times.

    The side that must stop a job counts from `confirmed_at`, and the side that would start it elsewhere from
    `heard_at`. One's `confirmed_at` is never later than the other's `heard_at`.
    """

    peer: Address
    heard_at: float
    confirmed_at: float
    """When we sent the latest packet that the peer is known to have received."""
    pace_s: float = 0.0
    """The least time between heartbeats on this link. It grows with the number of nodes in the pool."""


class Lost(Event):
    """The session is over, or a dialled peer has still not answered."""

    peer: Address


class BadMessage(Event):
    """A peer sent what it may not, or what cannot be read. For the shell's log, not for cores."""

    peer: Address
    problem: str


class Incompatible(Event):
    """A peer speaks another protocol, and is refused. For the shell's log, not for cores."""

    peer: Address
    release: Release


class ClockChanged(Event):
    """The pool's clock jumped, in either direction."""


class Reconfigured(Event):
    config: Config


class Shutdown(Event):
    """The daemon is asked to stop. Its core finishes its work, and then returns `Exit`."""


class Send(Action):
    peer: Address
    message: Message


class Dial(Action):
    """Keep a session with this peer, with heartbeats, and start a new one whenever it ends.

    Dialling a peer again sends it a heartbeat at once.
    """

    peer: Address


class Hangup(Action):
    """End the session, drop what is undelivered, and stop dialling. No `Lost` follows.

    Later events of the same step may still come from that session.
    """

    peer: Address


class Log(Action):
    """A line for the daemon's log."""

    text: str
    details: dict[str, object] = {}


class Exit(Action):
    """End the process."""
