"""One address's connection to the MQTT broker, kept up for as long as `run` is awaited.

Packets go at QoS 0 in a clean session: the links repeat whatever the broker or a reconnection loses. So a
clustered broker's servers need share no state, and the bus may move from one to the next at any time.
"""

import asyncio
import random
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle

import aiomqtt

from roost.base.errors import UserError
from roost.config import Config
from roost.config.broker_url import Endpoint, broker_endpoints
from roost.config.settings import pool, sharing

from ..addresses import ANYONE, Address, inbox, login_of, plain_topic, sender_of, topic
from ..core import NEVER, Accepts, Dial, Event, Hangup, Send
from . import mqtt
from .sessions import WINDOW_BYTES, Sessions

FIRST_RECONNECT_S = 0.01
MAX_RECONNECT_S = 1.0
CLOSE_TIMEOUT_S = 0.2
SEND_DELAY_S = 0.005
"""The longest that a message which can wait does so."""
PACKETS_KEPT_OFFLINE = 16
HEARTBEATS_BEFORE_PROBE = 2


def steady_time() -> float:
    """Read a clock that never jumps and that counts while the machine sleeps, as a lease needs."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Alarm:
    """Calls back at a steady time. It may call early, which spares a new timer for every postponement."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback
        self._at = NEVER
        self._timer: asyncio.Handle | None = None

    def ring_by(self, at: float) -> None:
        if at >= self._at:
            return
        if self._timer:
            self._timer.cancel()
        loop, wait_s = asyncio.get_running_loop(), at - steady_time()
        self._at = at
        # uvloop rounds a delay to milliseconds, and would spin on one that rounds to nothing.
        self._timer = (
            loop.call_later(wait_s + 0.001, self._ring) if wait_s > 0 else loop.call_soon(self._ring)
        )

    def _ring(self) -> None:
        self._at, self._timer = NEVER, None
        self._callback()


class Bus:
    """Runs one address's `Sessions` over an MQTT connection, and reconnects when that breaks."""

    def __init__(
        self,
        config: Config,
        address: Address,
        accepts: Accepts,
        deliver: Callable[[list[Event]], None],
        on_outage: Callable[[UserError], None],
        window_bytes: int = WINDOW_BYTES,
    ) -> None:
        """`on_outage` is called once for each new way in which one of the broker's servers fails."""
        self._config = config
        self._address = address
        self._deliver = deliver
        self._on_outage = on_outage
        self._sessions = Sessions(accepts, time.time_ns(), config[pool.HEARTBEAT_INTERVAL], window_bytes)
        self._alarm = Alarm(self._pump)
        self._outbox: deque[tuple[Address, bytes]] = deque()
        self._has_outgoing = asyncio.Event()
        self._all_sent = asyncio.Event()
        self._online = self._has_delivered = False
        self._arrived = asyncio.Event()
        self._plain_senders: set[Address] = set()
        """Peers whose topics had dots, and who must be answered in that spelling."""

    def perform(self, action: Send | Dial | Hangup) -> None:
        if isinstance(action, Send):
            self._sessions.send(action.peer, action.message)
        elif isinstance(action, Dial):
            self._sessions.dial(action.peer, steady_time())
        else:
            self._sessions.hang_up(action.peer, steady_time())
        can_wait = isinstance(action, Send) and action.message.can_wait
        self._alarm.ring_by(steady_time() + SEND_DELAY_S if can_wait else -NEVER)

    async def run(self) -> None:
        """Use the servers in turn, in a random order, which spreads a pool's clients over them."""
        servers = broker_endpoints(self._config)
        random.shuffle(servers)
        pause_s, reported = FIRST_RECONNECT_S, set[str]()
        for endpoint in cycle(servers):
            try:
                await self._serve(endpoint)
            except* aiomqtt.MqttError as errors:
                if self._has_delivered:
                    pause_s, reported = FIRST_RECONNECT_S, set[str]()
                error = errors.exceptions[0]
                assert isinstance(error, aiomqtt.MqttError)
                problem = mqtt.explain(error, endpoint, login_of(self._address))
                if problem.problem not in reported:
                    reported.add(problem.problem)
                    self._on_outage(problem)
            self._online = self._has_delivered = False
            self._pump()
            # A large pool's nodes come back over several seconds, as a broker accepts few at once.
            await asyncio.sleep(pause_s + random.uniform(0, self._sessions.asked_s / 2))
            pause_s = min(pause_s * 2, MAX_RECONNECT_S)

    async def close(self) -> None:
        """Send what is queued and close every session, so that no peer has to wait for a time-out."""
        self._flush()
        self._sessions.hang_up_all(steady_time())
        self._flush()
        if self._online and self._has_outgoing.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._all_sent.wait(), CLOSE_TIMEOUT_S)

    async def _serve(self, endpoint: Endpoint) -> None:
        """Use one connection until it fails, with an MqttError."""
        async with self._client(endpoint) as client, asyncio.TaskGroup() as tasks:
            await mqtt.subscribe(client, inbox(self._address))
            if self._config[sharing.MOSQUITTO_LISTEN]:  # Another broker might not take the dots.
                await client.subscribe(plain_topic(self._address, ANYONE))
            self._online = True
            tasks.create_task(self._publish(client))
            tasks.create_task(self._watch(client))
            # Messages bypass this iterator, which is here to raise when the connection breaks.
            await anext(client.messages)

    async def _watch(self, client: aiomqtt.Client) -> None:
        """Test that the server delivers: at first, and whenever heartbeats have stopped coming."""
        self._arrived.clear()
        await mqtt.probe(client, self._address, self._arrived)
        self._has_delivered = True
        while True:
            self._arrived.clear()
            await asyncio.sleep(
                max(HEARTBEATS_BEFORE_PROBE * self._sessions.heartbeat_s, mqtt.PROBE_INTERVAL_S)
            )
            if self._sessions.wake_at < NEVER and not self._arrived.is_set():
                await mqtt.probe(client, self._address, self._arrived)

    def _client(self, endpoint: Endpoint) -> aiomqtt.Client:
        receive = self._receive

        class DirectDelivery(asyncio.Queue[aiomqtt.Message]):
            """Spares each message the task and three turns of the loop that `Client.messages` costs."""

            def put_nowait(self, item: aiomqtt.Message) -> None:
                asyncio.get_running_loop().call_soon(receive, item)

        return mqtt.client(self._config, login_of(self._address), endpoint, DirectDelivery)

    def _receive(self, message: aiomqtt.Message) -> None:
        self._arrived.set()
        sender = sender_of(message.topic.value)
        if sender == self._address:
            return
        if "." in message.topic.value:
            self._plain_senders.add(sender)
        if events := self._sessions.receive(sender, message.payload, steady_time()):
            self._deliver(events)
        self._alarm.ring_by(-NEVER)

    def _pump(self) -> None:
        if events := self._sessions.expire(steady_time()):
            self._deliver(events)
        # While the broker is behind, repeats and acknowledgements wait in their links, where they merge.
        if not (self._online and self._outbox):
            self._flush()
        self._alarm.ring_by(self._sessions.wake_at)

    def _flush(self) -> None:
        if packets := self._sessions.flush(steady_time()):
            self._outbox += packets
            while not self._online and len(self._outbox) > PACKETS_KEPT_OFFLINE:
                self._outbox.popleft()
            self._all_sent.clear()
            self._has_outgoing.set()
        self._alarm.ring_by(self._sessions.wake_at)

    async def _publish(self, client: aiomqtt.Client) -> None:
        while await self._has_outgoing.wait():
            while self._outbox:
                peer, payload = self._outbox.popleft()
                spell = plain_topic if peer in self._plain_senders else topic
                # aiomqtt's own timeout is `wait_for`, which in Python 3.11 can swallow a cancellation.
                # With none it is a plain await, and `_watch` still finds a broker that has stalled.
                await client.publish(spell(peer, self._address), payload, timeout=NEVER)
                if not self._outbox:
                    self._flush()
            self._plain_senders.clear()
            self._has_outgoing.clear()
            self._all_sent.set()
