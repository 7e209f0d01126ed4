"""Queueing a cluster's failed and removed jobs again, as a new cluster that is made from their ads."""

import re
import time
from collections import Counter
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

from roost.base.errors import UserError
from roost.base.wording import counted
from roost.classads import ClassAd, WireAd, nodes, parse
from roost.classads.rewrite import with_references
from roost.daemons.schedd.requests.admission import SCHEDD_ONLY, SET_AT_SUBMIT
from roost.jobs import attributes as attr
from roost.jobs.file_transfer import is_spooled
from roost.jobs.hold_codes import HoldCode
from roost.jobs.run_records import is_run_record
from roost.jobs.spooling import SAVED, as_submitted
from roost.jobs.status import ENDED_MARK, Status
from roost.jobs.submit import Context, Submission
from roost.jobs.submit.changed_commands import ChangedCommands
from roost.jobs.submit.holds import AWAITING_SPOOL
from roost.jobs.submit.job_template import ABSENT, difference
from roost.jobs.submit.rules.attributes import DEFAULTS
from roost.matching.explain.reports import OUTCOME, has_succeeded
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId
from roost.protocol.messages.requests import Selection

from ..pool import Pool
from ..transport.identity import user_name
from . import submission
from .ids import id_of, job_id

RERUN_OF = "RerunOf"
"""The id of the job that was first submitted, however often it has been rerun since."""
STOP_TIMEOUT_S = 30
STOP_POLL_S = 0.2

_STATE = (*OUTCOME, "CompletionDate", ENDED_MARK, RERUN_OF)
_NEVER_COPIED = (SCHEDD_ONLY | SET_AT_SUBMIT).union(
    ("procid", "jobsetid", "totalsubmitprocs", "holdreason", "holdreasoncode", "holdreasonsubcode"),
    ("memoryusage", "residentsetsize", "cpususage"),
)
_COUNTERS = frozenset(map(str.lower, DEFAULTS))
_PROC_IN_MATCH_MACRO = re.compile(r"(\$\$\(\[[^\]]*?)(?<![\w.])(?:my\.)?procid\b", re.IGNORECASE)


class Rerun(NamedTuple):
    """The new cluster, or 0 if no job was queued, and for each of its jobs the one that it repeats."""

    cluster: int
    sources: list[JobId]
    is_spooled: bool
    warnings: list[str]


def rerun(pool: Pool, target: JobId, commands: Mapping[str, str]) -> Rerun:
    """Queue again the jobs of `target` that did not succeed, all or none. Raises UserError."""
    jobs, warnings = _jobs_to_rerun(pool, target)
    if not jobs:
        return Rerun(0, [], False, warnings)
    spool = any(map(_was_spooled, jobs))

    def make_jobs(context: Context, cluster: int) -> Submission:
        changes = ChangedCommands(commands, context, _origin(jobs[0]).cluster)
        ads: list[dict[str, Any]] = []
        for job in jobs:
            ad = _as_new(job, context.now) | (AWAITING_SPOOL if spool else {})
            proc = _origin(job).proc
            ad = changes.apply(ad, proc) if commands else ad
            ads.append({name: _with_proc(value, proc) for name, value in ad.items()})
        shared = ads[0] | {attr.CLUSTER_ID: cluster}
        own = [difference(ad, ads[0]) | {attr.PROC_ID: proc} for proc, ad in enumerate(ads)]
        return Submission(shared, own, [*warnings, *changes.warnings], len(own))

    try:
        made = submission.submit(pool, make_jobs, spool=spool, late=False)
    except UserError as error:
        error.outcome = error.outcome or "No job was queued again."
        raise
    if spool:
        submission.send_inputs(pool, made)
    return Rerun(made.cluster[attr.CLUSTER_ID], list(map(id_of, jobs)), spool, made.warnings)


def _jobs_to_rerun(pool: Pool, target: JobId) -> tuple[list[ClassAd], list[str]]:
    """The whole ads of the jobs, in order, and a warning for each kind of job that is left out."""
    selection = Selection([target])
    sample = next(pool.jobs(selection, limit=1), None) or next(pool.history(selection, limit=1), None)
    if sample is None:
        raise UserError(f"{target} is in neither the queue nor the history.", hint="See `condor_history`.")
    _check(pool, target, sample)
    _await_removals(pool, selection)
    # The queue is read first, so a job that leaves it meanwhile is seen twice and is not missed.
    states = {id_of(ad): ad for ad in chain(pool.jobs(selection, _STATE), pool.history(selection, _STATE))}
    unsuccessful = {job: ad for job, ad in states.items() if ENDED_MARK in ad and not _has_succeeded(ad)}
    covered = _already_rerun(pool, sample[attr.OWNER]) if unsuccessful else set()
    wanted = sorted(job for job, ad in unsuccessful.items() if _origin(ad) not in covered)
    unended = Counter(ad[attr.JOB_STATUS] == Status.HELD for ad in states.values() if ENDED_MARK not in ad)
    size = sample.integer("TotalSubmitProcs", 0, 0) if target.proc == WHOLE_CLUSTER else 1
    left_out = {
        "held. To rerun held jobs, remove them first": unended[True],
        "not ended yet": unended[False],
        "a rerun is already queued, or has succeeded": len(unsuccessful) - len(wanted),
        "in neither the queue nor the history": size - len(states),
    }
    warnings = [f"Left out {counted(count, 'job')}: {why}." for why, count in left_out.items() if count > 0]
    if not wanted:
        return [], warnings
    selection = Selection(wanted)
    whole = {id_of(ad): ad for ad in chain(pool.jobs(selection), pool.history(selection))}
    return [whole[job] for job in wanted if job in whole], warnings


def _check(pool: Pool, target: JobId, sample: ClassAd) -> None:
    if sample[attr.OWNER] != user_name(pool.config):
        raise UserError(f"{target} belongs to {sample[attr.OWNER]}, who alone can rerun it.")
    if "DAG_NodesTotal" in sample or attr.DAGMAN_JOB_ID in sample:
        raise UserError(
            f"{target} is a DAG, or a node of one.",
            hint="Run condor_submit_dag again: it resumes with the nodes that did not succeed.",
        )


def _await_removals(pool: Pool, selection: Selection) -> None:
    """Give jobs that were just removed time to stop, so that no job runs twice at once."""
    stopping = Selection(selection.ids, [], f"JobStatus == {Status.REMOVED:d} && {ENDED_MARK} is undefined")
    deadline = time.monotonic() + STOP_TIMEOUT_S
    while list(pool.jobs(stopping, (), 1)) and time.monotonic() < deadline:
        time.sleep(STOP_POLL_S)


def _has_succeeded(job: ClassAd) -> bool:
    """A job that was removed after its completion, to clear its spool, keeps its outcome."""
    return "CompletionDate" in job and has_succeeded(
        ClassAd({attr.JOB_STATUS: int(Status.COMPLETED)}, job), 0
    )


def _already_rerun(pool: Pool, owner: str) -> set[JobId]:
    reruns = Selection([], [owner], f"{RERUN_OF} isnt undefined")
    ads = chain(pool.jobs(reruns, _STATE), pool.history(reruns, _STATE))
    return {_origin(ad) for ad in ads if ENDED_MARK not in ad or _has_succeeded(ad)}


def _was_spooled(job: ClassAd) -> bool:
    """Only its hold tells this of a job that was removed before its inputs came."""
    holds = (job.get(prefix + attr.HOLD_REASON_CODE) for prefix in ("", "Last"))
    return is_spooled(job) or HoldCode.SPOOLING_INPUT in holds


def _origin(job: ClassAd) -> JobId:
    return job_id(job.string(RERUN_OF, 0, "")) or id_of(job)


def _as_new(job: ClassAd, now: float) -> WireAd:
    """The ad as it was submitted, with any edits since. `job` inherits from its cluster's ad."""
    assert job.parent is not None
    ad = ClassAd(parent=job.parent)
    for key, value in job.attrs.items():
        is_the_users = key in job.parent.attrs and key not in _COUNTERS
        if is_the_users or not is_run_record(key):
            ad[job.spelling(key)] = value
    ad = as_submitted(ad)
    for name in ("DeferralTime", "TimerRemove"):  # In the past, these would hold or remove the job at once.
        if isinstance(moment := ad.get(name), int) and moment < now:
            ad.pop(name)
    ad.update({attr.JOB_STATUS: int(Status.IDLE), RERUN_OF: str(_origin(job))})
    return {
        name: value
        for name, value in ad.to_wire().items()
        if value != ABSENT and name.lower() not in _NEVER_COPIED and not name.startswith(SAVED)
    }


def _with_proc(value: object, proc: int) -> object:
    """Put the job's number where its ad reads ProcId, which the new cluster counts afresh."""
    if isinstance(value, str) and "$$(" in value:
        replaced = 1
        while replaced:
            value, replaced = _PROC_IN_MATCH_MACRO.subn(rf"\g<1>{proc}", value)
        return re.sub(r"\$\$\(procid\)", str(proc), value, flags=re.IGNORECASE)
    if isinstance(value, bytes) and b"procid" in value.lower():

        def replace(name: nodes.Reference) -> nodes.Node:
            return nodes.Literal(proc) if name.key == "procid" and name.scope != "target" else name

        return with_references(parse(value.decode()).node, replace).wire
    return value
