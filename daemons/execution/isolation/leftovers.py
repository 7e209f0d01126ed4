"""What jobs leave under their uid: processes and, where they share the machine's, files and System V IPC."""

import os
import stat
import subprocess
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from roost.transfer.folders import remove_tree, size_kib

from .namespaces import MESSAGE_QUEUES, top_level_names

if TYPE_CHECKING:  # A personal pool never needs it.
    import psutil

SHARED_MEMORY = "/dev/shm"
TEMPORARY_FOLDERS = ("/tmp", "/var/tmp", SHARED_MEMORY)
WORLD_WRITABLE = (*TEMPORARY_FOLDERS, MESSAGE_QUEUES, "/run/lock")
KILL_TIMEOUT_S = 5.0
_IPCRM_OPTIONS = {"shm": "-m", "sem": "-s", "msg": "-q"}


class Leftovers:
    """Of the jobs that run under one uid from now on. Every method but `keep` may block."""

    def __init__(self, uid: int, homes: str) -> None:
        self._uid = uid
        self._folders = {*WORLD_WRITABLE, homes}
        self._kept: set[str] = set()
        self._since = time.clock_gettime(5)  # CLOCK_REALTIME_COARSE, by which files are stamped.

    def keep(self, workdir: str, paths: Collection[str]) -> None:
        """Spare what a job on a shared file system was asked to write."""
        self._folders = self._folders - {workdir}
        for folder in self._folders:
            self._kept.update(f"{folder}/{name}" for name in top_level_names(folder, (workdir, *paths)))

    def size_kib(self) -> int:
        return sum(
            status.st_blocks // 2 + (size_kib(path) if stat.S_ISDIR(status.st_mode) else 0)
            for path, status in self._files()
        )

    def kill_processes(self) -> None:
        """Call it only while the uid has no job. The daemon is a subreaper, so all are its descendants."""
        import psutil

        deadline = time.monotonic() + KILL_TIMEOUT_S
        while time.monotonic() < deadline and (strays := self._strays(psutil.Process().children(True))):
            for process in strays:
                with suppress(psutil.Error, ChildProcessError):
                    process.kill()
                    os.waitpid(process.pid, os.WNOHANG)
            time.sleep(0.002)

    def has_processes(self) -> bool:
        """Whether anything on the machine runs under the uid, such as a service."""
        import psutil

        return bool(self._strays(list(psutil.process_iter())))

    def remove(self) -> None:
        """Raises OSError."""
        for path, status in self._files():
            with suppress(FileNotFoundError):
                (remove_tree if stat.S_ISDIR(status.st_mode) else os.unlink)(path)
        if objects := list(self._ipc_objects()):
            # Root in a container may not remove them, and their maker always may.
            subprocess.run(["ipcrm", *objects], user=self._uid, capture_output=True, check=False)

    def _strays(self, processes: "list[psutil.Process]") -> "list[psutil.Process]":
        """The daemon's file workers have the uid too. They are in its session, which no job can join."""
        import psutil

        found = []
        for process in processes:
            with suppress(psutil.Error, ProcessLookupError):
                if process.uids().real == self._uid and os.getsid(process.pid) != os.getsid(0):
                    found.append(process)
        return found

    def _files(self) -> Iterator[tuple[str, os.stat_result]]:
        for folder in self._folders:
            with suppress(FileNotFoundError), os.scandir(folder) as entries:
                for entry in entries:
                    with suppress(OSError):
                        status = entry.stat(follow_symlinks=False)
                        is_new = status.st_uid == self._uid and status.st_ctime >= self._since
                        if is_new and entry.path not in self._kept:
                            yield entry.path, status

    def _ipc_objects(self) -> Iterator[str]:
        for kind, option in _IPCRM_OPTIONS.items():
            with suppress(FileNotFoundError):
                heading, *rows = map(str.split, Path("/proc/sysvipc", kind).read_text().splitlines())
                for row in rows:
                    if int(row[heading.index("cuid")]) == self._uid:
                        yield from (option, row[1])
