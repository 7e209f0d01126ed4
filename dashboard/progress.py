"""How far each batch and DAG has come, from the schedd's counts and the end of the history."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from roost.client.jobs.batches import ATTRIBUTES, BatchGroup, batches_of, progress_of
from roost.jobs import attributes as attr

from .job_fields import EXIT_READS, STATES, program_of, state_of, text_of

READS = (
    *ATTRIBUTES,
    *EXIT_READS,
    "DAG_NodesFailed",
    "DAG_NodesFutile",
    attr.CMD,
    "BatchQueue",
    attr.NUM_JOB_STARTS,
)

_UNFINISHED = ("running", "suspended", "idle", "held")


class Progress(Struct):
    """A batch's progress, as the page receives it."""

    id: int
    """Its first cluster."""
    name: str
    owner: str
    queue: str
    is_dag: bool
    is_over: bool
    submitted: int
    total: int
    counts: dict[str, int]
    """By state. "waiting" is what is not in the queue yet, and "skipped" what a failed DAG node rules out."""
    unseen: int
    """Jobs that count as done although they ended too long ago for the page to know how."""


class BatchRow(NamedTuple):
    """A batch's progress, with the groups of jobs that it was counted from."""

    progress: Progress
    queued: list[BatchGroup]
    ended: list[BatchGroup]
    """One for each job."""

    @property
    def clusters(self) -> set[int]:
        return {group.first.cluster for group in (*self.queued, *self.ended)}


def read_batches(queued: list[BatchGroup], ended: Iterable[BatchGroup], now: float) -> list[BatchRow]:
    """The batches, in the order running, held, waiting, ended, and within each the newest first."""
    in_queue = set(map(id, queued))
    batches = []
    for groups in batches_of([*queued, *ended], now):
        present = [group for group in groups if id(group) in in_queue]
        past = [group for group in groups if id(group) not in in_queue]
        batches.append(BatchRow(_progress(groups, present, past, now), present, past))
    return sorted(batches, key=_sort_key)


def _sort_key(batch: BatchRow) -> tuple[bool, bool, bool, int]:
    counts = batch.progress.counts
    return batch.progress.is_over, "running" not in counts, "held" not in counts, -batch.progress.id


def _progress(
    groups: list[BatchGroup], queued: list[BatchGroup], ended: list[BatchGroup], now: float
) -> Progress:
    lead, counts = groups[0], Counter[str]()
    for group in queued:
        for status, count in group.counts.items():
            # A DAG that is itself held, or yet to start, shows as that. Otherwise only its nodes count.
            if not group.is_dag or STATES[status] not in ("running", "done"):
                counts[state_of(group.ad, now, status)] += count
    is_over = not any(STATES[status] in _UNFINISHED for group in queued for status in group.counts)
    done, total = progress_of(groups, now)
    if dags := [group.ad for group in groups if group.is_dag]:
        counts["failed"] = sum(dag.integer("DAG_NodesFailed", now, 0) for dag in dags)
        counts["skipped"] = sum(dag.integer("DAG_NodesFutile", now, 0) for dag in dags)
    else:
        counts.update(state_of(group.ad, now) for group in ended)
    counts["done"] += done
    counts["skipped" if is_over else "waiting"] += max(total - counts.total(), 0)
    return Progress(
        lead.first.cluster,
        text_of(lead.ad, "JobBatchName", now) or program_of(lead.ad, now),
        text_of(lead.ad, attr.OWNER, now),
        text_of(lead.ad, "BatchQueue", now),
        bool(dags),
        is_over,
        lead.ad.integer(attr.Q_DATE, now, 0),
        total,
        dict(+counts),
        0 if dags else done,
    )
