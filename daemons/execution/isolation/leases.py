"""Which account a job gets on a node. No uid serves two users at once.

A job runs as its owner if the node trusts the name, or else under the slot's account, or else under a
generated one. A slot's account passes to another user only after what the last one left is cleared.
"""

import asyncio
import fcntl
import os
import pwd
import re
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import structlog

from ..accounts import Account, job_account
from . import namespaces
from .leftovers import Leftovers
from .uid_registry import UidRegistry

CLEAR_DELAY_S = 0.25
"""A user's next short job usually starts within this time, and saves listing the machine's processes."""

log = structlog.get_logger()


class AccountRequest(NamedTuple):
    owner: str
    trusts_owner: bool
    """Whether the job's UID_DOMAIN is the node's."""
    slot_account: str
    dedicated: "re.Pattern[str] | None" = None
    """Owners' accounts that serve only jobs on this machine."""
    owns_spool: bool = False
    """Whether a generated account must be the one that owns the user's spool on this machine."""


@dataclass(slots=True)
class _Use:
    """One uid, from a user's first job under it until its leftovers are cleared."""

    uid: int
    user: str
    lock: int
    leftovers: Leftovers
    is_dedicated: bool
    jobs: int = 0
    timer: asyncio.TimerHandle | None = None
    clearing: "asyncio.Task[None] | None" = None


class Lease(NamedTuple):
    account: Account
    is_owner: bool
    is_generated: bool
    use: _Use

    def shared_disk_kib(self) -> int:
        """This job's part of what its uid has put in the machine's own temporary folders. It may block."""
        return self.use.leftovers.size_kib() // max(self.use.jobs, 1) if self.use.is_dedicated else 0


class AccountLeases:
    def __init__(self, registry: UidRegistry, node: str) -> None:
        """`node` tells this daemon from the machine's others, so that each clears only its own uids."""
        self._registry = registry
        self._node = node
        self._uses: dict[int, _Use] = {}
        self._generated: dict[str, Account] = {}

    async def acquire(self, schedd: str, request: AccountRequest) -> Lease:
        """Accounts and groups are read afresh. Raises LookupError and OSError."""
        guest = f"{request.owner} of {schedd}"
        if request.trusts_owner and (account := await asyncio.to_thread(self._owner, request.owner)):
            is_dedicated = bool(request.dedicated and request.dedicated.fullmatch(account.name))
            if use := await self._use(account.uid, request.owner, is_dedicated, exclusive=False):
                return Lease(account, True, False, use)
        if request.slot_account:
            account = await asyncio.to_thread(job_account, request.slot_account)
            if use := await self._use(account.uid, guest, True, exclusive=True):
                return Lease(account, False, False, use)
        if guest not in self._generated:
            user = request.owner if request.owns_spool else f"{guest} on {self._node}"
            self._generated[guest] = await asyncio.to_thread(self._generate, user)
        account = self._generated[guest]
        if (use := await self._use(account.uid, guest, True, exclusive=False)) is None:
            raise LookupError(f"the account {account.name} is in use as a slot's account")
        if not namespaces.are_available():
            with suppress(OSError):  # The job's HOME is its sandbox in any case.
                os.mkdir(account.home, 0o700)
                os.chown(account.home, account.uid, account.gid)
        return Lease(account, False, True, use)

    def release(self, lease: Lease) -> None:
        use = lease.use
        use.jobs -= 1
        if not use.jobs:
            use.timer = asyncio.get_running_loop().call_later(CLEAR_DELAY_S, self._start_clearing, use)

    async def finish(self) -> None:
        await asyncio.gather(*map(self._start_clearing, list(self._uses.values())))

    def _owner(self, name: str) -> Account | None:
        try:
            account = job_account(name)
        except LookupError:
            return None
        return None if self._registry.is_allocated(account.uid) else account

    def _generate(self, user: str) -> Account:
        account = self._registry.account(user)
        if not namespaces.are_available():
            _add_to_passwd(account)
        return account

    async def _use(self, uid: int, user: str, is_dedicated: bool, exclusive: bool) -> _Use | None:
        """None if the uid serves someone else."""
        while (use := self._uses.get(uid)) and (use.clearing or (use.user != user and not use.jobs)):
            await asyncio.shield(self._start_clearing(use))
        if use is None:
            leftovers = Leftovers(uid, self._registry.homes)
            if (exclusive and leftovers.has_processes()) or (
                lock := self._registry.lock(uid, exclusive)
            ) is None:
                return None
            use = self._uses[uid] = _Use(uid, user, lock, leftovers, is_dedicated)
        if use.user != user:
            return None
        if use.timer:
            use.timer.cancel()
        use.jobs += 1
        return use

    def _start_clearing(self, use: _Use) -> "asyncio.Task[None]":
        use.clearing = use.clearing or asyncio.create_task(self._clear(use))
        return use.clearing

    async def _clear(self, use: _Use) -> None:
        try:
            await asyncio.to_thread(use.leftovers.kill_processes)
            if use.is_dedicated:
                await asyncio.to_thread(use.leftovers.remove)
        except OSError as error:
            log.warning("cannot clear what a job left", uid=use.uid, problem=str(error))
        finally:
            fcntl.flock(use.lock, fcntl.LOCK_UN)  # A job that is being started may share the descriptor.
            os.close(use.lock)
            del self._uses[use.uid]


def _add_to_passwd(account: Account) -> None:
    """Without a mount namespace, programs find a job's name only in the machine's own /etc/passwd."""
    with suppress(KeyError):
        pwd.getpwuid(account.uid)
        return
    # Uid and gid come from one range, so that useradd gives the new group the uid's number.
    ranges = (f"--key=SYS_{kind}_{end}={account.uid}" for kind in ("UID", "GID") for end in ("MIN", "MAX"))
    options = ("--system", "--user-group", "--no-log-init", "--no-create-home", "--shell=/usr/sbin/nologin")
    command = ["/usr/sbin/useradd", *options, *ranges, f"--uid={account.uid}", f"--home-dir={account.home}"]
    try:
        subprocess.run([*command, account.name], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        log.warning("a job's uid has no name", uid=account.uid, problem=str(error))
