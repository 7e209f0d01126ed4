"""The subscriptions of the clients that are connected, and delivery to them."""

from collections import defaultdict
from typing import Any, Protocol

from paho.mqtt.matcher import MQTTMatcher

from .access import TopicAccess

MAX_CACHED_ROUTES = 10_000


class Receiver(Protocol):
    def deliver(self, packet: bytes) -> None: ...


class Router:
    """Matches topics to subscribers, and caches the route of each login and topic."""

    def __init__(self, access: TopicAccess) -> None:
        self.access = access
        self._patterns: defaultdict[Receiver, set[str]] = defaultdict(set)
        self._receivers: dict[str, set[Receiver]] = {}
        self._matcher: Any = MQTTMatcher()  # type: ignore[no-untyped-call]
        self._routes: dict[tuple[str, bytes], set[Receiver]] = {}

    def subscribe(self, receiver: Receiver, login: str, pattern: str) -> None:
        if self.access.may_subscribe(login, pattern):
            self._patterns[receiver].add(pattern)
            self._matcher[pattern] = receivers = self._receivers.setdefault(pattern, set())
            receivers.add(receiver)
            self._routes.clear()

    def unsubscribe(self, receiver: Receiver, pattern: str) -> None:
        if pattern in self._patterns.get(receiver, ()):
            self._patterns[receiver].remove(pattern)
            self._receivers[pattern].remove(receiver)
            if not self._receivers[pattern]:
                del self._receivers[pattern], self._matcher[pattern]
            self._routes.clear()

    def forget(self, receiver: Receiver) -> None:
        for pattern in list(self._patterns[receiver]):
            self.unsubscribe(receiver, pattern)
        del self._patterns[receiver]

    def publish(self, login: str, topic: bytes, packet: bytes) -> None:
        """Pass on `packet`, a PUBLISH at QoS 0, if `login` may write to its topic."""
        route = self._routes.get((login, topic))
        if route is None:
            if len(self._routes) >= MAX_CACHED_ROUTES:
                self._routes.clear()
            route = self._routes[login, topic] = self._route(login, topic.decode(errors="replace"))
        for receiver in route:
            receiver.deliver(packet)

    def _route(self, login: str, topic: str) -> set[Receiver]:
        if not self.access.may_publish(login, topic):
            return set()
        return {receiver for receivers in self._matcher.iter_match(topic) for receiver in receivers}
