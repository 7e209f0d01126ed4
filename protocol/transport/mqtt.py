"""Logging in to one of the broker's servers, testing that it delivers, and saying why either failed."""

import asyncio
import os
import socket
import ssl
import threading
from contextlib import suppress
from typing import Any

import aiomqtt
from aiomqtt.exceptions import MqttConnectError

from roost.base.errors import UserError
from roost.config import Config, pool_paths
from roost.config.broker_url import Endpoint, broker_endpoints
from roost.config.settings import pool

from ..addresses import ANYONE, Address, inbox, login_of, topic
from ..core import NEVER
from .link import PACKET_BYTES

BROKER_TIMEOUT_S = 10
KEEPALIVE_S = 60
KEEPALIVE_CHECK_S = 5
MAX_MESSAGES_PER_READ = 256
MAX_UNSENT_BYTES = 2 * PACKET_BYTES
"""In the socket. The kernel would take megabytes, and heartbeats would wait behind them."""
PROBES = 5
PROBE_INTERVAL_S = 1.0
_LARGEST_PAYLOAD_BYTES = PACKET_BYTES + 256
_SLOWEST_BYTES_PER_S = 256 << 10
_SERVER_UNAVAILABLE = 0x88
_TCP_NOTSENT_LOWAT = 25
"""From linux/tcp.h, because conda-forge's Python does not define it."""
CERTIFICATE_EXPIRED = 10
"""OpenSSL's X509_V_ERR_CERT_HAS_EXPIRED."""
RENEW_ADVICE = (
    "Run `sudo roost certificates renew` on the central machine. "
    "If that renews authority.crt too, copy it to the other machines."
)


class LoginRefused(UserError):
    """The broker answered, and does not know this login with this secret."""


class BrokerUnreachable(UserError):
    """The broker did not answer, and may later."""


class MessagesDropped(UserError):
    """The broker admits the login, and does not deliver its messages."""


class _Undelivered(aiomqtt.MqttError):
    """The cause of a `MessagesDropped`, in the form in which a connection fails."""


class _Client(aiomqtt.Client):
    """An aiomqtt client, with less work for each message, and fixes for two races when the broker dies."""

    async def __aenter__(self) -> "_Client":
        self._loop_thread = threading.get_ident()
        self._read_one = self._client.loop_read
        self._client.loop_read = self._read_many  # type: ignore[method-assign, assignment]
        # No topic has a callback of its own, and paho's search for one leaves garbage for each message.
        self._client._on_message_filtered.iter_match = lambda topic: ()  # type: ignore[method-assign]
        return await super().__aenter__()

    def _read_many(self) -> None:
        """Read the messages that wait. One to a turn of the loop would cost the schedd a commit each."""
        for _ in range(MAX_MESSAGES_PER_READ):
            self._has_read_message = False
            self._read_one()
            if not self._has_read_message:
                return

    def _on_message(self, *arguments: Any, **named: Any) -> None:
        self._has_read_message = True
        super()._on_message(*arguments, **named)

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        """Write at once, and watch the socket only if it is full.

        aiomqtt always watches it, a turn of the loop later. If it has closed by then, uvloop is left
        watching its number, and the next socket to get that number is never served.
        """
        if threading.get_ident() != self._loop_thread:
            self._loop.call_soon_threadsafe(self._on_socket_register_write, client, userdata, sock)
        elif sock.fileno() >= 0:
            # To tell of a finished write, paho builds objects that cost as much as the write itself.
            client.on_publish = self._on_publish if self._pending_publishes else None
            client.loop_write()
            client.on_publish = self._on_publish
            if sock.fileno() >= 0 and client.want_write():
                self._loop.add_writer(sock.fileno(), client.loop_write)

    async def _misc_loop(self) -> None:
        """aiomqtt would wake each second to see whether a keep-alive is due."""
        while not self._client.loop_misc():  # noqa: ASYNC110
            await asyncio.sleep(KEEPALIVE_CHECK_S)

    def _on_disconnect(self, *arguments: Any, **named: Any) -> None:
        """aiomqtt would wait out its timeout for an answer to a login on a connection that is gone."""
        if not self._connected.done():
            self._connected.set_exception(aiomqtt.MqttError("It closed the connection"))
        super()._on_disconnect(*arguments, **named)


def client(
    config: Config,
    login: str,
    endpoint: Endpoint,
    queue_type: type[asyncio.Queue[aiomqtt.Message]] | None = None,
) -> aiomqtt.Client:
    return _Client(
        endpoint.host,
        endpoint.port,
        username=login,
        password=pool_paths.broker_secret(config, login),
        identifier=os.urandom(11).hex(),  # Reusing an id would cut off its holder.
        clean_session=True,
        queue_type=queue_type,
        timeout=BROKER_TIMEOUT_S,
        keepalive=KEEPALIVE_S,
        tls_context=verifier(config) if endpoint.secure else None,
        socket_options=[
            (socket.IPPROTO_TCP, socket.TCP_NODELAY, 1),
            (socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, MAX_UNSENT_BYTES),
        ],
    )


async def subscribe(connection: aiomqtt.Client, pattern: str) -> None:
    if any(getattr(code, "is_failure", False) for code in await connection.subscribe(pattern)):
        raise _Undelivered(f"refuses its subscription to {pattern}")


async def probe(connection: aiomqtt.Client, address: Address, arrived: asyncio.Event, size: int = 1) -> None:
    """Send `address` its own messages until one has `arrived`. At QoS 0, nothing else shows a drop."""
    for _ in range(PROBES):
        with suppress(TimeoutError):
            async with asyncio.timeout(PROBE_INTERVAL_S + size / _SLOWEST_BYTES_PER_S):
                await connection.publish(topic(address, address), bytes(size), timeout=NEVER)
                await arrived.wait()
                return
    raise _Undelivered(f"does not deliver messages{f' of {size:,} bytes' if size > 1 else ''} to it")


async def check_login(config: Config, login: str) -> None:
    """Raise UserError unless a server of the broker is the right one, admits the login, and delivers."""
    problems = []
    for endpoint in broker_endpoints(config):
        try:
            return await _check_server(config, f"{login}/{os.urandom(8).hex()}", endpoint)
        except aiomqtt.MqttError as error:
            problems.append(explain(error, endpoint, login))
    raise most_telling(problems)


async def _check_server(config: Config, address: Address, endpoint: Endpoint) -> None:
    arrived = asyncio.Event()

    class Arrivals(asyncio.Queue[aiomqtt.Message]):
        def put_nowait(self, item: aiomqtt.Message) -> None:
            arrived.set()

    async with client(config, login_of(address), endpoint, Arrivals) as connection:
        await subscribe(connection, inbox(address))
        await probe(connection, address, arrived)
        arrived.clear()
        try:
            await probe(connection, address, arrived, _LARGEST_PAYLOAD_BYTES)
        except aiomqtt.MqttCodeError:
            raise _Undelivered(f"disconnects it for a message of {_LARGEST_PAYLOAD_BYTES:,} bytes") from None


def most_telling(problems: list[UserError]) -> UserError:
    """Of several servers' problems, return that of one which answered, if any did."""
    return min(problems, key=lambda problem: isinstance(problem, BrokerUnreachable))


def explain(error: aiomqtt.MqttError, endpoint: Endpoint, login: str) -> UserError:
    cause = error.__context__
    if isinstance(error, _Undelivered):
        own = f"{login}/+"
        return MessagesDropped(
            f"The broker at {endpoint} admits the login {login}, but {error}.",
            hint=f"Its rules must let that login read {inbox(own)} and write {topic(ANYONE, own)}, "
            f"and must allow messages of {_LARGEST_PAYLOAD_BYTES:,} bytes.",
        )
    if isinstance(error, MqttConnectError) and error.rc != _SERVER_UNAVAILABLE:
        return LoginRefused(
            f"The broker at {endpoint} refuses the login {login}: it was revoked, or its secret is wrong.",
            hint="Ask the pool's administrator for a new invitation, and give it to `roost join`.",
        )
    if isinstance(cause, ssl.SSLCertVerificationError):
        return UserError(
            f"The broker at {endpoint} cannot prove that it is this pool's: {cause.verify_message}",
            outcome="The login was not sent.",
            hint=certificate_advice(cause),
        )
    return BrokerUnreachable(
        f"Cannot reach the pool's broker at {endpoint}: {getattr(cause, 'strerror', None) or error}.",
        hint="Check that the pool is up, and that no firewall closes that port.",
    )


def certificate_advice(error: ssl.SSLCertVerificationError) -> str:
    if error.verify_code == CERTIFICATE_EXPIRED:
        return RENEW_ADVICE
    return "If the pool was made anew or renamed, ask its administrator for a new invitation."


def verifier(config: Config) -> ssl.SSLContext:
    """Return a TLS context that checks both the certificate's authority and its name."""
    authority = config[pool.BROKER_CA_FILE]
    try:
        return ssl.create_default_context(cafile=authority or None)
    except OSError as error:
        where = config.where(pool.BROKER_CA_FILE.name)
        raise UserError(f"{where}: cannot read a certificate from {authority}: {error.strerror}.") from None
