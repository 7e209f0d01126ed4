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


class EventLine:
    """One line of an event's text. `facts` are the detail values that the line implies without showing."""

    def __init__(self, template: str, **facts: Any) -> None:
        self.template = template
        self.facts = facts

    @cached_property
    def fields(self) -> list[str]:
        return [name for name, _ in re.findall(FIELD, self.template)]


def _usage(span: str) -> tuple[EventLine, ...]:
    return tuple(
        EventLine(f"\t\t{{{span}{side}Usage}}  -  {span} {side} Usage") for side in ("Remote", "Local")
    )


_RUN_BYTES = (
    EventLine("\t{SentBytes:.0f}  -  Run Bytes Sent By Job"),
    EventLine("\t{ReceivedBytes:.0f}  -  Run Bytes Received By Job"),
)
_EXIT = (
    EventLine("\t(1) Normal termination (return value {ReturnValue:d})", TerminatedNormally=True),
    EventLine("\t(0) Abnormal termination (signal {TerminatedBySignal:d})", TerminatedNormally=False),
)
_CORE = (
    EventLine("\t(1) Corefile in: {CoreFile}"),
    EventLine("\t(0) No core file", TerminatedNormally=False, CoreFile=None),
)
_NOTES = (EventLine("    {LogNotes}"), EventLine("    {UserNotes}"))
_HOLD_CODES = EventLine("\tCode {HoldReasonCode:d} Subcode {HoldReasonSubCode:d}")

LAYOUTS: dict[int, tuple[EventLine, ...]] = {
    Code.SUBMIT: (EventLine("Job submitted from host: {SubmitHost}"), *_NOTES),
    Code.EXECUTE: (EventLine("Job executing on host: {ExecuteHost}"), EventLine("\tSlotName: {SlotName}")),
    Code.EXECUTABLE_ERROR: (EventLine("({ExecuteErrorType:d}) Job file not executable."),),
    Code.JOB_EVICTED: (
        EventLine("Job was evicted. Code {ReasonCode:d} Subcode {ReasonSubCode:d}"),
        EventLine("Job was evicted.", ReasonCode=None),
        EventLine("\t(0) Job terminated and was requeued", TerminatedAndRequeued=True, Checkpointed=False),
        EventLine("\t(1) Job was checkpointed.", TerminatedAndRequeued=False, Checkpointed=True),
        EventLine("\t(0) CPU times", TerminatedAndRequeued=False, Checkpointed=False),
        *_usage("Run"),
        *_RUN_BYTES,
        *_EXIT,
        *_CORE,
        EventLine("\tReason: {Reason}", TerminatedAndRequeued=False),
        EventLine("\t{Reason}", TerminatedAndRequeued=True),
    ),
    Code.JOB_TERMINATED: (
        EventLine("Job terminated."),
        *_EXIT,
        *_CORE,
        *_usage("Run"),
        *_usage("Total"),
        *_RUN_BYTES,
        EventLine("\t{TotalSentBytes:.0f}  -  Total Bytes Sent By Job"),
        EventLine("\t{TotalReceivedBytes:.0f}  -  Total Bytes Received By Job"),
    ),
    Code.IMAGE_SIZE: (
        EventLine("Image size of job updated: {Size:d}"),
        EventLine("\t{MemoryUsage:d}  -  MemoryUsage of job (MB)"),
        EventLine("\t{ResidentSetSize:d}  -  ResidentSetSize of job (KB)"),
        EventLine("\t{ProportionalSetSize:d}  -  ProportionalSetSize of job (KB)"),
    ),
    Code.SHADOW_EXCEPTION: (EventLine("Shadow exception!"), EventLine("\t{Message}"), *_RUN_BYTES),
    Code.GENERIC: (EventLine("{Info}"),),
    Code.JOB_ABORTED: (EventLine("Job was aborted."), EventLine("\t{Reason}")),
    Code.JOB_SUSPENDED: (
        EventLine("Job was suspended."),
        EventLine("\tNumber of processes actually suspended: {NumberOfPIDs:d}"),
    ),
    Code.JOB_UNSUSPENDED: (EventLine("Job was unsuspended."),),
    Code.JOB_HELD: (EventLine("Job was held."), EventLine("\t{HoldReason}"), _HOLD_CODES),
    Code.JOB_RELEASED: (EventLine("Job was released."), EventLine("\t{Reason}")),
    Code.POST_SCRIPT_TERMINATED: (
        EventLine("POST Script terminated."),
        *_EXIT,
        EventLine("    DAG Node: {DAGNodeName}"),
    ),
    Code.REMOTE_ERROR: (
        EventLine("Error from {Daemon} on {ExecuteHost}:"),
        EventLine("\t{ErrorMsg}"),
        _HOLD_CODES,
    ),
    Code.JOB_DISCONNECTED: (
        EventLine("Job disconnected, attempting to reconnect"),
        EventLine("    {DisconnectReason}"),
        EventLine("    Trying to reconnect to {StartdName} {StartdAddr}"),
    ),
    Code.JOB_RECONNECTED: (
        EventLine("Job reconnected to {StartdName}"),
        EventLine("    startd address: {StartdAddr}"),
        EventLine("    starter address: {StarterAddr}"),
    ),
    Code.JOB_RECONNECT_FAILED: (
        EventLine("Job reconnection failed"),
        EventLine("    {Reason}"),
        EventLine("    Can not reconnect to {StartdName}, rescheduling job"),
    ),
    Code.JOB_AD_INFORMATION: (EventLine("Job ad information event triggered."),),
    Code.ATTRIBUTE_UPDATE: (
        EventLine("Changing job attribute {Attribute} from {PriorValue} to {Value}"),
        EventLine("Setting job attribute {Attribute} to {Value}", PriorValue=None),
    ),
    Code.PRESKIP: (
        EventLine("PRE script return value is PRE_SKIP value"),
        EventLine("    {SkipEventLogNotes}"),
    ),
    Code.CLUSTER_SUBMIT: (EventLine("Cluster submitted from host: {SubmitHost}"), *_NOTES),
    Code.CLUSTER_REMOVE: (
        EventLine("Cluster removed"),
        EventLine("\tMaterialized {NextProcId:d} jobs from {NextRow:d} items.\tIncomplete", Completion=0),
        EventLine("\tMaterialized {NextProcId:d} jobs from {NextRow:d} items.\tPaused", Completion=2),
        EventLine("\tMaterialized {NextProcId:d} jobs from {NextRow:d} items.\tComplete", Completion=1),
    ),
    Code.FACTORY_PAUSED: (
        EventLine("Job Materialization Paused"),
        EventLine("\t{Reason}"),
        EventLine("\tPauseCode {PauseCode:d}"),
        EventLine("\tHoldCode {HoldCode:d}"),
    ),
    Code.FACTORY_RESUMED: (EventLine("Job Materialization Resumed"), EventLine("\t{Reason}")),
    Code.DATAFLOW_JOB_SKIPPED: (EventLine("Dataflow job was skipped."), EventLine("\t{Reason}")),
    Code.FILE_TRANSFER: (
        EventLine("Entered queue to transfer input files", Type=1),
        EventLine("Started transferring input files", Type=2),
        EventLine("Finished transferring input files", Type=3),
        EventLine("Entered queue to transfer output files", Type=4),
        EventLine("Started transferring output files", Type=5),
        EventLine("Finished transferring output files", Type=6),
        EventLine("\tSeconds spent in queue: {QueueingDelay:d}"),
        EventLine("\tTransferring to host: {Host}"),
    ),
}
