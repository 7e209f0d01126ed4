"""Making events from a job's ad, as that stands once the change has been applied to it."""

from collections.abc import Iterable
from math import isfinite
from typing import Any, NamedTuple

from ...classads import ClassAd
from .event import Code, JobEvent

INPUT_STARTED, INPUT_FINISHED, OUTPUT_STARTED, OUTPUT_FINISHED = 2, 3, 5, 6
_NO_USAGE = "Usr 0 00:00:00, Sys 0 00:00:00"
_NO_ADDRESS = "<0.0.0.0:0>"


class RunFigures(NamedTuple):
    """Of one run. A job's ad has only the sums over all its runs."""

    seconds: int
    bytes_in: int
    bytes_out: int


def submitted(job: ClassAd, now: float, host: str) -> JobEvent:
    """`host` is an address such as "<127.0.0.1:1883>". A DAG's node is named in the notes."""
    details = {"SubmitHost": host}
    if notes := job.string("SubmitEventNotes", now, ""):
        details["LogNotes"] = notes
    elif node := job.string("DAGNodeName", now, ""):
        details["LogNotes"] = f"DAG Node: {node}"
    if notes := job.string("SubmitEventUserNotes", now, ""):
        details["UserNotes"] = notes
    return _event(Code.SUBMIT, job, now, details)


def executing(job: ClassAd, now: float, host: str, scratch_dir: str = "") -> JobEvent:
    """Reads RemoteHost, and <Resource>Provisioned for each of ProvisionedResources."""
    details: dict[str, Any] = {"ExecuteHost": host}
    if slot := job.string("RemoteHost", now, ""):
        details["SlotName"] = slot
    properties: dict[str, Any] = _numbers(
        job, now, {name: f"{name}Provisioned" for name in _resources(job, now)}
    )
    if scratch_dir:
        properties["CondorScratchDir"] = scratch_dir
    if properties:
        details["ExecuteProps"] = properties
    return _event(Code.EXECUTE, job, now, details)


def evicted(
    job: ClassAd, now: float, reason: str = "", checkpointed: bool = False, run: RunFigures | None = None
) -> JobEvent:
    details = {"Checkpointed": checkpointed, "TerminatedAndRequeued": False} | _run(job, now, run)
    return _event(Code.JOB_EVICTED, job, now, details | _resource_table(job, now, run) | _reason(reason))


def requeued(job: ClassAd, now: float, reason: str, run: RunFigures | None = None) -> JobEvent:
    """The job ended by itself, and its policy put it back in the queue."""
    details = {"Checkpointed": False, "TerminatedAndRequeued": True} | _run(job, now, run) | _exit(job, now)
    return _event(Code.JOB_EVICTED, job, now, details | _reason(reason))


def terminated(job: ClassAd, now: float, run: RunFigures | None = None) -> JobEvent:
    """Reads ExitBySignal, ExitCode, ExitSignal, the CPU and byte counts, and the resources' attributes."""
    last, moved = _run(job, now, run), _bytes(job, now)
    has_totals = "CumulativeRemoteUserCpu" in job
    totals = {
        "TotalRemoteUsage": _cpu_usage(job, now, "CumulativeRemote")
        if has_totals
        else last["RunRemoteUsage"],
        "TotalLocalUsage": _NO_USAGE,
        "TotalSentBytes": moved["SentBytes"],
        "TotalReceivedBytes": moved["ReceivedBytes"],
    }
    return _event(
        Code.JOB_TERMINATED, job, now, _exit(job, now) | last | totals | _resource_table(job, now, run)
    )


def image_size(job: ClassAd, now: float) -> JobEvent:
    sizes = _numbers(job, now, {name: name for name in ("MemoryUsage", "ResidentSetSize")})
    details = {"Size": job.integer("ImageSize", now, 0)} | {name: int(size) for name, size in sizes.items()}
    return _event(Code.IMAGE_SIZE, job, now, details)


def shadow_exception(job: ClassAd, now: float, message: str) -> JobEvent:
    return _event(Code.SHADOW_EXCEPTION, job, now, {"Message": message} | _bytes(job, now))


def remote_error(job: ClassAd, now: float, reason: str, code: int, subcode: int) -> JobEvent:
    slot = _slot_name(job, now)
    details = {
        "Daemon": "starter",
        "ExecuteHost": slot,
        "ErrorMsg": reason.removeprefix(f"Error from {slot}: "),
    }
    return _event(
        Code.REMOTE_ERROR, job, now, details | {"HoldReasonCode": code, "HoldReasonSubCode": subcode}
    )


def aborted(job: ClassAd, now: float) -> JobEvent:
    return _event(Code.JOB_ABORTED, job, now, _reason(job.string("RemoveReason", now, "")))


def suspended(job: ClassAd, now: float, processes: int = 1) -> JobEvent:
    return _event(Code.JOB_SUSPENDED, job, now, {"NumberOfPIDs": processes})


def unsuspended(job: ClassAd, now: float) -> JobEvent:
    return _event(Code.JOB_UNSUSPENDED, job, now, {})


def held(job: ClassAd, now: float) -> JobEvent:
    details = {
        "HoldReason": job.string("HoldReason", now, "") or "Reason unspecified",
        "HoldReasonCode": job.integer("HoldReasonCode", now, 0),
        "HoldReasonSubCode": job.integer("HoldReasonSubCode", now, 0),
    }
    return _event(Code.JOB_HELD, job, now, details)


def released(job: ClassAd, now: float) -> JobEvent:
    return _event(Code.JOB_RELEASED, job, now, _reason(job.string("ReleaseReason", now, "")))


def disconnected(job: ClassAd, now: float, reason: str, host: str = _NO_ADDRESS) -> JobEvent:
    details = {"DisconnectReason": reason, "StartdName": _slot_name(job, now), "StartdAddr": host}
    return _event(Code.JOB_DISCONNECTED, job, now, details)


def reconnected(job: ClassAd, now: float, host: str = _NO_ADDRESS) -> JobEvent:
    details = {"StartdName": _slot_name(job, now), "StartdAddr": host, "StarterAddr": host}
    return _event(Code.JOB_RECONNECTED, job, now, details)


def reconnect_failed(job: ClassAd, now: float, reason: str) -> JobEvent:
    return _event(Code.JOB_RECONNECT_FAILED, job, now, {"Reason": reason, "StartdName": _slot_name(job, now)})


def file_transfer(job: ClassAd, now: float, stage: int, host: str = "") -> JobEvent:
    """`stage` is INPUT_STARTED or one of its like. HTCondor names the `host` only for that one."""
    return _event(Code.FILE_TRANSFER, job, now, {"Type": stage, "Host": host} if host else {"Type": stage})


def attribute_update(job: ClassAd, now: float, name: str, prior: str | None, value: str) -> JobEvent:
    """HTCondor writes this when JobPrio is edited. The values are expressions' text."""
    details = {"Attribute": name, "Value": value} | ({} if prior is None else {"PriorValue": prior})
    return _event(Code.ATTRIBUTE_UPDATE, job, now, details)


def ad_information(job: ClassAd, trigger: JobEvent, names: Iterable[str]) -> JobEvent:
    """What follows each event of a job that has JobAdInformationAttrs."""
    values = trigger.attributes() | {name: job.evaluate(name, trigger.time) for name in names}
    details = {
        name: value
        for name, value in values.items()
        if name.isidentifier() and isinstance(value, bool | int | float | str)
    }
    details["TriggerEventTypeNumber"] = int(trigger.code)
    details["TriggerEventTypeName"] = f"ULOG_{Code(trigger.code).name}"
    details.update(MyType="JobAdInformationEvent", EventTypeNumber=int(Code.JOB_AD_INFORMATION))
    return trigger._replace(code=Code.JOB_AD_INFORMATION, details=details)


def cluster_submitted(cluster: int, now: float, host: str) -> JobEvent:
    """Opens the events of a cluster whose jobs are made late (max_materialize, max_idle)."""
    return JobEvent(Code.CLUSTER_SUBMIT, cluster, -1, now, {"SubmitHost": host})


def cluster_removed(cluster: int, now: float, jobs: int, items: int, complete: bool) -> JobEvent:
    details = {"NextProcId": jobs, "NextRow": items, "Completion": int(complete)}
    return JobEvent(Code.CLUSTER_REMOVE, cluster, -1, now, details)


def post_script_terminated(cluster: int, proc: int, now: float, node: str, status: int) -> JobEvent:
    """`status` is the script's exit code, or minus the signal that ended it."""
    return JobEvent(Code.POST_SCRIPT_TERMINATED, cluster, proc, now, _status(status) | {"DAGNodeName": node})


def pre_skip(cluster: int, proc: int, now: float, node: str) -> JobEvent:
    return JobEvent(Code.PRESKIP, cluster, proc, now, {"SkipEventLogNotes": f"DAG Node: {node}"})


def _event(code: Code, job: ClassAd, now: float, details: dict[str, Any]) -> JobEvent:
    return JobEvent(code, job.integer("ClusterId", now, 0), job.integer("ProcId", now, 0), now, details)


def _reason(reason: str) -> dict[str, Any]:
    return {"Reason": reason} if reason else {}


def _slot_name(job: ClassAd, now: float) -> str:
    return job.string("RemoteHost", now, "") or job.string("LastRemoteHost", now, "unknown")


def _status(status: int) -> dict[str, Any]:
    if status < 0:
        return {"TerminatedNormally": False, "TerminatedBySignal": -status}
    return {"TerminatedNormally": True, "ReturnValue": status}


def _exit(job: ClassAd, now: float) -> dict[str, Any]:
    if not job.boolean("ExitBySignal", now, False):
        return _status(job.integer("ExitCode", now, 0))
    core = job.string("JobCoreFileName", now, "")
    return _status(-job.integer("ExitSignal", now, 1)) | ({"CoreFile": core} if core else {})


def _run(job: ClassAd, now: float, run: RunFigures | None) -> dict[str, Any]:
    moved = (
        {"SentBytes": float(run.bytes_out), "ReceivedBytes": float(run.bytes_in)} if run else _bytes(job, now)
    )
    return {"RunRemoteUsage": _cpu_usage(job, now, "Remote"), "RunLocalUsage": _NO_USAGE} | moved


def _bytes(job: ClassAd, now: float) -> dict[str, Any]:
    counts = _numbers(job, now, {"SentBytes": "BytesSent", "ReceivedBytes": "BytesRecvd"})
    return {name: float(counts.get(name, 0)) for name in ("SentBytes", "ReceivedBytes")}


def _cpu_usage(job: ClassAd, now: float, prefix: str) -> str:
    seconds = _numbers(job, now, {"Usr": f"{prefix}UserCpu", "Sys": f"{prefix}SysCpu"})
    return ", ".join(f"{kind} {_days_and_time(int(seconds.get(kind, 0)))}" for kind in ("Usr", "Sys"))


def _days_and_time(seconds: int) -> str:
    return f"{seconds // 86400} {seconds // 3600 % 24:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}"


def _resources(job: ClassAd, now: float) -> list[str]:
    names = job.string("ProvisionedResources", now, "Cpus Disk Memory").replace(",", " ").split()
    return [name for name in names if name.isidentifier()]


def _resource_table(job: ClassAd, now: float, run: RunFigures | None) -> dict[str, Any]:
    """Empty for a job that ran in no slot."""
    table: dict[str, Any] = {}
    for name in _resources(job, now):
        if f"{name}Provisioned" not in job:
            continue
        sources = {key: key for key in (f"Request{name}", f"{name}Usage")}
        table |= _numbers(job, now, {name: f"{name}Provisioned", **sources})
        if assigned := job.string(f"Assigned{name}", now, ""):
            table[f"Assigned{name}"] = assigned
    if table and run:
        table["TimeExecuteUsage"] = table["TimeSlotBusyUsage"] = run.seconds
    return table


def _numbers(job: ClassAd, now: float, sources: dict[str, str]) -> dict[str, float]:
    """Each detail whose source attribute is a finite number."""
    values = ((detail, job.evaluate(attribute, now)) for detail, attribute in sources.items())
    return {detail: value for detail, value in values if isinstance(value, int | float) and isfinite(value)}
