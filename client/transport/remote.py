"""A connection to a daemon on another machine, through the broker.

The bus runs on a thread of its own, so that the session's heartbeats go on while the caller is busy or idle.
A session survives a restart of the broker. It ends when the daemon's does, or when the login is refused.
"""

import asyncio
import os
import threading
from collections import deque
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from msgspec import Raw

from roost.base.errors import UserError
from roost.config import Config
from roost.config.broker_url import broker_endpoints
from roost.protocol.addresses import COLLECTOR, MAIN_CHANNEL, Address, Role, address, role_of
from roost.protocol.core import Connected, Dial, Event, Incompatible, Lost, Received, Send
from roost.protocol.messages.common import Message
from roost.protocol.transport import mqtt
from roost.protocol.transport.bus import Bus
from roost.protocol.transport.handshake import ProtocolMismatch
from roost.protocol.transport.sessions import MAX_BACKLOG_BYTES

from .connection import Unreachable, checked_frame, no_answer_error
from .identity import own_login

RELEASE_CHECK_TIMEOUT_S = 3


def connect_through_broker(config: Config, daemon: str, schedd: str, timeout_s: float) -> "RemoteConnection":
    peer = address(Role.SCHEDD, schedd) if daemon == Role.SCHEDD else f"{daemon}/{MAIN_CHANNEL}"
    # The collector answers queries under a daemon's login too, so root on a node needs none of its own.
    roles = (Role.USER, Role.NODE, Role.SCHEDD) if daemon == Role.COLLECTOR else (Role.USER,)
    try:
        return RemoteConnection(config, own_login(config, roles), peer, timeout_s)
    except TimeoutError:
        raise no_answer_error(config, daemon) from None
    except mqtt.BrokerUnreachable as error:
        raise Unreachable(error.problem, hint=error.hint) from None


def check_release(config: Config, login: str) -> None:
    """Raises ProtocolMismatch if the collector answers, and speaks another protocol.

    Other failures are ignored, since a machine may start before its pool does.
    """
    try:
        RemoteConnection(config, login, COLLECTOR, RELEASE_CHECK_TIMEOUT_S).close()
    except ProtocolMismatch:
        raise
    except (OSError, UserError):
        pass


def check_delivery(config: Config, logins: Iterable[str]) -> None:
    """Raises MessagesDropped. Other failures are ignored, since a machine may start before its broker."""

    async def check_all() -> list[BaseException | None]:
        checks = (mqtt.check_login(config, login) for login in logins)
        return await asyncio.gather(*checks, return_exceptions=True)

    with ThreadPoolExecutor(1) as thread:  # The caller may be running an event loop of its own.
        for problem in thread.submit(asyncio.run, check_all()).result():
            if isinstance(problem, mqtt.MessagesDropped):
                raise problem


class RemoteConnection:
    """A `Connection` through the broker."""

    def __init__(self, config: Config, user: str, daemon: Address, timeout_s: float) -> None:
        """Raises UserError if the broker is out of reach, and TimeoutError if the daemon is."""
        self._config = config
        self._address = f"{user}/{os.urandom(8).hex()}"
        self._daemon = daemon
        self._changed = threading.Condition()
        self._connected = False
        self._outages: list[UserError] = []
        self._close_reason: Exception | None = None
        self._bodies: deque[bytearray] = deque()
        self._unread_bytes = 0
        # Not uvloop, which crashes the process if it wakes while the interpreter exits.
        self._loop = asyncio.SelectorEventLoop()
        self._closing = asyncio.Event()
        self._thread = threading.Thread(target=self._run, name="roost-bus", daemon=True)
        self._thread.start()
        try:
            with self._changed:
                self._changed.wait_for(lambda: self._connected or self._close_reason, timeout_s)
                if not self._connected:
                    raise self._close_reason or TimeoutError
        except BaseException:
            self.close()
            raise

    def send(self, message: Message) -> None:
        checked_frame(message)
        with self._changed:
            if self._close_reason:
                raise self._close_reason
            self._loop.call_soon_threadsafe(self._bus.perform, Send(self._daemon, message))

    def receive(self, timeout_s: float | None) -> bytearray:
        with self._changed:
            self._changed.wait_for(lambda: self._bodies or self._close_reason, timeout_s)
            if not self._bodies:
                raise self._close_reason or TimeoutError
            self._unread_bytes -= len(self._bodies[0])
            return self._bodies.popleft()

    def interrupt(self) -> None:
        self._end(ConnectionResetError())

    def close(self) -> None:
        self.interrupt()
        self._thread.join()

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            try:
                runner.run(self._serve())
            except* Exception as errors:
                self._end(errors.exceptions[0])

    async def _serve(self) -> None:
        accepts = {role_of(self._daemon): Raw}
        self._bus = Bus(self._config, self._address, accepts, self._deliver, self._on_outage)
        self._bus.perform(Dial(self._daemon))
        async with asyncio.TaskGroup() as tasks:
            running = tasks.create_task(self._bus.run())
            await self._closing.wait()
            await self._bus.close()
            running.cancel()

    def _deliver(self, events: list[Event]) -> None:
        with self._changed:
            for event in events:
                match event:
                    case _ if self._close_reason or getattr(event, "peer", None) != self._daemon:
                        pass
                    case Connected():
                        self._connected = True
                    case Incompatible(peer, release):
                        self._end(ProtocolMismatch(f"the {role_of(peer)}", release))
                    case Received(message=Raw() as body) if self._unread_bytes < MAX_BACKLOG_BYTES:
                        self._bodies.append(bytearray(body))
                        self._unread_bytes += len(body)
                    case Received() | Lost() if self._connected:
                        self._end(ConnectionResetError())
            self._changed.notify()

    def _on_outage(self, problem: UserError) -> None:
        """Give up if the login is refused, or if every server has failed before a session began."""
        self._outages.append(problem)
        if isinstance(problem, mqtt.LoginRefused):
            self._end(problem)
        elif not self._connected and len(self._outages) >= len(broker_endpoints(self._config)):
            self._end(mqtt.most_telling(self._outages))

    def _end(self, reason: Exception) -> None:
        with self._changed:
            if self._close_reason is None:
                self._close_reason = reason
                self._loop.call_soon_threadsafe(self._closing.set)
                self._changed.notify()
