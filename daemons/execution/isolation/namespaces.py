"""A job's own mount and IPC namespaces, in which /tmp and the like are folders of its own.

The folders lie beside the sandbox, in one that only the daemon can enter. Paths that the job needs may lie
under a folder that is replaced, so the top-level entry of each is mounted back in.
"""

import os
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ..accounts import ROOT, Account
from .syscalls import call

_CLONE_NEWNS, _CLONE_NEWIPC, _CLONE_NEWUSER = 0x20000, 0x8000000, 0x10000000
_MS_BIND, _MS_REC, _MS_SLAVE = 0x1000, 0x4000, 0x80000
MESSAGE_QUEUES = "/dev/mqueue"


class Mounts(NamedTuple):
    storage: str
    """Holds a numbered folder for each of `folders`."""
    folders: tuple[str, ...]
    """Without links."""
    added_lines: tuple[tuple[str, str], ...] = ()
    """For files in /etc, a line to put before the machine's own."""

    def enter(self, workdir: str, needed: Iterable[str]) -> dict[str, str]:
        """In the job's first process. Gives a path to the original of each replaced folder, until exec.

        A folder that is the job's `workdir` is not replaced, since its results belong there.
        """
        _unshare()
        for name, line in self.added_lines:
            self._add_line(name, line)
        workdirs = _forms(workdir)
        paths = {*workdirs, *(form for path in set(needed) - {workdir} for form in _forms(path))}
        # All are opened before any is covered, since the storage may itself lie under one.
        plans = [
            (folder, _pin(folder), _pin(self._make_folder(number)))
            for number, folder in enumerate(self.folders)
            if folder not in workdirs
        ]
        for folder, original, replacement in plans:
            _mount(replacement, folder, _MS_BIND)
            for name in top_level_names(folder, paths):
                _mount_back(f"{original}/{name}", f"{folder}/{name}")
        if os.path.ismount(MESSAGE_QUEUES):
            _mount("mqueue", MESSAGE_QUEUES, 0, b"mqueue")
        return {folder: original for folder, original, _ in plans}

    def _make_folder(self, number: int) -> str:
        with suppress(FileExistsError):  # A job that restarts from a checkpoint keeps its folders.
            os.mkdir(f"{self.storage}/{number}")
        os.chmod(path := f"{self.storage}/{number}", 0o1777)
        return path

    def _add_line(self, name: str, line: str) -> None:
        with open(f"/etc/{name}", "rb", 0) as original, open(f"{self.storage}/{name}", "wb", 0) as copy:
            copy.write(os.fsencode(line) + original.read())
        _mount(f"{self.storage}/{name}", f"/etc/{name}", _MS_BIND)


def account_lines(account: Account) -> tuple[tuple[str, str], ...]:
    """The `added_lines` that give a name to an account which the machine does not list."""
    return (
        ("passwd", f"{account.name}:x:{account.uid}:{account.gid}::{account.home}:/bin/sh\n"),
        ("group", f"{account.name}:x:{account.gid}:\n"),
    )


@cache
def are_available() -> bool:
    """Tried in a child, since capabilities, seccomp and security modules each have a say."""
    if (pid := os.fork()) == 0:
        try:
            _unshare()
            _mount("/proc", "/proc", _MS_BIND | _MS_REC)
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


def outside_path(path: str, originals: Mapping[str, str]) -> str:
    """Where a path leads on the machine itself, given what `Mounts.enter` returned."""
    for folder, original in originals.items():
        if path.startswith(f"{folder}/"):
            return original + path.removeprefix(folder)
    return path


def top_level_names(folder: str, paths: Iterable[str]) -> set[str]:
    """The entries of a folder through which these paths lead."""
    return {path[len(folder) + 1 :].partition("/")[0] for path in paths if path.startswith(f"{folder}/")}


def _forms(path: str) -> tuple[str, str]:
    """The path as given, and without links. In a forked child, the kernel is much quicker than `realpath`."""
    try:
        descriptor = os.open(path, os.O_PATH)
    except OSError:
        return os.path.normpath(path), os.path.realpath(path)
    real = os.readlink(f"/proc/self/fd/{descriptor}")
    os.close(descriptor)
    return os.path.normpath(path), real


def _unshare() -> None:
    uid, gid = os.geteuid(), os.getegid()
    call("unshare", _CLONE_NEWNS | _CLONE_NEWIPC | (0 if uid == ROOT else _CLONE_NEWUSER))
    if uid != ROOT:
        for name, text in (
            ("setgroups", "deny"),
            ("uid_map", f"{uid} {uid} 1"),
            ("gid_map", f"{gid} {gid} 1"),
        ):
            Path("/proc/self", name).write_text(text)
    # The machine's later mounts, such as the automounter's, reach the job. The job's reach no one.
    _mount("none", "/", _MS_SLAVE | _MS_REC)


def _mount(source: str, target: str, flags: int, kind: bytes | None = None) -> None:
    call("mount", os.fsencode(source), os.fsencode(target), kind, flags, None)


def _pin(path: str) -> str:
    """A path that leads to this very file, whatever is renamed or mounted later."""
    return f"/proc/self/fd/{os.open(path, os.O_PATH | os.O_NOFOLLOW)}"


def _mount_back(original: str, target: str) -> None:
    """Users own the original and may have made the target, so no link is followed at either end."""
    try:
        source = _pin(original)
    except FileNotFoundError:
        return
    mode = os.stat(source).st_mode
    with suppress(FileExistsError):
        if stat.S_ISLNK(mode):
            os.symlink(os.readlink(original), target)
        elif stat.S_ISDIR(mode):
            os.mkdir(target)
        else:
            os.mknod(target)
    made = os.lstat(target)
    if made.st_uid == os.geteuid() and not stat.S_ISLNK(made.st_mode) and not stat.S_ISLNK(mode):
        _mount(source, target, _MS_BIND | _MS_REC)
