"""PER_JOB_HISTORY_DIR: a file for each job that leaves the queue, which accounting programs collect."""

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

log = structlog.get_logger()


def write_history_files(config: Config, commit: Commit, stored: Callable[[int], ClusterRecord]) -> None:
    """Call this before the commit is stored, so that a crash may repeat a file but leaves none out."""
    if not (folder := config[records.PER_JOB_HISTORY_DIR]):
        return
    is_shared, new_clusters = config[pool.SHARED_POOL], dict(commit.clusters)
    cluster_ad = cache(lambda number: ClassAd.from_wire((new_clusters.get(number) or stored(number)).ad))
    for departure in commit.departures:
        ad = ClassAd.from_wire(departure.job.ad, cluster_ad(departure.id.cluster))
        text = format_long(public_ad(ad) if is_shared else ad).rstrip() + "\n"
        path = os.path.join(folder, f"history.{departure.id}")
        try:
            # A personal pool's file has the job's environment.
            replace_file(path, text.encode(errors="replace"), 0o644 if is_shared else 0o600, durable=False)
        except OSError as error:
            log.warning("cannot write a job's history file", path=path, problem=error.strerror)
