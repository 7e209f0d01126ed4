"""System calls that Python 3.11 does not wrap."""

import ctypes
import os
import signal
import sys

_NUMBERS = {"x86_64": (56, 116), "aarch64": (220, 159), "riscv64": (220, 159), "ppc64le": (120, 81)}
SYS_CLONE, SYS_SETGROUPS = _NUMBERS.get(os.uname().machine if sys.maxsize > 2**32 else "", (None, None))
"""None on another architecture. Docker forbids clone3, whose number is the same everywhere."""

_CLONE_PARENT = 0x8000

_libc = ctypes.CDLL(None, use_errno=True)
_CLONE_ARGUMENTS = tuple(map(ctypes.c_long, (SYS_CLONE or 0, _CLONE_PARENT | signal.SIGCHLD, 0, 0, 0, 0)))


def fork_sibling() -> int:
    """Fork a child of this process's parent, or return -1. Only for a process with one thread.

    It makes none of the repairs that `os.fork` makes for other threads.
    """
    pid: int = _libc.syscall(*_CLONE_ARGUMENTS)
    return pid


def call(name: str, *arguments: int | bytes | None) -> int:
    """Call a function of the C library that returns -1 on failure. Raises OSError."""
    result: int = getattr(_libc, name)(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments))
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result
