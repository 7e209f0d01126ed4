"""The peers on the broker that are refused for their protocol, and the packets that tell them so."""

from msgspec import Raw, msgpack

from ..addresses import Address, Role, role_of
from ..core import NEVER
from ..messages.common import Refusal
from .framing import frame
from .handshake import ProtocolMismatch, Release
from .link import Packet

MAX_REFUSED_PEERS = 10_000
MAX_EPOCH_STEP = 1_000_000
"""A process counts its epochs up from its start time in ns, so a larger step shows a restart."""


class RefusedPeers:
    """Remembers each refused process, so that it is reported once however often it dials."""

    def __init__(self) -> None:
        self._epochs: dict[Address, int] = {}

    def __contains__(self, peer: Address) -> bool:
        return peer in self._epochs

    def add(self, peer: Address, epoch: int) -> bool:
        """Whether this process is refused for the first time."""
        earlier = self._epochs.pop(peer, None)
        self._epochs[peer] = epoch
        if len(self._epochs) > MAX_REFUSED_PEERS:
            del self._epochs[next(iter(self._epochs))]
        return earlier is None or abs(epoch - earlier) > MAX_EPOCH_STEP

    def discard(self, peer: Address) -> None:
        self._epochs.pop(peer, None)


def notice_for_unnumbered(
    peer: Address, packet: Packet, ours: Release, epoch: int, now: float
) -> list[Packet]:
    """A session of one message, which makes 0.1.0 show why it is refused.

    Its tools print a `Refusal`. Its daemons log the kind of a message that they do not know.
    """
    is_tool = role_of(peer) == Role.USER
    mismatch = ProtocolMismatch("the pool" if is_tool else "the peer", ours, "this one", packet.release)
    if is_tool:
        refusal = frame(Refusal(mismatch.problem, mismatch.hint))
        return [Packet(epoch, packet.epoch, now, -NEVER, data=bytes(refusal))]
    unknown_kind = frame(Raw(msgpack.encode([f"{mismatch.problem} {mismatch.hint}"])))
    return [
        Packet(epoch, packet.epoch, now, -NEVER, data=bytes(unknown_kind)),
        Packet(epoch, packet.epoch, now, -NEVER, closing=True),
    ]
