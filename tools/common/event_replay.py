"""What an event log tells of its jobs, as job attributes."""

import os
import re
from typing import Any

from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.events import STATUS_AFTER, Code, JobEvent, LogReader
from roost.jobs.events.event import HEADER_ATTRIBUTES
from roost.jobs.status import ACTIVE

_HOLD_DETAILS = (attr.HOLD_REASON, attr.HOLD_REASON_CODE, attr.HOLD_REASON_SUBCODE)
_KEPT_DETAILS = (*_HOLD_DETAILS, "SubmitHost", "MemoryUsage", "ResidentSetSize", "ProportionalSetSize")
_ATTRIBUTE_OF_DETAIL = {name: name for name in _KEPT_DETAILS} | {
    "Size": "ImageSize",
    "SlotName": attr.REMOTE_HOST,
    "ReturnValue": attr.EXIT_CODE,
    "TerminatedBySignal": attr.EXIT_SIGNAL,
    "CoreFile": "JobCoreFileName",
    "TotalSentBytes": "BytesSent",
    "TotalReceivedBytes": "BytesRecvd",
    "LogNotes": "SubmitEventNotes",
    "UserNotes": "SubmitEventUserNotes",
}
_CPU_PREFIXES = {
    "RunRemoteUsage": "LastRemote",
    "RunLocalUsage": "LastLocal",
    "TotalRemoteUsage": "Remote",
    "TotalLocalUsage": "Local",
}
_REASON_ATTRIBUTES: dict[int, str] = {
    Code.JOB_ABORTED: "RemoveReason",
    Code.JOB_RELEASED: "ReleaseReason",
    Code.JOB_EVICTED: "LastVacateReason",
    Code.JOB_RECONNECT_FAILED: "LastVacateReason",
}
_COUNTERS: dict[int, str] = {
    Code.EXECUTE: attr.NUM_JOB_STARTS,
    Code.JOB_HELD: "NumHolds",
    Code.JOB_SUSPENDED: "TotalSuspensions",
}
_DATES: dict[int, str] = {
    Code.EXECUTE: attr.JOB_CURRENT_START_DATE,
    Code.JOB_TERMINATED: "CompletionDate",
    Code.JOB_SUSPENDED: "LastSuspensionTime",
}
_AT_SUBMIT = {
    "MyType": "Job",
    "TargetType": "Machine",
    attr.CMD: "???",
    **dict.fromkeys(("JobPrio", "ImageSize", *_COUNTERS.values(), "CompletionDate", "LastSuspensionTime"), 0),
    **dict.fromkeys(("RemoteUserCpu", "RemoteSysCpu", "LocalUserCpu", "LocalSysCpu"), 0.0),
    attr.REMOTE_WALL_CLOCK_TIME: 0.0,
}


def ads_from_log(path: str) -> list[ClassAd]:
    """Job ads in order of id, rebuilt from a user log. Owner is the file's, unless an event names one."""
    from pathlib import Path

    shared = ClassAd({**_AT_SUBMIT, attr.USER_LOG: path})
    try:
        shared[attr.OWNER] = Path(path).owner()
    except KeyError:
        shared[attr.OWNER] = str(os.stat(path).st_uid)
    jobs: dict[tuple[int, int], dict[str, Any]] = {}
    last_details: dict[tuple[int, int], dict[str, Any]] = {}
    for event in LogReader(path).read():
        key = event.cluster, event.proc
        if key not in jobs and event.code in STATUS_AFTER:
            jobs[key] = {attr.CLUSTER_ID: key[0], attr.PROC_ID: key[1], attr.Q_DATE: int(event.time)}
        if key in jobs and event.code == Code.JOB_AD_INFORMATION:
            jobs[key].update(_job_attributes(event, last_details[key]))
        elif key in jobs:
            _apply(event, jobs[key])
            last_details[key] = event.details
    return [ClassAd(jobs[key], shared) for key in sorted(jobs)]


def _job_attributes(information: JobEvent, trigger: dict[str, Any]) -> dict[str, Any]:
    """An information event repeats its trigger's details. The rest is from the job's ad."""
    return {
        name: value
        for name, value in information.details.items()
        if name not in trigger and name not in HEADER_ATTRIBUTES and not name.startswith("TriggerEventType")
    }


def _apply(event: JobEvent, job: dict[str, Any]) -> None:
    details, now = event.details, int(event.time)
    job.update({name: details[detail] for detail, name in _ATTRIBUTE_OF_DETAIL.items() if detail in details})
    job.update(_resources(details) | _cpu_times(details))
    if event.code in _COUNTERS:
        job[_COUNTERS[event.code]] = job.get(_COUNTERS[event.code], 0) + 1
    if event.code in _DATES:
        job[_DATES[event.code]] = now
    if event.code in _REASON_ATTRIBUTES and "Reason" in details:
        job[_REASON_ATTRIBUTES[event.code]] = details["Reason"]
    match event.code:
        case Code.SUBMIT if (notes := details.get("LogNotes", "")).startswith("DAG Node: "):
            job[attr.DAG_NODE_NAME] = notes.removeprefix("DAG Node: ")
        case Code.EXECUTE:
            job["StartdIpAddr"] = details.get("ExecuteHost", "")
            job.setdefault(attr.REMOTE_HOST, job["StartdIpAddr"])
            job.setdefault("JobStartDate", now)
        case Code.JOB_TERMINATED:
            job[attr.EXIT_BY_SIGNAL] = "TerminatedBySignal" in details
        case Code.JOB_RELEASED:
            job.update({f"Last{name}": job.pop(name) for name in _HOLD_DETAILS if name in job})
        case Code.ATTRIBUTE_UPDATE if re.fullmatch(r"-?\d{1,18}", details.get("Value", "")):
            job[details["Attribute"]] = int(details["Value"])
        case Code.DATAFLOW_JOB_SKIPPED:
            job["DataflowJobSkipped"] = True
    if (status := STATUS_AFTER.get(event.code)) is not None:
        if attr.REMOTE_HOST in job and status not in ACTIVE:
            _end_run(job, event)
        job.update(LastJobStatus=job.get(attr.JOB_STATUS, 0), JobStatus=status, EnteredCurrentStatus=now)


def _end_run(job: dict[str, Any], event: JobEvent) -> None:
    now = int(event.time)
    job["LastRemoteHost"] = job.pop(attr.REMOTE_HOST)
    job["LastRemoteWallClockTime"] = seconds = float(now - job.get(attr.JOB_CURRENT_START_DATE, now))
    job[attr.REMOTE_WALL_CLOCK_TIME] = job.get(attr.REMOTE_WALL_CLOCK_TIME, 0) + seconds
    if event.code != Code.JOB_TERMINATED:
        job["LastVacateTime"] = now


def _resources(details: dict[str, Any]) -> dict[str, Any]:
    """The table of resources, whose rows a site may add to."""
    attributes = {}
    for name in (key.removeprefix("Request") for key in details if key.startswith("Request")):
        kept = {key: key for key in (f"Request{name}", f"{name}Usage", f"Assigned{name}")}
        for detail, attribute in (kept | {name: f"{name}Provisioned"}).items():
            if detail in details:
                attributes[attribute] = details[detail]
    return attributes


def _cpu_times(details: dict[str, Any]) -> dict[str, float]:
    """Reads such as "Usr 0 00:01:02, Sys 0 00:00:03"."""
    times = {}
    for detail, prefix in _CPU_PREFIXES.items():
        for kind, *parts in re.findall(r"(Usr|Sys) (\d+) (\d+):(\d+):(\d+)", details.get(detail, "")):
            days, hours, minutes, seconds = map(float, parts)
            name = f"{prefix}{kind.replace('Usr', 'User')}Cpu"
            times[name] = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return times
