"""Chirp, the protocol by which a running job reaches its ad, its log and the files where it was submitted.

A request is a line of words, in which a backslash escapes the next byte. The answer is a line with a number,
negative for an error, and for some requests data after it.
"""

import errno
import re
from collections.abc import Sequence
from enum import Flag, IntEnum, auto
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from roost.classads import ClassAd

CONFIG_FILE, CONFIG_VARIABLE = ".chirp.config", "_CONDOR_CHIRP_CONFIG"
MAX_LINE_BYTES = 5120
CHUNK_BYTES = 256 * 1024
"""The most of a file that one message between the daemons carries."""
STAT_FIELDS = [
    "device",
    "inode",
    "mode",
    "nlink",
    "uid",
    "gid",
    "rdevice",
    "size",
    "blksize",
    "blocks",
    "atime",
    "mtime",
    "ctime",
]


class Code(IntEnum):
    NOT_AUTHENTICATED = -1
    NOT_AUTHORIZED = -2
    DOES_NOT_EXIST = -3
    ALREADY_EXISTS = -4
    TOO_BIG = -5
    NO_SPACE = -6
    NO_MEMORY = -7
    INVALID_REQUEST = -8
    TOO_MANY_OPEN = -9
    BUSY = -10
    TRY_AGAIN = -11
    BAD_DESCRIPTOR = -12
    IS_A_DIRECTORY = -13
    NOT_A_DIRECTORY = -14
    NOT_EMPTY = -15
    CROSS_DEVICE_LINK = -16
    OFFLINE = -17
    UNKNOWN = -127


_CODES = {
    errno.EACCES: Code.NOT_AUTHORIZED,
    errno.EPERM: Code.NOT_AUTHORIZED,
    errno.EROFS: Code.NOT_AUTHORIZED,
    errno.ENOENT: Code.DOES_NOT_EXIST,
    errno.EEXIST: Code.ALREADY_EXISTS,
    errno.EFBIG: Code.TOO_BIG,
    errno.ENAMETOOLONG: Code.TOO_BIG,
    errno.ENOSPC: Code.NO_SPACE,
    errno.EDQUOT: Code.NO_SPACE,
    errno.ENOMEM: Code.NO_MEMORY,
    errno.EINVAL: Code.INVALID_REQUEST,
    errno.EMFILE: Code.TOO_MANY_OPEN,
    errno.EBUSY: Code.BUSY,
    errno.EAGAIN: Code.TRY_AGAIN,
    errno.EISDIR: Code.IS_A_DIRECTORY,
    errno.ENOTDIR: Code.NOT_A_DIRECTORY,
    errno.ENOTEMPTY: Code.NOT_EMPTY,
    errno.EXDEV: Code.CROSS_DEVICE_LINK,
}


class ChirpError(Exception):
    def __init__(self, code: int) -> None:
        self.code = code


class Rights(Flag):
    """The groups of requests that a job may make."""

    FILES = auto()
    UPDATES = auto()
    DELAYED = auto()


UPDATE_COMMANDS = frozenset({"get_job_attr", "set_job_attr", "ulog"})
DELAYED_COMMANDS = frozenset({"get_job_attr_delayed", "set_job_attr_delayed"})


def right_for(command: str) -> Rights:
    if command in DELAYED_COMMANDS:
        return Rights.DELAYED
    return Rights.UPDATES if command in UPDATE_COMMANDS else Rights.FILES


def wanted_rights(job: "ClassAd", now: float) -> Rights:
    files = job.boolean("WantIOProxy", now, False)
    wanted = {
        Rights.FILES: files,
        Rights.UPDATES: job.boolean("WantRemoteUpdates", now, files),
        Rights.DELAYED: job.boolean("WantDelayedUpdates", now, True),
    }
    return Rights(sum(right.value for right, is_wanted in wanted.items() if is_wanted))


def may_be_delayed(attribute: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(attribute.lower(), pattern.lower()) for pattern in patterns)


def code_of(number: int | None) -> Code:
    """The error that stands for an errno."""
    return _CODES.get(number or 0, Code.UNKNOWN)


def join_words(words: Sequence[bytes]) -> bytes:
    return b" ".join(re.sub(rb"[\\\s]", rb"\\\g<0>", word) for word in words) + b"\n"


def split_words(line: bytes) -> list[bytes]:
    words = re.findall(rb"(?:\\.|[^\\\s])+", line, re.DOTALL)
    return [re.sub(rb"\\(.)", rb"\1", word, flags=re.DOTALL) for word in words]


def integer(word: bytes) -> int:
    if not re.fullmatch(rb"-?\d{1,18}", word):
        raise ChirpError(Code.INVALID_REQUEST)
    return int(word)
