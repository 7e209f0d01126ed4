"""Batches as condor_q shows them: a DAG, a named batch or a cluster, made from the schedd's counts."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.status import MATERIALIZE_LIMITS
from roost.protocol.messages.common import JobId
from roost.protocol.messages.requests import JobGroup

ATTRIBUTES = (
    *(attr.CLUSTER_ID, attr.OWNER, attr.Q_DATE, "JobBatchName", "JobBatchId", "TotalSubmitProcs"),
    *MATERIALIZE_LIMITS,
    *(attr.DAGMAN_JOB_ID, "DAG_NodesTotal", "DAG_NodesDone"),
)


class BatchGroup(NamedTuple):
    """Jobs of one cluster that agree on ATTRIBUTES."""

    ad: ClassAd
    counts: Mapping[int, int]
    first: JobId
    last: JobId

    @classmethod
    def of_summary(cls, group: JobGroup) -> "BatchGroup":
        ad = ClassAd.from_wire(group.ad)
        cluster = ad[attr.CLUSTER_ID]
        return cls(ad, group.counts, JobId(cluster, group.first_proc), JobId(cluster, group.last_proc))

    @classmethod
    def of_job(cls, job: ClassAd) -> "BatchGroup":
        only = JobId(job.integer(attr.CLUSTER_ID, 0, 0), job.integer(attr.PROC_ID, 0, 0))
        return cls(job, {job.integer(attr.JOB_STATUS, 0, 0): 1}, only, only)

    @property
    def is_dag(self) -> bool:
        return "DAG_NodesTotal" in self.ad


def batches_of(groups: list[BatchGroup], now: float) -> Iterable[list[BatchGroup]]:
    """Gather groups into batches. A DAG is older than its nodes, so in order of id it is seen first."""
    batches: dict[object, list[BatchGroup]] = {}
    key_of_dag: dict[int, object] = {}
    for group in sorted(groups, key=lambda group: group.first):
        ad, cluster = group.ad, group.first.cluster
        name = ad.string("JobBatchId", now, "") or ad.string("JobBatchName", now, "")
        own_key = (ad.string(attr.OWNER, now, ""), name) if name and not group.is_dag else cluster
        key = key_of_dag[cluster] = key_of_dag.get(ad.integer(attr.DAGMAN_JOB_ID, now, -1), own_key)
        batches.setdefault(key, []).append(group)
    return batches.values()


def progress_of(batch: list[BatchGroup], now: float) -> tuple[int, int]:
    """How many nodes or jobs are done, and how many there are in all."""
    if dags := [group.ad for group in batch if group.is_dag]:
        done = sum(dag.integer("DAG_NodesDone", now, 0) for dag in dags)
        return done, sum(dag.integer("DAG_NodesTotal", now, 0) for dag in dags)
    latest = {group.last.cluster: group for group in sorted(batch, key=lambda group: group.last)}.values()
    made = sum(_materialized_count(group, now) for group in latest)
    queued = sum(sum(group.counts.values()) for group in batch)
    return max(made - queued, 0), sum(group.ad.integer("TotalSubmitProcs", now, 0) for group in latest)


def _materialized_count(latest: BatchGroup, now: float) -> int:
    """How many of a cluster's jobs have entered the queue. A factory makes its jobs in order."""
    if any(name in latest.ad for name in MATERIALIZE_LIMITS):
        return latest.last.proc + 1
    return latest.ad.integer("TotalSubmitProcs", now, 0)
