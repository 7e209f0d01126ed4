"""Queueing the job that runs a DAG, and steering it while it runs."""

import os
import time
from collections.abc import Mapping

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.dag import control
from roost.jobs.dag.submit_file import DagSubmitFile
from roost.jobs.status import Status, Universe
from roost.jobs.submit import Description, expand
from roost.protocol.messages.common import JobId
from roost.protocol.messages.requests import Selection

from ..pool import Pool
from .submission import SubmitUnconfirmed, submit

STEER_TIMEOUT_S = 60.0
STEER_POLL_S = 0.1


def submit_prepared(pool: Pool, prepared: DagSubmitFile, folder: str = "") -> int:
    """Submit a DAGMan job and return its cluster. Adds to `prepared.warnings`. Raises UserError."""
    description = Description.parse(prepared.text, prepared.path)
    try:
        submission = submit(
            pool, lambda context, cluster: expand(description, context, cluster), folder=folder
        )
    except SubmitUnconfirmed:
        raise
    except UserError as error:
        os.unlink(prepared.path)  # Or it would pass for an earlier run's, and stop the next attempt.
        error.outcome = "The DAG was not submitted."
        raise
    prepared.warnings.extend(submission.warnings)
    return int(submission.cluster[attr.CLUSTER_ID])


def steer(pool: Pool, cluster: int, values: Mapping[str, object]) -> ClassAd:
    """Set attributes of `control`, and return DAGMan's ad once it has applied them. Raises UserError."""
    job = Selection([JobId(cluster, 0)])
    ad = next(pool.jobs(job), ClassAd())
    if ad.get(attr.JOB_UNIVERSE) != Universe.SCHEDULER or ad.get(attr.JOB_STATUS) != Status.RUNNING:
        raise UserError(f"Job {cluster} is not a running DAG.")
    pool.edit(job, {control.REASON: "", **values, control.REQUEST: os.urandom(8).hex()})
    deadline = time.monotonic() + STEER_TIMEOUT_S
    while True:
        queued = list(pool.jobs(job))
        ad = next(iter(queued or pool.history(job)), ClassAd())
        if control.REQUEST not in ad:
            raise UserError(
                f"The schedd did not take the request for DAG {cluster}.",
                hint="Only its owner may steer a DAG.",
            )
        # A later request may have replaced this one's id. Its confirmation covers both.
        if ad.get(control.REQUEST_DONE) == ad[control.REQUEST]:
            return ad
        if not queued:
            raise UserError(f"DAG {cluster} ended before it read the request.")
        if time.monotonic() > deadline:
            raise UserError(f"DAG {cluster} has not answered.", outcome="The request stays in its job's ad.")
        time.sleep(STEER_POLL_S)
