"""The master's control socket, for its own machine and user: one line of JSON each way.

Commands do not go through the broker, since one may stop or restart the broker.
"""

import json
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from roost.base.errors import UserError
from roost.base.version import PROTOCOL, VERSION
from roost.config import pool_paths
from roost.protocol.transport.handshake import UNNUMBERED, ProtocolMismatch, Release

MAX_COMMAND_BYTES = 1 << 20
COMMAND_TIMEOUT_S = 1
ANSWER_TIMEOUT_S = 120

Verb = Literal["report", "reconfigure", "restart", "start", "stop", "kill", "upgrade"]
"""`upgrade` takes, in place of daemons' titles, the Python that is to run the master from now on."""


class DaemonStatus(NamedTuple):
    """One daemon as its master sees it. `pid` is 0 while it is not running."""

    name: str
    host: str
    pid: int
    wanted: bool
    failures: int


class MasterStatus(NamedTuple):
    daemons: list[DaemonStatus]
    warnings: list[str]


class NotRunning(UserError):
    def __init__(self, pool_dir: str) -> None:
        super().__init__(
            f"No Roost pool is running in {pool_dir}.", hint=f"Start it with `roost up --dir {pool_dir}`."
        )


class NotPoolOwner(UserError):
    def __init__(self, pool_dir: str) -> None:
        super().__init__(f"The pool in {pool_dir} belongs to another user.")


def send_command(pool_dir: str, verb: Verb, titles: list[str] | None = None) -> MasterStatus:
    """Have the master do something to the daemons with these titles, or to all. It does not wait for them."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(ANSWER_TIMEOUT_S)
        try:
            with pool_paths.socket_address(_path(pool_dir)) as address:
                connection.connect(address)
            connection.sendall(_encode([verb, titles]))
            with connection.makefile("rb") as answers:
                answer = answers.readline()
        except PermissionError:
            raise NotPoolOwner(pool_dir) from None
        except (FileNotFoundError, ConnectionError):
            answer = b""
    if not answer:
        pool_paths.check_pool_is_local(pool_dir)
        raise NotRunning(pool_dir)
    return decode_answer(answer)


def listen(pool_dir: str) -> socket.socket:
    path = _path(pool_dir)
    with suppress(FileNotFoundError):
        os.unlink(path)
    listener = socket.socket(socket.AF_UNIX)
    with pool_paths.socket_address(path) as address:
        listener.bind(address)
    os.chmod(path, 0o600)
    listener.listen()
    return listener


def serve_command(listener: socket.socket, execute: Callable[[Verb, list[str] | None], MasterStatus]) -> None:
    """Serve one caller. One that stalls or sends a malformed command is dropped."""
    connection, _ = listener.accept()
    connection.settimeout(COMMAND_TIMEOUT_S)
    with connection:
        try:
            with connection.makefile("rb") as commands:
                verb, titles = json.loads(commands.readline(MAX_COMMAND_BYTES))
        except (OSError, ValueError, TypeError):
            return
        answer: MasterStatus | UserError
        try:
            answer = execute(verb, titles)
        except UserError as error:
            answer = error
        with suppress(OSError):
            connection.sendall(encode_answer(answer))


def encode_answer(answer: MasterStatus | UserError) -> bytes:
    fields = {"error": vars(answer)} if isinstance(answer, UserError) else answer._asdict()
    return _encode({**fields, "release": [PROTOCOL, VERSION]})


def decode_answer(line: bytes) -> MasterStatus:
    """Parse the master's answer. Raises the UserError that it met, or ProtocolMismatch."""
    answer = json.loads(line)
    release = Release(*answer["release"]) if "release" in answer else UNNUMBERED
    if release.protocol != PROTOCOL:
        raise ProtocolMismatch("the master", release)
    if error := answer.get("error"):
        raise UserError(error["problem"], **{key: error[key] for key in ("expected", "outcome", "hint")})
    return MasterStatus([DaemonStatus(*fields) for fields in answer["daemons"]], answer["warnings"])


def _encode(value: Any) -> bytes:
    return json.dumps(value).encode() + b"\n"


def _path(pool_dir: str) -> str:
    return os.path.join(pool_paths.master_dir(pool_dir), "control.sock")
