"""Traces in the Standard Workload Format, in which computing centres publish their past jobs.

A trace has a line of 18 numbers for each job, with -1 for what is unknown. Lines that begin with a semicolon
are comments, and those of the form `; Name: value` are its header.
"""

import gzip
import math
import re
import zlib
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from msgspec import Struct

from roost.base.errors import UserError
from roost.base.text import tidy
from roost.daemons.collector.pool_clock import MAX_TIME
from roost.jobs import attributes as attr
from roost.jobs.status import Status, Universe
from roost.protocol.messages.common import WireAd

from ..daemons.job_process import EXIT_CODE, MAX_NUMBER, RUNTIME
from .batch import Batch

MAX_RECORDS = 2_000_000
MAX_LINE_CHARS = 1 << 20
MAX_FIELD = 1e15

_GZIP_MAGIC = b"\x1f\x8b"
_FIRST_LINE = re.compile(r"\s*(;|[0-9]+\s+-?[0-9])")
_HEADER_FIELD = re.compile(r";\s*(UnixStartTime|MaxProcs|MaxNodes)\s*:\s*([0-9]{1,10})\b", re.IGNORECASE)
_FAILED = (0, 4)
_PARTIAL = (2, 3, 4)
"""The statuses of a line that has only one run of a job that was preempted."""
_LABELS = {
    "SwfGroup": "group",
    "SwfExecutable": "executable",
    "SwfQueue": "queue",
    "SwfPartition": "partition",
    "SwfRequestedTime": "requested_time",
}


class _Record(NamedTuple):
    """One line of a trace. Times are in seconds, and memory is in KB for each processor."""

    job_number: float
    submit_time: float
    wait_time: float
    run_time: float
    allocated_processors: float
    cpu_time: float
    used_memory: float
    requested_processors: float
    requested_time: float
    requested_memory: float
    status: float
    user: float
    group: float
    executable: float
    queue: float
    partition: float
    preceding_job: float
    think_time: float

    @property
    def cores(self) -> int:
        return math.ceil(_first_positive(self.allocated_processors, self.requested_processors))

    @property
    def has_run(self) -> bool:
        return self.submit_time >= 0 and self.run_time >= 0 and self.cores > 0


class RecordedFigures(Struct):
    """What a trace says of the machine that ran it, to set beside the simulated figures."""

    source: str
    cores: int | None
    makespan_s: float
    use: float | None
    mean_wait_s: float | None


class SwfWorkload(NamedTuple):
    """The jobs in one trace."""

    path: str
    header: dict[str, int]
    """The fields that are used, by lower-case name."""
    jobs: list[_Record]
    """The jobs that ran, in the order in which they were submitted."""
    skipped: int

    @property
    def began(self) -> float | None:
        """When the first job was submitted, if the header dates the trace."""
        zero = self.header.get("unixstarttime")
        return zero + self.jobs[0].submit_time if zero else None

    def batches(self, origin: float, start: float) -> list[Batch]:
        """A cluster for each job, shifted so that `origin`, or else an undated trace's first job, is at 0."""
        shift_s = (self.began or origin) - origin - self.jobs[0].submit_time
        return [
            Batch(
                self.path, _owner(job), job.submit_time + shift_s, _ad(job), [{}], [f"{job.job_number:.0f}"]
            )
            for job in self.jobs
        ]

    def figures(self) -> RecordedFigures:
        jobs, cores = self.jobs, self.header.get("maxprocs") or self.header.get("maxnodes")
        ended = max(job.submit_time + max(0, job.wait_time) + job.run_time for job in jobs)
        makespan_s, core_s = ended - jobs[0].submit_time, sum(job.cores * job.run_time for job in jobs)
        use = round(core_s / (cores * makespan_s), 4) if cores and makespan_s else None
        waits = [job.wait_time for job in jobs if job.wait_time >= 0]
        mean_wait_s = round(sum(waits) / len(waits), 2) if waits else None
        return RecordedFigures(self.path, cores or None, makespan_s, use, mean_wait_s)


def is_swf(path: str, head: str) -> bool:
    """Whether a file that begins with this text is a trace. No other kind of workload is compressed."""
    return bool(path.lower().endswith(".swf") or _FIRST_LINE.match(tidy(head)) or _is_gzip(path))


def read_swf(path: str) -> SwfWorkload:
    header: dict[str, int] = {}
    records = []
    for number, line in _lines(path):
        if found := _HEADER_FIELD.match(line):
            header.setdefault(found[1].lower(), int(found[2]))
        elif fields := line.partition(";")[0].split():
            records.append(_record(fields, f"{path}:{number}"))
            if len(records) > MAX_RECORDS:
                raise UserError(f"{path} has more than the limit of {MAX_RECORDS:,} jobs.")
    listed = _whole_jobs(records)
    jobs = sorted((job for job in listed if job.has_run), key=lambda job: job.submit_time)
    if not jobs:
        raise UserError(f"{path} has no job with a submit time, a run time and a number of processors.")
    if jobs[-1].submit_time - jobs[0].submit_time > MAX_NUMBER:
        raise UserError(
            f"{path}: job {jobs[-1].job_number:.0f} is submitted over ten years after "
            f"job {jobs[0].job_number:.0f}.",
            expected="submit times in seconds",
        )
    workload = SwfWorkload(path, header, jobs, len(listed) - len(jobs))
    if (workload.began or 0) > MAX_TIME:
        raise UserError(
            f"{path}: job {jobs[0].job_number:.0f} is submitted after the year 8999.",
            expected="submit times in seconds, counted from UnixStartTime",
        )
    return workload


def _is_gzip(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC


def _lines(path: str) -> Iterator[tuple[int, str]]:
    opener = gzip.open if _is_gzip(path) else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_LINE_CHARS), ""), 1):
                if "\0" in line or len(line) == MAX_LINE_CHARS:
                    raise UserError(f"{path}:{number}: this is not a line of UTF-8 text.")
                yield number, tidy(line).strip()
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(
            f"Cannot read {path}: {error}.", hint="The file may be damaged or cut short."
        ) from None


def _record(fields: list[str], where: str) -> _Record:
    """Read a line's fields. Some sites add fields of their own, which are ignored."""
    if len(fields) < len(_Record._fields):
        raise UserError(
            f"{where}: this line has {len(fields)} of the 18 fields of the Standard Workload Format.",
            hint="Write -1 for a value that is unknown, and begin a comment with a semicolon.",
        )
    values = []
    for position, (name, text) in enumerate(zip(_Record._fields, fields, strict=False), 1):
        highest = MAX_NUMBER if name == "run_time" else MAX_FIELD
        if not -MAX_FIELD <= (value := _number(text)) <= highest:
            raise UserError(
                f"{where}: field {position}, the {name.replace('_', ' ')}, is {text!r}.",
                expected=f"a number up to {highest:,.0f}, or -1 if it is unknown",
            )
        values.append(value)
    return _Record(*values)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _whole_jobs(records: list[_Record]) -> list[_Record]:
    """One record for each job. A job that has only lines for its separate runs gets the sum of those."""
    whole = [record for record in records if record.status not in _PARTIAL]
    summarized = {record.job_number for record in whole}
    summed: dict[float, _Record] = {}
    for part in records:
        if part.job_number not in summarized:
            job = summed.get(part.job_number)
            summed[part.job_number] = (
                job._replace(run_time=job.run_time + max(0, part.run_time), status=part.status)
                if job
                else part
            )
    return [*whole, *summed.values()]


def _first_positive(*values: float) -> float:
    return next((value for value in values if value > 0), 0)


def _owner(job: _Record) -> str:
    return f"user{job.user:.0f}" if job.user >= 0 else "unknown"


def _ad(job: _Record) -> WireAd:
    memory_kib = _first_positive(job.requested_memory, job.used_memory) * job.cores
    ad: WireAd = {
        attr.JOB_STATUS: int(Status.IDLE),
        attr.JOB_UNIVERSE: int(Universe.VANILLA),
        "Requirements": True,
        "RequestCpus": job.cores,
        "RequestMemory": math.ceil(min(max(1, memory_kib / 1024), MAX_FIELD)),
        "RequestDisk": 1,
        RUNTIME: job.run_time,
        EXIT_CODE: int(job.status in _FAILED),
    }
    return ad | {name: int(value) for name, field in _LABELS.items() if (value := getattr(job, field)) >= 0}
