"""The spawner: a small process that forks in the daemon's place, for jobs that are confined.

Only a forked child can change its account, cgroup and namespaces. Forking the daemon is slow, since it is
large and must then fault in again each page that it writes. With CLONE_PARENT, the spawner's children are the
daemon's own, so nothing else changes. The spawner ends when the daemon closes its socket or dies.
"""

import errno
import gc
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from typing import NoReturn

from msgspec import msgpack

from .isolation.syscalls import SYS_CLONE, call
from .spawning import (
    Launch,
    StartStage,
    report_failure,
    reset_signals,
    run_child,
    set_inherited_limits,
    spawn,
)

_CLONE_PARENT = 0x8000
_CLONE_FLAGS = _CLONE_PARENT | int(signal.SIGCHLD)
_MAX_DESCRIPTORS = 4
_MAX_REQUEST_BYTES = 64 << 10
"""A request is one packet. For a larger one, the daemon forks itself."""
_REQUEST_DECODER = msgpack.Decoder(tuple[int, int, Launch])
"""For the daemon's pid, the job's tag and its launch. Pickle would cost the child a hundred page faults."""
_READY = b"."


class Spawner:
    """The daemon's handle on the spawner, which starts on first need and again if it was killed."""

    def __init__(self) -> None:
        self._child: tuple[subprocess.Popen[bytes], socket.socket] | None = None
        self._is_usable = SYS_CLONE is not None

    def spawn(self, launch: Launch, tag: int) -> tuple[int, int | None]:
        """As `spawning.spawn`, which it uses where the spawner is of no use."""
        connection = self._connection() if launch.is_confined else None
        return (connection and _request(connection, launch, tag)) or spawn(launch, tag)

    def reap(self) -> None:
        """Forget the spawner if it has died."""
        if self._child and self._child[0].poll() is not None:
            self.close()

    def close(self) -> None:
        if self._child:
            (process, connection), self._child = self._child, None
            connection.close()
            process.kill()
            process.wait()

    def _connection(self) -> socket.socket | None:
        self.reap()
        if self._is_usable and not self._child:
            self._child = _start()
            self._is_usable = self._child is not None
        return self._child[1] if self._child else None


def _start() -> tuple[subprocess.Popen[bytes], socket.socket] | None:
    """None if it cannot run, as when Roost was uninstalled under a running daemon."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with suppress(OSError):
        with theirs:
            command = [sys.executable, "-P", "-c", f"from {__name__} import main; main({theirs.fileno()})"]
            process = subprocess.Popen(command, pass_fds=[theirs.fileno()], cwd="/")
        if ours.recv(1) == _READY:
            return process, ours
        process.wait()
    ours.close()
    return None


def _open_streams(launch: Launch) -> list[int]:
    return [stream for stream in (launch.stdin, launch.stdout, launch.stderr) if isinstance(stream, int)]


def _request(connection: socket.socket, launch: Launch, tag: int) -> tuple[int, int] | None:
    """The pid and the error pipe, or None if the daemon must fork for itself. Raises OSError."""
    try:
        data = msgpack.encode((os.getpid(), tag, launch))
    except UnicodeEncodeError:  # A path or a variable is not UTF-8.
        return None
    if len(data) > _MAX_REQUEST_BYTES:
        return None
    reading, writing = os.pipe()
    with ExitStack() as undo, open(writing, "wb", buffering=0):
        undo.callback(os.close, reading)
        socket.send_fds(connection, [data], [writing, *_open_streams(launch)])
        # The spawner may have forked before it died, so a second try could run the job twice.
        if not (answer := connection.recv(32)):
            raise OSError(errno.ESRCH, "the spawner was killed")
        if not (pid := int(answer)):
            return None
        undo.pop_all()
    return pid, reading


def _use_streams(launch: Launch, received: tuple[int, ...]) -> None:
    """Replace the daemon's descriptors in `launch` with this process's copies of them."""
    ours: dict[str | int, int] = dict(zip(_open_streams(launch), received, strict=True))
    launch.stdin, launch.stdout, launch.stderr = (
        ours.get(stream, stream) for stream in (launch.stdin, launch.stdout, launch.stderr)
    )


def main(descriptor: int) -> None:
    """Answer each request with a pid, or with 0 if the kernel refuses.

    After a fork, each page that either process writes is a page fault. So only the child reads the request.
    """
    gc.disable()
    reset_signals()
    with suppress(ConnectionError), socket.socket(fileno=descriptor) as daemon:
        daemon.send(_READY)
        while (request := socket.recv_fds(daemon, _MAX_REQUEST_BYTES, _MAX_DESCRIPTORS))[1]:
            try:
                # This process has one thread, so the child needs none of the repairs that `os.fork` makes.
                if (pid := call("syscall", SYS_CLONE, _CLONE_FLAGS, 0, 0, 0, 0)) == 0:
                    _run_request(request[0], *request[1])
            except OSError:
                pid = 0
            daemon.send(b"%d" % pid)
            for each in request[1]:
                os.close(each)


def _run_request(data: bytes, error_pipe: int, *streams: int) -> NoReturn:
    try:
        daemon_pid, tag, launch = _REQUEST_DECODER.decode(data)
        if streams:
            _use_streams(launch, streams)
        set_inherited_limits(launch, tag)
        # If the daemon has died, its jobs may have been killed before this one had its tag.
        if os.getppid() == daemon_pid:
            run_child(launch, error_pipe)
    except Exception as error:
        report_failure(error_pipe, StartStage.EXECUTE, error, "")
    finally:
        os._exit(127)
