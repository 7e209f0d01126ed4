"""The Unix socket on which a daemon serves tools of its own machine. SO_PEERCRED identifies the caller."""

import asyncio
import os
import socket
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from typing import cast

from roost.config import Config, pool_paths
from roost.config.settings import pool
from roost.protocol.addresses import Address, account_name, user_address
from roost.protocol.core import Accepts, BadMessage, Connected, Event, Incompatible, Lost, Received
from roost.protocol.messages.common import Message, Refusal
from roost.protocol.transport.framing import Frames, Oversized, frame
from roost.protocol.transport.handshake import (
    THIS_RELEASE,
    UNNUMBERED,
    ProtocolMismatch,
    Release,
    hello,
    read_hello,
)
from roost.protocol.transport.sessions import MAX_BACKLOG_BYTES, MAX_LINKS_PER_LOGIN, MessageDecoder

_CREDENTIALS = struct.Struct("iII")


class CommandSocket:
    """Accepts local tools' connections, and delivers their messages as the bus does."""

    def __init__(
        self,
        config: Config,
        accepts: Accepts,
        deliver: Callable[[list[Event]], None],
        guests: Mapping[int, tuple[str, str]],
    ) -> None:
        self._guests = guests
        self.decoder = MessageDecoder(accepts)
        self.deliver = deliver
        self.connections: dict[Address, _ToolConnection] = {}
        self._shared = config[pool.SHARED_POOL]
        self._host = config[pool.FULL_HOSTNAME]
        self._serials = count(1)

    async def serve(self, path: str) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with suppress(FileNotFoundError):
            os.unlink(path)
        listener = socket.socket(socket.AF_UNIX)
        with pool_paths.socket_address(path) as address:
            listener.bind(address)
        os.chmod(path, 0o666 if self._shared else 0o600)
        loop = asyncio.get_running_loop()
        server = await loop.create_unix_server(lambda: _ToolConnection(self), sock=listener, backlog=1024)
        try:
            await loop.create_future()
        finally:
            server.close()

    def admit(self, connection: "_ToolConnection", uid: int) -> Address | Refusal:
        if not self._shared:
            if uid not in (0, os.getuid()):
                return Refusal("This is a personal pool, and serves its owner alone.")
            uid = os.getuid()
        elif sum(other.uid == uid for other in self.connections.values()) >= MAX_LINKS_PER_LOGIN:
            return Refusal(f"You already have {MAX_LINKS_PER_LOGIN} connections to this daemon.")
        user, host = self._guests.get(uid) or (account_name(uid), self._host)
        peer = user_address(user, host, f"+{next(self._serials)}")  # No topic has a "+".
        self.connections[peer] = connection
        return peer


class _ToolConnection(asyncio.Protocol):
    """One tool's connection: its uid, its protocol handshake and its frames."""

    def __init__(self, command_socket: CommandSocket) -> None:
        self.uid = -1
        self._command_socket = command_socket
        self._frames = Frames()
        self._peer = ""
        self._greeted = False
        self._owes_hello = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        sock = transport.get_extra_info("socket")
        credentials = sock.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        _, self.uid, _ = _CREDENTIALS.unpack(credentials)
        admitted = self._command_socket.admit(self, self.uid)
        if isinstance(admitted, Refusal):
            self.send(admitted)
            self.close()
        else:
            self._peer = admitted
            self._command_socket.deliver([Connected(admitted)])

    def data_received(self, data: bytes) -> None:
        command_socket = self._command_socket
        try:
            command_socket.deliver([self._read(body) for body in self._frames.feed(data)])
        except Oversized as error:
            command_socket.deliver([BadMessage(self._peer, str(error))])
            self.close()

    def _read(self, body: bytearray) -> Event:
        read = self._command_socket.decoder.read
        if self._greeted:
            return read(self._peer, body)
        if greeting := read_hello(body):
            self._owes_hello = True
            self._greeted = greeting.protocol == THIS_RELEASE.protocol
            return read(self._peer, greeting.message) if self._greeted else self._refuse(greeting.release)
        event = read(self._peer, body)
        return self._refuse(UNNUMBERED) if isinstance(event, Received) else event

    def _refuse(self, release: Release) -> Incompatible:
        mismatch = ProtocolMismatch("the pool", THIS_RELEASE, "this one", release)
        self.send(Refusal(mismatch.problem, mismatch.hint))
        return Incompatible(self._peer, release)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._command_socket.connections.pop(self._peer, None):
            self._command_socket.deliver([Lost(self._peer)])

    def send(self, message: Message) -> None:
        if self._transport.get_write_buffer_size() > MAX_BACKLOG_BYTES:
            self._transport.abort()
        elif not self._transport.is_closing():
            self._transport.write(frame(hello(message) if self._owes_hello else message))
            self._owes_hello = False

    def close(self) -> None:
        self._transport.close()
