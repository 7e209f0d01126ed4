"""What the jobs of a finished run would lack on a pool with no shared file system."""

from itertools import chain, islice

from roost.client.jobs.ids import id_of
from roost.client.pool import Pool
from roost.matching.explain import Finding

from ..checking.jobs import limit_per_kind, sampled_advice
from ..checking.shared_files import MAX_JOBS_READ, PastRun


def shared_file_advice(pool: Pool, began: float) -> list[Finding]:
    """Advice for the pool's first jobs. `began` is a time before they were submitted."""
    ads = chain(pool.history(limit=MAX_JOBS_READ, forwards=True), pool.jobs(limit=MAX_JOBS_READ))
    jobs = sorted((job for job in islice(ads, MAX_JOBS_READ) if "DAG_NodesTotal" not in job), key=id_of)
    sample = [(job, job.get("DAGNodeName") or id_of(job)) for job in jobs]
    noun = "node" if any("DAGNodeName" in job for job in jobs) else "job"
    return limit_per_kind(sampled_advice(sample, pool.now, noun, PastRun(began, pool.ads())))
