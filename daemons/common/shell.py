"""What every daemon's process does around its core: the loop, the bus, the socket, the clock and signals.

Events that arrive in one iteration of the loop reach the core as one batch, which is what groups commits and
packs messages. An exception anywhere stops the daemon, and the master starts it again from its disk.
"""

import asyncio
import os
import signal
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import structlog
import uvloop

from roost.base.errors import UserError
from roost.config import Config, pool_paths
from roost.config.settings import pool
from roost.config.timezone import use_timezone
from roost.protocol.addresses import COLLECTOR, Address, Role, is_tool, login_of, role_of
from roost.protocol.core import (
    NEVER,
    Action,
    BadMessage,
    ClockChanged,
    Connected,
    Core,
    Dial,
    Event,
    Exit,
    Hangup,
    Incompatible,
    Log,
    Lost,
    Received,
    Reconfigured,
    Send,
    Shutdown,
)
from roost.protocol.messages.common import Refusal
from roost.protocol.messages.matchmaking import ClockIs, ClockSeen
from roost.protocol.transport.bus import Alarm, Bus, steady_time
from roost.protocol.transport.handshake import ProtocolMismatch, Release

from .audited_requests import AuditedRequests
from .command_socket import CommandSocket
from .heap import HeapTrimmer
from .logs import start_logging
from .pool_clock import PoolClock
from .request_limiter import RequestLimiter

CANCEL_RETRY_S = 0.05

_NEEDS_USER_LOGIN = Refusal(
    "This needs a user's login at the pool's broker. A daemon's login may only look at the machines.",
    "Run it on the central machine, or ask the administrator for `roost login add user USER@HOST`.",
)

log = structlog.get_logger()


class Shell:
    """The base class of a daemon's process: it feeds events to the core and carries out its actions.

    A daemon subclasses it, makes its core in `start`, and carries out its own actions in `perform`.
    """

    has_socket: ClassVar[bool] = True

    def __init__(self, load: Callable[[], Config], config: Config, name: str, address: Address) -> None:
        """`name` names the log, the state folder and the socket."""
        self.config = config
        self.address = address
        self.state_dir = pool_paths.state_dir(config, name)
        os.makedirs(self.state_dir, mode=0o700, exist_ok=True)
        self.clock = PoolClock(self.state_dir)
        self.guests: dict[int, tuple[str, str]] = {}
        """The user and host for each uid under which this daemon runs jobs of a user with no account here."""
        self._load = load
        self._name = name
        self._events: list[Event] = []
        self._unanswered: set[Address] = set()
        self._audited = AuditedRequests(Path(self.state_dir, "unanswered"))
        self._refused_users: dict[str, Release] = {}
        self._limiter = RequestLimiter() if config[pool.SHARED_POOL] else None
        self._stepping = False
        self._trimmer = HeapTrimmer()

    def start(self) -> Core:
        """Read the disk and make the core. The loop is running, and `spawn` works."""
        raise NotImplementedError

    def perform(self, action: Action) -> None:
        """Carry out an action of this daemon's own. It is finished, or under way, before the next begins."""
        raise NotImplementedError(action)

    def intercept(self, event: Received) -> bool:
        """Handle a message that needs no core, and return whether it was handled."""
        return False

    def check(self, config: Config) -> None:
        """Raise UserError if the core could not work with these settings."""

    async def finish(self) -> None:
        """Clean up after `Exit`."""

    def run(self) -> None:
        start_logging(self.config, self._name)
        use_timezone(self.config)
        try:
            uvloop.run(self._serve())
        except* UserError as errors:
            log.error("cannot run", problem=str(errors.exceptions[0]))
            raise SystemExit(1) from None
        except* Exception:
            log.exception("stopped by a fault")
            raise SystemExit(1) from None

    def post(self, event: Event) -> None:
        self._events.append(event)
        self._alarm.ring_by(-NEVER)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `work` until it ends or the daemon does."""
        task = self._group.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def send(self, action: Send | Dial | Hangup) -> None:
        if action.peer in self._unanswered:
            self._unanswered.remove(action.peer)
            self._audited.on_answer(
                self.config, action.peer, action.message if isinstance(action, Send) else None
            )
        connection = self._command_socket.connections.get(action.peer)
        if connection is None:
            self._bus.perform(action)
        elif isinstance(action, Send):
            connection.send(action.message)
        else:
            connection.close()

    def set_clock(self, offset_s: float) -> None:
        if offset_s != self.clock.offset_s:
            self.clock.set(offset_s)
            self.post(ClockChanged())

    def on_outage(self, error: UserError) -> None:
        log.warning("the broker is out of reach", problem=error.problem, fix=error.hint)

    async def _serve(self) -> None:
        loop = asyncio.get_running_loop()
        self._ended: asyncio.Future[None] = loop.create_future()
        self._alarm = Alarm(self._step)
        self._request_alarm = Alarm(self._serve_request)
        self._tasks: set[asyncio.Task[None]] = set()
        loop.set_exception_handler(self._on_fault)
        async with asyncio.TaskGroup() as self._group:
            self._core = self.start()
            self._audited.recover(self.config)
            self._open_connections()
            loop.add_signal_handler(signal.SIGTERM, self.post, Shutdown())
            loop.add_signal_handler(signal.SIGHUP, self.reconfigure)
            log.info("started", pid=os.getpid())
            self._step()
            await self._ended
            await self.finish()
            await self._bus.close()
            while self._tasks:  # A library that is just finishing a wait can miss one cancellation.
                for task in self._tasks:
                    task.cancel()
                await asyncio.wait(self._tasks, timeout=CANCEL_RETRY_S)
        log.info("stopped")

    def _open_connections(self) -> None:
        accepts = dict(self._core.accepts)
        if self.address != COLLECTOR:
            accepts[Role.COLLECTOR] = accepts.get(Role.COLLECTOR, ClockIs) | ClockIs
        self._bus = Bus(self.config, self.address, accepts, self._deliver, self.on_outage)
        self._command_socket = CommandSocket(self.config, accepts, self._deliver, self.guests)
        self._write_online_file(False)
        self.spawn(self._bus.run())
        if self.has_socket:
            self.spawn(self._command_socket.serve(pool_paths.socket_path(self.config, self._name)))

    def _deliver(self, events: list[Event]) -> None:
        for event in events:
            if self._limiter and isinstance(event, Connected | Lost):
                self._limiter.drop(event.peer)
            if isinstance(event, BadMessage):
                self._refuse(event.peer, event.problem)
            elif isinstance(event, Incompatible):
                self._log_mismatch(event.peer, event.release)
            elif not (isinstance(event, Received) and self._receive(event)):
                self.post(event)
            if isinstance(event, Connected | Lost) and event.peer == COLLECTOR:
                self._write_online_file(isinstance(event, Connected))
            if isinstance(event, Lost):
                self._step()  # Or the core's messages for the old session could enter the next.
                self._unanswered.discard(event.peer)
                self._audited.on_answer(self.config, event.peer, None)

    def _log_mismatch(self, peer: Address, release: Release) -> None:
        """Log a peer's protocol mismatch, but a user's only once, since each command is a new peer."""
        login = login_of(peer)
        if role_of(peer) == Role.USER:
            if self._refused_users.get(login) == release:
                return
            self._refused_users[login] = release
        mismatch = ProtocolMismatch(login, release, login_of(self.address))
        log.error("refused a peer", peer=login, problem=mismatch.problem, fix=mismatch.hint)

    def _write_online_file(self, online: bool) -> None:
        """Create or remove the file that health checks read. A full disk must not stop the daemon."""
        path = Path(pool_paths.online_path(self.config, self._name))
        with suppress(OSError):
            if online:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch()
            else:
                path.unlink()

    def _receive(self, event: Received) -> bool:
        if isinstance(event.message, ClockIs):
            self.set_clock(event.message.offset_s)
            self._step()
            self.send(Send(event.peer, ClockSeen(event.message.offset_s)))
            return True
        if role_of(event.peer) == Role.USER:
            if event.peer in self._unanswered:
                self._refuse(event.peer, "it came before the answer to the last one")
                return True
            self._unanswered.add(event.peer)
            self._audited.on_request(event.peer, event.message)
            if self._limiter:
                self._limiter.add(event, steady_time())
                self._request_alarm.ring_by(self._limiter.wake_at)
                return True
        return self.intercept(event)

    def _serve_request(self) -> None:
        """Serve a shared pool's next request in a step of its own, and charge its login for the time."""
        assert self._limiter
        if self._events:
            self._step()
        began = steady_time()
        if request := self._limiter.take_next(began):
            if not self.intercept(request):
                self._events.append(request)
                self._step()
            now = steady_time()
            self._limiter.charge(request.peer, now - began, now)
            for caller in self._limiter.take_overdue(request.peer, now):
                problem = f"Your commands ask more of the {self._name} than one login's share of its time."
                self.send(
                    Send(caller, Refusal(problem, "Nothing was done. Run fewer at once, or cheaper ones."))
                )
        self._request_alarm.ring_by(self._limiter.wake_at)

    def _refuse(self, peer: Address, problem: str) -> None:
        if self._limiter and role_of(peer) == Role.USER:
            self._limiter.charge(peer, 0.0, now := steady_time())
            if self._limiter.is_over_rate(peer, now):  # An answer or a log line for each would be a flood.
                self._limiter.drop(peer)
                self.send(Hangup(peer))
                return
        log.warning("refused a message", peer=peer, problem=problem)
        if role_of(peer) == Role.USER and peer not in self._unanswered:
            self.send(Send(peer, Refusal(f"The {self._name} cannot read the request: {problem}.")))
        elif role_of(peer) != Role.USER and is_tool(peer):
            self.send(Send(peer, _NEEDS_USER_LOGIN))

    def _step(self) -> None:
        if self._stepping or self._ended.done():
            return
        self._stepping = True
        events, self._events = self._events, []
        now = self.clock.now()
        for action in self._core.step(events, now):
            if isinstance(action, Send | Dial | Hangup):
                self.send(action)
            elif isinstance(action, Log):
                log.info(action.text, **action.details)
            elif isinstance(action, Exit):
                self._ended.set_result(None)
                return
            else:
                self.perform(action)
        self._stepping = False
        self._trimmer.note_work(now.steady)
        self._alarm.ring_by(self._core.wake_at)

    def reconfigure(self) -> None:
        """Read the settings again, and keep the old ones if the new fail their check."""
        try:
            config = self._load()
            self.check(config)
        except UserError as error:
            log.error("kept the old settings", problem=str(error))
            return
        self.config = config
        use_timezone(config)
        self.post(Reconfigured(config))
        log.info("read the settings again")

    def _on_fault(self, _: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        fault = context.get("exception")
        if "transport" in context and isinstance(fault, OSError):
            log.warning("a connection broke", problem=str(fault))
        elif fault is None or "future" in context:
            log.warning(context["message"], problem=str(fault))
        elif not self._ended.done():
            self._ended.set_exception(fault)
