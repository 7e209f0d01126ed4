"""One Chirp client's requests. Its open files are kept here, so that the schedd need keep nothing."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

from roost.jobs import attributes as attr
from roost.jobs import chirp
from roost.jobs.chirp import CHUNK_BYTES, ChirpError, Code, integer

if TYPE_CHECKING:
    from .chirp_server import RunChirp

PROTOCOL_VERSION = 2
MAX_OPEN_FILES = 256
MAX_READ_BYTES = 16 << 20
"""A longer read gives only this much, as a system call may."""
_BY_DESCRIPTOR = {"fsync": "fsync"} | {
    f"f{command}": command for command in ("stat", "statfs", "chown", "chmod", "truncate")
}
_WRITES = ("write", "pwrite", "swrite")
_LARGE_ANSWERS = ("read", "pread", "sread", "getdir", "getlongdir", "get_job_attr", "get_job_attr_delayed")

Answer = tuple[int, bytes]


@dataclass(slots=True)
class _OpenFile:
    path: bytes
    letters: bytes
    offset: int = 0


async def read_words(reader: asyncio.StreamReader) -> list[bytes]:
    """Read a request's line. Raises EOFError and LimitOverrunError, which end the connection."""
    line = await reader.readuntil(b"\n")
    while (len(line) - 1 - len(line[:-1].rstrip(b"\\"))) % 2:  # The newline is escaped.
        if len(line) > chirp.MAX_LINE_BYTES:
            raise EOFError
        line += await reader.readuntil(b"\n")
    return chirp.split_words(line)


class Connection:
    def __init__(self, run: "RunChirp", reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._run = run
        self._reader = reader
        self._writer = writer
        self._files: dict[int, _OpenFile] = {}
        self._unread = 0
        """How much of the request's data has yet to be read."""

    async def serve(self) -> None:
        """Answer requests until the connection ends, which raises EOFError or OSError."""
        while True:
            first, *words = await read_words(self._reader) or [b""]
            command = first.decode(errors="replace")
            async with self._run.large_answers if command in _LARGE_ANSWERS else nullcontext():
                await self._serve_request(command, words)

    async def _serve_request(self, command: str, words: list[bytes]) -> None:
        try:
            result, data = await self._answer(command, words)
        except ChirpError as error:
            result, data = error.code, b""
            while self._unread:
                await self._take(CHUNK_BYTES)
        if result is not None:
            await self._send(b"%d\n%s" % (result, data))

    async def _answer(self, command: str, words: list[bytes]) -> tuple[int | None, bytes]:
        """The result and the data to send. No result: the answer has been sent already."""
        run = self._run
        if command in _WRITES and len(words) > 1:
            self._unread = _count(words[1])
        if command == "version":
            return PROTOCOL_VERSION, b""
        if chirp.right_for(command) not in run.rights:
            raise ChirpError(Code.NOT_AUTHORIZED)
        match command, words:
            case "get_job_attr_delayed", [name]:
                return _sized(run.get_delayed(name.decode(errors="replace")))
            case "set_job_attr_delayed", [name, text]:
                run.set_delayed(name.decode(errors="replace"), text.decode(errors="replace"))
                return 0, b""
            case ("whoami", [_]) | ("whoareyou", [_, _]):
                return _sized(run.job.string(attr.OWNER, 0.0, ""))
            case "open", [path, letters, mode]:
                return await self._open(path, letters, mode)
            case "close", [descriptor]:
                self._file(descriptor)
                del self._files[integer(descriptor)]
                return 0, b""
            case "lseek", [descriptor, offset, whence]:
                return await self._seek(self._file(descriptor), integer(offset), integer(whence)), b""
            case "read" | "pread" | "sread", [descriptor, length, *place]:
                return await self._read(self._file(descriptor, b"r"), _count(length), place)
            case "write" | "pwrite" | "swrite", [descriptor, _, *place]:
                return await self._write(self._file(descriptor, b"w"), place), b""
            case "getfile", [path]:
                await self._send_file(path)
                return None, b""
            case "putfile", [path, mode, length]:
                return await self._receive_file(path, mode, _count(length)), b""
            case _, [descriptor, *rest] if command in _BY_DESCRIPTOR:
                command, words = _BY_DESCRIPTOR[command], [self._file(descriptor).path, *rest]
        answer = await run.ask(command, *words)
        return answer.result, answer.data

    def _file(self, descriptor: bytes, letter: bytes = b"") -> _OpenFile:
        if (file := self._files.get(integer(descriptor))) is None or letter not in file.letters:
            raise ChirpError(Code.BAD_DESCRIPTOR)
        return file

    async def _open(self, path: bytes, letters: bytes, mode: bytes) -> Answer:
        descriptor = next((number for number in range(MAX_OPEN_FILES) if number not in self._files), None)
        if descriptor is None:
            raise ChirpError(Code.TOO_MANY_OPEN)
        status = (await self._run.ask("open", path, letters, mode)).data
        self._files[descriptor] = _OpenFile(path, letters)
        return descriptor, status

    async def _size(self, path: bytes) -> int:
        status = (await self._run.ask("open", path, b"r", b"0")).data
        return integer(status.split()[chirp.STAT_FIELDS.index("size")])

    async def _seek(self, file: _OpenFile, offset: int, whence: int) -> int:
        end = await self._size(file.path) if whence == os.SEEK_END else 0
        base = {os.SEEK_SET: 0, os.SEEK_CUR: file.offset, os.SEEK_END: end}.get(whence)
        if base is None or base + offset < 0:
            raise ChirpError(Code.INVALID_REQUEST)
        file.offset = base + offset
        return file.offset

    async def _read(self, file: _OpenFile, length: int, place: list[bytes]) -> Answer:
        data = bytearray()
        for offset, size in _pieces(file, min(length, MAX_READ_BYTES), place):
            data += (piece := (await self._run.ask("pread", file.path, b"%d" % size, b"%d" % offset)).data)
            if len(piece) < size:
                break
        file.offset += 0 if place else len(data)
        return len(data), bytes(data)

    async def _write(self, file: _OpenFile, place: list[bytes]) -> int:
        length = self._unread
        for offset, size in _pieces(file, length, place):
            where = b"%d" % (-1 if b"a" in file.letters else offset)
            answer = await self._run.ask("pwrite", file.path, where, data=await self._take(size))
            file.offset = file.offset if place else answer.result
        return length

    async def _send_file(self, path: bytes) -> None:
        await self._send(b"%d\n" % (length := await self._size(path)))
        for offset, size in _pieces(_OpenFile(path, b"r"), length, []):
            try:
                piece = (await self._run.ask("pread", path, b"%d" % size, b"%d" % offset)).data
            except ChirpError:
                piece = b""
            if len(piece) < size:  # The length has been promised, so only a reset can tell the client.
                self._writer.transport.abort()
                raise EOFError
            await self._send(piece)

    async def _receive_file(self, path: bytes, mode: bytes, length: int) -> int:
        await self._run.ask("open", path, b"wct", mode)
        await self._send(b"0\n")
        self._unread = length
        await self._write(_OpenFile(path, b"w"), [])
        await self._run.ask("fsync", path)
        return length

    async def _take(self, size: int) -> bytes:
        data = await self._reader.readexactly(min(size, self._unread))
        self._unread -= len(data)
        return data

    async def _send(self, data: bytes) -> None:
        self._writer.write(data)
        await self._writer.drain()


def _pieces(file: _OpenFile, length: int, place: list[bytes]) -> Iterator[tuple[int, int]]:
    """Each piece's offset and size. `place` is empty, an offset, or that and a stride's length and skip."""
    start, *stride = map(_count, place) if place else (file.offset,)
    if len(stride) not in (0, 2) or 0 in stride[:1]:
        raise ChirpError(Code.INVALID_REQUEST)
    width, skip = stride or (length, 0)
    done = 0
    while done < length:
        strides, within = divmod(done, width)
        size = min(CHUNK_BYTES, width - within, length - done)
        yield start + strides * skip + within, size
        done += size


def _count(word: bytes) -> int:
    if (number := integer(word)) < 0:
        raise ChirpError(Code.INVALID_REQUEST)
    return number


def _sized(text: str) -> Answer:
    return len(data := text.encode(errors="replace")), data
