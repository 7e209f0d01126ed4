"""How peers name their release to each other, and the error for one that speaks another protocol.

Every release must be able to read what is defined here, so its layout never changes.
"""

from msgspec import DecodeError, Raw, Struct, msgpack

from roost.base.errors import UserError
from roost.base.version import PROTOCOL, VERSION

from ..messages.common import WireRecord

MAX_VERSION_CHARS = 40
_PRODUCT = "Roost "


class Release(Struct, array_like=True, frozen=True, gc=False):
    protocol: int
    version: str

    def __str__(self) -> str:
        version = ascii(self.version[:MAX_VERSION_CHARS])[1:-1]  # A peer chose this text.
        return f"{_PRODUCT}{version} (protocol {self.protocol})"


THIS_RELEASE = Release(PROTOCOL, VERSION)
UNNUMBERED = Release(0, "0.1.0")
"""The only release that does not name itself."""


class ProtocolMismatch(UserError):
    """Two peers cannot work together. Trying again does not help."""

    def __init__(self, peer: str, theirs: Release, name: str = "this one", ours: Release = THIS_RELEASE):
        super().__init__(
            f"The releases differ: {peer} runs {theirs}, and {name} runs {ours}.",
            hint="Install one release on all the pool's machines. After an upgrade, restart a machine's "
            "daemons with `roost down` and `roost up`.",
        )


class Hello(WireRecord):
    """The first frame each way on a Unix socket.

    It encloses the first message, so that it costs no round trip, and so that a peer which cannot read it
    does not carry the request out.
    """

    product: str
    """Such as "Roost 0.2.0". It stands where a message has its kind, which 0.1.0 quotes as it refuses."""
    protocol: int
    message: Raw

    @property
    def release(self) -> Release:
        return Release(self.protocol, self.product.removeprefix(_PRODUCT))


THIS_PRODUCT = _PRODUCT + VERSION


def hello(message: Struct) -> Hello:
    return Hello(THIS_PRODUCT, PROTOCOL, Raw(msgpack.encode(message)))


def read_hello(body: bytearray) -> Hello | None:
    try:
        found = msgpack.decode(body, type=Hello)
    except (DecodeError, UnicodeError, RecursionError):
        return None
    return found if found.product.startswith(_PRODUCT) else None
