"""The steps of a submission, for the commands, the API and the bindings alike."""

from collections.abc import Callable
from typing import Any

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.config.settings.pool import FILESYSTEM_DOMAIN
from roost.jobs import attributes as attr
from roost.jobs.submit import Context, Submission
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId
from roost.protocol.messages.requests import ClusterAds, ClusterRecipe, ClustersGranted, Selection

from ..pool import Pool, Refused
from ..transport.connection import Unreachable, runs_here


class SubmitUnconfirmed(Unreachable):
    """The schedd did not answer a submission, so the jobs may or may not be queued."""


def submit(
    pool: Pool,
    make_jobs: Callable[[Context, int], Submission],
    *,
    folder: str | None = None,
    spool: bool = False,
    check_files: bool = True,
    allow_crlf_script: bool = False,
    late: bool = True,
) -> Submission:
    """Queue all the jobs that `make_jobs(context, cluster_id)` gives, or none. The options are a Context's.

    With `spool` the jobs are held until `send_inputs`. The result has the schedd's warnings too.
    """
    granted = pool.new_clusters()
    context = context_of(
        pool,
        granted,
        folder=folder,
        spool=spool,
        check_files=check_files,
        allow_crlf_script=allow_crlf_script,
        late=late,
    )
    submission = make_jobs(context, granted.first)
    if submission.jobs:
        submission.warnings.extend(commit(pool, [cluster_ads(granted.first, submission)]))
        if not spool and needs_spool(pool):
            submission.warnings.append(
                f"The schedd {granted.schedd} will look for these jobs' files on its own machine. To send"
                " them, submit with -spool. If both see the same files, set FILESYSTEM_DOMAIN."
            )
    return submission


def needs_spool(pool: Pool) -> bool:
    """Whether the schedd is on another machine, and is not known to see this one's files."""
    return not (runs_here(pool.config, "schedd") or FILESYSTEM_DOMAIN in pool.config)


def cluster_ads(cluster: int, submission: Submission) -> ClusterAds:
    recipe = ClusterRecipe(submission.size, *submission.recipe) if submission.recipe else None
    return ClusterAds(cluster, submission.cluster, list(submission.jobs), recipe)


def context_of(pool: Pool, granted: ClustersGranted, **options: Any) -> Context:
    """The Context for jobs of a granted cluster: the schedd's time, time zone and name for the caller."""
    return Context(pool.config, now=granted.now, owner=granted.owner, zone=granted.timezone, **options)


def commit(pool: Pool, clusters: list[ClusterAds]) -> list[str]:
    """Queue all the clusters or none, and return the schedd's warnings."""
    try:
        return pool.submit(clusters)
    except Refused as error:
        error.problem = f"Failed to commit job submission into the queue.\nERROR: {error.problem}"
        raise
    except Unreachable as error:
        outcome = f"Cluster {clusters[0].id} may have been queued: see `condor_q` before submitting again."
        raise SubmitUnconfirmed(error.problem, outcome=outcome, hint=error.hint) from None


def send_inputs(pool: Pool, submission: Submission) -> None:
    """Spool the inputs, which releases the jobs. If that fails, the cluster is removed."""
    from .spool import upload_inputs

    shared = ClassAd.from_wire(submission.cluster)
    try:
        upload_inputs(pool, (ClassAd.from_wire(job, shared) for job in submission.jobs))
    except UserError as error:
        cluster = JobId(shared[attr.CLUSTER_ID], WHOLE_CLUSTER)
        pool.act("remove", Selection([cluster]), "its input files could not be spooled")
        error.outcome = f"Cluster {cluster} was removed."
        raise
