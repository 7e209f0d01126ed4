"""Making a usage report from a source's totals."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import get_args

from msgspec import structs

from roost.base.errors import UserError
from roost.daemons.schedd.storage.job_usage import batch_and_program, job_totals
from roost.jobs.times import read_past_time
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId
from roost.protocol.messages.usage import (
    HOUR_S,
    PERIOD_S,
    Dimension,
    QueryUsage,
    QueryUsageOverTime,
    Totals,
    UsageOverTime,
)

from ..admin.clock import Moment
from .advice import Advice, advise
from .sources import Source

DIMENSIONS: tuple[Dimension, ...] = get_args(Dimension)


@dataclass(frozen=True, slots=True)
class Usage:
    """What some ended jobs used. Requested and used amounts are means, or None if none was measured."""

    jobs: int
    succeeded: int
    failed: int
    removed: int
    mean_wait_s: float | None
    max_wait_s: float | None
    core_hours: float
    gpu_hours: float
    cpu_hours: float
    cores_requested: float | None
    cores_used: float | None
    memory_requested_mib: float | None
    memory_used_mib: float | None
    memory_peak_mib: float | None
    disk_requested_mib: float | None
    disk_used_mib: float | None
    disk_peak_mib: float | None

    @classmethod
    def of(cls, totals: Totals) -> "Usage":
        def mean(amount: float, count: float) -> float | None:
            return round(amount / count, 3) if count else None

        return cls(
            jobs=totals.jobs,
            succeeded=totals.jobs - totals.failed - totals.removed,
            failed=totals.failed,
            removed=totals.removed,
            mean_wait_s=mean(totals.wait_s, totals.started),
            max_wait_s=totals.max_wait_s if totals.started else None,
            core_hours=round(totals.core_s / HOUR_S, 6),
            gpu_hours=round(totals.gpu_s / HOUR_S, 6),
            cpu_hours=round(totals.cpu_s / HOUR_S, 6),
            cores_requested=mean(totals.core_s, totals.run_s),
            cores_used=mean(totals.cpu_s, totals.run_s),
            memory_requested_mib=mean(totals.memory_requested_mib, totals.memory_jobs),
            memory_used_mib=mean(totals.memory_used_mib, totals.memory_jobs),
            memory_peak_mib=totals.max_memory_mib or None,
            disk_requested_mib=mean(totals.disk_requested_mib, totals.disk_jobs),
            disk_used_mib=mean(totals.disk_used_mib, totals.disk_jobs),
            disk_peak_mib=round(totals.max_disk_mib, 3) or None,
        )


@dataclass
class UsageReport:
    """What `roost report` tells. `str()` gives its text."""

    by: tuple[Dimension, ...]
    rows: dict[tuple[str, ...], Usage]
    """By the values of the dimensions, with the most core hours first."""
    total: Usage
    clusters: list[int]
    users: list[str]
    since: datetime | None
    unfinished: int = 0
    """The jobs of `clusters` that have not ended. They count only towards the advice."""
    advice: list[Advice] = field(default_factory=list)

    def __str__(self) -> str:
        from .formats import as_text

        return as_text(self)


def make_report(
    source: Source, ids: Sequence[JobId], by: Dimension | None, users: Sequence[str], since: Moment | None
) -> UsageReport:
    """Report on these clusters, or on all. Raises UserError."""
    if job := next((job for job in ids if job.proc != WHOLE_CLUSTER), None):
        raise UserError(f"{job} is one job, and a report covers whole clusters.", hint=f"Name {job.cluster}.")
    if by not in (None, *DIMENSIONS):
        raise UserError(f"A report cannot be by {by}.", expected=", ".join(DIMENSIONS))
    by = by or ("batch" if ids else "user")
    wanted = QueryUsage(
        ["batch", "user"] if by == "batch" else [by],  # Two users may give their batches one name.
        sorted({job.cluster for job in ids}),
        [user.partition("@")[0] for user in users],
        0 if since is None else _start_of_period(since, source),
    )
    wanted.clusters = source.load(wanted)
    rows = sorted(_totals(source, wanted).items(), key=lambda row: (-row[1].core_s, -row[1].jobs, row[0]))
    report = UsageReport(
        tuple(wanted.by),
        {names: Usage.of(totals) for names, totals in rows},
        Usage.of(Totals.of([totals for _, totals in rows])),
        wanted.clusters,
        wanted.users,
        datetime.fromtimestamp(wanted.since).astimezone(source.zone) if wanted.since else None,
    )
    if wanted.clusters:
        _add_advice(report, source, wanted)
    return report


def usage_over_time(source: Source, report: UsageReport) -> UsageOverTime:
    return source.usage_over_time(QueryUsageOverTime(_query_of(report).since, report.users))


def samples(source: Source, report: UsageReport) -> list[Totals]:
    """The figures of single jobs of the report's clusters, as far as the history still has them."""
    return [job_totals(job) for job in source.samples(_query_of(report))]


def _query_of(report: UsageReport) -> QueryUsage:
    return QueryUsage([], report.clusters, report.users, int(report.since.timestamp()) if report.since else 0)


def _start_of_period(since: Moment, source: Source) -> int:
    if isinstance(since, str):
        try:
            since = read_past_time(since, source.now(), source.zone)
        except ValueError as error:
            raise UserError(
                f"Cannot tell since when: {error}.", expected="2027-03-01, monday, yesterday or 30d"
            ) from None
    elif isinstance(since, datetime):
        since = since.replace(tzinfo=since.tzinfo or source.zone).timestamp()
    return max(0, int(since) // PERIOD_S * PERIOD_S)


def _totals(source: Source, wanted: QueryUsage) -> dict[tuple[str, ...], Totals]:
    parts: defaultdict[tuple[str, ...], list[Totals]] = defaultdict(list)
    since: int | None = wanted.since
    while since is not None:
        page = source.usage(structs.replace(wanted, since=since))
        for names, totals in page.rows:
            parts[names].append(totals)
        since = page.more_since
    return {names: Totals.of(each) for names, each in parts.items()}


def _add_advice(report: UsageReport, source: Source, wanted: QueryUsage) -> None:
    """Advise on each program apart, as a DAG's steps have different needs. A held job's peak counts too."""
    ended = _totals(source, structs.replace(wanted, by=["batch", "program"]))
    parts = defaultdict(list, {names: [totals] for names, totals in ended.items()})
    for job in source.unfinished(wanted):
        report.unfinished += 1
        parts[batch_and_program(job)].append(job_totals(job))
    for (batch, program), each in sorted(parts.items()):
        succeeded = Usage.of(ended.get((batch, program), Totals())).succeeded
        if advice := advise(batch, program, Totals.of(each), succeeded):
            report.advice.append(advice)
