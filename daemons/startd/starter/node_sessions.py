"""The startd's end of job sessions: it moves their bytes, as fast as each tool asks for them.

Output stays in the kernel's buffers until the tool asks, so a program that floods is made to wait.
"""

import asyncio
from collections.abc import Callable, Mapping

from roost.protocol.addresses import Address
from roost.protocol.core import Send
from roost.protocol.messages.job_sessions import (
    CloseSession,
    FromSession,
    OpenRunSession,
    SessionEnded,
    SessionInput,
    SessionOutput,
    ToSession,
)

from ...common.shell import Shell
from ...execution.process_trees import ProcessTree, StartError
from ..effects import RunKey
from .run_sessions import RunSessions, SessionRefused
from .session_streams import SessionStreams
from .starter import Starter


class NodeSessions:
    """All job sessions of a node. They change no slot or claim, so the core has no part in them."""

    def __init__(self, shell: Shell, starters: Mapping[RunKey, Starter]) -> None:
        self._shell = shell
        self._starters = starters
        self._sessions: dict[tuple[Address, int], _Session] = {}

    def receive(self, schedd: Address, message: ToSession) -> None:
        session = self._sessions.get((schedd, message.session))
        match message:
            case OpenRunSession() if session is None:
                self._open(schedd, message)
            case SessionInput() if session:
                session.on_input(message)
            case CloseSession() if session:
                self._close(schedd, message.session)

    def on_link_reset(self, peer: Address) -> None:
        for schedd, number in [key for key in self._sessions if key[0] == peer]:
            self._close(schedd, number)

    def _open(self, schedd: Address, request: OpenRunSession) -> None:
        shell, number = self._shell, request.session

        def send(message: FromSession) -> None:
            if isinstance(message, SessionEnded):
                message.ends_job = self._close(schedd, number)
            shell.send(Send(schedd, message))

        try:
            starter = self._starters.get(RunKey(schedd, request.run))
            if starter is None or not starter.takes_sessions:
                raise SessionRefused("The job is not running.", may_retry=True)
            tree, streams = starter.sessions.start(request.program, shell.config, shell.clock.now().pool)
        except SessionRefused as error:
            send(SessionEnded(number, problem=str(error), may_retry=error.may_retry))
        except LookupError:
            send(SessionEnded(number, problem="The job's container has not started.", may_retry=True))
        except (StartError, OSError) as error:
            send(SessionEnded(number, problem=f"Cannot start the session: {error}"))
        else:
            session = self._sessions[schedd, number] = _Session(number, starter.sessions, tree, streams, send)
            shell.spawn(session.run())

    def _close(self, schedd: Address, number: int) -> bool:
        """Returns whether the job ends because of it."""
        session = self._sessions.pop((schedd, number), None)
        return session is not None and session.close()


class _Session:
    """One program's streams, and the node's side of the flow control."""

    def __init__(
        self,
        number: int,
        run: RunSessions,
        tree: ProcessTree,
        streams: SessionStreams,
        send: Callable[[FromSession], None],
    ) -> None:
        self._number = number
        self._run = run
        self._tree = tree
        self._streams = streams
        self._send = send
        self._loop = asyncio.get_running_loop()
        self._unwritten = b""
        self._input_has_ended = self._is_closed = False
        self._may_send_news = False
        self._watched: list[int] = []
        self._ending: SessionEnded | None = None
        """Sent once the output has been."""

    async def run(self) -> None:
        try:
            await self._tree.started()
        except StartError as error:
            self._ending = SessionEnded(self._number, problem=f"Cannot start the session: {error}")
        if not self._is_closed:
            self._report(is_answer=True)
        status = await self._tree.ended()
        if status.by_signal and not self._run.is_job_running:
            self._ending = SessionEnded(self._number, problem="The job has stopped running.")
        self._ending = self._ending or SessionEnded(self._number, status.code + 128 * status.by_signal)
        self._on_news()

    def on_input(self, message: SessionInput) -> None:
        if message.data and (self._unwritten or self._input_has_ended):
            self._send(SessionEnded(self._number, problem="Input came that the node had not asked for."))
            return
        if message.window:
            self._streams.resize(message.window)
        if not self._input_has_ended:
            self._unwritten += message.data
            self._input_has_ended = message.is_last
            self._write()
        self._report(is_answer=True)

    def close(self) -> bool:
        """Kill the session's processes. Returns whether the job ends because of it."""
        self._is_closed = True
        self._stop_watching()
        if self._unwritten:
            self._loop.remove_writer(self._streams.input)
        self._tree.kill()
        self._streams.close()
        return self._run.on_closed()

    def _write(self) -> None:
        self._loop.remove_writer(self._streams.input)
        self._unwritten = self._streams.write(self._unwritten)
        if self._unwritten:
            self._loop.add_writer(self._streams.input, self._on_writable)
        elif self._input_has_ended:
            self._streams.end_input()

    def _on_writable(self) -> None:
        self._write()
        if not self._unwritten:
            self._on_news()

    def _on_news(self) -> None:
        if self._may_send_news:
            self._report(is_answer=False)

    def _report(self, is_answer: bool) -> None:
        self._stop_watching()
        stdout, stderr = self._streams.read("stdout"), self._streams.read("stderr")
        if self._ending and not (stdout or stderr):
            self._send(self._ending)
            return
        wants_input = not (self._unwritten or self._input_has_ended)
        self._send(SessionOutput(self._number, is_answer, wants_input, stdout, stderr))
        if is_answer and not (stdout or stderr):
            self._may_send_news, self._watched = True, list(self._streams.outputs.values())
            for descriptor in self._watched:
                self._loop.add_reader(descriptor, self._on_news)

    def _stop_watching(self) -> None:
        self._may_send_news = False
        while self._watched:
            self._loop.remove_reader(self._watched.pop())
