"""What an event log tells of its jobs, as job attributes."""

import os
from typing import Any

from roost.classads import ClassAd
from roost.jobs.events import Code, JobEvent, LogReader
from roost.jobs.status import ACTIVE, Status

STATUS_AFTER: dict[int, int] = {
    Code.SUBMIT: Status.IDLE,
    Code.EXECUTE: Status.RUNNING,
    Code.JOB_EVICTED: Status.IDLE,
    Code.JOB_TERMINATED: Status.COMPLETED,
    Code.SHADOW_EXCEPTION: Status.IDLE,
    Code.JOB_ABORTED: Status.REMOVED,
    Code.JOB_SUSPENDED: Status.SUSPENDED,
    Code.JOB_UNSUSPENDED: Status.RUNNING,
    Code.JOB_HELD: Status.HELD,
    Code.JOB_RELEASED: Status.IDLE,
    Code.JOB_RECONNECT_FAILED: Status.IDLE,
}
_HOLD_DETAILS = ("HoldReason", "HoldReasonCode", "HoldReasonSubCode")
_KEPT_DETAILS = (*_HOLD_DETAILS, "SubmitHost", "MemoryUsage", "ResidentSetSize", "DiskUsage")
_ATTRIBUTE_OF_DETAIL = {name: name for name in _KEPT_DETAILS} | {
    "Size": "ImageSize",
    "SlotName": "RemoteHost",
    "ReturnValue": "ExitCode",
    "TerminatedBySignal": "ExitSignal",
    "RequestCpus": "RequestCpus",
    "RequestMemory": "RequestMemory",
    "RequestDisk": "RequestDisk",
}


def ads_from_log(path: str) -> list[ClassAd]:
    """In order of id. A log names no owner, so that is the file's."""
    from pathlib import Path

    shared = ClassAd({"MyType": "Job", "Cmd": "???", "JobPrio": 0, "UserLog": path})
    try:
        shared["Owner"] = Path(path).owner()
    except KeyError:
        shared["Owner"] = str(os.stat(path).st_uid)
    jobs: dict[tuple[int, int], dict[str, Any]] = {}
    for event in LogReader(path).read():
        key = event.cluster, event.proc
        if key not in jobs and event.code in STATUS_AFTER:
            jobs[key] = {"ClusterId": key[0], "ProcId": key[1], "QDate": int(event.time), "NumJobStarts": 0}
        if key in jobs:
            _apply(event, jobs[key])
    return [ClassAd(jobs[key], shared) for key in sorted(jobs)]


def _apply(event: JobEvent, job: dict[str, Any]) -> None:
    details, now = event.details, int(event.time)
    job.update({name: details[detail] for detail, name in _ATTRIBUTE_OF_DETAIL.items() if detail in details})
    if (status := STATUS_AFTER.get(event.code)) is None:
        return
    if "RemoteHost" in job and status not in ACTIVE:
        job["LastRemoteHost"] = job.pop("RemoteHost")
        job["LastRemoteWallClockTime"] = float(now - job.get("JobCurrentStartDate", now))
        job["RemoteWallClockTime"] = job.get("RemoteWallClockTime", 0) + job["LastRemoteWallClockTime"]
    job.update(LastJobStatus=job.get("JobStatus", 0), JobStatus=status, EnteredCurrentStatus=now)
    match event.code:
        case Code.EXECUTE:
            job.update(JobCurrentStartDate=now, NumJobStarts=job["NumJobStarts"] + 1)
            job.setdefault("RemoteHost", details.get("ExecuteHost", ""))
        case Code.JOB_TERMINATED:
            job.update(CompletionDate=now, ExitBySignal="TerminatedBySignal" in details)
        case Code.JOB_ABORTED:
            job["RemoveReason"] = details.get("Reason", "")
        case Code.JOB_RELEASED:
            job.update({f"Last{name}": job.pop(name) for name in _HOLD_DETAILS if name in job})
