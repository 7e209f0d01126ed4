"""The Unix accounts under which the jobs of a shared pool run. None is ever root."""

import os
import pwd
from typing import NamedTuple

ROOT = 0


class NoAccount(LookupError):
    """The machine has no account of that name."""


class Account(NamedTuple):
    name: str
    uid: int
    gid: int
    groups: tuple[int, ...]
    home: str


def job_account(name: str) -> Account:
    """Look up the account for a job. Raises LookupError if it is missing or has root's rights.

    Nothing is cached, so that a user who leaves a group loses it in the next job. It may block.
    """
    try:
        entry = pwd.getpwnam(name)
    except (KeyError, ValueError):
        raise NoAccount(f"this machine has no account {name!r}") from None
    if ROOT in (entry.pw_uid, entry.pw_gid):
        raise LookupError(f"jobs of a shared pool never run with root's rights, which {name!r} has")
    groups = tuple(group for group in os.getgrouplist(name, entry.pw_gid) if group != ROOT)
    return Account(name, entry.pw_uid, entry.pw_gid, groups, entry.pw_dir)
