"""A network that drops, repeats, delays and reorders packets, under the daemons' real session layer."""

from dataclasses import dataclass
from functools import partial
from random import Random

from roost.protocol.addresses import COLLECTOR, Address, Role
from roost.protocol.core import NEVER, BadMessage, Dial, Event, Hangup, Send
from roost.protocol.messages.matchmaking import ClockIs
from roost.protocol.transport.sessions import Sessions

from ..daemons.shell import SimulatedShell
from ..virtual_time import VirtualAlarm, VirtualClock

USUAL_DELAY_S = 0.002


@dataclass(frozen=True)
class FaultRates:
    """The chances that a packet is lost, comes twice or is late. Late packets are overtaken."""

    loss: float = 0.0
    repeat: float = 0.0
    lateness: float = 0.0
    longest_delay_s: float = 0.0


class FaultyNetwork:
    """A broker whose faults follow from a seeded random generator."""

    def __init__(
        self, virtual_clock: VirtualClock, rng: Random, heartbeat_s: float, window_bytes: int
    ) -> None:
        self.fault_rates = FaultRates()
        self.virtual_clock = virtual_clock
        self.heartbeat_s = heartbeat_s
        self.window_bytes = window_bytes
        self.ports: dict[Address, Port] = {}
        self._rng = rng
        self._cuts: dict[tuple[Address, Address], tuple[float, bool]] = {}

    def connect(self, daemon: SimulatedShell) -> "Port":
        port = self.ports[daemon.address] = Port(self, daemon)
        return port

    def cut(self, sender: Address, receiver: Address, until: float, buffered: bool) -> None:
        """Stop packets in one direction. With `buffered` they arrive after the cut, and are not lost."""
        self._cuts[sender, receiver] = until, buffered

    def heal(self) -> None:
        self.fault_rates = FaultRates()
        self._cuts.clear()

    def publish(self, sender: Address, receiver: Address, payload: bytes) -> None:
        rng, fault_rates, now = self._rng, self.fault_rates, self.virtual_clock.now
        opens_at, buffered = self._cuts.get((sender, receiver), (now, False))
        if (opens_at > now and not buffered) or rng.random() < fault_rates.loss:
            return
        for _ in range(1 + (rng.random() < fault_rates.repeat)):
            delay_s = USUAL_DELAY_S
            if rng.random() < fault_rates.lateness:
                delay_s += fault_rates.longest_delay_s * rng.random() ** 3
            self.virtual_clock.at(
                max(now, opens_at) + delay_s, partial(self._arrive, sender, receiver, payload)
            )

    def _arrive(self, sender: Address, receiver: Address, payload: bytes) -> None:
        if port := self.ports.get(receiver):
            port.receive(sender, payload)


class Port:
    """One daemon's connection to the faulty network: the counterpart of a real daemon's `Bus`."""

    def __init__(self, network: FaultyNetwork, daemon: SimulatedShell) -> None:
        accepts = dict(daemon.core.accepts)
        if daemon.address != COLLECTOR:
            accepts[Role.COLLECTOR] = accepts.get(Role.COLLECTOR, ClockIs) | ClockIs
        first_epoch = int((daemon.time - daemon.offset_s) * 1e9)
        self._sessions = Sessions(accepts, first_epoch, network.heartbeat_s, network.window_bytes)
        self._network = network
        self._daemon = daemon
        self._alarm = VirtualAlarm(network.virtual_clock, self._pump)
        self._is_open = True

    def perform(self, action: Send | Dial | Hangup) -> None:
        if isinstance(action, Send):
            self._sessions.send(action.peer, action.message)
        elif isinstance(action, Dial):
            self._sessions.dial(action.peer, self._daemon.steady)
        else:
            self._sessions.hang_up(action.peer, self._daemon.steady)
        self._alarm.ring_by(-NEVER)

    def receive(self, sender: Address, payload: bytes) -> None:
        self._deliver(self._sessions.receive(sender, payload, self._daemon.steady))
        self._alarm.ring_by(-NEVER)

    def close(self, orderly: bool) -> None:
        """Flush and disconnect. What was sent before a crash goes out, though the network may lose it."""
        self._flush()
        if orderly:
            self._sessions.hang_up_all(self._daemon.steady)
            self._flush()
        self._is_open = False
        del self._network.ports[self._daemon.address]

    def _deliver(self, events: list[Event]) -> None:
        for event in events:
            assert not isinstance(event, BadMessage), event
            self._daemon.deliver(event)

    def _pump(self) -> None:
        if self._is_open:
            self._deliver(self._sessions.expire(self._daemon.steady))
        if self._is_open:
            self._flush()
            self._alarm.ring_by(self._sessions.wake_at - self._daemon.uptime_s)

    def _flush(self) -> None:
        for receiver, payload in self._sessions.flush(self._daemon.steady):
            self._network.publish(self._daemon.address, receiver, payload)
