"""Running a removed DAGMan job once more, so that it writes its rescue DAG and runs its FINAL node.

A running DAGMan does both on its removal signal. One that was held, idle or killed has had no chance to.
"""

from roost.jobs.status import Status, Universe
from roost.protocol.messages.claims import RunEnded

from .job import Job

MAX_CLEANUP_RUNS = 3
CLEANUP_RUNS = "DAG_CleanupRuns"
_EXITED_RUN = "DAG_ExitedRun"


def note_dagman_exit(job: Job, ended: RunEnded) -> None:
    """A DAGMan that exits has finished its work. One that leaves any undone dies by a signal."""
    if _is_dagman(job) and ended.exit and not ended.exit.by_signal:
        job.ad[_EXITED_RUN] = job.last_attempt


def needs_cleanup(job: Job, now: float) -> bool:
    return (
        job.status is Status.REMOVED
        and _is_dagman(job)
        and not job.has_ended
        and job.last_attempt > job.ad.integer(_EXITED_RUN, now, 0)
        and job.ad.integer(CLEANUP_RUNS, now, 0) < MAX_CLEANUP_RUNS
    )


def _is_dagman(job: Job) -> bool:
    return job.ad.lookup("jobuniverse") == Universe.SCHEDULER and "DAG_NodesTotal" in job.ad
