"""The pool's rules and the router, joined to amqtt through its plugin interface."""

import structlog
from amqtt.contexts import Action
from amqtt.mqtt.publish import PublishPacket
from amqtt.plugins.base import BaseAuthPlugin, BaseTopicPlugin
from amqtt.session import ApplicationMessage, Session

from .connection import current_connection

log = structlog.get_logger()


class LoginPlugin(BaseAuthPlugin):
    """Checks a client's login and secret."""

    async def authenticate(self, *, session: Session) -> bool:
        """A will is refused with its login: amqtt checks no will's topic, and a pool uses none."""
        connection, login = current_connection.get(), session.username or ""
        if session.will_flag or not connection.router.access.admits(login, session.password or ""):
            log.warning("refused a login", login=login, has_will=bool(session.will_flag))
            return False
        connection.login = login
        return True


class TopicPlugin(BaseTopicPlugin):
    """Checks amqtt's topics, and passes its subscriptions and messages to the router."""

    async def topic_filtering(
        self, *, session: Session | None = None, topic: str | None = None, action: Action | None = None
    ) -> bool:
        if action not in (Action.PUBLISH, Action.SUBSCRIBE):
            return False  # Only the router delivers.
        connection = current_connection.get()
        access = connection.router.access
        permits = access.may_publish if action == Action.PUBLISH else access.may_subscribe
        return connection.login is not None and topic is not None and permits(connection.login, topic)

    async def on_broker_client_subscribed(self, *, topic: str, **_: object) -> None:
        current_connection.get().subscribe(topic)

    async def on_broker_client_unsubscribed(self, *, topic: str, **_: object) -> None:
        connection = current_connection.get()
        connection.router.unsubscribe(connection, topic)

    async def on_broker_message_broadcast(self, *, message: ApplicationMessage, **_: object) -> None:
        """A message that was sent retained or above QoS 0 goes on as a plain one."""
        packet = PublishPacket.build(message.topic, bytes(message.data), None, False, 0, False)
        current_connection.get().publish(message.topic.encode(), packet.to_bytes())
