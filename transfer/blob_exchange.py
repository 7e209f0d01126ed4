"""Fetching blobs from another daemon, over a broker connection of their own so that heartbeats never wait.

The receiver asks for each chunk, and has only a few unanswered at once, which bounds the memory of both
ends and of the broker. The requests are the only state, so either end or the broker may restart.
A daemon is served only the blobs that were offered to its login.
"""

import asyncio
import errno
from collections import deque
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import asynccontextmanager
from typing import Any, Protocol
from weakref import WeakValueDictionary

from roost.base.errors import UserError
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
BLOBS_PER_BATCH = 200
LINGER_S = 10


class ExchangeHost(Protocol):
    """The daemon in which an exchange runs."""

    config: Config
    address: Address

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]: ...

    def on_outage(self, error: UserError) -> None: ...


class _PeerFetches:
    """The fetches from one peer that are in progress, and their unanswered requests."""

    def __init__(self) -> None:
        self.window = asyncio.Semaphore(CHUNKS_IN_FLIGHT)
        self.pending: dict[tuple[Blob, int], asyncio.Future[bytes | None]] = {}
        self.blob_locks: WeakValueDictionary[Blob, asyncio.Lock] = WeakValueDictionary()
        self.count = 0
        self.hangup: asyncio.TimerHandle | None = None


class BlobExchange:
    """Fetches blobs from daemons of one role, and serves them the blobs that they were offered."""

    def __init__(self, host: ExchangeHost, peers: Role, timeout_s: float | None = None) -> None:
        """With no `timeout_s`, a fetch waits for as long as its peer is unreachable."""
        self.store = BlobStore.of(host.config, login_of(host.address))
        self._host = host
        self._peers = peers
        self._timeout_s = timeout_s
        self._bus: Bus | None = None
        self._fetches: dict[Address, _PeerFetches] = {}
        self._offers: dict[str, set[TransferBlobs]] = {}
        if self.store.was_in_use:  # A peer of the last process may still be waiting for an answer.
            self.listen()

    def offer(self, transfer_blobs: TransferBlobs, peer: Address) -> None:
        """Serve a transfer's blobs to a peer until they are released."""
        if transfer_blobs.blobs:
            self._offers.setdefault(login_of(peer), set()).add(transfer_blobs)
            self.listen()

    def release(self, transfer_blobs: TransferBlobs, peer: Address) -> None:
        self._offers.get(login_of(peer), set()).discard(transfer_blobs)
        if len(transfer_blobs.blobs) <= BLOBS_PER_BATCH:
            transfer_blobs.release()
            if not self.store.is_trim_due():
                return
        # Not one of the host's tasks, since a fetch also ends when the daemon does.
        asyncio.get_running_loop().run_in_executor(None, self._release_and_trim, transfer_blobs)

    @asynccontextmanager
    async def fetched(self, blobs: list[Blob], peer: Address) -> AsyncIterator[TransferBlobs]:
        """Hold blobs, asking a peer for those that the store lacks. Raises FileProblem."""
        transfer_blobs = TransferBlobs(self.store)
        try:
            if blobs and (missing := await _claim_all(transfer_blobs, blobs)):
                await self._fetch_all(transfer_blobs, missing, with_channel(peer, FILES_CHANNEL))
            yield transfer_blobs
        finally:
            self.release(transfer_blobs, peer)

    def _release_and_trim(self, transfer_blobs: TransferBlobs) -> None:
        transfer_blobs.release()
        self.store.trim()

    async def _fetch_all(self, transfer_blobs: TransferBlobs, blobs: list[Blob], peer: Address) -> None:
        fetches = self._dial(peer)
        queue = iter(blobs)
        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in blobs[:BLOBS_IN_FLIGHT]:
                    tasks.create_task(self._fetch_each(transfer_blobs, queue, peer))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            fetches.count -= 1
            if not fetches.count:
                fetches.hangup = asyncio.get_running_loop().call_later(LINGER_S, self._hang_up, peer)

    async def _fetch_each(self, transfer_blobs: TransferBlobs, queue: Iterator[Blob], peer: Address) -> None:
        for blob in queue:
            async with self._fetches[peer].blob_locks.setdefault(blob, asyncio.Lock()):
                with FileOperation("writing to", "the file store"):
                    if not transfer_blobs.claim(blob):
                        await self._download(transfer_blobs, blob, peer)

    async def _download(self, transfer_blobs: TransferBlobs, blob: Blob, peer: Address) -> None:
        in_flight: deque[asyncio.Task[bytes | None]] = deque()
        with self.store.begin() as incoming:
            try:
                while incoming.size < blob.size:
                    requested = incoming.size + len(in_flight) * CHUNK_BYTES
                    for offset in range(requested, blob.size, CHUNK_BYTES)[
                        : CHUNKS_IN_FLIGHT - len(in_flight)
                    ]:
                        in_flight.append(asyncio.create_task(self._request(peer, blob, offset)))
                    data = await in_flight.popleft()
                    if data is None or len(data) != min(CHUNK_BYTES, blob.size - incoming.size):
                        raise FileProblem(Problem("the sender no longer has the files", errno.ENOENT, "gone"))
                    incoming.write(data)
            finally:
                for task in in_flight:
                    task.cancel()
            if incoming.blob != blob:
                raise FileProblem(Problem("a file's content does not match its checksum", errno.EBADMSG))
            transfer_blobs.admit(incoming)

    async def _request(self, peer: Address, blob: Blob, offset: int) -> bytes | None:
        fetches = self._fetches[peer]
        async with fetches.window:
            answer: asyncio.Future[bytes | None] = asyncio.get_running_loop().create_future()
            fetches.pending[blob, offset] = answer
            self.listen().perform(Send(peer, WantChunk(blob, offset)))
            try:
                async with asyncio.timeout(self._timeout_s):
                    return await answer
            except TimeoutError:
                return None
            finally:
                if fetches.pending.get((blob, offset)) is answer:
                    del fetches.pending[blob, offset]

    def _dial(self, peer: Address) -> _PeerFetches:
        if (fetches := self._fetches.get(peer)) is None:
            fetches = self._fetches[peer] = _PeerFetches()
            self.listen().perform(Dial(peer))
        elif fetches.hangup:
            fetches.hangup.cancel()
        fetches.count += 1
        return fetches

    def _hang_up(self, peer: Address) -> None:
        del self._fetches[peer]
        self.listen().perform(Hangup(peer))

    def listen(self) -> Bus:
        """Connect to the broker, on first use."""
        if self._bus is None:
            host, accepts = self._host, {self._peers.value: BetweenDaemons}
            address, window_bytes = with_channel(host.address, FILES_CHANNEL), CHUNKS_IN_FLIGHT * CHUNK_BYTES
            self._bus = Bus(host.config, address, accepts, self._deliver, host.on_outage, window_bytes)
            host.spawn(self._bus.run())
        return self._bus

    def _deliver(self, events: list[Event]) -> None:
        for event in events:
            match event:
                case Connected(peer) if peer in self._fetches:
                    for blob, offset in self._fetches[peer].pending:
                        self.listen().perform(Send(peer, WantChunk(blob, offset)))
                case Received(peer, WantChunk(blob, offset)):
                    self.listen().perform(Send(peer, self._serve(peer, blob, offset)))
                case Received(peer, Chunk(blob, offset, data)):
                    self._answer(peer, blob, offset, data)
                case Received(peer, NoBlob(blob, offset)):
                    self._answer(peer, blob, offset, None)

    def _serve(self, peer: Address, blob: Blob, offset: int) -> Chunk | NoBlob:
        for transfer_blobs in self._offers.get(login_of(peer), ()):
            if blob in transfer_blobs.blobs and 0 <= offset < blob.size:
                try:
                    return Chunk(blob, offset, transfer_blobs.read(blob, offset, CHUNK_BYTES))
                except OSError:
                    break
        return NoBlob(blob, offset)

    def _answer(self, peer: Address, blob: Blob, offset: int, data: bytes | None) -> None:
        fetches = self._fetches.get(peer)
        if fetches and (answer := fetches.pending.pop((blob, offset), None)) and not answer.done():
            answer.set_result(data)


async def _claim_all(transfer_blobs: TransferBlobs, blobs: list[Blob]) -> list[Blob]:
    """Hold the blobs that the store has, and return the others."""
    missing = []
    with FileOperation("using", "the file store"):
        for start in range(0, len(blobs), BLOBS_PER_BATCH):
            missing += [
                blob for blob in blobs[start : start + BLOBS_PER_BATCH] if not transfer_blobs.claim(blob)
            ]
            await asyncio.sleep(0)
    return missing
