"""Whether a job's last run used more memory, disk or cores than it requested."""

from math import ceil
from typing import NamedTuple

from roost.classads import ClassAd

from . import attributes as attr
from .status import UNIVERSES_WITHOUT_SLOT

CONSEQUENCE = "A pool that enforces requests may hold it."
SMALL_MEMORY_MIB = 1024
SMALL_DISK_MIB = 1024
"""A job that requests no memory or disk is reported only above these."""
CORES_MARGIN = 0.5
MIN_CPU_S = 2
"""Over less CPU time than this, the average number of cores says little."""
HEADROOM = 1.2

_CPU_TIMES = ("RemoteUserCpu", "RemoteSysCpu")
READS = (
    *(
        "MemoryUsage",
        "DiskUsage",
        "CpusUsage",
        "ActivationDuration",
        *_CPU_TIMES,
        attr.JOB_UNIVERSE,
        attr.JOB_STATUS,
    ),
    *(attr.REQUEST_MEMORY, attr.REQUEST_DISK, attr.REQUEST_CPUS),
)
"""The attributes that `overuse` reads."""


class Overuse(NamedTuple):
    text: str
    """Such as "used 300 MB of memory, and requested 100 MB"."""
    fix: str
    """A line for the submit file."""


def overuse(job: ClassAd, now: float, is_running: bool = False) -> list[Overuse]:
    if job.lookup("jobuniverse") in UNIVERSES_WITHOUT_SLOT:
        return []
    found = (
        _size(job, now, "Memory", 1, SMALL_MEMORY_MIB),
        _size(job, now, "Disk", 1024, SMALL_DISK_MIB),
        _cores(job, now, is_running),
    )
    return [each for each in found if each]


def _size(job: ClassAd, now: float, resource: str, units_per_mib: int, small_mib: int) -> Overuse | None:
    usage, request = f"{resource}Usage", f"Request{resource}"
    used_mib = job.real(usage, now, 0.0) / units_per_mib
    requested_mib = job.real(request, now, 0.0) / units_per_mib
    if used_mib <= min(max(requested_mib, 1), small_mib):
        return None
    # The default request is an expression that follows the usage.
    is_unstated = not requested_mib or (
        requested_mib == used_mib and usage.lower() in job.reads([request]).own
    )
    if used_mib <= (small_mib if is_unstated else requested_mib):
        return None
    amount = "none" if is_unstated else f"{round(requested_mib, 2):,.10g} MB"
    return Overuse(
        f"used {ceil(used_mib):,} MB of {resource.lower()}, and requested {amount}",
        f"request_{resource.lower()} = {ceil(used_mib * HEADROOM)}MB",
    )


def average_cores(job: ClassAd, now: float) -> float:
    """The cores that a job's last run kept busy, or 0 if it used too little CPU time to tell."""
    cpu_s = sum(job.real(name, now, 0.0) for name in _CPU_TIMES)
    took_s = job.real("ActivationDuration", now, job.real(attr.REMOTE_WALL_CLOCK_TIME, now, -1.0))
    return (
        cpu_s / (took_s + 1) if cpu_s >= MIN_CPU_S and took_s >= 0 else 0.0
    )  # The duration was rounded down.


def _cores(job: ClassAd, now: float, is_running: bool) -> Overuse | None:
    used, requested = job.real("CpusUsage", now, 0.0), job.real(attr.REQUEST_CPUS, now, 1.0)
    cpu_s = sum(job.real(name, now, 0.0) for name in _CPU_TIMES)
    if not is_running and "ActivationDuration" in job:
        used = max(used, average_cores(job, now))  # CpusUsage covers only the last samples.
    if used <= requested + CORES_MARGIN or cpu_s < MIN_CPU_S:
        return None
    return Overuse(f"used {used:.1f} cores, and requested {requested:g}", f"request_cpus = {round(used)}")
