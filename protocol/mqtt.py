"""Logging in to the broker, and saying why that failed."""

import asyncio
import os
import socket
import ssl

import aiomqtt
from aiomqtt.exceptions import MqttConnectError

from ..config import Config, layout
from ..config.endpoints import broker_endpoint
from ..config.errors import UserError
from ..config.settings import pool

BROKER_TIMEOUT_S = 10
KEEPALIVE_S = 15


class LoginRefused(UserError):
    """The broker answered, and does not know this login with this secret."""


def client(
    config: Config, login: str, queue_type: type[asyncio.Queue[aiomqtt.Message]] | None = None
) -> aiomqtt.Client:
    endpoint = broker_endpoint(config)
    return aiomqtt.Client(
        endpoint.host,
        endpoint.port,
        username=login,
        password=layout.broker_secret(config, login),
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
    return UserError(
        f"Cannot reach the pool's broker at {endpoint}: {getattr(cause, 'strerror', None) or error}.",
        hint="Check that the pool is up, and that no firewall closes that port.",
    )


def _verifier(config: Config) -> ssl.SSLContext:
    """Checks both the certificate's authority and its name."""
    authority = config[pool.BROKER_CA_FILE]
    try:
        return ssl.create_default_context(cafile=authority or None)
    except OSError as error:
        where = config.where(pool.BROKER_CA_FILE.name)
        raise UserError(f"{where}: cannot read a certificate from {authority}: {error.strerror}.") from None
