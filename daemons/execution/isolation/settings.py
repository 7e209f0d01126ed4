"""What a node's settings and kernel confine jobs with."""

import os
import re
from functools import lru_cache

from roost.base.errors import UserError
from roost.base.text import split_list
from roost.classads import ClassAd, Expr, parse
from roost.config import Config
from roost.config.settings import pool, startd

from . import landlock, namespaces
from .leftovers import SHARED_MEMORY

DEFAULT_MOUNTS = "/tmp,/var/tmp"


class IsolationSettings:
    """A shared pool gets all that the kernel allows, and a personal one what it sets. Raises UserError."""

    def __init__(self, config: Config) -> None:
        self.is_shared = shared = config[pool.SHARED_POOL]
        self.pool_dir = config[pool.LOCAL_DIR]
        self.dedicated_accounts = _dedicated_accounts(config)
        mounts = config[startd.MOUNT_UNDER_SCRATCH] if shared or startd.MOUNT_UNDER_SCRATCH in config else ""
        self._mounts = _folder_list(config, mounts)
        self._private_shm, self.no_new_privileges = (
            config[setting] and (shared or setting in config)
            for setting in (startd.MOUNT_PRIVATE_DEV_SHM, startd.DISABLE_SETUID)
        )
        self.namespaces = bool(shared or mounts or self._private_shm) and namespaces.are_available()
        self.landlock = shared and landlock.has_scopes() and (self.no_new_privileges or self.namespaces)
        """Entering it takes either no_new_privs or the capability that namespaces take."""
        self.applies = shared or self.namespaces or self.no_new_privileges

    @property
    def in_force(self) -> str:
        """The slot's JobIsolation."""
        folders = self.private_folders(ClassAd(), ClassAd(), 0.0)
        measures = {
            "accounts": self.is_shared,
            "tmp": self.covers(folders, ("/tmp",)),
            "shm": self.covers(folders, (SHARED_MEMORY,)),
            "ipc": self.namespaces,
            "landlock": self.landlock,
            "no_new_privs": self.no_new_privileges,
        }
        return ",".join(name for name, applies in measures.items() if applies)

    @staticmethod
    def covers(private_folders: tuple[str, ...], wanted: tuple[str, ...]) -> bool:
        return set(_existing(wanted)) <= set(private_folders)

    def private_folders(self, slot: ClassAd, job: ClassAd, now: float) -> tuple[str, ...]:
        """Those that exist, without links, and without any that lies within another."""
        if not self.namespaces:
            return ()
        listed = self._mounts.evaluate(slot, job, now)
        names = split_list(listed if isinstance(listed, str) else DEFAULT_MOUNTS)
        folders = _existing((*names, *([SHARED_MEMORY] if self._private_shm else [])))
        return tuple(each for each in folders if not each.startswith(tuple(f"{other}/" for other in folders)))


@lru_cache
def _existing(names: tuple[str, ...]) -> list[str]:
    return sorted({os.path.realpath(name) for name in names if name.startswith("/") and os.path.isdir(name)})


def _folder_list(config: Config, text: str) -> Expr:
    """HTCondor takes an expression, or else a plain list."""
    try:
        return parse(f'"{text}"' if text.startswith("/") or not text else text)
    except ValueError as error:
        raise UserError(
            f"{config.where(startd.MOUNT_UNDER_SCRATCH.name)}: MOUNT_UNDER_SCRATCH is not valid: {error}",
            expected="absolute paths, such as /tmp,/var/tmp, or an expression that gives them",
        ) from None


def _dedicated_accounts(config: Config) -> "re.Pattern[str] | None":
    setting = startd.DEDICATED_EXECUTE_ACCOUNT_REGEXP
    try:
        return re.compile(config[setting]) if config[setting] else None
    except re.error as error:
        raise UserError(f"{config.where(setting.name)}: {setting.name} is not valid: {error}.") from None
