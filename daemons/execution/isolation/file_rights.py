"""Opening files with an account's rights in the calling thread, while the daemon's other threads stay root.

Only the ids for file access change, so the account gains no right to signal or trace the daemon. A link to
/proc/self would still lead to the daemon, so the work must follow no link and enter no folder of the job's.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from struct import pack

from roost.transfer.errors import NeedsWorker
from roost.transfer.user_process import Credentials

from .syscalls import SYS_SETGROUPS, call

_PR_SET_DUMPABLE = 4
_NO_ID = -1


@contextmanager
def file_rights(credentials: Credentials) -> Iterator[None]:
    """The block must not await. Raises NeedsWorker where the kernel does not give the thread these ids."""
    own_groups = os.getgroups()
    _set_groups(credentials.groups)
    try:
        for function, number in (("setfsgid", credentials.gid), ("setfsuid", credentials.uid)):
            call(function, number)
            if call(function, _NO_ID) != number:  # These calls report no failure, only the present id.
                raise NeedsWorker
        yield
    finally:
        call("setfsuid", os.geteuid())
        call("setfsgid", os.getegid())
        _set_groups(own_groups)
        call("prctl", _PR_SET_DUMPABLE, 1)  # Show the daemon's files in /proc again, which new ids hide.


def _set_groups(groups: Sequence[int]) -> None:
    """The C library's setgroups would change every thread."""
    if SYS_SETGROUPS is None:
        raise NeedsWorker
    try:
        call("syscall", SYS_SETGROUPS, len(groups), pack(f"{len(groups)}I", *groups))
    except OSError:
        raise NeedsWorker from None
