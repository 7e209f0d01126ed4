"""condor_q's default view: a row for each DAG, named batch or cluster. It needs only the schedd's counts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ...classads import ClassAd
from ...jobs.status import Status
from ...protocol.message import JobId
from ...protocol.requests import JobGroup
from ..output import jobs, units
from ..output.table import Table, text_column

ATTRIBUTES = (
    *("ClusterId", "Owner", "QDate", "JobBatchName", "JobBatchId", "TotalSubmitProcs"),
    *("JobMaterializeLimit", "JobMaterializeMaxIdle", "DAGManJobId", "DAG_NodesTotal", "DAG_NodesDone"),
)
_TOTALS = {
    "completed": (Status.COMPLETED,),
    "removed": (Status.REMOVED,),
    "idle": (Status.IDLE,),
    "running": (Status.RUNNING, Status.TRANSFERRING_OUTPUT),
    "held": (Status.HELD,),
    "suspended": (Status.SUSPENDED,),
}


class Group(NamedTuple):
    """Jobs of one cluster that agree on ATTRIBUTES."""

    ad: ClassAd
    counts: Mapping[int, int]
    first: JobId
    last: JobId

    @classmethod
    def of_summary(cls, group: JobGroup) -> "Group":
        ad = ClassAd.from_wire(group.ad)
        cluster = ad["ClusterId"]
        return cls(ad, group.counts, JobId(cluster, group.first_proc), JobId(cluster, group.last_proc))

    @classmethod
    def of_job(cls, job: ClassAd) -> "Group":
        only = JobId(job.integer("ClusterId", 0, 0), job.integer("ProcId", 0, 0))
        return cls(job, {job.integer("JobStatus", 0, 0): 1}, only, only)

    @property
    def is_dag(self) -> bool:
        return "DAG_NodesTotal" in self.ad


def batch_lines(groups: list[Group], now: float, whole_clusters: bool) -> Iterator[str]:
    """Without `whole_clusters`, a job that is not in `groups` may not be done."""
    rows = [_row(batch, now, whole_clusters) for batch in _batches(groups, now)]
    columns = [
        text_column("OWNER"),
        text_column("BATCH_NAME", -11 if rows else -13),
        text_column("SUBMITTED", 11),
        *(text_column(heading, 6) for heading in ("DONE", "RUN ", "IDLE", "HOLD", "TOTAL")),
        text_column("JOB_IDS", 0),
    ]
    hold = [column.heading for column in columns].index("HOLD")
    if rows and all(row[hold] == "_" for row in rows):
        del columns[hold]
        rows = [row[:hold] + row[hold + 1 :] for row in rows]
    return Table(columns).arrange(rows)


def totals_line(label: str, counts: Mapping[int, int]) -> str:
    parts = (f"{_among(counts, name)} {name}" for name in _TOTALS)
    return f"Total for {label}: {sum(counts.values())} jobs; {', '.join(parts)}"


def added(counts: Iterable[Mapping[int, int]]) -> Counter[int]:
    total: Counter[int] = Counter()
    for each in counts:
        total.update(each)
    return total


def id_range(first: JobId, last: JobId) -> str:
    if first.cluster != last.cluster:
        return f"{first} ... {last}"
    return str(first) if first == last else f"{first}-{last.proc}"


def _among(counts: Mapping[int, int], *names: str) -> int:
    return sum(counts.get(status, 0) for name in names for status in _TOTALS[name])


def _batches(groups: list[Group], now: float) -> Iterable[list[Group]]:
    """A DAG is older than its nodes, so in order of id its batch is known before they come."""
    batches: dict[object, list[Group]] = {}
    key_of_dag: dict[int, object] = {}
    for group in sorted(groups, key=lambda group: group.first):
        ad, cluster = group.ad, group.first.cluster
        name = ad.string("JobBatchId", now, "") or ad.string("JobBatchName", now, "")
        own_key = (ad.string("Owner", now, ""), name) if name and not group.is_dag else cluster
        key = key_of_dag[cluster] = key_of_dag.get(ad.integer("DAGManJobId", now, -1), own_key)
        batches.setdefault(key, []).append(group)
    return batches.values()


def _row(batch: list[Group], now: float, whole_clusters: bool) -> list[str]:
    lead = batch[0].ad
    work = [group for group in batch if not group.is_dag]
    # A DAG that is itself held, or yet to start, would otherwise show no count at all.
    waiting_dags = [group for group in batch if group.is_dag and Status.RUNNING not in group.counts]
    counts = added(group.counts for group in work or waiting_dags)
    done, total = _progress(batch, now)
    numbers = (
        done if whole_clusters or batch[0].is_dag else 0,
        _among(counts, "running"),
        _among(counts, "idle", "suspended"),
        _among(counts, "held"),
        total,
    )
    return [
        jobs.one_line(lead.string("Owner", now, "???")),
        jobs.batch_name.text(lead, now) or "",
        units.date(lead.integer("QDate", now, -1)),
        *(str(number or "_") for number in numbers),
        id_range(min(group.first for group in work or batch), max(group.last for group in work or batch)),
    ]


def _progress(batch: list[Group], now: float) -> tuple[int, int]:
    """How many nodes or jobs are done, and how many there are in all."""
    if dags := [group.ad for group in batch if group.is_dag]:
        done = sum(dag.integer("DAG_NodesDone", now, 0) for dag in dags)
        return done, sum(dag.integer("DAG_NodesTotal", now, 0) for dag in dags)
    latest = {group.last.cluster: group for group in sorted(batch, key=lambda group: group.last)}.values()
    made = sum(_made_so_far(group, now) for group in latest)
    queued = sum(sum(group.counts.values()) for group in batch)
    return max(made - queued, 0), sum(group.ad.integer("TotalSubmitProcs", now, 0) for group in latest)


def _made_so_far(latest: Group, now: float) -> int:
    """Jobs that max_materialize or max_idle holds back enter the queue in order, and are not done."""
    if "JobMaterializeLimit" in latest.ad or "JobMaterializeMaxIdle" in latest.ad:
        return latest.last.proc + 1
    return latest.ad.integer("TotalSubmitProcs", now, 0)
