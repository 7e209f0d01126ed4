"""Queueing the job that runs a DAG."""

import os

from ..client.pool import Pool
from ..client.submission import submit
from ..config.errors import UserError
from ..jobs.dag.launch import Prepared, prepare
from ..jobs.dag.options import DagOptions
from ..jobs.submit import Description, expand

NO_OPTIONS = DagOptions()


def submit_dag(
    pool: Pool, path: str | os.PathLike[str], options: DagOptions = NO_OPTIONS, folder: str = ""
) -> int:
    """Check a DAG and queue it, to run from `folder`. Gives its job's cluster. Raises UserError."""
    return submit_prepared(pool, prepare([os.fspath(path)], options, pool.config, folder), folder)


def submit_prepared(pool: Pool, prepared: Prepared, folder: str = "") -> int:
    """Adds to `prepared.warnings`."""
    description = Description.parse(prepared.text, prepared.path)
    try:
        submission = submit(
            pool, lambda context, cluster: expand(description, context, cluster), folder=folder
        )
    except UserError as error:
        os.unlink(prepared.path)  # Or it would pass for an earlier run's, and stop the next attempt.
        error.outcome = "The DAG was not submitted."
        raise
    prepared.warnings.extend(submission.warnings)
    return int(submission.cluster["ClusterId"])
