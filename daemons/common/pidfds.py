"""Linux's process descriptors, which name a process even after its pid is reused.

They are reached by system call number, since Pythons built for an old C library, such as conda-forge's, have
no `os.pidfd_open` or `signal.pidfd_send_signal`.
"""

import ctypes
import os
from contextlib import suppress

from roost.base.errors import UserError
from roost.base.system import REQUIREMENT, require_linux

# The same on x86, Arm, POWER, RISC-V and s390.
_SYS_PIDFD_SEND_SIGNAL = 424
_SYS_PIDFD_OPEN = 434

_libc = ctypes.CDLL(None, use_errno=True)


def open_pidfd(pid: int) -> int:
    """A descriptor that becomes readable when the process ends. It is closed on exec."""
    return _syscall(_SYS_PIDFD_OPEN, pid, 0)


def send_signal(pidfd: int, number: int) -> None:
    """Does nothing if the process has ended."""
    with suppress(ProcessLookupError):
        _syscall(_SYS_PIDFD_SEND_SIGNAL, pidfd, number, 0, 0)


def check_kernel() -> None:
    """Raise UserError unless a pool can run here. Vendors backport, so a version number would not tell."""
    require_linux()
    try:
        os.close(open_pidfd(os.getpid()))
    except OSError as error:
        raise UserError(
            f"{REQUIREMENT}, and this kernel ({os.uname().release}) refuses pidfd_open: {error.strerror}.",
            hint="Use a newer kernel or, in a container, a runtime that allows that system call.",
        ) from None


def _syscall(*arguments: int) -> int:
    result: int = _libc.syscall(*map(ctypes.c_long, arguments))
    if result < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return result
