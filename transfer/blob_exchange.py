"""Fetching blobs from another daemon, over a broker connection of their own so that heartbeats never wait.

The receiver asks for each chunk, and has only a few unanswered at once, which bounds the memory of both
ends and of the broker. Asking is all the state there is, so either end or the broker may restart.
A daemon is served only the blobs of holdings that were offered to its login.
"""

import asyncio
import errno
from collections import deque
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import asynccontextmanager
from typing import Any, Protocol
from weakref import WeakValueDictionary

from roost.config import Config
from roost.protocol.addresses import FILES_CHANNEL, Address, Role, login_of, with_channel
from roost.protocol.core import Connected, Dial, Event, Hangup, Received, Send
from roost.protocol.messages.blobs import CHUNK_BYTES, BetweenDaemons, Chunk, NoBlob, WantChunk
from roost.protocol.messages.common import Blob
from roost.protocol.transport.bus import Bus

from .blob_store import BlobStore, TransferBlobs
from .errors import FileOperation, FileProblem, Problem

CHUNKS_IN_FLIGHT = 16
BLOBS_IN_FLIGHT = 16
BLOBS_PER_TURN = 200
LINGER_S = 10


class ExchangeHost(Protocol):
    """The daemon in which an exchange runs."""

    config: Config
    address: Address

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]: ...

    def on_outage(self, error: Exception) -> None: ...


class _Line:
    """What is being asked of one peer."""

    def __init__(self) -> None:
        self.window = asyncio.Semaphore(CHUNKS_IN_FLIGHT)
        self.asked: dict[tuple[Blob, int], asyncio.Future[bytes | None]] = {}
        self.turns: WeakValueDictionary[Blob, asyncio.Lock] = WeakValueDictionary()
        self.fetches = 0
        self.hangup: asyncio.TimerHandle | None = None


class BlobExchange:
    def __init__(self, host: ExchangeHost, peers: Role, patience_s: float | None = None) -> None:
        """With no `patience_s`, a fetch waits for as long as its peer is away."""
        self.store = BlobStore.of(host.config, login_of(host.address))
        self._host = host
        self._peers = peers
        self._patience_s = patience_s
        self._bus: Bus | None = None
        self._lines: dict[Address, _Line] = {}
        self._offers: dict[str, set[TransferBlobs]] = {}
        if self.store.was_in_use:  # Someone may still be asking, and is owed an answer.
            self.listen()

    def offer(self, holding: TransferBlobs, peer: Address) -> None:
        """Serve a holding's blobs to a peer until it is released."""
        if holding.blobs:
            self._offers.setdefault(login_of(peer), set()).add(holding)
            self.listen()

    def release(self, holding: TransferBlobs, peer: Address) -> None:
        self._offers.get(login_of(peer), set()).discard(holding)
        if len(holding.blobs) <= BLOBS_PER_TURN:
            holding.release()
            if not self.store.take_turn_to_trim():
                return
        # Not one of the host's tasks, since a fetch also ends when the daemon does.
        asyncio.get_running_loop().run_in_executor(None, self._release_and_trim, holding)

    @asynccontextmanager
    async def fetched(self, blobs: list[Blob], peer: Address) -> AsyncIterator[TransferBlobs]:
        """Hold blobs, asking a peer for those that the store lacks. Raises FileProblem."""
        holding = TransferBlobs(self.store)
        try:
            if blobs and (missing := await _claim_all(holding, blobs)):
                await self._fetch_all(holding, missing, with_channel(peer, FILES_CHANNEL))
            yield holding
        finally:
            self.release(holding, peer)

    def _release_and_trim(self, holding: TransferBlobs) -> None:
        holding.release()
        self.store.trim()

    async def _fetch_all(self, holding: TransferBlobs, blobs: list[Blob], peer: Address) -> None:
        line = self._dial(peer)
        queue = iter(blobs)
        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in blobs[:BLOBS_IN_FLIGHT]:
                    tasks.create_task(self._fetch_each(holding, queue, peer))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            line.fetches -= 1
            if not line.fetches:
                line.hangup = asyncio.get_running_loop().call_later(LINGER_S, self._hang_up, peer)

    async def _fetch_each(self, holding: TransferBlobs, queue: Iterator[Blob], peer: Address) -> None:
        for blob in queue:
            async with self._lines[peer].turns.setdefault(blob, asyncio.Lock()):
                with FileOperation("writing to", "the file store"):
                    if not holding.claim(blob):
                        await self._download(holding, blob, peer)

    async def _download(self, holding: TransferBlobs, blob: Blob, peer: Address) -> None:
        coming: deque[asyncio.Task[bytes | None]] = deque()
        with self.store.begin() as incoming:
            try:
                while incoming.size < blob.size:
                    asked = incoming.size + len(coming) * CHUNK_BYTES
                    for offset in range(asked, blob.size, CHUNK_BYTES)[: CHUNKS_IN_FLIGHT - len(coming)]:
                        coming.append(asyncio.create_task(self._ask(peer, blob, offset)))
                    data = await coming.popleft()
                    if data is None or len(data) != min(CHUNK_BYTES, blob.size - incoming.size):
                        raise FileProblem(Problem("the sender no longer has the files", errno.ENOENT, "gone"))
                    incoming.write(data)
            finally:
                for task in coming:
                    task.cancel()
            if incoming.blob != blob:
                raise FileProblem(Problem("a file's content does not match its checksum", errno.EBADMSG))
            holding.admit(incoming)

    async def _ask(self, peer: Address, blob: Blob, offset: int) -> bytes | None:
        line = self._lines[peer]
        async with line.window:
            answer: asyncio.Future[bytes | None] = asyncio.get_running_loop().create_future()
            line.asked[blob, offset] = answer
            self.listen().perform(Send(peer, WantChunk(blob, offset)))
            try:
                async with asyncio.timeout(self._patience_s):
                    return await answer
            except TimeoutError:
                return None
            finally:
                if line.asked.get((blob, offset)) is answer:
                    del line.asked[blob, offset]

    def _dial(self, peer: Address) -> _Line:
        if (line := self._lines.get(peer)) is None:
            line = self._lines[peer] = _Line()
            self.listen().perform(Dial(peer))
        elif line.hangup:
            line.hangup.cancel()
        line.fetches += 1
        return line

    def _hang_up(self, peer: Address) -> None:
        del self._lines[peer]
        self.listen().perform(Hangup(peer))

    def listen(self) -> Bus:
        """Connect, if that has not been needed before."""
        if self._bus is None:
            host, accepts = self._host, {self._peers.value: BetweenDaemons}
            address, window_bytes = with_channel(host.address, FILES_CHANNEL), CHUNKS_IN_FLIGHT * CHUNK_BYTES
            self._bus = Bus(host.config, address, accepts, self._deliver, host.on_outage, window_bytes)
            host.spawn(self._bus.run())
        return self._bus

    def _deliver(self, events: list[Event]) -> None:
        for event in events:
            match event:
                case Connected(peer) if peer in self._lines:
                    for blob, offset in self._lines[peer].asked:
                        self.listen().perform(Send(peer, WantChunk(blob, offset)))
                case Received(peer, WantChunk(blob, offset)):
                    self.listen().perform(Send(peer, self._serve(peer, blob, offset)))
                case Received(peer, Chunk(blob, offset, data)):
                    self._answer(peer, blob, offset, data)
                case Received(peer, NoBlob(blob, offset)):
                    self._answer(peer, blob, offset, None)

    def _serve(self, peer: Address, blob: Blob, offset: int) -> Chunk | NoBlob:
        for holding in self._offers.get(login_of(peer), ()):
            if blob in holding.blobs and 0 <= offset < blob.size:
                try:
                    return Chunk(blob, offset, holding.read(blob, offset, CHUNK_BYTES))
                except OSError:
                    break
        return NoBlob(blob, offset)

    def _answer(self, peer: Address, blob: Blob, offset: int, data: bytes | None) -> None:
        line = self._lines.get(peer)
        if line and (answer := line.asked.pop((blob, offset), None)) and not answer.done():
            answer.set_result(data)


async def _claim_all(holding: TransferBlobs, blobs: list[Blob]) -> list[Blob]:
    """Gives those that the store lacks."""
    missing = []
    with FileOperation("using", "the file store"):
        for start in range(0, len(blobs), BLOBS_PER_TURN):
            missing += [blob for blob in blobs[start : start + BLOBS_PER_TURN] if not holding.claim(blob)]
            await asyncio.sleep(0)
    return missing
