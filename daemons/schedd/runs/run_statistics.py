"""The job attributes that say why runs were cut short, and how long each part of a run took."""

from collections import Counter
from functools import lru_cache

from roost.classads import ClassAd, Expr
from roost.classads.ad import is_name
from roost.jobs import attributes as attr
from roost.jobs.clock_moves import shifted_date
from roost.jobs.file_transfer import inputs_of
from roost.jobs.hold_codes import VacateCode
from roost.jobs.policy import Verdict
from roost.jobs.status import Status
from roost.protocol.messages.common import Failure

from ..queue.job import Job, Run
from ..queue.lifecycle import MAX_REASON_CHARACTERS, with_one_more

_EXECUTING_DATE = "JobCurrentStartExecutingDate"


def vacate_cause(run: Run, now: float, verdict: Verdict | None = None) -> Failure:
    """Why a run ended without completing its job. Call it once the job has its next status."""
    job, ended = run.job, run.ended
    if job.status is Status.HELD:
        code, subcode = (
            job.ad.integer(name, now, 0) for name in (attr.HOLD_REASON_CODE, attr.HOLD_REASON_SUBCODE)
        )
        return Failure(job.text(attr.HOLD_REASON), code, subcode)
    if job.status is Status.REMOVED:
        return Failure(job.text("RemoveReason"), VacateCode.JOB_REMOVED)
    if run.verdict:
        return Failure(
            run.verdict.reason, run.verdict.code or VacateCode.JOB_POLICY_VACATE, run.verdict.subcode
        )
    if ended is None:
        return Failure("The schedd lost touch with the job", VacateCode.RECONNECT_FAILED)
    if ended.failure:
        return ended.failure
    if verdict and verdict.action == "vacate":
        return Failure(verdict.reason, verdict.code or VacateCode.JOB_POLICY_VACATE, verdict.subcode)
    if run.record.stop:
        return Failure("The job was vacated by a user", VacateCode.USER_VACATE_JOB)
    return Failure(ended.reason, ended.vacate_code or VacateCode.JOB_NOT_STARTED)


def count_vacate(run: Run, cause: Failure, at: float) -> None:
    job = run.job
    job.ad.update(
        {
            "LastVacateTime": int(at),
            "VacateReason": cause.reason[:MAX_REASON_CHARACTERS],
            "VacateReasonCode": int(cause.code),
            "VacateReasonSubCode": cause.subcode,
        }
    )
    for suffix in ("",) if run.record.started is not None else ("", "PreExecution"):
        job.add(f"NumVacates{suffix}", 1)
        by_reason = f"NumVacatesByReason{suffix}"
        job.ad[by_reason] = with_one_more(job.ad.lookup(by_reason.lower()), cause.code)


def note_input_transfer(job: Job, ad: ClassAd, now: float) -> None:
    """`ad` is the job's as its run sees it. HTCondor counts files from the schedd under the name CEDAR."""
    inputs = inputs_of(ad, now)
    schemes = (
        Counter(url.path.partition("://")[0].upper() for url in inputs.urls).items() if inputs.urls else ()
    )
    job.ad["TransferInputFileCounts"] = _file_counts(len(inputs.files), *schemes)
    job.add("NumInputTransferStarts", 1)


@lru_cache(maxsize=16)
def _file_counts(files: int, *schemes: tuple[str, int]) -> Expr:
    return Expr.of(ClassAd({"CEDAR": files} | {name: count for name, count in schemes if is_name(name)}))


def note_start(job: Job, moment: float) -> None:
    """Call it once JobCurrentStartExecutingDate is set."""
    ad = job.ad
    began = shifted_date(ad, attr.JOB_CURRENT_START_DATE, moment, moment)
    ad["ActivationSetupDuration"] = max(0, int(moment) - int(began))
    if "InitialWaitDuration" not in ad:
        queued = ad.integer("JobMaterializeDate", moment, ad.integer("QDate", moment, int(moment)))
        ad["InitialWaitDuration"] = max(0, int(moment) - queued)


def note_execution(run: Run, until: float) -> None:
    """Record how long the program ran since it was last started. A checkpoint starts it again."""
    since = "TransferOutFinished" if run.record.checkpoints_reported else _EXECUTING_DATE
    began = shifted_date(run.job.ad, since, until, until)
    run.job.ad["ActivationExecutionDuration"] = max(0, int(until) - int(began))


def note_end(run: Run, until: float, took_s: int) -> None:
    """`took_s` is from the program's first start to its last exit. The outputs were saved at `until`."""
    ad = run.job.ad
    if run.record.started is None:
        setup_s = max(0, int(until) - int(shifted_date(ad, attr.JOB_CURRENT_START_DATE, until, until)))
        ad.update({"ActivationSetupDuration": setup_s, "ActivationExecutionDuration": 0})
        teardown_s = 0
    else:
        exited_at = shifted_date(ad, _EXECUTING_DATE, until, until) + took_s
        note_execution(run, exited_at)
        setup_s, teardown_s = ad.integer("ActivationSetupDuration", until, 0), max(0, int(until - exited_at))
    ad["ActivationTeardownDuration"] = teardown_s
    ad["ActivationDuration"] = setup_s + took_s + teardown_s
