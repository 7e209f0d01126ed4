"""One run's isolation, from taking its account to giving it back."""

import os
import struct
import sys
from contextlib import suppress

from roost.transfer.folders import size_kib

from ..accounts import ROOT, Account
from ..spawning import Launch
from .confinement import Confinement
from .leases import AccountLeases, AccountRequest, Lease
from .leftovers import TEMPORARY_FOLDERS
from .namespaces import Mounts, account_lines, top_level_names
from .settings import IsolationSettings

STORAGE_SUFFIX = ".private"
_ACL_VERSION, _ACL_OWNER, _ACL_GROUP, _ACL_OTHERS, _ACL_NO_ID = 2, 0x01, 0x04, 0x20, -1
_USUAL_MODES = struct.pack("<I", _ACL_VERSION) + b"".join(
    struct.pack("<HHi", tag, rights, _ACL_NO_ID)
    for tag, rights in ((_ACL_OWNER, 0o7), (_ACL_GROUP, 0o5), (_ACL_OTHERS, 0o5))
)
"""A default ACL, which takes the place of the umask within its folder."""


class RunIsolation:
    def __init__(
        self, settings: IsolationSettings, request: AccountRequest | None, private_folders: tuple[str, ...]
    ) -> None:
        """With no `request`, the job has the daemon's account."""
        self._settings = settings
        self._request = request
        self._folders = private_folders
        self._shares_tmp = settings.is_shared and not settings.covers(private_folders, TEMPORARY_FOLDERS)
        self._lease: Lease | None = None
        self._sandbox = ""
        self._mounted_back: set[str] = set()
        self.storage: str | None = None
        """The folder, beside the sandbox, that holds the job's /tmp and the like."""

    async def begin(self, leases: AccountLeases, schedd: str, sandbox: str) -> Account | None:
        """Give a new, empty sandbox to the job's account. Raises LookupError and OSError."""
        self._sandbox = sandbox
        if self._settings.namespaces:
            os.mkdir(sandbox + STORAGE_SUFFIX, 0o700)
            self.storage = sandbox + STORAGE_SUFFIX
        if self._request is None:
            return None
        self._lease = await leases.acquire(schedd, self._request)
        if self._shares_tmp:
            with suppress(OSError):  # Without ACLs, outputs come back readable by their owner alone.
                os.setxattr(sandbox, "system.posix_acl_default", _USUAL_MODES)
        account = self._lease.account
        os.chown(sandbox, account.uid, account.gid)
        return account

    def apply(self, launch: Launch, paths: tuple[str, ...]) -> None:
        """`paths` are those that the job reads or runs, and must see wherever they lie."""
        settings, lease, unlisted = self._settings, self._lease, None
        if lease:
            account = launch.account = lease.account
            home = account.home if lease.is_owner else self._sandbox
            launch.environment = {
                "HOME": home,
                "USER": account.name,
                "LOGNAME": account.name,
            } | launch.environment
            lease.use.leftovers.keep(launch.cwd, (self._sandbox, str(launch.stdout), str(launch.stderr)))
            unlisted = account._replace(home=home) if lease.is_generated else None
        # Roost's own Python is needed for condor_chirp and the bindings.
        needed = (*paths, self._sandbox, settings.pool_dir, sys.prefix)
        self._mounted_back = {name for folder in self._folders for name in top_level_names(folder, needed)}
        launch.confinement = Confinement(
            Mounts(self.storage, self._folders, account_lines(unlisted) if unlisted else ())
            if self.storage
            else None,
            needed,
            settings.no_new_privileges,
            settings.landlock,
            self._shares_tmp,
        )

    def may_use_disk(self) -> bool:
        """A quick look, which spares most short jobs a thread for `disk_kib`."""
        if self._shares_tmp or self.storage is None:
            return self._shares_tmp
        for number in range(len(self._folders)):
            with suppress(FileNotFoundError), os.scandir(f"{self.storage}/{number}") as entries:
                # What the daemon made to mount paths back in is not the job's.
                if any(entry.name not in self._mounted_back for entry in entries):
                    return True
        return False

    def disk_kib(self) -> int:
        """What the job has written to temporary folders. It may block."""
        shared = self._lease.shared_disk_kib() if self._lease and self._shares_tmp else 0
        return shared + (size_kib(self.storage) if self.storage else 0)

    def end(self, leases: AccountLeases) -> None:
        """Close the sandbox to its account, which may serve another user before the folder is gone."""
        if self._lease:
            with suppress(OSError):
                os.chown(self._sandbox, ROOT, ROOT)
                os.chmod(self._sandbox, 0o700)
            leases.release(self._lease)
            self._lease = None
