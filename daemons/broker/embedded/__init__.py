"""The embedded broker: amqtt, on a socket that the master bound.

amqtt reads logins and subscriptions, asks the plugins about them, and answers. It takes a dozen tasks to pass
a message on, so delivery is the router's, which applies the pool's rules itself. If amqtt stopped calling
the plugins, nobody would be admitted and nothing would be delivered.

access.py      who may log in, and which topics a login may use
router.py      subscriptions and delivery
connection.py  one client's bytes, divided between the router and amqtt
plugins.py     amqtt's hooks for logins, topics and subscriptions
"""

import asyncio
import socket

import structlog
import uvloop
from amqtt.broker import Broker
from amqtt.contexts import BrokerConfig, ListenerConfig, ListenerType

from roost.config import Config

from ...common.logs import start_logging
from .access import TopicAccess
from .connection import LISTENER, BrokerConnection
from .plugins import LoginPlugin, TopicPlugin
from .router import Router

PLUGINS = (LoginPlugin, TopicPlugin)

log = structlog.get_logger()


async def serve(config: Config, listener: socket.socket) -> None:
    broker = Broker(
        BrokerConfig(
            listeners={LISTENER: ListenerConfig(type=ListenerType.EXTERNAL)},
            plugins={f"{plugin.__module__}.{plugin.__name__}": {} for plugin in PLUGINS},
        )
    )
    await broker.start()
    router, loop = Router(TopicAccess(config)), asyncio.get_running_loop()
    server = await loop.create_server(
        lambda: BrokerConnection(broker, router), sock=listener, backlog=socket.SOMAXCONN
    )
    async with server:
        log.info("started", port=listener.getsockname()[1])
        await loop.create_future()


def main(config: Config, listener: socket.socket) -> None:
    """Serve until killed: the broker holds nothing that needs saving."""
    start_logging(config, "broker")
    uvloop.run(serve(config, listener))
