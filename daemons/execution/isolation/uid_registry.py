"""Uids for users who have no account on this machine. A uid is never given to a second user.

The registry is a folder that all of the machine's daemons share. Each entry is a symbolic link, named for a
uid, whose target is the hash of its user. Making a link is atomic, so no lock is needed.
"""

import errno
import fcntl
import grp
import hashlib
import os
import pwd
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from roost.config import Config
from roost.config.settings import pool

from ..accounts import Account

UID_RANGES = (range(1 << 30, 1 << 31), range(61_000, 65_000))
"""The first that exists here is used. The second fits the 65,536 uids of a rootless container."""
FORMAT = "v1"


class UidRegistry:
    def __init__(self, config: Config) -> None:
        self._places = config[pool.UID_REGISTRY], f"{config[pool.SPOOL]}/uids"
        self._accounts: dict[str, Account] = {}

    @property
    def folder(self) -> str:
        return _first_writable(*self._places)

    @property
    def homes(self) -> str:
        return f"{self.folder}/homes"

    def account(self, user: str) -> Account:
        """The same for the same `user`, always. Raises OSError."""
        if user not in self._accounts:
            uid = self._allocate(hashlib.sha256(user.encode()).digest())
            self._accounts[user] = Account(f"roost-{uid}", uid, uid, (), f"{self.homes}/{uid}")
        return self._accounts[user]

    def is_allocated(self, uid: int) -> bool:
        return os.path.lexists(f"{self.folder}/{uid}")

    def lock(self, uid: int, exclusive: bool) -> int | None:
        """A descriptor that holds an account against the machine's other daemons. None if they hold it."""
        descriptor = os.open(f"{self.folder}/{uid}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return descriptor

    def _allocate(self, digest: bytes) -> int:
        uids, first = _usable_uids(), int.from_bytes(digest)
        for step in range(len(uids)):
            uid = uids[(first + step) % len(uids)]
            entry = f"{self.folder}/{uid}"
            if not (_is_known(pwd.getpwuid, uid) or _is_known(grp.getgrgid, uid)):
                with suppress(FileExistsError):
                    os.symlink(digest.hex(), entry)
            with suppress(FileNotFoundError):
                if os.readlink(entry) == digest.hex():
                    return uid
        raise OSError(errno.EUSERS, f"every uid from {uids[0]} to {uids[-1]} is taken: see {self.folder}")


@cache
def _first_writable(machine_wide: str, own: str) -> str:
    """A container's root file system may be read-only, and the pool's own folder never is."""
    with suppress(OSError):
        return _prepare(machine_wide)
    return _prepare(own)


def _prepare(place: str) -> str:
    folder = f"{place}/{FORMAT}"
    os.makedirs(f"{folder}/homes", exist_ok=True)
    for path in (place, folder, f"{folder}/homes"):
        os.chmod(path, 0o711)
    return folder


@cache
def _usable_uids() -> range:
    for uids in UID_RANGES:
        if _is_mapped(uids, "uid_map") and _is_mapped(uids, "gid_map"):
            return uids
    raise OSError(errno.EUSERS, "this user namespace has too few uids: give the container 65,536")


def _is_mapped(ids: range, table: str) -> bool:
    rows = (map(int, line.split()) for line in Path("/proc/self", table).read_text().splitlines())
    overlaps = (range(max(first, ids.start), min(first + count, ids.stop)) for first, _, count in rows)
    return sum(map(len, overlaps)) == len(ids)


def _is_known(look_up: Callable[[int], object], number: int) -> bool:
    try:
        look_up(number)
    except KeyError:
        return False
    return True
