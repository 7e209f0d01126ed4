"""Messages as bytes on a stream: each is four bytes of length, then msgpack."""

from collections.abc import Iterator

from msgspec import Raw, Struct, msgpack

MAX_MESSAGE_BYTES = 128 << 20
HEADER_BYTES = 4

_encoder = msgpack.Encoder()


class Oversized(ValueError):
    """The stream announces a message past the limit, so nothing after it can be read."""


def append_frame(stream: bytearray, message: Struct | Raw) -> None:
    start = len(stream)
    _encoder.encode_into(message, stream, start + HEADER_BYTES)
    stream[start : start + HEADER_BYTES] = (len(stream) - start - HEADER_BYTES).to_bytes(HEADER_BYTES)


def frame(message: Struct | Raw) -> bytearray:
    stream = bytearray()
    append_frame(stream, message)
    return stream


class Frames:
    """Cuts a stream, however it arrives, back into the bodies of its messages."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[bytearray]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= HEADER_BYTES:
            size = int.from_bytes(buffer[:HEADER_BYTES])
            if size > MAX_MESSAGE_BYTES:
                raise Oversized(f"a message of {size} bytes is past the limit of {MAX_MESSAGE_BYTES}")
            end = HEADER_BYTES + size
            if len(buffer) < end:
                return
            body = buffer[HEADER_BYTES:end]
            del buffer[:end]
            yield body
