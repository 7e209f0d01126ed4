"""Queueing the job that runs a DAG."""

import os

from roost.base.errors import UserError
from roost.jobs import attributes as attr
from roost.jobs.dag.submit_file import DagSubmitFile
from roost.jobs.submit import Description, expand

from ..pool import Pool
from .submission import SubmitUnconfirmed, submit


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
