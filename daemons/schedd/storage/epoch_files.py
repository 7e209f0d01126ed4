"""Copies of the epoch history in HTCondor's text format, for programs that read those files.

The store holds the truth. A copy is written after the commit and not synced, so a crash may leave a gap.
"""

import os
from collections.abc import Iterable

from roost.classads import ClassAd
from roost.config import Config
from roost.config.settings import pool, schedd
from roost.jobs import attributes as attr
from roost.jobs.epochs import JOB_FILE, TYPE_ATTRIBUTE

from .text_copy import TextCopy, numbered_suffixes


class EpochFiles:
    """Appends to JOB_EPOCH_HISTORY, and to each job's file in JOB_EPOCH_HISTORY_DIR."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._folder = config[schedd.JOB_EPOCH_HISTORY_DIR]
        self._copy = TextCopy(
            config[schedd.JOB_EPOCH_HISTORY],
            config[schedd.MAX_EPOCH_HISTORY_LOG],
            numbered_suffixes(config[schedd.MAX_EPOCH_HISTORY_ROTATIONS]),
            config[pool.SHARED_POOL],
        )
        self.is_enabled = bool(self._copy.path or self._folder)

    def append(self, ads: Iterable[ClassAd]) -> None:
        for ad in ads:
            if self._copy.path:
                self._copy.append(ad, _banner(ad))
            if self._folder:
                path = os.path.join(self._folder, JOB_FILE.format(ad[attr.CLUSTER_ID], ad[attr.PROC_ID]))
                self._copy._replace(path=path, suffixes=[".old"]).append(ad, _banner(ad))


def _banner(ad: ClassAd) -> str:
    return (
        f"{ad[TYPE_ATTRIBUTE]} ClusterId={ad[attr.CLUSTER_ID]} ProcId={ad[attr.PROC_ID]}"
        f' RunInstanceId={ad["RunInstanceID"]} Owner="{ad[attr.OWNER]}" CurrentTime={ad["EpochWriteDate"]}'
    )
