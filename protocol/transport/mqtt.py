"""Logging in to the broker, and saying why that failed."""

import asyncio
import os
import socket
import ssl
import threading
from typing import Any

import aiomqtt
from aiomqtt.exceptions import MqttConnectError

from roost.base.errors import UserError
from roost.config import Config, pool_paths
from roost.config.broker_url import broker_endpoint
from roost.config.settings import pool

BROKER_TIMEOUT_S = 10
KEEPALIVE_S = 15


class LoginRefused(UserError):
    """The broker answered, and does not know this login with this secret."""


class _Client(aiomqtt.Client):
    """An aiomqtt client, with fixes for two races that it has when the broker dies."""

    async def __aenter__(self) -> "_Client":
        self._loop_thread = threading.get_ident()
        return await super().__aenter__()

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        """Write at once, and watch the socket only if it is full.

        aiomqtt always watches it, a turn of the loop later. If it has closed by then, uvloop is left
        watching its number, and the next socket to get that number is never served.
        """
        if threading.get_ident() != self._loop_thread:
            self._loop.call_soon_threadsafe(self._on_socket_register_write, client, userdata, sock)
        elif sock.fileno() >= 0:
            client.loop_write()
            if sock.fileno() >= 0 and client.want_write():
                self._loop.add_writer(sock.fileno(), client.loop_write)

    def _on_disconnect(self, *arguments: Any, **named: Any) -> None:
        """aiomqtt would wait out its timeout for an answer to a login on a connection that is gone."""
        if not self._connected.done():
            self._connected.set_exception(aiomqtt.MqttError("It closed the connection"))
        super()._on_disconnect(*arguments, **named)


class BrokerUnreachable(UserError):
    """The broker did not answer, and may later."""


def client(
    config: Config, login: str, queue_type: type[asyncio.Queue[aiomqtt.Message]] | None = None
) -> aiomqtt.Client:
    endpoint = broker_endpoint(config)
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
        tls_context=_verifier(config) if endpoint.secure else None,
        socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
    )


async def check_login(config: Config, login: str) -> None:
    """Raises UserError unless the broker can be reached, is the right one, and admits the login."""
    try:
        async with client(config, login):
            pass
    except aiomqtt.MqttError as error:
        raise explain(error, config, login) from None


def explain(error: aiomqtt.MqttError, config: Config, login: str) -> UserError:
    endpoint, cause = broker_endpoint(config), error.__context__
    if isinstance(error, MqttConnectError):
        return LoginRefused(
            f"The broker at {endpoint} refuses the login {login}: it was revoked, or its secret is wrong.",
            hint="Ask the pool's administrator for a new invitation, and give it to `roost join`.",
        )
    if isinstance(cause, ssl.SSLCertVerificationError):
        return UserError(
            f"The broker at {endpoint} cannot prove that it is this pool's: {cause.verify_message}",
            outcome="The login was not sent.",
            hint="If the pool was made anew or renamed, ask its administrator for a new invitation.",
        )
    return BrokerUnreachable(
        f"Cannot reach the pool's broker at {endpoint}: {getattr(cause, 'strerror', None) or error}.",
        hint="Check that the pool is up, and that no firewall closes that port.",
    )


def _verifier(config: Config) -> ssl.SSLContext:
    """Return a TLS context that checks both the certificate's authority and its name."""
    authority = config[pool.BROKER_CA_FILE]
    try:
        return ssl.create_default_context(cafile=authority or None)
    except OSError as error:
        where = config.where(pool.BROKER_CA_FILE.name)
        raise UserError(f"{where}: cannot read a certificate from {authority}: {error.strerror}.") from None
