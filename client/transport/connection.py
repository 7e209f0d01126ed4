"""Connections to a daemon: by Unix socket on its machine, with no event loop, or else by the broker."""

import _socket  # `socket` adds only names to this, and takes longer to import than a request does.
import os
import time
from collections import deque
from typing import Protocol

from roost.base.errors import UserError
from roost.base.system import require_linux
from roost.config import Config, pool_paths
from roost.config.settings import pool
from roost.protocol.messages.common import Message
from roost.protocol.transport.framing import HEADER_BYTES, MAX_MESSAGE_BYTES, Frames, frame
from roost.protocol.transport.handshake import (
    THIS_PRODUCT,
    THIS_RELEASE,
    UNNUMBERED,
    ProtocolMismatch,
    hello,
    read_hello,
)

READ_BYTES = 1 << 20


class Connection(Protocol):
    """A connection to one daemon.

    Methods raise ConnectionError once the daemon is gone, and ProtocolMismatch if it is of another release.
    """

    def send(self, message: Message) -> None: ...

    def receive(self, timeout_s: float | None) -> bytearray:
        """The body of the next message. Raises TimeoutError."""

    def interrupt(self) -> None:
        """From any thread, end a `receive` as if the daemon were gone."""

    def close(self) -> None: ...


class Unreachable(UserError):
    """The daemon did not answer. A later request may succeed."""


class NoPool(Unreachable):
    """No pool is running."""


class SocketConnection:
    """A `Connection` by Unix socket. The first frame each way carries the protocol's version."""

    def __init__(self, path: str) -> None:
        self._socket = _socket.socket(_socket.AF_UNIX)
        self._daemon = os.path.basename(path).partition(".")[0]
        self._must_send_hello = self._awaits_hello = True
        self._frames = Frames()
        self._bodies: deque[bytearray] = deque()
        try:
            with pool_paths.socket_address(path) as address:
                self._socket.connect(address)
        except OSError:
            self._socket.close()
            raise

    def send(self, message: Message) -> None:
        self._socket.settimeout(None)
        self._socket.sendall(checked_frame(message, self._must_send_hello))
        self._must_send_hello = False

    def receive(self, timeout_s: float | None) -> bytearray:
        self._socket.settimeout(None if timeout_s is None else max(timeout_s, 1e-6))
        while not self._bodies:
            if not (data := self._socket.recv(READ_BYTES)):
                raise ConnectionResetError
            self._bodies.extend(self._frames.feed(data))
        body = self._bodies.popleft()
        return self._unwrap(body) if self._awaits_hello else body

    def _unwrap(self, body: bytearray) -> bytearray:
        """The message in the daemon's first frame. Raises ProtocolMismatch."""
        peer_hello = read_hello(body)
        if peer_hello is None and THIS_PRODUCT.encode() not in body:
            return body  # The connection itself was refused, before any request was read.
        if peer_hello is None or peer_hello.protocol != THIS_RELEASE.protocol:
            raise ProtocolMismatch(f"the {self._daemon}", peer_hello.release if peer_hello else UNNUMBERED)
        self._awaits_hello = False
        return bytearray(peer_hello.message)

    def interrupt(self) -> None:
        self._socket.shutdown(_socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()


def checked_frame(request: Message, with_hello: bool = False) -> bytearray:
    """Encode a request as a frame. Raises UserError if it cannot be encoded or is too large."""
    try:
        data = frame(hello(request) if with_hello else request)
    except UnicodeEncodeError as error:
        raise UserError(f"{error.object!a} is not UTF-8 text.") from None
    except OverflowError:
        raise UserError("A number in the request does not fit in 64 bits.") from None
    if len(data) - HEADER_BYTES > MAX_MESSAGE_BYTES:
        raise UserError(
            f"The request is {len(data) >> 20} MiB, and the limit is {MAX_MESSAGE_BYTES >> 20} MiB.",
            hint="Split the work into smaller submissions.",
        )
    return data


def connect(config: Config, daemon: str, timeout_s: float, schedd: str | None = None) -> Connection:
    """Reach "schedd", "collector" or "negotiator", waiting for one that is restarting.

    `schedd` names a schedd other than the configuration's own.
    """
    require_linux()
    is_other = daemon == "schedd" and schedd is not None and schedd != config[pool.SCHEDD_NAME]
    if runs_here(config, daemon) and not is_other:
        return _connect_here(config, daemon, timeout_s)
    from .remote import connect_through_broker

    return connect_through_broker(config, daemon, schedd or config[pool.SCHEDD_NAME], timeout_s)


def runs_here(config: Config, daemon: str) -> bool:
    """Whether the daemon runs on this machine. With the embedded broker, every daemon does."""
    return not config[pool.BROKER_URL] or daemon in map(str.lower, config[pool.DAEMON_LIST])


def _connect_here(config: Config, daemon: str, timeout_s: float) -> Connection:
    path, deadline, pause_s = pool_paths.socket_path(config, daemon), time.monotonic() + timeout_s, 0.001
    while True:
        try:
            return SocketConnection(path)
        except PermissionError:
            raise UserError(
                f"The pool in {config[pool.LOCAL_DIR]} belongs to another user.",
                hint="Start your own with `roost up`.",
            ) from None
        except (FileNotFoundError, ConnectionRefusedError):
            if not pool_paths.pool_is_running(config):
                raise _no_pool(config) from None
        if time.monotonic() > deadline:
            raise no_answer_error(config, daemon)
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.3, 0.1)


def no_answer_error(config: Config, daemon: str) -> Unreachable:
    log = pool_paths.log_path(config, daemon) if runs_here(config, daemon) else "its log, on its own machine"
    return Unreachable(
        f"The pool is running, but its {daemon} does not answer.", hint=f"See `roost status` and {log}."
    )


def _no_pool(config: Config) -> NoPool:
    import shutil
    import sys

    folder = config[pool.LOCAL_DIR]
    start = f"roost up --dir {folder}" if "CONDOR_CONFIG" in os.environ else "roost up"
    hint = f"Start it with `{start}`, or select another pool with CONDOR_CONFIG."
    tool = os.path.basename(sys.argv[0])
    found = (shutil.which(tool, path=entry) for entry in os.get_exec_path())
    if tool.startswith("condor_") and (real := next(filter(_is_compiled, filter(None, found)), None)):
        hint += f" This is Roost's {tool}; HTCondor's own is {real}."
    return NoPool(f"No Roost pool is running in {folder}.", hint=hint)


def _is_compiled(path: str) -> bool:
    """Whether `path` is an ELF program, as HTCondor's commands are. Roost's, and shims, are scripts."""
    try:
        with open(path, "rb") as file:
            return file.read(4) == b"\x7fELF"
    except OSError:
        return False
