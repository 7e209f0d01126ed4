"""Following user logs as they grow.

inotify wakes a waiter at once. It does not see what other machines write to a network file system, and a user
has only so many watches, so the logs are also read every POLL_S.
"""

import os
import select
import time
from collections.abc import Iterator
from typing import Self

from .event import JobEvent
from .reader import LogReader

POLL_S = 1.0
UNWATCHED_POLL_S = 0.1

_IN_MODIFY, _IN_ATTRIB, _IN_MOVED_TO, _IN_CREATE, _IN_MOVE_SELF = 0x2, 0x4, 0x80, 0x100, 0x800


class _Inotify:
    def __init__(self) -> None:
        import ctypes

        self._libc = ctypes.CDLL(None)
        self.descriptor: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)

    def watch(self, path: str) -> bool:
        """Watch a file, or its folder while there is no such file. Watching twice changes nothing."""
        folder = os.path.dirname(path) or "."
        return self._add(path, _IN_MODIFY | _IN_ATTRIB | _IN_MOVE_SELF) or self._add(
            folder, _IN_CREATE | _IN_MOVED_TO
        )

    def _add(self, path: str, mask: int) -> bool:
        return bool(self._libc.inotify_add_watch(self.descriptor, os.fsencode(path), mask) >= 0)

    def drain(self) -> None:
        while self.descriptor >= 0 and select.select([self.descriptor], [], [], 0)[0]:
            os.read(self.descriptor, 65536)

    def close(self) -> None:
        if self.descriptor >= 0:
            os.close(self.descriptor)


class LogFollower:
    """Reads one or more logs, which need not exist yet, and sleeps until they change.

    A caller with its own loop waits on `fileno()`, for at most `poll_s`, and then calls `read()`.
    """

    def __init__(self, *paths: str | os.PathLike[str], details: bool = True) -> None:
        self.readers = [LogReader(path, details=details) for path in paths]
        self.poll_s = POLL_S
        self._inotify: _Inotify | None = None  # Made on the first wait: a finished log needs none.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        if self._inotify:
            self._inotify.close()
            self._inotify = None

    def fileno(self) -> int:
        """A descriptor that is readable once a log has changed since `read()`; -1 without inotify."""
        if self._inotify is None:
            self._inotify = _Inotify()
            self._rearm()
        return self._inotify.descriptor

    def read(self) -> Iterator[JobEvent]:
        """The events written since the last call, without waiting."""
        self._rearm()
        for reader in self.readers:
            yield from reader.read()

    def wait(self, timeout_s: float | None = None) -> list[JobEvent]:
        """The next events, or none once `timeout_s` has passed."""
        deadline = time.monotonic() + (float("inf") if timeout_s is None else timeout_s)
        while not (events := list(self.read())):
            remaining_s = deadline - time.monotonic()
            if remaining_s <= 0:
                break
            self.sleep(remaining_s)
        return events

    def sleep(self, timeout_s: float = POLL_S) -> None:
        """Return when a log may have changed since it was last read."""
        # The first call only starts watching: what was written before then has woken nobody.
        if self._inotify:
            watched = [self] if self._inotify.descriptor >= 0 else []
            select.select(watched, [], [], min(timeout_s, self.poll_s))
        self.fileno()
        self._rearm()

    def _rearm(self) -> None:
        """Renew the watches before each read, so that no change is lost between a read and a sleep."""
        if self._inotify:
            self._inotify.drain()
            watched = [self._inotify.watch(reader.path) for reader in self.readers]
            self.poll_s = POLL_S if all(watched) else UNWATCHED_POLL_S
