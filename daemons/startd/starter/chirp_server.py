"""The node's Chirp server. It listens on loopback, and a secret cookie tells it which run a client is."""

import asyncio
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import count

from roost.classads import ClassAd, ParseError, parse, unparse
from roost.classads.ad import is_name
from roost.config import Config
from roost.config.settings import starter
from roost.jobs import chirp
from roost.jobs.chirp import ChirpError, Code, Rights
from roost.protocol.addresses import Address
from roost.protocol.core import Send
from roost.protocol.messages.claims import ChirpAnswer, ChirpRequest

from ...common.shell import Shell
from ..effects import RunKey
from .chirp_connection import Connection, read_words

HOST = "127.0.0.1"
COOKIE_TIMEOUT_S = 10.0
MAX_UNKNOWN_CLIENTS = 128
MAX_CLIENTS_PER_RUN = 64
MAX_LARGE_ANSWERS = 2
"""For each run. An answer stays in the startd's memory until its client has read it."""
MAX_REQUESTS_PER_S = 100
"""For each run. It keeps one job from taking the schedd's time, or its disk's, from the others."""
_SWITCHES = {
    Rights.FILES: starter.ENABLE_CHIRP_IO,
    Rights.UPDATES: starter.ENABLE_CHIRP_UPDATES,
    Rights.DELAYED: starter.ENABLE_CHIRP_DELAYED,
}


class RunChirp:
    """One run's rights and clients, and the attributes that wait for its next report."""

    def __init__(
        self,
        server: "ChirpServer",
        key: RunKey,
        job: ClassAd,
        rights: Rights,
        config: Config,
        delayed: dict[str, str],
    ) -> None:
        self.job = job
        self.rights = rights
        self.cookie = secrets.token_hex(16).encode()
        self.clients: set[asyncio.Task[None]] = set()
        self.delayed = delayed
        self.large_answers = asyncio.Semaphore(MAX_LARGE_ANSWERS)
        self._turn = asyncio.Lock()
        self._next_request_at = 0.0
        self._server = server
        self._key = key
        self._config = config

    async def ask(self, command: str, *words: bytes, data: bytes = b"") -> ChirpAnswer:
        """Ask the run's schedd, one request at a time. Raises ChirpError."""
        async with self._turn:
            await asyncio.sleep(self._next_request_at - time.monotonic())
            self._next_request_at = time.monotonic() + 1 / MAX_REQUESTS_PER_S
            return await self._server.ask(self._key, command, list(words), data)

    def get_delayed(self, name: str) -> str:
        if (known := self._spelling(name)) in self.delayed:
            return self.delayed[known]
        return "undefined" if (value := self.job.lookup(name.lower())) is None else unparse(value, old=True)

    def set_delayed(self, name: str, text: str) -> None:
        name, config = self._spelling(name), self._config
        if not (is_name(name) and chirp.may_be_delayed(name, config[starter.CHIRP_DELAYED_UPDATE_PREFIX])):
            raise ChirpError(Code.NOT_AUTHORIZED)
        if name not in self.delayed and len(self.delayed) >= config[starter.CHIRP_DELAYED_UPDATE_MAX_ATTRS]:
            raise ChirpError(Code.TOO_BIG)
        try:
            parse(text, old=True)
        except ParseError:
            raise ChirpError(Code.INVALID_REQUEST) from None
        self.delayed[name] = text

    def _spelling(self, name: str) -> str:
        return next((known for known in self.delayed if known.lower() == name.lower()), name)


class ChirpServer:
    """Admits the runs' clients, and carries their requests to the schedds and back."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._listener: asyncio.Task[asyncio.Server] | None = None
        self._port = 0
        self._runs: dict[bytes, RunChirp] = {}
        self._unknown_clients: dict[asyncio.StreamWriter, None] = {}
        self._sessions: set[Address] = set()
        self._session_began = asyncio.Event()
        self._numbers: Iterator[int] = count()
        self._pending: dict[tuple[Address, int], asyncio.Future[ChirpAnswer]] = {}

    async def open(self, key: RunKey, job: ClassAd, now: float, delayed: dict[str, str]) -> RunChirp | None:
        """Admit a run until `close`, unless it has no rights. Its delayed updates go into `delayed`."""
        config, rights = self._shell.config, chirp.wanted_rights(job, now)
        for right, switch in _SWITCHES.items():
            if not (config[starter.ENABLE_CHIRP] and config[switch]):
                rights &= ~right
        if not rights:
            return None
        self._listener = self._listener or asyncio.create_task(
            asyncio.start_server(self._accept, HOST, 0, limit=chirp.MAX_LINE_BYTES)
        )
        self._port = self._port or (await asyncio.shield(self._listener)).sockets[0].getsockname()[1]
        run = RunChirp(self, key, job, rights, config, delayed)
        self._runs[run.cookie] = run
        return run

    def config_text(self, run: RunChirp) -> bytes:
        return b"%s %d %s\n" % (HOST.encode(), self._port, run.cookie)

    def close(self, run: RunChirp) -> None:
        del self._runs[run.cookie]
        for client in run.clients:
            client.cancel()

    def on_session(self, schedd: Address, is_open: bool) -> None:
        """A request that the last session left unanswered may have been carried out, so it is not resent."""
        for peer, number in list(self._pending):
            if peer == schedd:
                self.on_answer(schedd, ChirpAnswer(number, Code.TRY_AGAIN))
        if is_open:
            self._sessions.add(schedd)
            self._session_began.set()
            self._session_began.clear()
        else:
            self._sessions.discard(schedd)

    def on_answer(self, schedd: Address, answer: ChirpAnswer) -> None:
        if (future := self._pending.get((schedd, answer.number))) and not future.done():
            future.set_result(answer)

    async def ask(self, key: RunKey, command: str, words: list[bytes], data: bytes) -> ChirpAnswer:
        """Waits while the schedd is away. Raises ChirpError."""
        while key.schedd not in self._sessions:
            await self._session_began.wait()
        number = next(self._numbers)
        future = self._pending[key.schedd, number] = asyncio.Future[ChirpAnswer]()
        try:
            self._shell.send(Send(key.schedd, ChirpRequest(key.run, number, command, words, data)))
            answer = await future
        finally:
            del self._pending[key.schedd, number]
        if answer.result < 0:
            raise ChirpError(answer.result)
        return answer

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """The oldest client without a cookie makes room, so that idle connections cannot lock jobs out."""
        if len(self._unknown_clients) >= MAX_UNKNOWN_CLIENTS:
            del self._unknown_clients[oldest := next(iter(self._unknown_clients))]
            oldest.close()
        self._unknown_clients[writer] = None
        self._shell.spawn(self._serve(reader, writer))

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(OSError, EOFError, asyncio.LimitOverrunError):
                if (run := await self._identify(reader, writer)) is None:
                    writer.write(b"%d\n" % Code.NOT_AUTHENTICATED)
                elif len(run.clients) >= MAX_CLIENTS_PER_RUN:
                    writer.write(b"%d\n" % Code.TOO_MANY_OPEN)
                else:
                    task = asyncio.current_task()
                    assert task is not None
                    run.clients.add(task)
                    task.add_done_callback(run.clients.discard)
                    writer.write(b"0\n")
                    await Connection(run, reader, writer).serve()
        finally:
            writer.close()

    async def _identify(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> RunChirp | None:
        try:
            async with asyncio.timeout(COOKIE_TIMEOUT_S):
                words = await read_words(reader)
        finally:
            self._unknown_clients.pop(writer, None)
        return self._runs.get(words[1]) if len(words) == 2 and words[0] == b"cookie" else None
