"""The simulated counterpart of a daemon's shell, which feeds a core and carries out its actions."""

from collections.abc import Callable
from functools import partial
from itertools import count

from roost.config import Config
from roost.config.settings import pool
from roost.protocol.addresses import Address, user_address
from roost.protocol.core import (
    Action,
    ClockChanged,
    Core,
    Dial,
    Event,
    Exit,
    Hangup,
    Log,
    Lost,
    Now,
    Received,
    Send,
)
from roost.protocol.messages.common import Message
from roost.protocol.messages.matchmaking import ClockIs, ClockSeen
from roost.protocol.messages.requests import Selection, Subscribe

from ..environment import Environment
from ..virtual_time import Task, VirtualAlarm

OnAnswer = Callable[[Message | None], object]
"""Gets None if the daemon was down, or went down before it answered."""


class SimulatedShell:
    """One daemon's process in virtual time.

    A crash loses the core and all work under way. Only what a subclass keeps as its disk survives.
    """

    core: Core

    def __init__(self, environment: Environment, address: Address, config: Config) -> None:
        self.environment = environment
        self.address = address
        self.config = config
        self.is_up = False
        self.incarnation = 0
        """How many times the daemon has been started."""
        self.uptime_s = 0.0
        """The machine's monotonic clock at the virtual clock's zero."""
        self.clock_error_s = 0.0
        """How far the machine's wall clock is ahead of the true time."""
        self.offset_s = 0.0
        """The offset of the pool's clock. It is kept on disk, and so survives a crash."""
        self.crash_after_actions: int | None = None
        """If set, the daemon crashes after carrying out this many more actions."""
        self._host = config[pool.FULL_HOSTNAME]
        self._virtual_clock = environment.virtual_clock
        self._alarm = VirtualAlarm(environment.virtual_clock, self._wake)
        self._events: list[Event] = []
        self._callers: dict[Address, OnAnswer] = {}
        self._subscribers: set[Address] = set()
        self._caller_numbers = count(1)

    def load(self) -> Core:
        """Make the core from what is on disk."""
        raise NotImplementedError

    def perform(self, action: Action) -> None:
        """Carry out an action of this daemon's own."""
        raise NotImplementedError(action)

    def clean_up(self) -> None:
        """Discard whatever dies with the process."""

    @property
    def steady(self) -> float:
        return self.uptime_s + self._virtual_clock.now

    @property
    def time(self) -> float:
        """The time on the pool's clock, as this daemon reads it."""
        return self.environment.epoch + self._virtual_clock.now + self.clock_error_s + self.offset_s

    def start(self) -> None:
        self.is_up, self.incarnation = True, self.incarnation + 1
        self.core = self.load()
        self._connection = self.environment.network.connect(self)
        self._step()

    def end(self, orderly: bool = False) -> None:
        self.is_up, self.crash_after_actions, self._events = False, None, []
        self._connection.close(orderly)
        self.clean_up()
        callers, self._callers = self._callers, {}
        for on_answer in callers.values():
            on_answer(None)
        self.environment.observer.on_exit(self, orderly)

    def later(self, wait_s: float, task: Task) -> None:
        """Run `task` after `wait_s`, unless the process has ended by then."""
        self._virtual_clock.after(wait_s, partial(self._if_alive, self.incarnation, task))

    def post(self, event: Event) -> None:
        if not self._events:
            self._virtual_clock.after(0.0, self._step_if_pending)
        self._events.append(event)

    def deliver(self, event: Event) -> None:
        """Take an event from the network."""
        if not self.is_up:
            return
        if type(event) is Received and type(event.message) is ClockIs:
            self.set_clock(event.message.offset_s)
            self._step()
            self._connection.perform(Send(event.peer, ClockSeen(self.offset_s)))
            return
        self.post(event)
        if type(event) is Lost:
            self._step()  # The core must see the loss before a new session with that peer.

    def ask(self, user: str, request: Message, on_answer: OnAnswer) -> None:
        """Send a request, as a tool does over the daemon's socket."""
        if not self.is_up:
            on_answer(None)
            return
        self._call(user, request, on_answer)

    def subscribe(self, user: str, selection: Selection, on_message: OnAnswer) -> Address:
        """Subscribe to job events. `on_message` gets the answer and each later message, until `hang_up`."""
        caller = self._call(user, Subscribe(selection), on_message)
        self._subscribers.add(caller)
        return caller

    def hang_up(self, caller: Address) -> None:
        self._subscribers.discard(caller)
        if self._callers.pop(caller, None) and self.is_up:
            self.post(Lost(caller))

    def set_clock(self, offset_s: float) -> None:
        if offset_s != self.offset_s:
            self.offset_s = offset_s
            self.post(ClockChanged())

    def _call(self, user: str, request: Message, on_answer: OnAnswer) -> Address:
        caller = user_address(user, self._host, str(next(self._caller_numbers)))
        self._callers[caller] = on_answer
        self.post(Received(caller, request))
        return caller

    def _answer(self, caller: Address, message: Message) -> None:
        (self._callers[caller] if caller in self._subscribers else self._callers.pop(caller))(message)

    def _if_alive(self, incarnation: int, task: Task) -> None:
        if self.is_up and incarnation == self.incarnation:
            task()

    def _step_if_pending(self) -> None:
        if self._events and self.is_up:
            self._step()

    def _wake(self) -> None:
        if self.is_up and self.core.wake_at <= self.steady:
            self._step()
        elif self.is_up:
            self._alarm.ring_by(self.core.wake_at - self.uptime_s)

    def _step(self) -> None:
        events, self._events = self._events, []
        actions = self.core.step(events, Now(self.time, self.steady, self.offset_s))
        self.environment.observer.on_step(self, events, actions)
        for action in actions:
            if self.crash_after_actions == 0:
                break
            if type(action) is Exit:
                self.end(orderly=True)
                return
            if self.crash_after_actions:
                self.crash_after_actions -= 1
            if type(action) is Send and action.peer in self._callers:
                self._answer(action.peer, action.message)
            elif isinstance(action, Send | Dial | Hangup):
                self._connection.perform(action)
            elif type(action) is not Log:
                self.perform(action)
        if self.crash_after_actions == 0:
            self.end()
        else:
            self._alarm.ring_by(self.core.wake_at - self.uptime_s)
