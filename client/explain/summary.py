"""The queue in a few lines, with why its jobs wait: for timeouts and failed tests."""

import posixpath
from collections.abc import Iterator
from itertools import groupby

from roost.base.errors import UserError
from roost.jobs import attributes as attr
from roost.jobs.status import Status
from roost.protocol.messages.requests import Selection

from ..api.results import Job, projection_of
from ..pool import ALL_JOBS, Pool

MAX_GROUPS_SHOWN = 20
MAX_ENDED_SHOWN = 10

_SHOWN = (attr.CMD, attr.REMOTE_HOST, attr.DAG_NODE_NAME)
_ALIKE_IF_EQUAL = (
    attr.CLUSTER_ID,
    attr.JOB_STATUS,
    attr.HOLD_REASON,
    attr.REQUEST_CPUS,
    attr.REQUEST_MEMORY,
    "Requirements",
)


def describe_jobs(pool: Pool, selection: Selection = ALL_JOBS) -> list[str]:
    """Describe the queued and the recently ended jobs, and explain the first that failed."""
    lines = describe_queue(pool, selection)
    ended = [Job(ad, pool.now) for ad in pool.history(selection, projection_of(_SHOWN), MAX_ENDED_SHOWN)]
    failed = next((job for job in reversed(ended) if not job.succeeded), None)
    lines += ["Latest to end:"] * bool(ended)
    for job in ended:
        lines += [
            f"{job.id}  {_name(job)}  {job.state}",
            *(_reason_lines(pool, job) if job is failed else ()),
        ]
    return lines


def describe_queue(pool: Pool, selection: Selection) -> list[str]:
    """A line for each group of consecutive similar jobs, and under it why the first of them waits."""
    ads = pool.jobs(selection, projection_of([*_SHOWN, *_ALIKE_IF_EQUAL]))
    lines: list[str] = []
    for shown, (_, alike) in enumerate(groupby(ads, lambda ad: [ad.get(name) for name in _ALIKE_IF_EQUAL])):
        if shown == MAX_GROUPS_SHOWN:
            return [*lines, "... and more. condor_q lists them all."]
        lines += _describe(pool, [Job(ad, pool.now) for ad in alike])
    return lines or ["No job is queued."]


def _describe(pool: Pool, jobs: list[Job]) -> Iterator[str]:
    first = jobs[0]
    ids = f"{first.id} to {jobs[-1].id} ({len(jobs):,} jobs)" if jobs[1:] else first.id
    place = f" on {first[attr.REMOTE_HOST]}" if attr.REMOTE_HOST in first and not jobs[1:] else ""
    yield f"{ids}  {_name(first)}  {first.status.name.lower()}{place}"
    if first.status in (Status.IDLE, Status.HELD):
        yield from _reason_lines(pool, first)


def _reason_lines(pool: Pool, job: Job) -> list[str]:
    from .why import Explainer

    try:
        reasons = Explainer(pool).job(job.id).lines()
    except UserError as error:
        reasons = [error.problem]
    return [f"    {line}" for line in reasons if line]


def _name(job: Job) -> str:
    return posixpath.basename(str(job.get(attr.DAG_NODE_NAME) or job.get(attr.CMD, "")))
