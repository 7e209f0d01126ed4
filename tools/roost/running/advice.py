"""What the jobs of a finished run would lack on a pool with no shared file system."""

from itertools import chain, islice

from roost.client.jobs.ids import id_of
from roost.client.pool import Pool
from roost.matching.explain import Finding

from ..checking.jobs import limit_per_kind, with_subjects
from ..checking.shared_files import MAX_JOBS_READ, shared_file_findings


def shared_file_advice(pool: Pool, began: float) -> list[Finding]:
    """Advice for the pool's first jobs. `began` is a time before they were submitted."""
    ads = chain(pool.history(limit=MAX_JOBS_READ, forwards=True), pool.jobs(limit=MAX_JOBS_READ))
    jobs = sorted((job for job in islice(ads, MAX_JOBS_READ) if "DAG_NodesTotal" not in job), key=id_of)
    names = [job.get("DAGNodeName") or str(id_of(job)) for job in jobs]
    subjects: dict[Finding, dict[object, None]] = {}
    for name, findings in zip(names, shared_file_findings(jobs, pool.now, began, pool.ads()), strict=True):
        for finding in findings:
            subjects.setdefault(finding, {})[name] = None
    noun = "node" if any("DAGNodeName" in job for job in jobs) else "job"
    total = 0 if noun == "node" else len(jobs)  # A DAG's nodes have submit files of their own to be named.
    return limit_per_kind([with_subjects(each, list(who), noun, total) for each, who in subjects.items()])
