"""A view of the queue and the spool at one moment, which `roost backup` copies while the schedd works on.

The view is a folder of hard links, so it takes no room and little time. Spooled files are replaced and never
rewritten, and the store keeps its later commits in its write-ahead log until the view is closed.
"""

import os
import stat
from contextlib import suppress

from roost.base.errors import describe
from roost.config import Config
from roost.config.settings import pool
from roost.protocol.addresses import Address, account_name, user_and_host
from roost.protocol.messages.administration import BackupRequest, CloseBackupView
from roost.protocol.messages.common import Done, Refusal
from roost.transfer.folders import remove_tree, walk

from .store import QueueStore

VIEWED = ("schedd", "jobs")
"""The folders of SPOOL that are the schedd's."""
MAX_FOLDER_BYTES = 1000
"""The view leaves a folder with a longer name empty. A user can nest folders beyond what any path reaches."""


def view_folder(config: Config) -> str:
    return os.path.join(config[pool.SPOOL], "backup-view")


def link_view(config: Config) -> None:
    view = view_folder(config)
    remove_view(config)
    os.mkdir(view, 0o700)
    for name in VIEWED:
        if os.path.isdir(source := os.path.join(config[pool.SPOOL], name)):
            _link_tree(source, os.path.join(view, name))


def remove_view(config: Config) -> None:
    remove_tree(view_folder(config))


def incomplete_jobs(config: Config) -> list[str]:
    """The jobs of which the view may lack spooled files."""
    entries = walk(os.path.join(view_folder(config), "jobs"))
    deep = (name for name, status in entries if stat.S_ISDIR(status.st_mode) and _is_too_deep(name))
    return sorted({name.partition("/")[0] for name in deep})


def _is_too_deep(name: str) -> bool:
    return len(os.fsencode(name)) > MAX_FOLDER_BYTES


def _link_tree(source: str, target: str) -> None:
    """Users own some of these folders, so the walk goes by descriptors and follows no link."""
    for folder, folders, files, descriptor in os.fwalk(source):
        copy, status = (
            os.path.normpath(os.path.join(target, os.path.relpath(folder, source))),
            os.fstat(descriptor),
        )
        os.mkdir(copy)
        if _is_too_deep(os.path.relpath(folder, source)):
            del files[:], folders[:]
        for name in (*files, *(name for name in folders if os.path.islink(os.path.join(folder, name)))):
            with suppress(FileNotFoundError):
                os.link(name, os.path.join(copy, name), src_dir_fd=descriptor, follow_symlinks=False)
        os.chmod(copy, status.st_mode | 0o700)
        if os.geteuid() == 0:
            os.chown(copy, status.st_uid, status.st_gid)


class BackupView:
    """Keeps one view open at a time, for as long as its caller stays connected."""

    def __init__(self, store: QueueStore) -> None:
        self._store = store
        self._caller: Address | None = None

    def answer(self, config: Config, caller: Address, request: BackupRequest) -> Done | Refusal:
        if user_and_host(caller) not in (
            (account_name(uid), config[pool.FULL_HOSTNAME]) for uid in (0, os.getuid())
        ):
            return Refusal("Only the account that runs the pool may back it up, on the schedd's machine.")
        if isinstance(request, CloseBackupView):
            if not self.close(config, caller):
                return Refusal("The schedd restarted during the backup.", "Run it again.")
            return Done()
        if self._caller:
            return Refusal("Another backup of this pool is under way.")
        self._caller = caller
        self._store.freeze_file(True)
        try:
            link_view(config)
        except OSError as error:
            self.close(config, caller)
            return Refusal(f"The schedd cannot link its files for the backup: {describe(error)}.")
        return Done()

    def close(self, config: Config, caller: Address) -> bool:
        """Close the view if it is this caller's, and return whether it was."""
        if caller != self._caller:
            return False
        self._caller = None
        self._store.freeze_file(False)
        with suppress(OSError):  # Only a caller that was killed leaves it, and the next backup tries again.
            remove_view(config)
        return True
