"""What accounting programs collect of jobs that leave the queue: HISTORY and PER_JOB_HISTORY_DIR."""

import os
from collections.abc import Callable
from functools import cache

import structlog

from roost.base.atomic_write import replace_file
from roost.classads import ClassAd
from roost.classads.formats import format_long
from roost.config import Config
from roost.config.settings import pool, records
from roost.jobs.privacy import public_ad

from .records import ClusterRecord, Commit
from .text_copy import TextCopy, numbered_suffixes

log = structlog.get_logger()


def write_history_files(config: Config, commit: Commit, stored: Callable[[int], ClusterRecord]) -> None:
    """Call this before the commit is stored, so that a crash may repeat a job but leaves none out."""
    folder, path = config[records.PER_JOB_HISTORY_DIR], config[records.HISTORY]
    if not (folder or path):
        return
    is_shared, new_clusters = config[pool.SHARED_POOL], dict(commit.clusters)
    suffixes = numbered_suffixes(config[records.MAX_HISTORY_ROTATIONS])
    copy = TextCopy(path, config[records.MAX_HISTORY_LOG], suffixes, is_shared)
    cluster_ad = cache(lambda number: ClassAd.from_wire((new_clusters.get(number) or stored(number)).ad))
    for job, owner, _, record in commit.departures:
        ad = ClassAd.from_wire(record.ad, cluster_ad(job.cluster))
        if folder:
            _write_own_file(os.path.join(folder, f"history.{job}"), ad, is_shared)
        if path:
            ended = ad.integer("CompletionDate", 0, 0)
            copy.append(
                ad,
                f'ClusterId = {job.cluster} ProcId = {job.proc} Owner = "{owner}" CompletionDate = {ended}',
            )


def _write_own_file(path: str, ad: ClassAd, is_shared: bool) -> None:
    text = format_long(public_ad(ad) if is_shared else ad).rstrip() + "\n"
    try:
        # A personal pool's file has the job's environment.
        replace_file(path, text.encode(errors="replace"), 0o644 if is_shared else 0o600, durable=False)
    except OSError as error:
        log.warning("cannot write a job's history file", path=path, problem=error.strerror)
