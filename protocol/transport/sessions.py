"""All of one address's links: turns a core's actions into packets, and packets into its events.

It does no I/O. `Bus` runs it on a broker, and the simulator on a network of its own. Whoever runs it must
step the core as soon as it gives `Lost`, or what the core sends for the old session could enter the next.
"""

from collections import Counter
from itertools import count

from msgspec import DecodeError, Raw, msgpack, structs

from ..addresses import COLLECTOR, Address, Role, login_of, role_of
from ..core import NEVER, Accepts, BadMessage, Connected, Event, Heard, Incompatible, Lost, Received
from ..deadlines import Deadlines
from ..messages.common import Message
from .framing import MAX_MESSAGE_BYTES, Oversized
from .handshake import THIS_RELEASE, UNNUMBERED, Release
from .link import MAX_PACE_S, Link, Packet
from .refused_peers import RefusedPeers, notice_for_unnumbered

WINDOW_BYTES = 1 << 20
MAX_BACKLOG_BYTES = 2 * MAX_MESSAGE_BYTES
MAX_LINKS_PER_LOGIN = 256
HEARTBEATS_BEFORE_LOST = 7
MAX_HEARTBEATS_PER_S = 500
"""From all nodes together. A daemon with more peers asks each node for a slower pace."""

_packet_encoder = msgpack.Encoder()
_packet_decoder = msgpack.Decoder(Packet)


class MessageDecoder:
    """Reads a message only as what its sender's role may send."""

    def __init__(self, accepts: Accepts) -> None:
        self._decoders = {role: msgpack.Decoder(messages) for role, messages in accepts.items()}

    def knows(self, peer: Address) -> bool:
        return role_of(peer) in self._decoders

    def read(self, peer: Address, body: bytearray | Raw) -> Received | BadMessage:
        try:
            return Received(peer, self._decoders[role_of(peer)].decode(body))
        except (DecodeError, UnicodeError, RecursionError) as error:
            return BadMessage(peer, str(error))


class Sessions:
    """The links of one address, by peer."""

    def __init__(
        self,
        accepts: Accepts,
        first_epoch: int,
        heartbeat_s: float,
        window_bytes: int = WINDOW_BYTES,
        release: Release = THIS_RELEASE,
    ) -> None:
        """`first_epoch` must exceed the epochs of this address's earlier processes: use the time in ns."""
        self._decoder = MessageDecoder(accepts)
        self._epochs = count(first_epoch)
        self._heartbeat_s = heartbeat_s
        self.asked_s = 0.0
        """The pace that the collector last asked for, which shows how large the pool is."""
        self._window_bytes = window_bytes
        self._release = release
        self._refused = RefusedPeers()
        self._links: dict[Address, Link] = {}
        self._links_of_login: Counter[str] = Counter()
        self._dialled: set[Address] = set()
        self._to_flush: dict[Address, None] = {}
        self._closing_packets: list[tuple[Address, Packet]] = []
        self._timers: Deadlines[Address] = Deadlines()

    @property
    def wake_at(self) -> float:
        """When `expire` and `flush` are next due. It may be early, never late."""
        return self._timers.next_at

    @property
    def heartbeat_s(self) -> float:
        """How often a packet is to be expected, while there is any session."""
        return max(self._heartbeat_s, self.asked_s)

    def send(self, peer: Address, message: Message) -> None:
        link = self._links.get(peer)
        if link and link.established:
            link.send(message)
            self._to_flush[peer] = None
            if link.backlog_bytes > MAX_BACKLOG_BYTES:
                self._timers.set_by(peer, -NEVER)

    def dial(self, peer: Address, now: float) -> None:
        self._dialled.add(peer)
        if peer not in self._links:
            self._open(peer, 0, now)
        self._links[peer].ping(now)
        self._to_flush[peer] = None

    def hang_up(self, peer: Address, now: float) -> None:
        self._dialled.discard(peer)
        if peer in self._links:
            self._closing_packets.append((peer, self._links[peer].closing_packet(now)))
            self._close(peer, now)

    def hang_up_all(self, now: float) -> None:
        for peer in list(self._links):
            self.hang_up(peer, now)

    def receive(self, peer: Address, payload: bytes, now: float) -> list[Event]:
        if not self._decoder.knows(peer):
            return [BadMessage(peer, "its role may not talk to this daemon")]
        try:
            packet = _packet_decoder.decode(payload)
        except (DecodeError, UnicodeError, RecursionError) as error:
            return [BadMessage(peer, str(error))]
        link = self._links.get(peer)
        if link and packet.epoch < link.peer_epoch:
            return []
        if packet.release.protocol != self._release.protocol:
            return self._refuse(peer, packet, now)
        self._refused.discard(peer)
        if packet.closing and not packet.wants_ack:
            return self._lose(peer, now) if link and packet.peer_epoch == link.epoch else []
        events: list[Event] = []
        if link and link.peer_epoch not in (0, packet.epoch):
            if link.established:
                events.append(Lost(peer))
                packet.peer_epoch = 0  # Only a greeting, so that the core hears of the end first.
            # Keeping our epoch stops the two ends from outbidding each other for ever.
            link = self._links[peer] = Link(link.epoch, packet.epoch, self._window_bytes, now)
        elif link:
            link.peer_epoch = packet.epoch
        elif self._links_of_login[login_of(peer)] < MAX_LINKS_PER_LOGIN:
            link = self._open(peer, packet.epoch, now)
        else:
            return [BadMessage(peer, f"its login already has {MAX_LINKS_PER_LOGIN} sessions")]
        return events + self._deliver(peer, link, packet, now)

    def expire(self, now: float) -> list[Event]:
        """End the sessions of peers that are silent or do not read. Call `flush` after it."""
        events: list[Event] = []
        for peer in self._timers.take_due(now):
            link = self._links[peer]
            if now >= self._silent_at(link) or link.backlog_bytes > MAX_BACKLOG_BYTES:
                events += self._lose(peer, now)
            elif now >= link.due_at(peer in self._dialled):
                self._to_flush[peer] = None
            else:
                self._set_timer(peer, link)
        return events

    def flush(self, now: float) -> list[tuple[Address, bytes]]:
        """The payloads to publish, each with its receiver."""
        packets, self._closing_packets = self._closing_packets, []
        for peer in self._to_flush:
            if link := self._links.get(peer):
                due = link.packets(now, peer in self._dialled, self._heartbeat_s, self._pace_for(peer))
                if peer in self._refused:
                    # 0.1.0 would take a plain greeting for a sign of life, and renew leases without end.
                    due = [structs.replace(packet, closing=True) for packet in due]
                packets += [(peer, packet) for packet in due]
                self._set_timer(peer, link)
        self._to_flush.clear()
        for _, packet in packets:
            packet.release = self._release
        return [(peer, _packet_encoder.encode(packet)) for peer, packet in packets]

    def _refuse(self, peer: Address, packet: Packet, now: float) -> list[Event]:
        """Take nothing from the packet, not even a sign of life, and answer with our own release."""
        link = self._links.get(peer)
        events = self._lose(peer, now) if link and link.peer_epoch else []
        answers = [Packet(next(self._epochs), 0, now, -NEVER, closing=True)] if packet.wants_ack else []
        if self._refused.add(peer, packet.epoch):
            events.append(Incompatible(peer, packet.release))
            if packet.release == UNNUMBERED:
                answers = notice_for_unnumbered(peer, packet, self._release, next(self._epochs), now)
        self._closing_packets += [(peer, answer) for answer in answers]
        return events

    def _deliver(self, peer: Address, link: Link, packet: Packet, now: float) -> list[Event]:
        self._to_flush[peer] = None
        was_established = link.established
        bodies = link.receive(packet, now, self._heartbeat_s)
        events: list[Event] = [Heard(peer, now, link.confirmed_at, link.pace_s)]
        if peer == COLLECTOR:
            self.asked_s = link.peer_pace_s
        if link.established and not was_established:
            events.append(Connected(peer))
        try:
            events.extend(self._decoder.read(peer, body) for body in bodies)
        except Oversized as error:
            events += [BadMessage(peer, str(error)), *self._lose(peer, now)]
        return events

    def _set_timer(self, peer: Address, link: Link) -> None:
        self._timers.set_by(peer, min(link.due_at(peer in self._dialled), self._silent_at(link)))

    def _silent_at(self, link: Link) -> float:
        return link.heard_at + HEARTBEATS_BEFORE_LOST * max(self._heartbeat_s, link.pace_s)

    def _pace_for(self, peer: Address) -> float:
        """Other daemons get the nodes' pace too, since their packets wait behind the nodes'."""
        return 0.0 if role_of(peer) == Role.USER else min(len(self._links) / MAX_HEARTBEATS_PER_S, MAX_PACE_S)

    def _open(self, peer: Address, peer_epoch: int, now: float) -> Link:
        link = self._links[peer] = Link(next(self._epochs), peer_epoch, self._window_bytes, now)
        link.peer_pace_s = self.asked_s  # A daemon that restarts is about to hear from the whole pool.
        self._links_of_login[login_of(peer)] += 1
        return link

    def _close(self, peer: Address, now: float) -> None:
        del self._links[peer]
        self._timers.cancel(peer)
        login = login_of(peer)
        self._links_of_login[login] -= 1
        if not self._links_of_login[login]:
            del self._links_of_login[login]
        if peer in self._dialled:
            self.dial(peer, now)

    def _lose(self, peer: Address, now: float) -> list[Event]:
        should_report = self._links[peer].established or peer in self._dialled
        self._close(peer, now)
        return [Lost(peer)] if should_report else []
