"""A network on which nothing is lost or late, so it needs neither packets nor heartbeats."""

from roost.protocol.addresses import Address
from roost.protocol.core import NEVER, Connected, Dial, Hangup, Heard, Lost, Received, Send

from ..daemons.shell import SimulatedShell


class ReliableNetwork:
    def __init__(self) -> None:
        self.connections: dict[Address, ReliableConnection] = {}

    def connect(self, daemon: SimulatedShell) -> "ReliableConnection":
        connection = self.connections[daemon.address] = ReliableConnection(self, daemon)
        for other in self.connections.values():
            if daemon.address in other.dialled:
                other.open(connection)
        return connection


class ReliableConnection:
    def __init__(self, network: ReliableNetwork, daemon: SimulatedShell) -> None:
        self.dialled: set[Address] = set()
        self._network = network
        self._daemon = daemon
        self._sessions: dict[Address, ReliableConnection] = {}

    def perform(self, action: Send | Dial | Hangup) -> None:
        other = self._sessions.get(action.peer)
        if isinstance(action, Send):
            if other:
                other._daemon.deliver(Received(self._daemon.address, action.message))
        elif isinstance(action, Dial):
            self.dialled.add(action.peer)
            if not other and action.peer in self._network.connections:
                self.open(self._network.connections[action.peer])
        else:
            self.dialled.discard(action.peer)
            if other:
                self._disconnect(other)

    def open(self, other: "ReliableConnection") -> None:
        for near, far in ((self, other), (other, self)):
            peer = far._daemon.address
            near._sessions[peer] = far
            near._daemon.post(Heard(peer, NEVER, NEVER))  # So no lease ever runs out.
            near._daemon.post(Connected(peer))

    def close(self, orderly: bool) -> None:
        del self._network.connections[self._daemon.address]
        for other in list(self._sessions.values()):
            self._disconnect(other)

    def _disconnect(self, other: "ReliableConnection") -> None:
        address = self._daemon.address
        del self._sessions[other._daemon.address], other._sessions[address]
        other._daemon.post(Lost(address))
        if address in other.dialled and address in self._network.connections:
            other.open(self)
