"""Building user log events from a job's ad. The ad must already reflect the change that the event reports."""

from collections.abc import Iterable
from functools import lru_cache
from math import isfinite
from typing import Any, NamedTuple

from roost.base.text import printable
from roost.classads import ClassAd

from .. import attributes as attr
from ..status import FactoryMode
from .event import Code, JobEvent

INPUT_STARTED, INPUT_FINISHED, OUTPUT_STARTED, OUTPUT_FINISHED = 2, 3, 5, 6
_NO_USAGE = "Usr 0 00:00:00, Sys 0 00:00:00"
_NO_ADDRESS = "<0.0.0.0:0>"


class RunTotals(NamedTuple):
    """The duration and transferred bytes of one run. A job's ad has only the sums over all its runs."""

    seconds: int
    bytes_in: int
    bytes_out: int


def submitted(job: ClassAd, now: float, host: str) -> JobEvent:
    """The submit event. `host` is an address such as "<127.0.0.1:1883>". The notes name a DAG node."""
    details = {"SubmitHost": host}
    if notes := job.string("SubmitEventNotes", now, ""):
        details["LogNotes"] = notes
    elif node := job.string(attr.DAG_NODE_NAME, now, ""):
        details["LogNotes"] = f"DAG Node: {node}"
    if notes := job.string("SubmitEventUserNotes", now, ""):
        details["UserNotes"] = notes
    return _event(Code.SUBMIT, job, now, details)


def executing(job: ClassAd, now: float, host: str, scratch_dir: str = "") -> JobEvent:
    """The execute event, from RemoteHost and <Resource>Provisioned for each of ProvisionedResources."""
    details: dict[str, Any] = {"ExecuteHost": host}
    if slot := job.string(attr.REMOTE_HOST, now, ""):
        details["SlotName"] = slot
    properties = _numbers(job, now, {each.name: each.provisioned for each in _resources(job, now)})
    if scratch_dir:
        properties["CondorScratchDir"] = scratch_dir
    if properties:
        details["ExecuteProps"] = properties
    return _event(Code.EXECUTE, job, now, details)


def evicted(job: ClassAd, now: float, reason: str = "", run: RunTotals | None = None) -> JobEvent:
    details = {"Checkpointed": False, "TerminatedAndRequeued": False} | _run(job, now, run)
    return _event(Code.JOB_EVICTED, job, now, details | _resource_table(job, now, run) | _reason(reason))


def requeued(job: ClassAd, now: float, reason: str, run: RunTotals | None = None) -> JobEvent:
    """The evicted event of a job that exited and that its policy put back in the queue."""
    details = {"Checkpointed": False, "TerminatedAndRequeued": True} | _run(job, now, run) | _exit(job, now)
    return _event(Code.JOB_EVICTED, job, now, details | _reason(reason))


def terminated(job: ClassAd, now: float, run: RunTotals | None = None) -> JobEvent:
    """The terminated event, from the job's exit status, CPU and byte counts, and resource attributes."""
    totals = {
        "TotalRemoteUsage": _cpu_usage(
            job, now, "CumulativeRemote" if "CumulativeRemoteUserCpu" in job else "Remote"
        ),
        "TotalLocalUsage": _NO_USAGE,
        "TotalSentBytes": job.real("BytesSent", now, 0.0),
        "TotalReceivedBytes": job.real("BytesRecvd", now, 0.0),
    }
    details = _exit(job, now) | _run(job, now, run) | totals | _resource_table(job, now, run)
    return _event(Code.JOB_TERMINATED, job, now, details)


def image_size(job: ClassAd, now: float) -> JobEvent:
    sizes = _numbers(job, now, {name: name for name in ("MemoryUsage", "ResidentSetSize")})
    details = {"Size": job.integer("ImageSize", now, 0)} | {name: int(size) for name, size in sizes.items()}
    return _event(Code.IMAGE_SIZE, job, now, details)


def generic(job: ClassAd, now: float, text: str) -> JobEvent:
    """A line of text that says nothing of the job's state. Older HTCondor readers take 127 characters."""
    return _event(Code.GENERIC, job, now, {"Info": text})


def remote_error(job: ClassAd, now: float, reason: str, code: int, subcode: int) -> JobEvent:
    slot = _slot_name(job, now)
    details = {
        "Daemon": "starter",
        "ExecuteHost": slot,
        "ErrorMsg": reason.removeprefix(f"Error from {slot}: "),
    }
    return _event(
        Code.REMOTE_ERROR,
        job,
        now,
        details | {attr.HOLD_REASON_CODE: code, attr.HOLD_REASON_SUBCODE: subcode},
    )


def aborted(job: ClassAd, now: float) -> JobEvent:
    return _event(Code.JOB_ABORTED, job, now, _reason(job.string("RemoveReason", now, "")))


def dataflow_skipped(job: ClassAd, now: float) -> JobEvent:
    return _event(Code.DATAFLOW_JOB_SKIPPED, job, now, {})


def suspended(job: ClassAd, now: float, processes: int = 1) -> JobEvent:
    return _event(Code.JOB_SUSPENDED, job, now, {"NumberOfPIDs": processes})


def unsuspended(job: ClassAd, now: float) -> JobEvent:
    return _event(Code.JOB_UNSUSPENDED, job, now, {})


def held(job: ClassAd, now: float) -> JobEvent:
    details = {
        attr.HOLD_REASON: job.string(attr.HOLD_REASON, now, "") or "Reason unspecified",
        attr.HOLD_REASON_CODE: job.integer(attr.HOLD_REASON_CODE, now, 0),
        attr.HOLD_REASON_SUBCODE: job.integer(attr.HOLD_REASON_SUBCODE, now, 0),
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
    """The file transfer event. `stage` is such as INPUT_STARTED, the only one for which HTCondor names
    `host`.
    """
    return _event(Code.FILE_TRANSFER, job, now, {"Type": stage, "Host": host} if host else {"Type": stage})


def attribute_update(job: ClassAd, now: float, name: str, prior: str | None, value: str) -> JobEvent:
    """The event that HTCondor writes when JobPrio is edited. The values are the text of expressions."""
    details = {"Attribute": name, "Value": printable(value)}
    if prior is not None:
        details["PriorValue"] = printable(prior)
    return _event(Code.ATTRIBUTE_UPDATE, job, now, details)


def ad_information(job: ClassAd, trigger: JobEvent, names: Iterable[str]) -> JobEvent:
    """The event that follows each other event of a job that has JobAdInformationAttrs."""
    values = trigger.attributes() | {name: job.evaluate(name, trigger.time) for name in names}
    details = {
        name: printable(value) if isinstance(value, str) else value
        for name, value in values.items()
        if name.isidentifier() and isinstance(value, bool | int | float | str)
    }
    details["TriggerEventTypeNumber"] = int(trigger.code)
    details["TriggerEventTypeName"] = f"ULOG_{Code(trigger.code).name}"
    details.update(MyType="JobAdInformationEvent", EventTypeNumber=int(Code.JOB_AD_INFORMATION))
    return trigger._replace(code=Code.JOB_AD_INFORMATION, details=details)


def cluster_submitted(cluster: int, now: float, host: str) -> JobEvent:
    """The first event of a cluster with late materialization (max_materialize, max_idle)."""
    return JobEvent(Code.CLUSTER_SUBMIT, cluster, -1, now, {"SubmitHost": host})


def cluster_removed(cluster: int, now: float, jobs: int, items: int, complete: bool) -> JobEvent:
    details = {"NextProcId": jobs, "NextRow": items, "Completion": int(complete)}
    return JobEvent(Code.CLUSTER_REMOVE, cluster, -1, now, details)


def factory_paused(job: ClassAd, now: float, hold_code: int) -> JobEvent:
    reason = job.string(attr.JOB_MATERIALIZE_PAUSE_REASON, now, "")
    details = {"Reason": reason, "PauseCode": int(FactoryMode.HELD)}
    if hold_code:
        details["HoldCode"] = int(hold_code)
    return JobEvent(Code.FACTORY_PAUSED, job[attr.CLUSTER_ID], -1, now, details)


def factory_resumed(cluster: int, now: float, reason: str) -> JobEvent:
    return JobEvent(Code.FACTORY_RESUMED, cluster, -1, now, {"Reason": reason})


def post_script_terminated(cluster: int, proc: int, now: float, node: str, status: int) -> JobEvent:
    """The event for a POST script's end. `status` is its exit code, or minus the signal that killed it."""
    return JobEvent(
        Code.POST_SCRIPT_TERMINATED, cluster, proc, now, _status(status) | {attr.DAG_NODE_NAME: node}
    )


def pre_skip(cluster: int, proc: int, now: float, node: str) -> JobEvent:
    return JobEvent(Code.PRESKIP, cluster, proc, now, {"SkipEventLogNotes": f"DAG Node: {node}"})


def _event(code: Code, job: ClassAd, now: float, details: dict[str, Any]) -> JobEvent:
    return JobEvent(code, job.get(attr.CLUSTER_ID, 0), job.get(attr.PROC_ID, 0), now, details)


def _reason(reason: str) -> dict[str, Any]:
    return {"Reason": reason} if reason else {}


def _slot_name(job: ClassAd, now: float) -> str:
    return job.string(attr.REMOTE_HOST, now, "") or job.string("LastRemoteHost", now, "unknown")


def _status(status: int) -> dict[str, Any]:
    if status < 0:
        return {"TerminatedNormally": False, "TerminatedBySignal": -status}
    return {"TerminatedNormally": True, "ReturnValue": status}


def _exit(job: ClassAd, now: float) -> dict[str, Any]:
    if not job.boolean(attr.EXIT_BY_SIGNAL, now, False):
        return _status(job.integer(attr.EXIT_CODE, now, 0))
    core = job.string("JobCoreFileName", now, "")
    return _status(-job.integer(attr.EXIT_SIGNAL, now, 1)) | ({"CoreFile": core} if core else {})


def _run(job: ClassAd, now: float, run: RunTotals | None) -> dict[str, Any]:
    return {
        "RunRemoteUsage": _cpu_usage(job, now, "Remote"),
        "RunLocalUsage": _NO_USAGE,
        "SentBytes": float(run.bytes_out) if run else job.real("BytesSent", now, 0.0),
        "ReceivedBytes": float(run.bytes_in) if run else job.real("BytesRecvd", now, 0.0),
    }


def _cpu_usage(job: ClassAd, now: float, prefix: str) -> str:
    user_s, system_s = job.integer(f"{prefix}UserCpu", now, 0), job.integer(f"{prefix}SysCpu", now, 0)
    return f"Usr {_days_and_time(user_s)}, Sys {_days_and_time(system_s)}"


@lru_cache(maxsize=16)
def _days_and_time(seconds: int) -> str:
    return f"{seconds // 86400} {seconds // 3600 % 24:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}"


class _Resource(NamedTuple):
    """The names of one resource's attributes."""

    name: str
    provisioned: str
    request: str
    usage: str
    assigned: str


def _resources(job: ClassAd, now: float) -> list[_Resource]:
    return _listed_resources(job.string("ProvisionedResources", now, "Cpus Disk Memory"))


@lru_cache(maxsize=16)
def _listed_resources(listing: str) -> list[_Resource]:
    return [
        _Resource(name, f"{name}Provisioned", f"Request{name}", f"{name}Usage", f"Assigned{name}")
        for name in listing.replace(",", " ").split()
        if name.isidentifier()
    ]


def _resource_table(job: ClassAd, now: float, run: RunTotals | None) -> dict[str, Any]:
    """The details for the table of partitionable resources. Empty for a job that ran in no slot."""
    table: dict[str, Any] = {}
    for name, provisioned, request, usage, assigned in _resources(job, now):
        if provisioned in job:
            table |= _numbers(job, now, {name: provisioned, request: request, usage: usage})
            if ids := job.string(assigned, now, ""):
                table[assigned] = ids
    if table and run:
        table["TimeExecuteUsage"] = table["TimeSlotBusyUsage"] = run.seconds
    return table


def _numbers(job: ClassAd, now: float, sources: dict[str, str]) -> dict[str, Any]:
    """Each detail whose source attribute is a finite number."""
    return {
        detail: value
        for detail, attribute in sources.items()
        if isinstance(value := job.evaluate(attribute, now), (int, float)) and isfinite(value)
    }
