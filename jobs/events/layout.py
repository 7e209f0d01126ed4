"""The text of each kind of event, stated once for both the writer and the reader.

A line is written when the event has every detail that it names and agrees with every fact that it implies.
Reading a line gives back those details and facts. Every line after an event's first is indented, so no text
that a user chose can pass for an event's header or for the "..." that ends one.
"""

import re
from functools import cached_property
from typing import Any

from .event import Code

FIELD = r"\{(\w+)(:d|:\.0f)?\}"


class Line:
    def __init__(self, template: str, **facts: Any) -> None:
        self.template = template
        self.facts = facts

    @cached_property
    def fields(self) -> list[str]:
        return [name for name, _ in re.findall(FIELD, self.template)]


def _usage(span: str) -> tuple[Line, ...]:
    return tuple(Line(f"\t\t{{{span}{side}Usage}}  -  {span} {side} Usage") for side in ("Remote", "Local"))


_RUN_BYTES = (
    Line("\t{SentBytes:.0f}  -  Run Bytes Sent By Job"),
    Line("\t{ReceivedBytes:.0f}  -  Run Bytes Received By Job"),
)
_EXIT = (
    Line("\t(1) Normal termination (return value {ReturnValue:d})", TerminatedNormally=True),
    Line("\t(0) Abnormal termination (signal {TerminatedBySignal:d})", TerminatedNormally=False),
)
_CORE = (
    Line("\t(1) Corefile in: {CoreFile}"),
    Line("\t(0) No core file", TerminatedNormally=False, CoreFile=None),
)
_NOTES = (Line("    {LogNotes}"), Line("    {UserNotes}"))
_HOLD_CODES = Line("\tCode {HoldReasonCode:d} Subcode {HoldReasonSubCode:d}")

LAYOUTS: dict[int, tuple[Line, ...]] = {
    Code.SUBMIT: (Line("Job submitted from host: {SubmitHost}"), *_NOTES),
    Code.EXECUTE: (Line("Job executing on host: {ExecuteHost}"), Line("\tSlotName: {SlotName}")),
    Code.EXECUTABLE_ERROR: (Line("({ExecuteErrorType:d}) Job file not executable."),),
    Code.JOB_EVICTED: (
        Line("Job was evicted. Code {ReasonCode:d} Subcode {ReasonSubCode:d}"),
        Line("Job was evicted.", ReasonCode=None),
        Line("\t(0) Job terminated and was requeued", TerminatedAndRequeued=True, Checkpointed=False),
        Line("\t(1) Job was checkpointed.", TerminatedAndRequeued=False, Checkpointed=True),
        Line("\t(0) CPU times", TerminatedAndRequeued=False, Checkpointed=False),
        *_usage("Run"),
        *_RUN_BYTES,
        *_EXIT,
        *_CORE,
        Line("\tReason: {Reason}", TerminatedAndRequeued=False),
        Line("\t{Reason}", TerminatedAndRequeued=True),
    ),
    Code.JOB_TERMINATED: (
        Line("Job terminated."),
        *_EXIT,
        *_CORE,
        *_usage("Run"),
        *_usage("Total"),
        *_RUN_BYTES,
        Line("\t{TotalSentBytes:.0f}  -  Total Bytes Sent By Job"),
        Line("\t{TotalReceivedBytes:.0f}  -  Total Bytes Received By Job"),
    ),
    Code.IMAGE_SIZE: (
        Line("Image size of job updated: {Size:d}"),
        Line("\t{MemoryUsage:d}  -  MemoryUsage of job (MB)"),
        Line("\t{ResidentSetSize:d}  -  ResidentSetSize of job (KB)"),
        Line("\t{ProportionalSetSize:d}  -  ProportionalSetSize of job (KB)"),
    ),
    Code.SHADOW_EXCEPTION: (Line("Shadow exception!"), Line("\t{Message}"), *_RUN_BYTES),
    Code.GENERIC: (Line("{Info}"),),
    Code.JOB_ABORTED: (Line("Job was aborted."), Line("\t{Reason}")),
    Code.JOB_SUSPENDED: (
        Line("Job was suspended."),
        Line("\tNumber of processes actually suspended: {NumberOfPIDs:d}"),
    ),
    Code.JOB_UNSUSPENDED: (Line("Job was unsuspended."),),
    Code.JOB_HELD: (Line("Job was held."), Line("\t{HoldReason}"), _HOLD_CODES),
    Code.JOB_RELEASED: (Line("Job was released."), Line("\t{Reason}")),
    Code.POST_SCRIPT_TERMINATED: (
        Line("POST Script terminated."),
        *_EXIT,
        Line("    DAG Node: {DAGNodeName}"),
    ),
    Code.REMOTE_ERROR: (
        Line("Error from {Daemon} on {ExecuteHost}:"),
        Line("\t{ErrorMsg}"),
        _HOLD_CODES,
    ),
    Code.JOB_DISCONNECTED: (
        Line("Job disconnected, attempting to reconnect"),
        Line("    {DisconnectReason}"),
        Line("    Trying to reconnect to {StartdName} {StartdAddr}"),
    ),
    Code.JOB_RECONNECTED: (
        Line("Job reconnected to {StartdName}"),
        Line("    startd address: {StartdAddr}"),
        Line("    starter address: {StarterAddr}"),
    ),
    Code.JOB_RECONNECT_FAILED: (
        Line("Job reconnection failed"),
        Line("    {Reason}"),
        Line("    Can not reconnect to {StartdName}, rescheduling job"),
    ),
    Code.JOB_AD_INFORMATION: (Line("Job ad information event triggered."),),
    Code.ATTRIBUTE_UPDATE: (
        Line("Changing job attribute {Attribute} from {PriorValue} to {Value}"),
        Line("Setting job attribute {Attribute} to {Value}", PriorValue=None),
    ),
    Code.PRESKIP: (Line("PRE script return value is PRE_SKIP value"), Line("    {SkipEventLogNotes}")),
    Code.CLUSTER_SUBMIT: (Line("Cluster submitted from host: {SubmitHost}"), *_NOTES),
    Code.CLUSTER_REMOVE: (
        Line("Cluster removed"),
        Line("\tMaterialized {NextProcId:d} jobs from {NextRow:d} items.\tIncomplete", Completion=0),
        Line("\tMaterialized {NextProcId:d} jobs from {NextRow:d} items.\tPaused", Completion=2),
        Line("\tMaterialized {NextProcId:d} jobs from {NextRow:d} items.\tComplete", Completion=1),
    ),
    Code.FILE_TRANSFER: (
        Line("Entered queue to transfer input files", Type=1),
        Line("Started transferring input files", Type=2),
        Line("Finished transferring input files", Type=3),
        Line("Entered queue to transfer output files", Type=4),
        Line("Started transferring output files", Type=5),
        Line("Finished transferring output files", Type=6),
        Line("\tSeconds spent in queue: {QueueingDelay:d}"),
        Line("\tTransferring to host: {Host}"),
    ),
}
