"""Where a report's figures come from: a pool's schedd, or files that `condor_history -long` wrote."""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from datetime import tzinfo
from typing import Protocol

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.config.ad_dumps import stream_dump
from roost.config.timezone import zone_of
from roost.daemons.schedd.storage.job_usage import READS, dag_of, job_usage, only_attempt
from roost.daemons.schedd.storage.usage_tables import SCHEMA, UsageTables
from roost.jobs import attributes as attr
from roost.jobs.status import FINAL
from roost.protocol.messages.requests import Selection
from roost.protocol.messages.usage import QueryUsage, QueryUsageOverTime, UsageOverTime, UsagePage

from ..pool import Pool

MAX_SAMPLES = 20_000


class Source(Protocol):
    zone: tzinfo | None

    def now(self) -> float: ...

    def load(self, wanted: QueryUsage) -> list[int]:
        """Prepare for questions about these jobs. Returns the clusters to give advice on."""

    def usage(self, request: QueryUsage) -> UsagePage: ...

    def usage_over_time(self, request: QueryUsageOverTime) -> UsageOverTime: ...

    def unfinished(self, wanted: QueryUsage) -> Iterable[ClassAd]:
        """The jobs of the wanted clusters that have not ended."""

    def samples(self, wanted: QueryUsage) -> Iterable[ClassAd]:
        """Up to MAX_SAMPLES ended jobs of the wanted clusters."""


class PoolSource:
    def __init__(self, pool: Pool) -> None:
        self.zone = zone_of(pool.config)
        self._pool = pool

    def now(self) -> float:
        return self._pool.clock().now

    def load(self, wanted: QueryUsage) -> list[int]:
        return wanted.clusters

    def usage(self, request: QueryUsage) -> UsagePage:
        return self._pool.usage(request)

    def usage_over_time(self, request: QueryUsageOverTime) -> UsageOverTime:
        return self._pool.usage_over_time(request)

    def unfinished(self, wanted: QueryUsage) -> Iterable[ClassAd]:
        return self._pool.jobs(_selection(wanted, "JobStatus != 3 && JobStatus != 4"), READS)

    def samples(self, wanted: QueryUsage) -> Iterable[ClassAd]:
        selection = _selection(wanted, f"JobStatus == 4 && CompletionDate >= {wanted.since}")
        kept = list(self._pool.jobs(selection, READS, MAX_SAMPLES))
        return [*kept, *self._pool.history(selection, READS, MAX_SAMPLES - len(kept))]


def _selection(wanted: QueryUsage, condition: str) -> Selection:
    numbers = ", ".join(map(str, wanted.clusters))
    batch_ids = ", ".join(f'"{cluster}.0"' for cluster in wanted.clusters)
    of_dag = f"member(DAGManJobId, {{{numbers}}}) || DAGManJobId > 0 && member(JobBatchId, {{{batch_ids}}})"
    return Selection([], wanted.users, f"{condition} && (member(ClusterId, {{{numbers}}}) || {of_dag})")


class FileSource:
    """Adds the files' jobs up in the schedd's own tables, so that both sources give the same figures."""

    zone: tzinfo | None = None

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths
        database = sqlite3.connect(":memory:")
        database.executescript(SCHEMA)
        self._tables = UsageTables(database)
        self._unfinished: list[ClassAd] = []
        self._samples: list[ClassAd] = []

    def now(self) -> float:
        return time.time()

    def load(self, wanted: QueryUsage) -> list[int]:
        batches = set[int]()
        for job in self._jobs():
            cluster, dag = job.integer(attr.CLUSTER_ID, 0, 0), dag_of(job)
            if wanted.clusters and cluster not in wanted.clusters and dag not in wanted.clusters:
                continue
            if wanted.users and job.get(attr.OWNER) not in wanted.users:
                continue
            batches.add(dag or cluster)
            has_ended = job.get(attr.JOB_STATUS) in FINAL
            if has_ended:
                self._tables.add([job_usage(job, [only_attempt(job)])])
            if len(kept := self._samples if has_ended else self._unfinished) < MAX_SAMPLES:
                kept.append(job.project(job.reads(READS).own))
        return wanted.clusters or (list(batches) if len(batches) == 1 else [])

    def usage(self, request: QueryUsage) -> UsagePage:
        return self._tables.page(request)

    def usage_over_time(self, request: QueryUsageOverTime) -> UsageOverTime:
        return self._tables.over_time(request)

    def unfinished(self, wanted: QueryUsage) -> Iterable[ClassAd]:
        return self._unfinished

    def samples(self, wanted: QueryUsage) -> Iterable[ClassAd]:
        return self._samples

    def _jobs(self) -> Iterable[ClassAd]:
        """Each job once, since dumps that were made at different times overlap."""
        seen = set[object]()
        for path in self._paths:
            for number, job in enumerate(stream_dump(path), 1):
                if attr.CLUSTER_ID not in job or attr.JOB_STATUS not in job:
                    raise UserError(
                        f"{path}: ad {number:,} is not a job's: it lacks ClusterId or JobStatus.",
                        hint="Make the file with `condor_history -long > FILE`.",
                    )
                if (name := job.get("GlobalJobId")) is None or name not in seen:
                    seen.add(name)
                    yield job
