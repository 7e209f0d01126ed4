"""Cells that show a job."""

from collections.abc import Callable

from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.status import Status

from . import units
from .cells import Cell
from .table import Column

STATUS_LETTERS = dict(enumerate("IRXCH>S", 1))
STATUS_NAMES = dict(enumerate(("Idle", "Running", "Removed", "Complet", "Held", "XferOut", "Suspend"), 1))
DAG_DEPTH = "RoostDagDepth"  # Set on a tool's own copy of an ad, by the view that nests DAGs.
UNIVERSES = {5: "Vanilla", 7: "Scheduler", 9: "Grid", 10: "Java", 11: "Parallel", 12: "Local", 13: "VM"}


def reading(*names: str) -> Callable[[Callable[[ClassAd, float], str | None]], Cell]:
    """Makes a cell of a function that reads these attributes."""
    return lambda text: Cell(text, names)


def one_line(text: str) -> str:
    """Replace control characters, so that a user's text cannot add rows or control the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def words(name: str) -> Cell:
    """A string attribute that a user may have set to anything."""
    return Cell(lambda job, now: one_line(job.string(name, now, "")) or None, (name,))


JOB_ID = Cell(
    lambda job, _: f"{job.get(attr.CLUSTER_ID)}.{job.get(attr.PROC_ID)}", (attr.CLUSTER_ID, attr.PROC_ID)
)
ID_COLUMN = Column(
    " ID",
    Cell(lambda job, _: f"{job.get(attr.CLUSTER_ID)!s:>4}.{job.get(attr.PROC_ID)}", JOB_ID.reads),
    -8,
    fit=True,
)


@reading(attr.JOB_STATUS, "TransferringInput", "TransferringOutput")
def status(job: ClassAd, now: float) -> str:
    code = job.integer(attr.JOB_STATUS, now, 0)
    if code == Status.RUNNING and job.boolean("TransferringInput", now, False):
        return "<"
    if code == Status.RUNNING and job.boolean("TransferringOutput", now, False):
        return ">"
    return STATUS_LETTERS.get(code, "?")


_RUN_ATTRIBUTES = (attr.JOB_STATUS, attr.JOB_CURRENT_START_DATE, "ShadowBday")


def _current_run_s(job: ClassAd, now: float) -> float:
    if job.get(attr.JOB_STATUS) not in (Status.RUNNING, Status.TRANSFERRING_OUTPUT, Status.SUSPENDED):
        return 0
    started = job.integer("ShadowBday", now, 0) or job.integer(attr.JOB_CURRENT_START_DATE, now, 0)
    return now - started if started else 0


@reading(attr.REMOTE_WALL_CLOCK_TIME, *_RUN_ATTRIBUTES)
def total_run_time(job: ClassAd, now: float) -> str:
    return units.duration(job.integer(attr.REMOTE_WALL_CLOCK_TIME, now, 0) + _current_run_s(job, now))


@reading(attr.REMOTE_WALL_CLOCK_TIME, "LastRemoteWallClockTime", *_RUN_ATTRIBUTES)
def run_time(job: ClassAd, now: float) -> str:
    """The duration of the current run, or else of the last one."""
    if current_s := _current_run_s(job, now):
        return units.duration(current_s)
    last_s = job.integer("LastRemoteWallClockTime", now, None)
    return units.duration(job.integer(attr.REMOTE_WALL_CLOCK_TIME, now, 0) if last_s is None else last_s)


@reading("MemoryUsage", "ImageSize")
def memory_mib(job: ClassAd, now: float) -> str:
    used = job.real("MemoryUsage", now, None)
    return f"{job.real('ImageSize', now, 0) / 1024 if used is None else used:.1f}"


def _with_arguments(program: str, job: ClassAd, now: float) -> str:
    arguments = job.string("Arguments", now, "") or job.string("Args", now, "")
    return one_line(f"{program} {arguments}" if arguments else program)


@reading(attr.CMD, "Arguments", "Args")
def command_line(job: ClassAd, now: float) -> str:
    return _with_arguments(job.string(attr.CMD, now, "???"), job, now)


@reading("JobDescription", "MATCH_EXP_JobDescription", attr.CMD, "Arguments", "Args")
def description(job: ClassAd, now: float) -> str:
    if text := job.string("MATCH_EXP_JobDescription", now, "") or job.string("JobDescription", now, ""):
        return one_line(f"({text})")
    return _with_arguments(job.string(attr.CMD, now, "???").rpartition("/")[2], job, now)


@reading("JobBatchName", attr.CLUSTER_ID)
def batch_name(job: ClassAd, now: float) -> str:
    return one_line(job.string("JobBatchName", now, "")) or f"ID: {job.get(attr.CLUSTER_ID)}"


@reading(attr.OWNER, attr.DAGMAN_JOB_ID, attr.DAG_NODE_NAME)
def owner_or_node(job: ClassAd, now: float) -> str | None:
    if attr.DAGMAN_JOB_ID in job and (node := job.string(attr.DAG_NODE_NAME, now, "")):
        return one_line(" " * job.integer(DAG_DEPTH, now, 1) + f"|-{node}")
    return job.string(attr.OWNER, now, None)


@reading(attr.REMOTE_HOST, attr.JOB_UNIVERSE, "GlobalJobId")
def remote_host(job: ClassAd, now: float) -> str | None:
    """A job of the local or scheduler universe runs where its schedd does."""
    return (
        job.string(attr.REMOTE_HOST, now, "") or job.string("GlobalJobId", now, "").partition("#")[0] or None
    )


@reading("TransferringInput", "TransferringOutput", "TransferQueued")
def transfers(job: ClassAd, now: float) -> str:
    stages = {"in": "TransferringInput", "out": "TransferringOutput", "queued": "TransferQueued"}
    active = ",".join(stage for stage, name in stages.items() if job.boolean(name, now, False))
    return active and f"transfer={active}"


@reading("RemoteUserCpu", "CommittedTime")
def cpu_percent(job: ClassAd, now: float) -> str | None:
    committed_s = job.real("CommittedTime", now, 0)
    return f"{100 * job.real('RemoteUserCpu', now, 0) / committed_s:.1f}" if committed_s > 0 else None
