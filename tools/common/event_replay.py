"""What an event log tells of its jobs, as job attributes."""

import os
from typing import Any

from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.events import STATUS_AFTER, Code, JobEvent, LogReader
from roost.jobs.status import ACTIVE

_HOLD_DETAILS = (attr.HOLD_REASON, attr.HOLD_REASON_CODE, attr.HOLD_REASON_SUBCODE)
_KEPT_DETAILS = (*_HOLD_DETAILS, "SubmitHost", "MemoryUsage", "ResidentSetSize", "DiskUsage")
_ATTRIBUTE_OF_DETAIL = {name: name for name in _KEPT_DETAILS} | {
    "Size": "ImageSize",
    "SlotName": attr.REMOTE_HOST,
    "ReturnValue": attr.EXIT_CODE,
    "TerminatedBySignal": attr.EXIT_SIGNAL,
    attr.REQUEST_CPUS: attr.REQUEST_CPUS,
    attr.REQUEST_MEMORY: attr.REQUEST_MEMORY,
    attr.REQUEST_DISK: attr.REQUEST_DISK,
}


def ads_from_log(path: str) -> list[ClassAd]:
    """Job ads in order of id, rebuilt from a user log. Owner is the file's, since a log names none."""
    from pathlib import Path

    shared = ClassAd({"MyType": "Job", attr.CMD: "???", "JobPrio": 0, attr.USER_LOG: path})
    try:
        shared[attr.OWNER] = Path(path).owner()
    except KeyError:
        shared[attr.OWNER] = str(os.stat(path).st_uid)
    jobs: dict[tuple[int, int], dict[str, Any]] = {}
    for event in LogReader(path).read():
        key = event.cluster, event.proc
        if key not in jobs and event.code in STATUS_AFTER:
            jobs[key] = {
                attr.CLUSTER_ID: key[0],
                attr.PROC_ID: key[1],
                attr.Q_DATE: int(event.time),
                attr.NUM_JOB_STARTS: 0,
            }
        if key in jobs:
            _apply(event, jobs[key])
    return [ClassAd(jobs[key], shared) for key in sorted(jobs)]


def _apply(event: JobEvent, job: dict[str, Any]) -> None:
    details, now = event.details, int(event.time)
    job.update({name: details[detail] for detail, name in _ATTRIBUTE_OF_DETAIL.items() if detail in details})
    if (status := STATUS_AFTER.get(event.code)) is None:
        return
    if attr.REMOTE_HOST in job and status not in ACTIVE:
        job["LastRemoteHost"] = job.pop(attr.REMOTE_HOST)
        job["LastRemoteWallClockTime"] = float(now - job.get(attr.JOB_CURRENT_START_DATE, now))
        job[attr.REMOTE_WALL_CLOCK_TIME] = (
            job.get(attr.REMOTE_WALL_CLOCK_TIME, 0) + job["LastRemoteWallClockTime"]
        )
    job.update(LastJobStatus=job.get(attr.JOB_STATUS, 0), JobStatus=status, EnteredCurrentStatus=now)
    match event.code:
        case Code.EXECUTE:
            job.update(JobCurrentStartDate=now, NumJobStarts=job[attr.NUM_JOB_STARTS] + 1)
            job.setdefault(attr.REMOTE_HOST, details.get("ExecuteHost", ""))
        case Code.JOB_TERMINATED:
            job.update(CompletionDate=now, ExitBySignal="TerminatedBySignal" in details)
        case Code.JOB_ABORTED:
            job["RemoveReason"] = details.get("Reason", "")
        case Code.JOB_RELEASED:
            job.update({f"Last{name}": job.pop(name) for name in _HOLD_DETAILS if name in job})
