"""A real pool's past jobs as new ones: each arrives when it did, asks for what it did, and runs as long."""

import re
from functools import cache
from itertools import groupby
from typing import NamedTuple

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.config.ad_dumps import read_dump
from roost.daemons.collector.pool_clock import MAX_TIME
from roost.daemons.schedd.requests.admission import SCHEDD_ONLY, SET_AT_SUBMIT
from roost.jobs import attributes as attr
from roost.jobs.cron import CRON_ATTRIBUTES
from roost.jobs.run_records import is_run_record
from roost.jobs.status import UNIVERSES_WITHOUT_SLOT, Status, Universe
from roost.matching.explain.failed.runs import id_of
from roost.matching.explain.wording import written
from roost.protocol.messages.common import WireAd

from ..daemons.job_process import EXIT_CODE, RUNTIME
from .batch import Batch

_KILLED_BY_SIGNAL = 128
_TIME_ATTRIBUTES = ("StartAfter", "DeferralTime", "TimerRemove")
_DROPPED_ATTRIBUTES = re.compile(
    r"""
    onexit.*|jobmaterialize.*|totalsubmitprocs|procid|userlog|dagman.*|dag_.*|otherjobremoverequirements
    |dependson|leavejobinqueue|environment|env
    """,
    re.VERBOSE,
)
"""Attributes to drop besides a job's outcome: its ties to other jobs, and the policy that retried it."""


class HistoryWorkload(NamedTuple):
    """The jobs in one file of `condor_history -long` output."""

    path: str
    jobs: list[ClassAd]
    """The jobs that ran, in the order in which they were submitted."""
    skipped: int

    @property
    def began(self) -> int:
        return _submitted(self.jobs[0])

    def batches(self, origin: float, start: float) -> list[Batch]:
        """Group the jobs by cluster, shifted in time so that `origin` falls on `start`."""
        clusters = groupby(
            self.jobs, key=lambda job: (_submitted(job), job.get(attr.CLUSTER_ID), _owner(job))
        )
        batches = []
        for (submitted, _, owner), members in clusters:
            jobs = list(members)
            first, *others = ads = [_as_new(job, start - origin) for job in jobs]
            shared = {
                name: value for name, value in first.items() if all(ad.get(name) == value for ad in others)
            }
            procs = [{name: value for name, value in ad.items() if name not in shared} for ad in ads]
            names = list(map(id_of, jobs))
            batches.append(Batch(self.path, owner, submitted - origin, shared, procs, names))
        return batches


def read_history(path: str) -> HistoryWorkload:
    ads = read_dump(path)
    if not ads or not all(attr.Q_DATE in ad and attr.CLUSTER_ID in ad for ad in ads):
        raise UserError(
            f"{path} holds ads that are not those of jobs: each needs a ClusterId and a QDate.",
            hint="Make it with `condor_history -long > FILE`. A dump of machines goes after --machines.",
        )
    jobs = [ad for ad in ads if _runtime_s(ad) is not None]
    if not jobs:
        raise UserError(f"None of the jobs in {path} ever ran, so nothing says how long they take.")
    for job in jobs:
        if not 0 <= job.integer(attr.Q_DATE, 0, -1) <= MAX_TIME:
            raise UserError(
                f"{path}: job {id_of(job)} has the QDate {written(job[attr.Q_DATE])}, which is not a time.",
                expected="seconds since 1970",
            )
    jobs.sort(
        key=lambda job: (_submitted(job), job.integer(attr.CLUSTER_ID, 0, 0), job.integer(attr.PROC_ID, 0, 0))
    )
    return HistoryWorkload(path, jobs, len(ads) - len(jobs))


def _submitted(job: ClassAd) -> int:
    return job.integer(attr.Q_DATE, 0, 0)


def _owner(job: ClassAd) -> str:
    return job.string(attr.OWNER, 0, "") or "unknown"


def _runtime_s(job: ClassAd) -> float | None:
    """The length of the job's last run without its suspensions, or None if it never ran."""
    if not any(
        job.real(name, 0, 0.0) for name in (attr.NUM_JOB_STARTS, "JobStartDate", attr.REMOTE_WALL_CLOCK_TIME)
    ):
        return None
    began, ended = job.real(attr.JOB_CURRENT_START_DATE, 0, 0.0), job.real("CompletionDate", 0, 0.0)
    took_s = ended - began if 0 < began <= ended else job.real(attr.REMOTE_WALL_CLOCK_TIME, 0, 0.0)
    took_s = job.real("LastRemoteWallClockTime", 0, took_s)
    return max(0.0, took_s - job.real("CommittedSuspensionTime", 0, 0.0))


def _as_new(job: ClassAd, shift_s: float) -> WireAd:
    ad = {name: value for name, value in job.to_wire().items() if _is_kept(name)}
    for name in _TIME_ATTRIBUTES:
        if type(moment := ad.get(name)) is int:
            ad[name] = moment + int(shift_s)
    by_signal = job.boolean(attr.EXIT_BY_SIGNAL, 0, False)
    code = (
        _KILLED_BY_SIGNAL + job.integer(attr.EXIT_SIGNAL, 0, 0)
        if by_signal
        else job.integer(attr.EXIT_CODE, 0, 0)
    )
    universe = (
        job.get(attr.JOB_UNIVERSE)
        if job.get(attr.JOB_UNIVERSE) in UNIVERSES_WITHOUT_SLOT
        else int(Universe.VANILLA)
    )
    return ad | {
        attr.JOB_STATUS: int(Status.IDLE),
        attr.JOB_UNIVERSE: universe,
        RUNTIME: _runtime_s(job),
        EXIT_CODE: code,
    }


@cache
def _is_kept(name: str) -> bool:
    key = name.lower()
    return not (
        key in SCHEDD_ONLY | SET_AT_SUBMIT
        or key in CRON_ATTRIBUTES
        or is_run_record(key)
        or _DROPPED_ATTRIBUTES.fullmatch(key)
    )
