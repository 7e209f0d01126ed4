"""One job's report, from its ad, its runs and what it waits for."""

from collections.abc import Sequence
from typing import NamedTuple

from roost.classads import ClassAd, Expr
from roost.jobs import attributes as attr
from roost.jobs.file_transfer import succeeded
from roost.jobs.overuse import CONSEQUENCE, overuse
from roost.jobs.policy import is_unfetched, seconds_left_in_queue
from roost.jobs.status import ACTIVE, Status

from .failed.runs import PastRun, attempts, failure, has_failed, id_of, left_behind, node_of, requeued
from .findings import Finding, Report
from .holds import hold_findings
from .wording import span

OUTCOME = (attr.JOB_STATUS, attr.EXIT_CODE, attr.EXIT_BY_SIGNAL, "JobSuccessExitCode")
"""The attributes that `has_succeeded` reads."""


class JobFacts(NamedTuple):
    """What a job's report is made from."""

    job: ClassAd
    runs: Sequence[PastRun] = ()
    waits: Sequence[Finding] = ()
    """Why the job does not start, if it is idle."""
    releases: Sequence[Expr] = ()
    """The periodic release expressions that apply, if the job is held."""


def job_report(facts: JobFacts, now: float) -> Report:
    job, runs = facts.job, facts.runs
    last = runs[-1] if runs else None
    failed = [failure(job, last, now)] if last and has_failed(job, last, now) else []
    earlier = [finding._replace(text=f"Its last run: {finding.text}") for finding in failed]
    again = earlier or (requeued(last) if last else [])
    since = span(now - job.real(attr.ENTERED_CURRENT_STATUS, now, now))
    host = job.string(attr.REMOTE_HOST, now, "the access point")
    findings: list[Finding]
    match job.get(attr.JOB_STATUS):
        case Status.HELD:
            status, state, findings = "held", "is held", hold_findings(job, runs, now, facts.releases)
        case Status.RUNNING | Status.TRANSFERRING_OUTPUT:
            status, state, findings = "running", f"has been running on {host} for {since}", again
        case Status.SUSPENDED:
            fix = f"If it was condor_suspend: condor_continue {id_of(job)}"
            findings = [Finding("suspended", "condor_suspend or the machine's SUSPEND paused it.", fix=fix)]
            status, state = "suspended", f"has been suspended on {host} for {since}"
        case Status.REMOVED:
            reason = job.string("RemoveReason", now, "No reason was given.")
            status, state, findings = (
                "removed",
                "was removed",
                [Finding("removed", f"Reason: {reason}"), *earlier],
            )
        case Status.COMPLETED:
            findings = failed + (left_behind(last) if last else []) + _unfetched(job, now)
            status = "succeeded" if has_succeeded(job, now) else "failed"
            state = status + (
                f" on {node_of(last)} after {span(last.ended - last.started)}" if last and not failed else ""
            )
        case _:
            status, state, findings = "idle", _idle_state(facts.waits, since), [*facts.waits, *again]
    if len(runs) > 1 or (runs and status in ("idle", "running", "removed") and not failed):
        findings = [*findings, attempts(runs)]
    if status not in ("held", "idle"):  # A hold for going over a request has its own finding.
        findings = [*findings, *overuse_findings(job, now)]
    return Report(id_of(job), status, f"Job {id_of(job)} {state}.", findings)


def overuse_findings(job: ClassAd, now: float, who: str = "It") -> list[Finding]:
    is_running = job.get(attr.JOB_STATUS) in ACTIVE
    return [
        Finding("over_request", f"{who} {each.text}. {CONSEQUENCE}", fix=each.fix)
        for each in overuse(job, now, is_running)
    ]


def _unfetched(job: ClassAd, now: float) -> list[Finding]:
    if not is_unfetched(job) or (left_s := seconds_left_in_queue(job, now)) == 0:
        return []
    text = "Its outputs wait in the spool" + (f", and will be deleted in {span(left_s)}." if left_s else ".")
    return [Finding("unfetched", text, fix=f"condor_transfer_data {id_of(job)}")]


def has_succeeded(job: ClassAd, now: float) -> bool:
    ending = job.integer(attr.EXIT_CODE, now, 0), job.boolean(attr.EXIT_BY_SIGNAL, now, False)
    return job.get(attr.JOB_STATUS) == Status.COMPLETED and succeeded(job, ending, now)


def _idle_state(waits: Sequence[Finding], since: str) -> str:
    if any(finding.fatal for finding in waits):
        return "is idle, and will never start as things stand"
    return f"has been idle for {since}" if waits else "is idle, and a free machine fits it"
