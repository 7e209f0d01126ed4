"""The spawner: a small process that forks in the daemon's place, for jobs that are confined.

Only a forked child can change its account, cgroup and namespaces. Forking the daemon is slow, since it is
large and must then fault in again each page that it writes. With CLONE_PARENT, the spawner's children are the
daemon's own, so nothing else changes. The spawner ends when the daemon closes its socket or dies.
"""

import errno
import gc
import os
import pickle
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from typing import NoReturn

from .isolation.syscalls import SYS_CLONE, fork_sibling
from .spawning import Launch, reset_signals, run_child, set_inherited_limits, spawn

_MAX_DESCRIPTORS = 5
_READY = _REQUEST = b"."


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
    ours, theirs = socket.socketpair()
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
    """The pid and the error pipe, or None if the spawner could not fork. Raises OSError."""
    reading, writing = os.pipe()
    with ExitStack() as undo, ExitStack() as sent:
        undo.callback(os.close, reading)
        sent.callback(os.close, writing)
        sent.callback(os.close, request := os.memfd_create("launch"))
        data = pickle.dumps((launch, tag, os.getpid()))
        if os.write(request, data) < len(data):
            return None
        socket.send_fds(connection, [_REQUEST], [request, writing, *_open_streams(launch)])
        # The spawner may have forked before it died, so a second try could run the job twice.
        if not (answer := connection.recv(32)):
            raise OSError(errno.ESRCH, "the spawner was killed")
        if (pid := int(answer)) < 0:
            return None
        undo.pop_all()
    return pid, reading


def main(descriptor: int) -> None:
    """Answer each request with a pid, or with -1 if the kernel refuses.

    The daemon waits for the answer, so a request is read only after the fork, by the child.
    """
    gc.disable()
    reset_signals()
    with suppress(ConnectionError), socket.socket(fileno=descriptor) as daemon:
        daemon.send(_READY)
        while descriptors := socket.recv_fds(daemon, len(_REQUEST), _MAX_DESCRIPTORS)[1]:
            if (pid := fork_sibling()) == 0:
                _run_request(*descriptors)
            daemon.send(b"%d" % pid)
            for each in descriptors:
                os.close(each)


def _run_request(request: int, error_pipe: int, *streams: int) -> NoReturn:
    try:
        launch, tag, daemon_pid = pickle.loads(os.pread(request, os.lseek(request, 0, os.SEEK_END), 0))
        ours: dict[str | int, int] = dict(zip(_open_streams(launch), streams, strict=True))
        launch.stdin, launch.stdout, launch.stderr = (
            ours.get(stream, stream) for stream in (launch.stdin, launch.stdout, launch.stderr)
        )
        set_inherited_limits(launch, tag)
        # If the daemon has died, whoever killed its jobs may have looked before this process had its tag.
        if os.getppid() == daemon_pid:
            run_child(launch, error_pipe)
    finally:
        os._exit(127)
