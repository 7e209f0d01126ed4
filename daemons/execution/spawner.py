"""The spawner: a small process that forks in the daemon's place, for jobs that are confined.

Only a forked child can change its account, cgroup and namespaces. Forking the daemon is slow, since it is
large and must then fault in again each page that it writes. With CLONE_PARENT, the spawner's children are the
daemon's own, so nothing else changes. The spawner ends when the daemon closes its socket or dies.
"""

import errno
import gc
import os
import pickle
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress

from .isolation.syscalls import SYS_CLONE, call
from .spawning import Launch, inherited_limits, reset_signals, run_child, spawn

_CLONE_PARENT = 0x8000
_MAX_DESCRIPTORS = 4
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
    data = _REQUEST + pickle.dumps((launch, tag))
    reading, writing = os.pipe()
    with ExitStack() as undo, open(writing, "wb", buffering=0):
        undo.callback(os.close, reading)
        if rest := data[socket.send_fds(connection, [data], [writing, *_open_streams(launch)]) :]:
            connection.sendall(rest)
        if not (
            answer := connection.recv(32)
        ):  # It may have forked, so a second try could run the job twice.
            raise OSError(errno.ESRCH, "the spawner was killed")
        if not (pid := int(answer)):
            return None
        undo.pop_all()
    return pid, reading


def main(descriptor: int) -> None:
    """Answer each request with a pid, or with 0 if the kernel refuses."""
    gc.disable()
    reset_signals()
    with suppress(ConnectionError), socket.socket(fileno=descriptor) as daemon, daemon.makefile("rb") as data:
        daemon.send(_READY)
        while descriptors := socket.recv_fds(daemon, len(_REQUEST), _MAX_DESCRIPTORS)[1]:
            launch, tag = pickle.load(data)
            try:
                answer = _fork(launch, tag, *descriptors)
            except OSError:
                answer = 0
            for each in descriptors:
                os.close(each)
            daemon.send(b"%d" % answer)


def _fork(launch: Launch, tag: int, error_pipe: int, *streams: int) -> int:
    ours: dict[str | int, int] = dict(zip(_open_streams(launch), streams, strict=True))
    launch.stdin, launch.stdout, launch.stderr = (
        ours.get(stream, stream) for stream in (launch.stdin, launch.stdout, launch.stderr)
    )
    with inherited_limits(launch, tag):
        # This process has one thread, so the child needs none of the repairs that `os.fork` makes.
        if (pid := call("syscall", SYS_CLONE, _CLONE_PARENT | signal.SIGCHLD, 0, 0, 0, 0)) == 0:
            run_child(launch, error_pipe)
    return pid
