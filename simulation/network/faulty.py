"""A broker that drops, repeats, delays and reorders, between the daemons' real switchboards."""

from dataclasses import dataclass
from functools import partial
from random import Random

from roost.protocol.addresses import COLLECTOR, Address, Role
from roost.protocol.core import NEVER, Dial, Event, Garbled, Hangup, Send
from roost.protocol.messages.matchmaking import ClockIs
from roost.protocol.transport.sessions import Switchboard

from ..daemons.shell import Daemon
from ..virtual_time import Agenda, Alarm

USUAL_DELAY_S = 0.002


@dataclass(frozen=True)
class Weather:
    """The chances that a packet is lost, comes twice or is late. Late packets are overtaken."""

    loss: float = 0.0
    repeat: float = 0.0
    lateness: float = 0.0
    longest_delay_s: float = 0.0


class Packets:
    def __init__(self, agenda: Agenda, dice: Random, heartbeat_s: float, window_bytes: int) -> None:
        self.weather = Weather()
        self.agenda = agenda
        self.heartbeat_s = heartbeat_s
        self.window_bytes = window_bytes
        self.ports: dict[Address, Port] = {}
        self._dice = dice
        self._cuts: dict[tuple[Address, Address], tuple[float, bool]] = {}

    def connect(self, daemon: Daemon) -> "Port":
        port = self.ports[daemon.address] = Port(self, daemon)
        return port

    def cut(self, sender: Address, receiver: Address, until: float, clogged: bool) -> None:
        """Stop packets in one direction. If it is only `clogged`, they all arrive when it opens."""
        self._cuts[sender, receiver] = until, clogged

    def heal(self) -> None:
        self.weather = Weather()
        self._cuts.clear()

    def publish(self, sender: Address, receiver: Address, payload: bytes) -> None:
        dice, weather, now = self._dice, self.weather, self.agenda.now
        opens_at, clogged = self._cuts.get((sender, receiver), (now, False))
        if (opens_at > now and not clogged) or dice.random() < weather.loss:
            return
        for _ in range(1 + (dice.random() < weather.repeat)):
            delay_s = USUAL_DELAY_S
            if dice.random() < weather.lateness:
                delay_s += weather.longest_delay_s * dice.random() ** 3
            self.agenda.at(max(now, opens_at) + delay_s, partial(self._arrive, sender, receiver, payload))

    def _arrive(self, sender: Address, receiver: Address, payload: bytes) -> None:
        if port := self.ports.get(receiver):
            port.receive(sender, payload)


class Port:
    """What `protocol.bus.Bus` is to a real daemon."""

    def __init__(self, network: Packets, daemon: Daemon) -> None:
        accepts = dict(daemon.core.accepts)
        if daemon.address != COLLECTOR:
            accepts[Role.COLLECTOR] = accepts.get(Role.COLLECTOR, ClockIs) | ClockIs
        first_epoch = int((daemon.time - daemon.offset_s) * 1e9)
        self._switchboard = Switchboard(accepts, first_epoch, network.heartbeat_s, network.window_bytes)
        self._network = network
        self._daemon = daemon
        self._alarm = Alarm(network.agenda, self._pump)
        self._is_open = True

    def perform(self, action: Send | Dial | Hangup) -> None:
        if isinstance(action, Send):
            self._switchboard.send(action.peer, action.message)
        elif isinstance(action, Dial):
            self._switchboard.dial(action.peer, self._daemon.steady)
        else:
            self._switchboard.hang_up(action.peer, self._daemon.steady)
        self._alarm.ring_by(-NEVER)

    def receive(self, sender: Address, payload: bytes) -> None:
        self._deliver(self._switchboard.receive(sender, payload, self._daemon.steady))
        self._alarm.ring_by(-NEVER)

    def close(self, orderly: bool) -> None:
        """What was sent before a crash goes out: the weather may still lose it."""
        self._flush()
        if orderly:
            self._switchboard.hang_up_all(self._daemon.steady)
            self._flush()
        self._is_open = False
        del self._network.ports[self._daemon.address]

    def _deliver(self, events: list[Event]) -> None:
        for event in events:
            assert not isinstance(event, Garbled), event
            self._daemon.deliver(event)

    def _pump(self) -> None:
        if self._is_open:
            self._deliver(self._switchboard.expire(self._daemon.steady))
        if self._is_open:
            self._flush()
            self._alarm.ring_by(self._switchboard.wake_at - self._daemon.uptime_s)

    def _flush(self) -> None:
        for receiver, payload in self._switchboard.flush(self._daemon.steady):
            self._network.publish(self._daemon.address, receiver, payload)
