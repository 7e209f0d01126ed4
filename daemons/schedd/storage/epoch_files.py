"""Copies of the epoch history in HTCondor's text format, for programs that read those files.

The store holds the truth. A copy is written after the commit and not synced, so a crash may leave a gap.
"""

import os
from collections.abc import Iterable

import structlog

from roost.base.rotation import rotate
from roost.classads import ClassAd
from roost.classads.formats.native import format_long
from roost.config import Config
from roost.config.settings import pool, schedd
from roost.jobs import attributes as attr
from roost.jobs.epochs import JOB_FILE, TYPE_ATTRIBUTE
from roost.jobs.privacy import public_ad

log = structlog.get_logger()


class EpochFiles:
    """Appends to JOB_EPOCH_HISTORY, and to each job's file in JOB_EPOCH_HISTORY_DIR."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._path = config[schedd.JOB_EPOCH_HISTORY]
        self._folder = config[schedd.JOB_EPOCH_HISTORY_DIR]
        self._max_bytes = config[schedd.MAX_EPOCH_HISTORY_LOG]
        rotations = config[schedd.MAX_EPOCH_HISTORY_ROTATIONS]
        self._suffixes = [f".{number}" for number in range(1, rotations + 1)]
        self._is_shared = config[pool.SHARED_POOL]

    def append(self, ads: Iterable[ClassAd]) -> None:
        for ad in ads if self._path or self._folder else ():
            data = _text(public_ad(ad) if self._is_shared else ad).encode(errors="surrogateescape")
            if self._path:
                self._write(self._path, data, self._suffixes)
            if self._folder:
                name = JOB_FILE.format(ad[attr.CLUSTER_ID], ad[attr.PROC_ID])
                self._write(os.path.join(self._folder, name), data, [".old"])

    def _write(self, path: str, data: bytes, suffixes: list[str]) -> None:
        try:
            if os.path.exists(path) and os.path.getsize(path) + len(data) > self._max_bytes:
                rotate(path, suffixes)
            # A personal pool's copy has the jobs' environments.
            flags, mode = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o600
            with open(os.open(path, flags, 0o644 if self._is_shared else mode), "wb") as file:
                file.write(data)
        except OSError as error:
            log.warning("cannot write the epoch history's copy", path=path, problem=error.strerror)


def _text(ad: ClassAd) -> str:
    banner = (
        f"*** {ad[TYPE_ATTRIBUTE]} ClusterId={ad[attr.CLUSTER_ID]} ProcId={ad[attr.PROC_ID]}"
        f' RunInstanceId={ad["RunInstanceID"]} Owner="{ad[attr.OWNER]}" CurrentTime={ad["EpochWriteDate"]}'
    )
    return f"{format_long(ad).rstrip()}\n{banner}\n"
