"""One client of the embedded broker. Its plain PUBLISH packets go to the router, and the rest to amqtt."""

import asyncio
import socket
from collections.abc import Iterator
from contextvars import ContextVar, copy_context
from typing import cast

import structlog
from amqtt.adapters import StreamReaderAdapter, WriterAdapter
from amqtt.broker import Broker

from .router import Router

MAX_PACKET_BYTES = 16 << 20
MAX_BYTES_BEFORE_LOGIN = 64 << 10
MAX_QUEUED_BYTES = 64 << 20
"""The backlog of one receiver. Past this, its messages are dropped, and their senders repeat them."""
LOGIN_TIMEOUT_S = 30
LISTENER = "default"

_PLAIN_PUBLISH = 0x30
_PACKET_TYPE_MASK = 0xF0
_LOGIN_ACCEPTED = b"\x20\x02\x00\x00", b"\x20\x02\x01\x00"

current_connection: ContextVar["BrokerConnection"] = ContextVar("current_connection")
"""Tells a plugin which connection amqtt is asking about. A client id would not: the client chooses it."""

log = structlog.get_logger()


class BrokerConnection(asyncio.Protocol, WriterAdapter):
    """One client's TCP connection, which is also the writer that amqtt answers through."""

    def __init__(self, broker: Broker, router: Router) -> None:
        self.login: str | None = None
        """Set by the login plugin. Until then nothing is routed from or to this client."""
        self.router = router
        self._broker = broker
        self._unread = bytearray()
        self._for_amqtt = asyncio.StreamReader()
        self._bytes_before_login = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        session = self._broker.external_connected(StreamReaderAdapter(self._for_amqtt), self, LISTENER)
        context = copy_context()
        context.run(current_connection.set, self)
        self._session = asyncio.create_task(session, context=context)
        self._session.add_done_callback(lambda _: transport.close())
        self._deadline = asyncio.get_running_loop().call_later(LOGIN_TIMEOUT_S, self._drop_unless_logged_in)

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        self.router.forget(self)
        self._for_amqtt.feed_eof()

    def data_received(self, data: bytes) -> None:
        self._unread += data
        if self.login is None:
            self._bytes_before_login += len(data)
            if self._bytes_before_login > MAX_BYTES_BEFORE_LOGIN:
                self._transport.abort()
                return
        for packet, body in self._whole_packets():
            if packet[0] != _PLAIN_PUBLISH or self.login is None:
                self._for_amqtt.feed_data(packet)
                continue
            topic_end = body + 2 + int.from_bytes(packet[body : body + 2])
            self.publish(packet[body + 2 : topic_end], packet)

    def subscribe(self, pattern: str) -> None:
        if self.login is not None and not self._transport.is_closing():
            self.router.subscribe(self, self.login, pattern)

    def publish(self, topic: bytes, packet: bytes) -> None:
        if self.login is not None:
            self.router.publish(self.login, topic, packet)

    def deliver(self, packet: bytes) -> None:
        if not self._transport.is_closing() and self._transport.get_write_buffer_size() < MAX_QUEUED_BYTES:
            self._transport.write(packet)

    def _whole_packets(self) -> Iterator[tuple[bytes, int]]:
        """Each packet that has arrived in full, and where its body starts."""
        while header := _fixed_header(self._unread):
            body, length = header
            if length > MAX_PACKET_BYTES:
                log.warning("dropped a client for an oversized packet", login=self.login, bytes=length)
                self._transport.abort()
                return
            if len(self._unread) < body + length:
                return
            packet = bytes(memoryview(self._unread)[: body + length])
            del self._unread[: body + length]
            yield packet, body

    def _drop_unless_logged_in(self) -> None:
        if self.login is None:
            self._transport.abort()

    def write(self, data: bytes) -> None:
        """Send a packet of amqtt's, unless it admits or delivers what the pool's rules have not seen."""
        if self.login is None and data in _LOGIN_ACCEPTED:
            log.error("amqtt accepted a login without the pool's check; dropped the client")
            self._transport.abort()
        elif data[0] & _PACKET_TYPE_MASK != _PLAIN_PUBLISH and not self._transport.is_closing():
            self._transport.write(data)

    async def drain(self) -> None:
        """Return at once: one slow receiver must not block the sender."""

    def get_peer_info(self) -> tuple[str, int] | None:
        return cast(tuple[str, int] | None, self._transport.get_extra_info("peername"))

    def get_ssl_info(self) -> None:
        return None

    async def close(self) -> None:
        self._transport.close()


def _fixed_header(data: bytearray) -> tuple[int, int] | None:
    """The sizes of a packet's header and body (MQTT 3.1.1, section 2.2.3), once the header is whole."""
    length = 0
    for index, byte in enumerate(data[1:6]):
        length |= (byte & 0x7F) << (7 * index)
        if byte < 0x80 or index == 4:
            return index + 2, length if index < 4 else MAX_PACKET_BYTES + 1
    return None
