"""What /proc tells only to a process's owner: how its pages are shared, and which files it has open."""

import ctypes
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

_PROPORTIONAL = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)", re.M)
_TEMPORARY_FOLDERS = ("/tmp/", "/var/tmp/", "/dev/shm/")


def proportional_kib(pid: int) -> int | None:
    """A process's memory without page cache, with shared pages divided up. None if it hides that."""
    try:
        with _as_owner(pid), open(f"/proc/{pid}/smaps_rollup", "rb", buffering=0) as file:
            return sum(map(int, _PROPORTIONAL.findall(file.readall())))
    except PermissionError:
        return None
    except OSError:
        return 0


def deleted_files_kib(pids: Iterable[int], sandbox: str) -> int:
    """The space on the sandbox's disk that these processes hold in deleted files, such as tmpfile(3)'s."""
    sizes = {}
    with suppress(OSError):
        disk, folders = os.stat(sandbox).st_dev, (f"{os.path.realpath(sandbox)}/", *_TEMPORARY_FOLDERS)
        for pid in pids:
            for status in _deleted_files(pid, folders):
                if status.st_dev == disk and status.st_nlink == 0:
                    sizes[status.st_ino] = status.st_blocks // 2
    return sum(sizes.values())


def _deleted_files(pid: int, folders: tuple[str, ...]) -> list[os.stat_result]:
    """Only those in these folders are looked at, since a network file system may never answer."""
    found = []
    with suppress(OSError), _as_owner(pid):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                target = os.readlink(link := f"/proc/{pid}/fd/{name}")
                if target.endswith(" (deleted)") and target.startswith(folders):
                    found.append(os.stat(link))
    return found


@contextmanager
def _as_owner(pid: int) -> Iterator[None]:
    """Root in a container lacks CAP_SYS_PTRACE, but this thread may take the owner's file rights."""
    owner, libc = os.stat(f"/proc/{pid}"), ctypes.CDLL(None)
    own_gid, own_uid = libc.setfsgid(owner.st_gid), libc.setfsuid(owner.st_uid)
    try:
        yield
    finally:
        libc.setfsuid(own_uid)
        libc.setfsgid(own_gid)
