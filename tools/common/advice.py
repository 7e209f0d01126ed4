"""Warnings that the condor_* commands add for jobs that can never run and for avoided nodes.

When all is well each costs one small question to the collector, and the explainer is not imported.
Advice never makes a command fail or wait.
"""

import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from roost.base.errors import UserError
from roost.client.pool import Pool
from roost.jobs import attributes as attr
from roost.protocol.messages.common import JobId, WireAd
from roost.protocol.messages.requests import MAX_JOBS_ASKED, ClusterAds, Selection

if TYPE_CHECKING:
    from roost.matching.explain import Report

MAX_EXPLAINED = 2
_REQUEST_ATTRIBUTES = (
    "Requirements",
    attr.REQUEST_CPUS,
    attr.REQUEST_MEMORY,
    attr.REQUEST_DISK,
    "RequestGPUs",
)


def warn_of_unmatchable(pool: Pool, owner: str, cluster: WireAd, jobs: list[WireAd]) -> None:
    """Warn of submitted jobs that can never start.

    Jobs that differ only in custom attributes count as one.
    """
    with_own_requests = (job for job in jobs if not job.keys().isdisjoint(_REQUEST_ATTRIBUTES))
    kinds = {tuple(map(job.get, _REQUEST_ATTRIBUTES)): job for job in with_own_requests}
    sample = list({id(job): job for job in (jobs[0], jobs[-1], *reversed(kinds.values()))}.values())
    ads = ClusterAds(cluster[attr.CLUSTER_ID], cluster | {attr.OWNER: owner}, sample[:MAX_JOBS_ASKED])
    with suppress(UserError):
        causes: dict[str, str] = {}
        for report in islice(_confirmed(pool, pool.unmatchable([ads])), MAX_EXPLAINED):
            causes.setdefault("\n".join(report.lines()[1:]), report.subject)
        for cause, job in causes.items():
            print(f"WARNING: Job {job} was submitted, but will never start as things stand.", file=sys.stderr)
            print(cause, file=sys.stderr)


def note_unmatchable(pool: Pool, selection: Selection) -> None:
    """Under condor_q's table, name the idle jobs that can never start."""
    from roost.jobs.status import Status

    idle = f"({selection.constraint or 'true'}) && JobStatus == {Status.IDLE:d}"
    with suppress(UserError):
        groups = pool.summary(Selection(selection.ids, selection.owners, idle), _REQUEST_ATTRIBUTES).groups
        firsts = [JobId(group.ad[attr.CLUSTER_ID], group.first_proc) for group in groups[:MAX_JOBS_ASKED]]
        jobs = pool.jobs(Selection(firsts)) if firsts else ()
        ads = [ClusterAds(job[attr.CLUSTER_ID], {}, [job.flattened().to_wire()]) for job in jobs]
        for report in islice(_confirmed(pool, pool.unmatchable(ads) if ads else []), MAX_EXPLAINED):
            cause = report.findings[0].lines()[0].rstrip(".:")
            print(f"Job {report.subject} will never start. {cause}. See `roost why {report.subject}`.")


def note_avoided_nodes(pool: Pool) -> None:
    """After condor_status's table, name on stderr the nodes that a schedd avoids."""
    with suppress(UserError):
        if pool.ads("Scheduler", "AvoidedNodes isnt undefined", []):
            from roost.client.explain.why import avoided_nodes

            sys.stdout.flush()
            for finding in avoided_nodes(pool):
                print("Avoided:", *finding.lines(), file=sys.stderr)


def _confirmed(pool: Pool, candidates: list[JobId]) -> "Iterable[Report]":
    """Report on the candidates whose queued ads can never match. A transform may have changed a job."""
    if not candidates:
        return ()
    from roost.client.explain.why import Explainer

    reports = map(Explainer(pool).job, sorted(candidates))
    return (report for report in reports if report.status == "idle" and report.never)
