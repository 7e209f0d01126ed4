"""The embedded broker: amqtt, on a socket that the master bound.

amqtt handles sessions, subscriptions and everything rare. It takes a dozen tasks to pass a message on, so the
one kind that a pool sends, a plain PUBLISH at QoS 0, is forwarded as the bytes came, by amqtt's own table of
subscriptions. Nothing is forwarded for a client that amqtt has not admitted.
"""

import asyncio
import hmac
import socket
from collections.abc import Iterator
from typing import cast

import structlog
import uvloop
from amqtt.adapters import StreamReaderAdapter, WriterAdapter
from amqtt.broker import Broker
from amqtt.contexts import Action, BrokerConfig, ListenerConfig, ListenerType
from amqtt.mqtt.protocol.broker_handler import BrokerProtocolHandler
from amqtt.session import Session

from ..config import Config, layout
from ..config.errors import UserError
from ..config.settings import pool
from ..protocol.addresses import TOPIC_ROOT
from .logs import start_logging

MAX_PACKET_BYTES = 16 << 20
MAX_BYTES_BEFORE_LOGIN = 64 << 10
MAX_QUEUED_BYTES = 64 << 20
"""For one receiver. Past this, its messages are dropped, and their senders repeat them."""
MAX_ROUTES = 10_000
LOGIN_TIMEOUT_S = 30

_PLAIN_PUBLISH = 0x30
_LISTENER = "default"

log = structlog.get_logger()


class PoolBroker(Broker):
    def __init__(self, config: Config) -> None:
        listeners = {_LISTENER: ListenerConfig(type=ListenerType.EXTERNAL)}
        super().__init__(BrokerConfig(listeners=listeners, plugins={}))
        self._pool_config = config
        self._shared = config[pool.SHARED_POOL]
        self._routes: dict[tuple[str, bytes], list[Client]] = {}

    def receivers(self, login: str, topic: bytes) -> "list[Client]":
        """Who gets what `login` publishes on `topic`."""
        route = self._routes.get((login, topic))
        if route is None:
            if len(self._routes) >= MAX_ROUTES:
                self._routes.clear()
            route = self._routes[login, topic] = self._route(login, topic.decode(errors="replace"))
        return route

    def _route(self, login: str, topic: str) -> "list[Client]":
        if "+" in topic or "#" in topic or not self._permits(login, topic, Action.PUBLISH):
            return []
        handlers = [
            self._get_handler(session)
            for pattern, subscribers in self.subscriptions.items()
            if self._matches(topic, pattern)
            for session, _ in subscribers
        ]
        writers = {handler.writer for handler in handlers if handler}
        return [writer for writer in writers if isinstance(writer, Client) and writer.login is not None]

    def _permits(self, login: str, topic: str, action: Action) -> bool:
        """In a shared pool a login reads only its own inbox, and writes only under its own name."""
        if not self._shared:
            return True
        levels = topic.split("/")
        if len(levels) != 5 or levels[0] != TOPIC_ROOT:
            return False
        return login == levels[3 if action == Action.PUBLISH else 1]

    async def add_subscription(self, subscription: tuple[str, int], session: Session) -> int:
        granted = await super().add_subscription(subscription, session)
        self._routes.clear()
        return granted

    def _del_subscription(self, a_filter: str, session: Session) -> int:
        self._routes.clear()
        return super()._del_subscription(a_filter, session)

    async def _topic_filtering(self, session: Session, topic: str, action: Action) -> bool:
        return self._permits(session.username or "", topic, action)

    async def _authenticate(self, session: Session, _: ListenerConfig) -> bool:
        login, given = session.username or "", session.password or ""
        try:
            secret = layout.broker_secret(self._pool_config, login) if _is_login(login) else ""
        except UserError:
            secret = ""
        admitted = bool(secret) and hmac.compare_digest(given.encode(), secret.encode())
        if not admitted:
            log.warning("refused a login", login=login)
        return admitted

    async def _client_message_loop(self, client_session: Session, handler: BrokerProtocolHandler) -> None:
        cast(Client, handler.writer).login = client_session.username
        self._routes.clear()
        await super()._client_message_loop(client_session, handler)


def _is_login(name: str) -> bool:
    """A login names a file and a level of a topic."""
    return bool(name) and name.isprintable() and not set(name) & set("/+#")


class Client(asyncio.Protocol, WriterAdapter):
    """One connection. amqtt reads from it all that is not forwarded, and writes to it."""

    def __init__(self, broker: PoolBroker) -> None:
        self.login: str | None = None
        self._broker = broker
        self._unread = bytearray()
        self._for_amqtt = asyncio.StreamReader()
        self._bytes_before_login = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        session = self._broker.external_connected(StreamReaderAdapter(self._for_amqtt), self, _LISTENER)
        self._session = asyncio.create_task(session)
        self._session.add_done_callback(lambda _: transport.close())
        self._deadline = asyncio.get_running_loop().call_later(LOGIN_TIMEOUT_S, self._drop_if_unknown)

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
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
            for receiver in self._broker.receivers(self.login, bytes(packet[body + 2 : topic_end])):
                if receiver._transport.get_write_buffer_size() < MAX_QUEUED_BYTES:
                    receiver.write(packet)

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

    def _drop_if_unknown(self) -> None:
        if self.login is None:
            self._transport.abort()

    def write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    async def drain(self) -> None:
        """One slow receiver must not hold up the sender."""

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


async def serve(config: Config, listener: socket.socket) -> None:
    broker = PoolBroker(config)
    await broker.start()
    loop = asyncio.get_running_loop()
    async with await loop.create_server(lambda: Client(broker), sock=listener, backlog=socket.SOMAXCONN):
        log.info("started", port=listener.getsockname()[1])
        await loop.create_future()


def main(config: Config, listener: socket.socket) -> None:
    """Serve until killed: the broker holds nothing that needs saving."""
    start_logging(config, "broker")
    uvloop.run(serve(config, listener))
