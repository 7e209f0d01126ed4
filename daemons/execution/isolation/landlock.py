"""What a process can give up for itself and its descendants, with no privilege: Landlock and no_new_privs."""

import os
import struct
from functools import cache

from .syscalls import call

_CREATE_RULESET, _RESTRICT_SELF = 444, 446
_ASK_VERSION = 1
_FIRST_VERSION_WITH_SCOPES = 6
_SCOPE_ABSTRACT_SOCKETS, _SCOPE_SIGNALS = 1, 2
_PR_SET_NO_NEW_PRIVS = 38


@cache
def has_scopes() -> bool:
    """True from Linux 6.12, unless Landlock is switched off or a seccomp filter hides it."""
    try:
        return call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION) >= _FIRST_VERSION_WITH_SCOPES
    except OSError:
        return False


def forbid_new_privileges() -> None:
    """Setuid programs then gain nothing, so a job cannot leave work with cron or at."""
    call("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def enter_scope(with_signals: bool = True) -> None:
    """Forbid signalling, tracing or reaching the abstract sockets of any process outside this tree.

    No file access is restricted: a ruleset that does so also forbids mounting, which containers need.
    """
    attributes = struct.pack("QQQ", 0, 0, _SCOPE_ABSTRACT_SOCKETS | _SCOPE_SIGNALS * with_signals)
    ruleset = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
