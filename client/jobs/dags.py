"""Queueing the job that runs a DAG, and steering it while it runs."""

import os
import time
from collections.abc import Mapping

from roost.base.errors import UserError
from roost.base.wording import listed
from roost.classads import ClassAd
from roost.config.settings.pool import LOCAL_DIR
from roost.jobs import attributes as attr
from roost.jobs.dag import control
from roost.jobs.dag.submit_file import DagSubmitFile
from roost.jobs.status import Status, Universe
from roost.jobs.submit import Description, expand
from roost.protocol.messages.common import JobId
from roost.protocol.messages.requests import Selection

from ..pool import Pool
from .submission import SubmitUnconfirmed, needs_spool, send_inputs, submit

STEER_TIMEOUT_S = 60.0
STEER_POLL_S = 0.1
MAX_FILES_NAMED = 20

_SPOOLED = {"transfer_executable": "false", "should_transfer_files": "YES"}
"""The schedd runs its own condor_dagman."""


def submit_prepared(pool: Pool, prepared: DagSubmitFile, folder: str = "") -> int:
    """Submit a DAGMan job and return its cluster. Adds to `prepared.warnings`. Raises UserError.

    If the schedd cannot see the DAG's files, they are spooled, and the whole DAG runs in its job's spool.
    """
    description, spool = Description.parse(prepared.text, prepared.path), needs_spool(pool)
    try:
        inputs = _files_to_send(pool, prepared, os.path.abspath(folder)) if spool else []
        after = (
            {**_SPOOLED, "transfer_input_files": ",".join([*inputs, "$(transfer_input_files)"])}
            if spool
            else None
        )
        submission = submit(
            pool,
            lambda context, cluster: expand(description, context, cluster, after=after),
            folder=folder,
            spool=spool,
        )
        if spool:
            send_inputs(pool, submission)
    except SubmitUnconfirmed:
        raise
    except UserError as error:
        os.unlink(prepared.path)  # Or it would pass for an earlier run's, and stop the next attempt.
        error.outcome = "The DAG was not submitted."
        raise
    prepared.warnings.extend(submission.warnings)
    cluster = int(submission.cluster[attr.CLUSTER_ID])
    if spool:
        prepared.warnings.append(
            f"The DAG runs on the schedd's machine, with a copy of {listed(inputs, MAX_FILES_NAMED)}.\n"
            f"  Fetch its outputs and logs with: condor_transfer_data {cluster}"
        )
    return cluster


def _files_to_send(pool: Pool, prepared: DagSubmitFile, folder: str) -> list[str]:
    """What the DAG names in its folder. The pool's own folder has the user's login, and is never sent."""
    from roost.jobs.dag.named_files import needed_entries

    pools_own = os.path.relpath(pool.config[LOCAL_DIR], folder).partition("/")[0]
    names = [name for name in needed_entries(prepared.paths, prepared.options, folder) if name != pools_own]
    if odd := [name for name in names if "," in name]:
        raise UserError(f"{odd[0]} cannot be sent to the schedd, as its name has a comma.", hint="Rename it.")
    return [name.replace("$", "$(DOLLAR)") for name in names]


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
