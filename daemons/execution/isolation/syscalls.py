"""System calls that Python 3.11 does not wrap."""

import ctypes
import os
import sys

_NUMBERS = {"x86_64": (56, 116), "aarch64": (220, 159), "riscv64": (220, 159), "ppc64le": (120, 81)}
SYS_CLONE, SYS_SETGROUPS = _NUMBERS.get(os.uname().machine if sys.maxsize > 2**32 else "", (None, None))
"""None on another architecture. Docker forbids clone3, whose number is the same everywhere."""

_libc = ctypes.CDLL(None, use_errno=True)
_FUNCTIONS = {name: _libc[name] for name in ("mount", "prctl", "setfsgid", "setfsuid", "syscall", "unshare")}
"""They are looked up now, or each forked child would do it again."""


def call(name: str, *arguments: int | bytes | None) -> int:
    """Call a function of the C library that returns -1 on failure. Raises OSError."""
    result: int = _FUNCTIONS[name](*[ctypes.c_long(a) if type(a) is int else a for a in arguments])
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return result
