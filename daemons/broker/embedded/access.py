"""Who may log in to the embedded broker, and which topics a login may use."""

import hmac
import os

from roost.base.errors import UserError
from roost.config import Config, pool_paths
from roost.config.pool_paths import POOL_SECRET
from roost.config.settings import pool
from roost.protocol.addresses import TOPIC_ROOT, in_topic

_RECEIVER_LEVEL, _SENDER_LEVEL, _LEVELS = 1, 3, 5


class TopicAccess:
    """Checks secrets and topics.

    In a shared pool a login reads only its own inbox, and writes only under its own name. So does
    a login of a personal pool that has a secret of its own, as a borrowed node does.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._shared = config[pool.SHARED_POOL]
        self._confined: set[str] = set()

    def admits(self, login: str, password: str) -> bool:
        try:
            secret = pool_paths.broker_secret(self._config, login) if _is_login(login) else ""
        except UserError:
            return False
        if not (secret and hmac.compare_digest(password.encode(), secret.encode())):
            return False
        if not self._shared and os.path.basename(pool_paths.secret_path(self._config, login)) != POOL_SECRET:
            self._confined.add(login)
        return True

    def may_subscribe(self, login: str, pattern: str) -> bool:
        return self._has_login_at(login, pattern, _RECEIVER_LEVEL)

    def may_publish(self, login: str, topic: str) -> bool:
        return "+" not in topic and "#" not in topic and self._has_login_at(login, topic, _SENDER_LEVEL)

    def _has_login_at(self, login: str, topic: str, level: int) -> bool:
        levels = topic.split("/")
        return not (self._shared or login in self._confined) or (
            len(levels) == _LEVELS and (levels[0], levels[level]) == (TOPIC_ROOT, in_topic(login))
        )


def _is_login(name: str) -> bool:
    """Whether a name is safe as both a file name and a topic level, as a login must be."""
    return bool(name) and name.isprintable() and not set(name) & set("/+#")
