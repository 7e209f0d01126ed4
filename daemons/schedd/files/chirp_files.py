"""Chirp's file requests, which run in a worker with the owner's rights.

No file stays open between requests: the node keeps each descriptor's path and offset.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from roost.jobs.chirp import CHUNK_BYTES, ChirpError, Code, code_of, integer
from roost.protocol.messages.claims import ChirpAnswer, ChirpRequest
from roost.transfer.allowed_folders import check_allowed
from roost.transfer.pack_format import BlobAccess, write_all
from roost.transfer.packing import check_regular

MAX_LISTING_BYTES = 8 << 20
_OPEN_FLAGS = {"c": os.O_CREAT, "x": os.O_EXCL}


class _Files(NamedTuple):
    """The operations that take more than one system call. Each returns a result and data."""

    allowed: tuple[str, ...]
    data: bytes

    def open(self, path: str, letters: str, mode: int) -> tuple[int, bytes]:
        writes = "w" in letters
        flags = (os.O_RDWR if "r" in letters else os.O_WRONLY) if writes else os.O_RDONLY
        flags |= sum(flag for letter, flag in _OPEN_FLAGS.items() if letter in letters)
        # Each write opens the file again, so its owner must be allowed to.
        with self._opened(path, flags, mode & 0o777 | 0o600) as file:
            if writes and "t" in letters:
                os.ftruncate(file, 0)
            return 0, _stat_line(os.fstat(file))

    def read(self, path: str, length: int, offset: int) -> tuple[int, bytes]:
        with self._opened(path, os.O_RDONLY) as file:
            return _sized(os.pread(file, min(length, CHUNK_BYTES), offset))

    def write(self, path: str, offset: int) -> tuple[int, bytes]:
        """A negative offset appends. The result is the offset after the data."""
        with self._opened(path, os.O_WRONLY | (os.O_APPEND if offset < 0 else 0)) as file:
            os.lseek(file, max(offset, 0), os.SEEK_SET)
            write_all(file, self.data)
            return os.lseek(file, 0, os.SEEK_CUR), b""

    def sync(self, path: str) -> None:
        with self._opened(path, os.O_RDONLY) as file:
            os.fsync(file)

    @contextmanager
    def _opened(self, path: str, flags: int, mode: int = 0) -> Iterator[int]:
        file = os.open(path, flags | os.O_NONBLOCK | os.O_NOCTTY, mode)
        try:
            check_regular(os.fstat(file))
            check_allowed(f"/proc/self/fd/{file}", self.allowed)
            yield file
        finally:
            os.close(file)


def _operations(files: _Files) -> dict[str, tuple[str, Callable[..., tuple[int, bytes] | None]]]:
    """By command, its words' kinds and its function.

    The kinds are a Path, a path whose last part is not followed if it is a Link, an Integer and Text.
    """
    return {
        "open": ("PTI", files.open),
        "pread": ("PII", files.read),
        "pwrite": ("PI", files.write),
        "fsync": ("P", files.sync),
        "unlink": ("L", os.unlink),
        "rename": ("LL", os.rename),
        "mkdir": ("PI", os.mkdir),
        "rmdir": ("L", os.rmdir),
        "rmall": ("L", _remove_all),
        "link": ("PL", os.link),
        "symlink": ("TL", os.symlink),
        "chmod": ("PI", os.chmod),
        "chown": ("PII", os.chown),
        "lchown": ("LII", os.lchown),
        "truncate": ("PI", os.truncate),
        "utime": ("PII", lambda path, *times: os.utime(path, times)),
        "access": ("PI", _access),
        "readlink": ("LI", lambda path, length: _sized(os.fsencode(os.readlink(path))[:length])),
        "stat": ("P", lambda path: (0, _stat_line(os.stat(path)))),
        "lstat": ("L", lambda path: (0, _stat_line(os.lstat(path)))),
        "statfs": ("P", _statfs),
        "getdir": ("P", lambda path: _listing(path, with_status=False)),
        "getlongdir": ("P", lambda path: _listing(path, with_status=True)),
    }


def serve(_: BlobAccess | None, folder: str, allowed: tuple[str, ...], request: ChirpRequest) -> ChirpAnswer:
    """Carry out a request. A relative path starts at `folder`, and `allowed` is LIMIT_DIRECTORY_ACCESS."""

    def argument(kind: str, word: bytes) -> int | str:
        if kind in "IT":
            return integer(word) if kind == "I" else os.fsdecode(word)
        path = os.path.join(folder, os.fsdecode(word))
        parent, name = os.path.split(path)
        check_allowed(parent if kind == "L" and name not in ("", ".", "..") else path, allowed)
        return path

    try:
        kinds, function = _operations(_Files(allowed, request.data))[request.command]
        answer = function(*(argument(*pair) for pair in zip(kinds, request.words, strict=True)))
    except OSError as error:
        answer = code_of(error.errno), b""
    except ChirpError as error:
        answer = error.code, b""
    except (KeyError, ValueError, OverflowError):
        answer = Code.INVALID_REQUEST, b""
    return ChirpAnswer(request.number, *answer or (0, b""))


def _sized(data: bytes) -> tuple[int, bytes]:
    return len(data), data


def _line(*numbers: float) -> bytes:
    return b" ".join(b"%d" % number for number in numbers) + b"\n"


def _stat_line(status: os.stat_result) -> bytes:
    names = [
        "dev",
        "ino",
        "mode",
        "nlink",
        "uid",
        "gid",
        "rdev",
        "size",
        "blksize",
        "blocks",
        "atime",
        "mtime",
        "ctime",
    ]
    return _line(*(getattr(status, f"st_{name}") for name in names))


def _statfs(path: str) -> tuple[int, bytes]:
    """Python does not give the file system's type, so that is 0."""
    disk = os.statvfs(path)
    return 0, _line(0, disk.f_bsize, disk.f_blocks, disk.f_bfree, disk.f_bavail, disk.f_files, disk.f_ffree)


def _remove_all(path: str) -> None:
    try:
        shutil.rmtree(path)
    except RecursionError:
        raise ChirpError(Code.TOO_BIG) from None


def _access(path: str, mode: int) -> None:
    os.stat(path)
    if not os.access(path, mode):
        raise ChirpError(Code.NOT_AUTHORIZED)


def _listing(path: str, with_status: bool) -> tuple[int, bytes]:
    text = bytearray()
    for name in sorted(os.listdir(path)):
        text += os.fsencode(name) + b"\n"
        if with_status:
            text += _stat_line(os.lstat(os.path.join(path, name)))
        if len(text) > MAX_LISTING_BYTES:
            raise ChirpError(Code.TOO_BIG)
    return _sized(bytes(text))
