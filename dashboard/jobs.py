"""A job's page, a batch's page, and the line that says why a batch is not moving. All from `roost why`."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

from msgspec import Struct, structs

from roost.classads import ClassAd, Expr
from roost.client.explain.output_files import owns_files
from roost.client.explain.why import Explainer
from roost.client.jobs.ids import id_of
from roost.client.pool import Pool, Refused
from roost.jobs import attributes as attr
from roost.jobs.arguments import arguments_as_typed
from roost.jobs.privacy import public_ad
from roost.jobs.status import ACTIVE, Status
from roost.matching.explain import Report
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId
from roost.protocol.messages.requests import Selection

from . import job_fields
from .job_fields import MAX_TEXT_CHARACTERS, State, clipped, name_of, state_of, text_of
from .progress import BatchRow, Progress

MAX_REASONS = 8
MAX_JOBS_OF_A_STATE = 50
MAX_JOBS_EXPLAINED = 5_000
MAX_ATTRIBUTES = 500

_ROW_READS = (
    *job_fields.EXIT_READS,
    *job_fields.NAME_READS,
    *(attr.JOB_STATUS, attr.REMOTE_HOST, "LastRemoteHost", attr.ENTERED_CURRENT_STATUS, attr.HOLD_REASON),
)
_LISTED = (Status.HELD, Status.RUNNING, Status.SUSPENDED, Status.IDLE, Status.COMPLETED, Status.REMOVED)
_NUMBERS = (
    *(attr.Q_DATE, attr.JOB_CURRENT_START_DATE, attr.REMOTE_WALL_CLOCK_TIME, attr.DAGMAN_JOB_ID),
    *(attr.REQUEST_CPUS, attr.REQUEST_MEMORY, attr.REQUEST_DISK, "RequestGPUs", "MemoryUsage", "DiskUsage"),
)


class JobRow(Struct):
    id: str
    name: str
    state: State
    slot: str
    since: int
    note: str


class JobDetails(Struct):
    job: JobRow
    started: float
    """When its present run started, or else its last attempt. 0 if there is no such time."""
    texts: dict[str, str]
    numbers: dict[str, int | None]
    why: dict[str, Any]
    attempts: list[dict[str, Any]]
    attributes: list[tuple[str, str]]


class BatchDetails(Struct):
    progress: Progress
    why: dict[str, Any]
    jobs: list[JobRow]


class BatchReason(Struct):
    job: str
    text: str
    needs_help: bool


class _Explainer(Explainer):
    def may_read_files(self, job: ClassAd) -> bool:
        return owns_files(self.pool, job)

    def shown(self, job: ClassAd) -> ClassAd:
        return public_ad(job)


def job_page(pool: Pool, job: JobId) -> JobDetails:
    explanation = pool.explain(job)
    ad, now = public_ad(ClassAd.from_wire(explanation.ad)), explanation.now
    texts = {name: ad.string(name, now, "") for name in (attr.OWNER, "JobBatchName", "BatchQueue", attr.IWD)}
    texts["Command"] = f"{ad.string(attr.CMD, now, '')} {arguments_as_typed(ad, now)}".strip()
    names = sorted(ad, key=str.lower)
    last_started = explanation.attempts[-1].started if explanation.attempts else 0
    return JobDetails(
        _row(ad, now),
        job_fields.start_of(ad, now) if ad.get(attr.JOB_STATUS) in ACTIVE else last_started,
        {name: clipped(text, MAX_TEXT_CHARACTERS) for name, text in texts.items()},
        {name: ad.integer(name, now, None) for name in _NUMBERS},
        _report_json(_Explainer(pool).job(job)),
        [
            structs.asdict(each) | {"state": job_fields.state_of_attempt(each, ad, now)}
            for each in explanation.attempts
        ],
        [
            (clipped(name), clipped(Expr.of(ad[name]).text(old=True), MAX_TEXT_CHARACTERS))
            for name in names[:MAX_ATTRIBUTES]
        ],
    )


def batch_page(pool: Pool, batches: list[BatchRow], cluster: int) -> BatchDetails:
    batch = next((batch for batch in batches if cluster in batch.clusters), None)
    if batch is None:
        raise Refused(
            f"Cluster {cluster} is not in the queue, nor among the jobs that ended lately.",
            hint=f"Name one of its jobs, such as {cluster}.0, or use `condor_history {cluster}`.",
        )
    queued = [job for status in _LISTED for job in _queued(pool, batch, status, MAX_JOBS_OF_A_STATE)]
    ended: dict[State, list[ClassAd]] = {"failed": [], "done": [], "removed": []}
    for group in reversed(batch.ended):
        ended[state_of(group.ad, pool.now)].append(group.ad)
    ads = queued + [job for jobs in ended.values() for job in jobs[:MAX_JOBS_OF_A_STATE]]
    why = _explain_batch(_Explainer(pool), batch, cluster, ads)
    rows = sorted((_row(job, pool.now) for job in ads), key=lambda row: row.state not in ("held", "failed"))
    return BatchDetails(batch.progress, _report_json(why), rows)


def reasons(pool: Pool, batches: list[BatchRow]) -> dict[int, BatchReason]:
    """Why batches are stuck, for the first few that have a held job, or idle jobs and none running."""
    found, explainer = {}, _Explainer(pool)
    for batch in islice(filter(_is_stuck, batches), MAX_REASONS):
        status = Status.HELD if "held" in batch.progress.counts else Status.IDLE
        for job in _queued(pool, batch, status, 1):
            report = explainer.job(id_of(job))
            text = clipped(
                report.findings[0].text if report.findings else report.headline, MAX_TEXT_CHARACTERS
            )
            found[batch.progress.id] = BatchReason(str(id_of(job)), text, report.never)
    return found


def _explain_batch(explainer: Explainer, batch: BatchRow, cluster: int, listed: list[ClassAd]) -> Report:
    """Explain a batch. A large one is explained by one job, since a cluster's report reads every job."""
    if batch.progress.is_dag or batch.progress.total <= MAX_JOBS_EXPLAINED or not listed:
        return explainer.cluster(cluster)
    waiting = (job for job in listed if job.get(attr.JOB_STATUS) in (Status.HELD, Status.IDLE))
    return explainer.job(id_of(next(waiting, listed[0])))


def _is_stuck(batch: BatchRow) -> bool:
    counts = batch.progress.counts
    return "held" in counts or ("idle" in counts and "running" not in counts)


def _queued(pool: Pool, batch: BatchRow, status: Status, limit: int) -> Iterable[ClassAd]:
    clusters = sorted({group.first.cluster for group in batch.queued if status in group.counts})[:limit]
    selection = Selection(
        [JobId(cluster, WHOLE_CLUSTER) for cluster in clusters], [], f"JobStatus == {status:d}"
    )
    return list(pool.jobs(selection, _ROW_READS, limit)) if clusters else ()


def _row(job: ClassAd, now: float) -> JobRow:
    state, note = state_of(job, now), ""
    if state == "held":
        note = text_of(job, attr.HOLD_REASON, now)
    elif state == "failed":
        killed = job.boolean(attr.EXIT_BY_SIGNAL, now, False)
        note = "killed by a signal" if killed else f"exit {job.integer(attr.EXIT_CODE, now, 0)}"
    slot = text_of(job, attr.REMOTE_HOST, now) or text_of(job, "LastRemoteHost", now)
    return JobRow(
        str(id_of(job)),
        name_of(job, now),
        state,
        slot,
        job.integer(attr.ENTERED_CURRENT_STATUS, now, 0),
        note,
    )


def _report_json(report: Report) -> dict[str, Any]:
    findings = [
        finding._replace(
            text=clipped(finding.text, MAX_TEXT_CHARACTERS),
            details=[clipped(line, MAX_TEXT_CHARACTERS) for line in finding.details],
            fix=clipped(finding.fix, MAX_TEXT_CHARACTERS),
        )
        for finding in report.findings
    ]
    return report._replace(findings=findings).to_json()
