"""A reliable byte stream between two addresses, over packets that may be lost, repeated or late.

Each end of a link has an epoch, larger than any that its address used before. A session is one pair of
epochs: data counts only in a packet that names both, so nothing from an earlier session or an earlier
process is ever delivered. The sender repeats from the first unacknowledged byte, and keeps at most a
window of bytes unacknowledged, which is all that the broker is ever asked to queue.
"""

from collections.abc import Iterator

from ..core import NEVER
from ..messages.common import Message, WireRecord
from .framing import Frames, append_frame
from .handshake import UNNUMBERED, Release

PACKET_BYTES = 256 << 10
FIRST_HELLO_RETRY_S = 0.01
FIRST_RETRY_S = 0.25
MAX_RETRY_S = 2.0
ACK_DELAY_S = 0.05
"""Long enough for most acknowledgements to go with a reply, and shorter than a retry."""
MAX_PACE_S = 120.0


class Packet(WireRecord):
    """One MQTT payload. Every release must be able to read these fields, so new ones go last."""

    epoch: int
    peer_epoch: int
    """The receiver's epoch as the sender knows it, or 0."""
    sent_at: float
    echo: float
    """The latest `sent_at` that the sender has had from the receiver."""
    received: int = 0
    """How many of the receiver's bytes the sender has."""
    offset: int = 0
    data: bytes = b""
    wants_ack: bool = False
    closing: bool = False
    """The sender ends the session. With `wants_ack`, this is instead a greeting to a refused peer."""
    release: Release = UNNUMBERED
    """The sender's release."""
    pace_s: float = 0.0
    """The least time that the sender wants between heartbeats, because it has so many peers."""


class Link:
    """One end of one session: a go-back-N sender and receiver."""

    def __init__(self, epoch: int, peer_epoch: int, window_bytes: int, now: float) -> None:
        self.epoch = epoch
        self.peer_epoch = peer_epoch
        self.established = False
        self.heard_at = now
        self.confirmed_at = -NEVER
        self.own_pace_s = self.peer_pace_s = 0.0
        """The pace in the latest packet each way."""
        self._window_bytes = window_bytes
        self._echo = -NEVER
        self._frames = Frames()
        self._received = 0
        self._reported = 0
        self._ack_at = NEVER
        self._backlog = bytearray()
        self._acked = 0
        self._sent = 0
        self._retry_at = NEVER
        self._retry_s = FIRST_RETRY_S
        self._ping_at = now
        self._pinged_at = -NEVER
        self._ping_retry_s = FIRST_HELLO_RETRY_S

    @property
    def backlog_bytes(self) -> int:
        return len(self._backlog)

    @property
    def pace_s(self) -> float:
        return max(self.own_pace_s, self.peer_pace_s)

    def ping(self, now: float) -> None:
        self._ping_at = now

    def send(self, message: Message) -> None:
        append_frame(self._backlog, message)

    def receive(self, packet: Packet, now: float, heartbeat_s: float) -> Iterator[bytearray]:
        """Take a packet of the peer's current epoch. Gives the bodies of the messages that it completes."""
        self.heard_at = now
        if 0 <= packet.pace_s <= MAX_PACE_S:
            self.peer_pace_s = packet.pace_s
        self._echo = max(self._echo, packet.sent_at)
        if packet.peer_epoch != self.epoch:
            self._ack_at = now
            return iter(())
        self.established = True
        if packet.wants_ack:
            self._ack_at = now
        if self.confirmed_at < packet.echo <= now:
            self.confirmed_at = packet.echo
            # A late answer to an earlier heartbeat must not bring on another while a later one is on its way.
            self._ping_at = max(packet.echo + max(heartbeat_s, self.pace_s), self._pinged_at + self.pace_s)
            self._ping_retry_s = FIRST_RETRY_S
        self._take_ack(packet.received, now)
        return self._frames.feed(self._take_data(packet, now))

    def due_at(self, dialled: bool) -> float:
        return min(self._ack_at, self._retry_at, self._ping_at if dialled else NEVER)

    def packets(self, now: float, dialled: bool, heartbeat_s: float, pace_s: float) -> list[Packet]:
        """Return the packets to publish now."""
        self.own_pace_s = max(self.own_pace_s, pace_s)
        ping = dialled and now >= self._ping_at
        if ping:
            self._pinged_at, self._ping_at = now, self._retry_time(now, min(self._ping_retry_s, heartbeat_s))
            self._ping_retry_s = min(self._ping_retry_s * 2, MAX_RETRY_S)
        pieces = self._pieces(now)
        if not pieces and (ping or now >= self._ack_at):
            pieces = [(self._sent, b"")]
        if pieces:
            self._ack_at, self._reported, self.own_pace_s = NEVER, self._received, pace_s
        wants_ack = ping or not self.established
        header = self.epoch, self.peer_epoch, now, self._echo, self._received
        return [Packet(*header, offset, data, wants_ack, pace_s=pace_s) for offset, data in pieces]

    def closing_packet(self, now: float) -> Packet:
        return Packet(self.epoch, self.peer_epoch, now, self._echo, closing=True)

    def _retry_time(self, now: float, wait_s: float) -> float:
        """Wait a quarter of the pace more, then half, then all. Repeats must not keep a late daemon late."""
        return now + wait_s + self.pace_s * min(max(wait_s, FIRST_RETRY_S), 1.0)

    def _take_ack(self, received: int, now: float) -> None:
        if not self._acked < received <= self._acked + len(self._backlog):
            return
        del self._backlog[: received - self._acked]
        self._acked = received
        self._sent = max(self._sent, received)
        self._retry_s = FIRST_RETRY_S
        self._retry_at = self._retry_time(now, self._retry_s) if self._sent > received else NEVER

    def _take_data(self, packet: Packet, now: float) -> bytes:
        if not packet.data:
            return b""
        # After a gap nothing is kept: the sender goes back to the first unacknowledged byte.
        fresh = packet.data[self._received - packet.offset :] if packet.offset <= self._received else b""
        self._received += len(fresh)
        urgent = self._received - self._reported >= self._window_bytes // 4
        self._ack_at = min(self._ack_at, now if urgent else now + ACK_DELAY_S)
        return fresh

    def _pieces(self, now: float) -> list[tuple[int, bytes]]:
        if now >= self._retry_at:
            self._sent, self._retry_at = self._acked, NEVER
            self._retry_s = min(self._retry_s * 2, MAX_RETRY_S)
        # A peer that is merely slow gets one packet again, not a whole window.
        window = self._window_bytes if self._retry_s == FIRST_RETRY_S else PACKET_BYTES
        begin, end = self._sent - self._acked, min(len(self._backlog), window)
        if begin >= end:
            return []
        self._sent = self._acked + end
        self._retry_at = min(self._retry_at, self._retry_time(now, self._retry_s))
        with memoryview(self._backlog) as backlog:
            return [
                (self._acked + start, bytes(backlog[start : min(start + PACKET_BYTES, end)]))
                for start in range(begin, end, PACKET_BYTES)
            ]
