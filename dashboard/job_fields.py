"""Display values from a job's ad, any part of which its owner may have written."""

import posixpath
from collections import Counter
from typing import Literal

from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.arguments import arguments_as_typed
from roost.jobs.file_transfer import succeeded
from roost.jobs.privacy import public_ad
from roost.jobs.status import Status
from roost.matching.explain.failed.runs import has_failed
from roost.protocol.messages.requests import Attempt, SummaryPage

MAX_NAME_CHARACTERS = 120
MAX_TEXT_CHARACTERS = 2_000

EXIT_READS = (attr.EXIT_CODE, attr.EXIT_BY_SIGNAL, "JobSuccessExitCode")
START_READS = (attr.JOB_CURRENT_START_DATE, "JobCurrentStartExecutingDate")
NAME_READS = (attr.DAG_NODE_NAME, "JobDescription", attr.CMD, "Arguments", "Args")

State = Literal["idle", "running", "suspended", "held", "removed", "done", "failed", "evicted"]
"""The state of a job, or of one of its runs."""

STATES: dict[int, State] = {
    Status.IDLE: "idle",
    Status.RUNNING: "running",
    Status.TRANSFERRING_OUTPUT: "running",
    Status.SUSPENDED: "suspended",
    Status.HELD: "held",
    Status.REMOVED: "removed",
    Status.COMPLETED: "done",
}


def clipped(text: str, max_length: int = MAX_NAME_CHARACTERS) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def text_of(ad: ClassAd, name: str, now: float) -> str:
    return clipped(ad.string(name, now, ""))


def state_of(job: ClassAd, now: float, status: int = 0) -> State:
    """A job's state. Pass `status` for an ad that represents a group of jobs and has no JobStatus."""
    state = STATES[status or job[attr.JOB_STATUS]]
    ending = job.integer(attr.EXIT_CODE, now, 0), job.boolean(attr.EXIT_BY_SIGNAL, now, False)
    return "failed" if state == "done" and not succeeded(job, ending, now) else state


def count_by_state(summary: SummaryPage) -> dict[str, int]:
    """The whole queue's jobs."""
    jobs = Counter[str]()
    for counts in summary.totals.values():
        for status, count in counts.items():
            jobs[STATES[status]] += count
    return dict(jobs)


def state_of_attempt(attempt: Attempt, job: ClassAd, now: float) -> State:
    if has_failed(job, attempt, now):
        return "failed"
    return "done" if attempt.outcome == "exited" else "evicted"


def start_of(job: ClassAd, now: float) -> int:
    """When the program of the job's latest run started, or 0 if it has not yet.

    Attempts and slots count from then too. JobCurrentStartDate is earlier: before the inputs were sent.
    """
    dispatched, started = (job.integer(name, now, 0) for name in START_READS)
    return started if started >= dispatched else 0


def program_of(job: ClassAd, now: float) -> str:
    return clipped(posixpath.basename(public_ad(job).string(attr.CMD, now, "")))


def name_of(job: ClassAd, now: float) -> str:
    given = job.string(attr.DAG_NODE_NAME, now, "") or job.string("JobDescription", now, "")
    return clipped(given or f"{program_of(job, now)} {arguments_as_typed(job, now)}".strip())
