"""A child process that does file work with one account's rights and no others.

It is a fresh program, so it holds none of the daemon's secrets or descriptors, and a path through
/proc/self leads nowhere. It cannot open the store: it passes the daemon the files that it has opened, and
is passed the blobs of its transfer. Tasks are pickled, since the daemon is trusted; reports are not.
"""

import errno
import os
import pickle
import socket
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple, get_type_hints

from msgspec import DecodeError, Raw, msgpack

from roost.protocol.messages.common import Blob, Message
from roost.protocol.transport.framing import HEADER_BYTES, MAX_MESSAGE_BYTES

from .blob_store import TransferBlobs, copy_and_close
from .errors import FileProblem, NeedsWorker, Problem

if TYPE_CHECKING:
    import subprocess

UMASK = 0o022


class Credentials(NamedTuple):
    """The ids that a child process takes on."""

    uid: int
    gid: int
    groups: tuple[int, ...]
    modules: tuple[str, ...] = ()
    """The modules that the work needs. They load first, as the account may be unable to read them."""


class _Put(Message):
    """Asks the daemon to store the file whose descriptor comes with the message."""


class _Add(Message):
    data: bytes


class _Open(Message):
    blob: Blob


class _Finished(Message):
    result: Raw


class _Failed(Message):
    problem: Problem | None
    """None means NeedsWorker."""


_reports = msgpack.Decoder(_Put | _Add | _Open | _Finished | _Failed)


class UserProcess:
    """The daemon's handle on the child, used by one thread.

    The child starts on first need, and again if it was killed or its account has changed.
    """

    def __init__(self, find_credentials: Callable[[], Credentials | None]) -> None:
        self._find_credentials = find_credentials
        self._credentials: Credentials | None = None
        self._child: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def __enter__(self) -> "UserProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_child()

    def do(
        self, work: Callable[..., Any], transfer_blobs: TransferBlobs | None, arguments: tuple[Any, ...]
    ) -> Any:
        credentials = self._find_credentials()  # Each time, since the account may have left a group.
        if self._child and (credentials != self._credentials or self._child[0].poll() is not None):
            self._stop_child()
        self._credentials = credentials
        if credentials is None:
            return work(transfer_blobs, *arguments)
        try:
            self._child = self._child or _start(credentials)
            connection = self._child[1]
            _send(connection, pickle.dumps((work, transfer_blobs is not None, arguments)))
            return msgpack.decode(_serve_blob_requests(connection, transfer_blobs), type=_result_type(work))
        except (OSError, EOFError, DecodeError) as error:
            self._stop_child()
            detail = f"the process that works on the job's files stopped: {error or 'it was killed'}"
            raise FileProblem(Problem(detail, errno.EIO)) from None

    def _stop_child(self) -> None:
        if self._child:
            (process, connection), self._child = self._child, None
            connection.close()
            process.kill()
            process.wait()


def _start(credentials: Credentials) -> "tuple[subprocess.Popen[bytes], socket.socket]":
    import subprocess

    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", "-c", f"from {__name__} import main; main()"]
        process = subprocess.Popen(command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, cwd="/")
    _send(ours, pickle.dumps(credentials))
    return process, ours


def _serve_blob_requests(connection: socket.socket, transfer_blobs: TransferBlobs | None) -> Raw:
    """Answer the child's requests for blobs until it reports its result."""
    while True:
        body, descriptors = _receive(connection)
        try:
            report = _reports.decode(body)
            if isinstance(report, _Finished):
                return report.result
            if isinstance(report, _Failed):
                raise FileProblem(report.problem) if report.problem else NeedsWorker()
            if transfer_blobs is None:
                raise DecodeError("it asked for a store that it was not given")
            answer = _answer(report, transfer_blobs, descriptors)
            _send(connection, pickle.dumps(answer), descriptors[:1] if answer is None else ())
        finally:
            for descriptor in descriptors:
                os.close(descriptor)


def _answer(
    request: _Put | _Add | _Open, transfer_blobs: TransferBlobs, descriptors: list[int]
) -> Blob | OSError | None:
    try:
        if isinstance(request, _Open):
            descriptors.insert(0, transfer_blobs.open(request.blob))
            return None
        return (
            transfer_blobs.add(request.data)
            if isinstance(request, _Add)
            else transfer_blobs.put(descriptors[0])
        )
    except OSError as error:
        return error


@cache
def _result_type(work: Callable[..., Any]) -> Any:
    return get_type_hints(work)["return"]


class _RemoteBlobs:
    """The child's `BlobAccess`, which forwards each call to the daemon."""

    def __init__(self, connection: socket.socket) -> None:
        self._line = connection

    def put(self, source: int) -> Blob:
        return self._request(_Put(), [source])[0]

    def add(self, data: bytes) -> Blob:
        return self._request(_Add(data))[0]

    def read(self, blob: Blob) -> bytes:
        with open(self._request(_Open(blob))[1][0], "rb") as file:
            return file.read()

    def copy(self, blob: Blob, target: int) -> None:
        copy_and_close(self._request(_Open(blob))[1][0], target)

    def _request(self, request: Message, descriptors: Sequence[int] = ()) -> tuple[Blob, list[int]]:
        _send(self._line, msgpack.encode(request), descriptors)
        body, received = _receive(self._line)
        if isinstance(answer := pickle.loads(body), OSError):
            raise answer
        return answer, received


def main() -> None:
    connection = socket.socket(fileno=sys.stdin.fileno())
    credentials = pickle.loads(_receive(connection)[0])
    for name in credentials.modules:
        import_module(name)
    os.umask(UMASK)
    # The daemon's stderr may be its log, which /proc/self/fd/2 must not lead to.
    os.dup2(sys.stdout.fileno(), sys.stderr.fileno())
    os.setgroups(credentials.groups)
    os.setgid(credentials.gid)
    os.setuid(credentials.uid)
    with suppress(EOFError, ConnectionError):
        while True:
            _send(connection, msgpack.encode(_work(connection)))


def _work(connection: socket.socket) -> _Finished | _Failed:
    task = _receive(connection)[0]
    try:
        work, has_blob_access, arguments = pickle.loads(task)
        return _Finished(
            Raw(msgpack.encode(work(_RemoteBlobs(connection) if has_blob_access else None, *arguments)))
        )
    except FileProblem as error:
        return _Failed(error.problem)
    except NeedsWorker:
        return _Failed(None)
    except Exception as error:
        fault = "".join(traceback.format_exception_only(error)).strip()
        return _Failed(Problem(f"a fault in the file worker: {fault!a}", errno.EIO))


def _send(connection: socket.socket, body: bytes, descriptors: Sequence[int] = ()) -> None:
    data = len(body).to_bytes(HEADER_BYTES) + body
    if rest := data[socket.send_fds(connection, [data], descriptors) :]:
        connection.sendall(rest)


def _receive(connection: socket.socket) -> tuple[bytes, list[int]]:
    header, descriptors, _, _ = socket.recv_fds(connection, HEADER_BYTES, 1)
    size = int.from_bytes(header)
    if len(header) < HEADER_BYTES or size > MAX_MESSAGE_BYTES:
        raise EOFError
    body = bytearray()
    while len(body) < size:
        if not (more := connection.recv(size - len(body), socket.MSG_WAITALL)):
            raise EOFError
        body += more
    return bytes(body), descriptors
