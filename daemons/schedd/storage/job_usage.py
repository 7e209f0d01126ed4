"""What one ended job adds to the usage totals. The ad may be a Roost job's or an HTCondor job's."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs import overuse
from roost.jobs.file_transfer import is_url, succeeded, without_secrets
from roost.jobs.policy import outgrown_resource
from roost.jobs.status import UNIVERSES_WITHOUT_SLOT, Status
from roost.protocol.messages.requests import Attempt
from roost.protocol.messages.usage import HOUR_S, PERIOD_S, Totals

MAX_NAME_CHARS = 200
MAX_AMOUNT = 2.0**34
"""A user can put any number in an ad. This bound keeps the sums finite and the dates printable."""
MAX_SPREAD_S = 1000 * HOUR_S
"""A longer run is booked on only so much of its end, which bounds the rows that one job can write."""
READS = (
    *overuse.READS,
    attr.CLUSTER_ID,
    *(
        attr.CMD,
        attr.DAGMAN_JOB_ID,
        "JobBatchName",
        "JobBatchId",
        attr.Q_DATE,
        "JobStartDate",
        "CompletionDate",
    ),
    *(attr.EXIT_CODE, attr.EXIT_BY_SIGNAL, "JobSuccessExitCode", attr.REMOTE_WALL_CLOCK_TIME, "RequestGPUs"),
    *(attr.HOLD_REASON_CODE, attr.HOLD_REASON_SUBCODE, "LastHoldReasonCode", "LastHoldReasonSubCode"),
    *("CumulativeRemoteUserCpu", "CumulativeRemoteSysCpu"),
)
"""The attributes that `job_totals`, `batch_and_program` and `dag_of` read."""


class UsageKey(NamedTuple):
    """Jobs with the same key share a row of totals."""

    period: int
    cluster: int
    dag: int
    user: str
    group: str
    queue: str
    batch: str
    program: str
    node: str


class JobUsage(NamedTuple):
    totals: list[tuple[UsageKey, Totals]]
    """The job counts on its last node. A node of an earlier run gets only that run's time."""
    hours: list[tuple[int, str, float, float]]
    """The start of an hour, the user, and the core and GPU seconds in that hour."""


def job_usage(job: ClassAd, attempts: Sequence[Attempt]) -> JobUsage:
    key, totals = _key_of(job), job_totals(job)
    # Attempts are timed more finely than the ad, and only the latest are kept, so they give only shares.
    lengths = [max(attempt.ended - attempt.started, 0.001) for attempt in attempts]
    share_by_node, hours = defaultdict[str, float](float), []
    for attempt, length_s in zip(attempts if totals.run_s else (), lengths, strict=False):
        share = length_s / sum(lengths)
        share_by_node[_node_of(attempt.slot)] += share
        hours += [
            (hour, key.user, totals.core_s * share * part, totals.gpu_s * share * part)
            for hour, part in _spread(attempt.ended, length_s)
        ]
    share_by_node.pop(key.node, None)
    earlier = [(key._replace(node=node), _time_of(totals, share)) for node, share in share_by_node.items()]
    if earlier:
        totals = Totals.of([totals, _time_of(totals, -sum(share_by_node.values()))])
    return JobUsage([(key, totals), *earlier], hours)


def only_attempt(job: ClassAd) -> Attempt:
    """All of a job's runs as one, for an ad that comes without a list of them."""
    ended, run_s = ended_at(job), _amount(job, attr.REMOTE_WALL_CLOCK_TIME)
    return Attempt(1, _text(job, "LastRemoteHost"), ended - run_s, ended, "exited")


def ended_at(job: ClassAd) -> int:
    return int(_amount(job, "CompletionDate") or _amount(job, attr.ENTERED_CURRENT_STATUS))


def job_totals(job: ClassAd) -> Totals:
    totals = Totals(jobs=1)
    # A job that is removed after its completion, as a spooled one is, keeps its outcome.
    if job.get(attr.JOB_STATUS) == Status.REMOVED and not _amount(job, "CompletionDate"):
        totals.removed = 1
    else:
        ending = job.integer(attr.EXIT_CODE, 0, 0), job.boolean(attr.EXIT_BY_SIGNAL, 0, False)
        totals.failed = int(not succeeded(job, ending, 0))
    if started_at := _amount(job, "JobStartDate"):
        totals.started = 1
        totals.wait_s = totals.max_wait_s = max(0.0, started_at - (_amount(job, attr.Q_DATE) or started_at))
    run_s = _amount(job, attr.REMOTE_WALL_CLOCK_TIME)
    if job.lookup("jobuniverse") in UNIVERSES_WITHOUT_SLOT or not (started_at or run_s):
        return totals
    totals.run_s = run_s
    totals.core_s = run_s * (_amount(job, attr.REQUEST_CPUS) or 1)
    totals.gpu_s = run_s * _amount(job, "RequestGPUs")
    totals.cpu_s = max(
        _amount(job, f"{runs}RemoteUserCpu") + _amount(job, f"{runs}RemoteSysCpu")
        for runs in ("Cumulative", "")
    )
    totals.max_cores = min(overuse.average_cores(job, 0), MAX_AMOUNT)
    memory_mib, disk_mib = _amount(job, attr.REQUEST_MEMORY), _amount(job, attr.REQUEST_DISK) / 1024
    if used_mib := _amount(job, "MemoryUsage"):
        totals.memory_jobs, totals.memory_requested_mib = 1, memory_mib
        totals.memory_used_mib = totals.max_memory_mib = used_mib
    if used_mib := _amount(job, "DiskUsage") / 1024:
        totals.disk_jobs, totals.disk_requested_mib = 1, disk_mib
        totals.disk_used_mib = totals.max_disk_mib = used_mib
    has_succeeded = job.get(attr.JOB_STATUS) == Status.COMPLETED and not totals.failed
    outgrown = None if has_succeeded else _outgrown_resource(job)
    totals.max_outgrown_memory_mib = memory_mib * (outgrown == "Memory")
    totals.max_outgrown_disk_mib = disk_mib * (outgrown == "Disk")
    return totals


def batch_and_program(job: ClassAd) -> tuple[str, str]:
    batch = _text(job, "JobBatchName") or f"ID: {dag_of(job) or int(_amount(job, attr.CLUSTER_ID))}"
    return batch, posixpath.basename(_text(job, attr.CMD))


def _key_of(job: ClassAd) -> UsageKey:
    return UsageKey(
        ended_at(job) // PERIOD_S * PERIOD_S,
        int(_amount(job, attr.CLUSTER_ID)),
        dag_of(job),
        _text(job, attr.OWNER),
        _text(job, "AcctGroup") or _text(job, "AccountingGroup").rpartition(".")[0],
        _text(job, "BatchQueue"),
        *batch_and_program(job),
        _node_of(_text(job, "LastRemoteHost")),
    )


def dag_of(job: ClassAd) -> int:
    """The cluster of the job's outermost DAG, which its batch id names, or 0."""
    parent = int(_amount(job, attr.DAGMAN_JOB_ID))
    outermost = _text(job, "JobBatchId").removesuffix(".0")
    return min(int(outermost), parent) if outermost.isdecimal() else parent


def _outgrown_resource(job: ClassAd) -> str | None:
    """The resource that the job was last held for using too much of."""
    prefix = "" if attr.HOLD_REASON_CODE in job else "Last"
    codes = (job.integer(prefix + name, 0, 0) for name in (attr.HOLD_REASON_CODE, attr.HOLD_REASON_SUBCODE))
    return outgrown_resource(*codes)


def _time_of(totals: Totals, share: float) -> Totals:
    return Totals(
        run_s=totals.run_s * share,
        core_s=totals.core_s * share,
        gpu_s=totals.gpu_s * share,
        cpu_s=totals.cpu_s * share,
    )


def _spread(ended: float, length_s: float) -> list[tuple[int, float]]:
    """The hours that a run touches, each with its part of the run."""
    if not 0 < ended <= MAX_AMOUNT:
        return []
    began = ended - min(length_s, MAX_SPREAD_S)
    return [
        (hour, (min(ended, hour + HOUR_S) - max(began, hour)) / (ended - began))
        for hour in range(int(began // HOUR_S) * HOUR_S, int(ended) + 1, HOUR_S)
        if hour < ended
    ]


def _node_of(slot: str) -> str:
    return slot.rpartition("@")[2]


def _amount(job: ClassAd, name: str) -> float:
    amount = job.real(name, 0, 0.0)
    return amount if 0 <= amount <= MAX_AMOUNT else 0.0


def _text(job: ClassAd, name: str) -> str:
    """Only a literal counts: anyone may read the totals, and an expression could quote the environment."""
    value = job.get(name)
    if not isinstance(value, str):
        return ""
    return (without_secrets(value) if is_url(value) else value)[-MAX_NAME_CHARS:]
