"""The names of the job attributes that many modules read, as HTCondor spells them.

Import it as `attr`, so that a use reads `ad[attr.JOB_STATUS]` and a misspelling fails the type check.
"""

from typing import Final

CLUSTER_ID: Final = "ClusterId"
CMD: Final = "Cmd"
DAGMAN_JOB_ID: Final = "DAGManJobId"
DAG_NODE_NAME: Final = "DAGNodeName"
ENTERED_CURRENT_STATUS: Final = "EnteredCurrentStatus"
EXIT_BY_SIGNAL: Final = "ExitBySignal"
EXIT_CODE: Final = "ExitCode"
EXIT_SIGNAL: Final = "ExitSignal"
HOLD_REASON: Final = "HoldReason"
HOLD_REASON_CODE: Final = "HoldReasonCode"
HOLD_REASON_SUBCODE: Final = "HoldReasonSubCode"
IWD: Final = "Iwd"
JOB_CURRENT_START_DATE: Final = "JobCurrentStartDate"
JOB_STATUS: Final = "JobStatus"
JOB_UNIVERSE: Final = "JobUniverse"
NUM_JOB_STARTS: Final = "NumJobStarts"
OWNER: Final = "Owner"
PROC_ID: Final = "ProcId"
Q_DATE: Final = "QDate"
REMOTE_HOST: Final = "RemoteHost"
REMOTE_WALL_CLOCK_TIME: Final = "RemoteWallClockTime"
REQUEST_CPUS: Final = "RequestCpus"
REQUEST_DISK: Final = "RequestDisk"
REQUEST_MEMORY: Final = "RequestMemory"
USER_LOG: Final = "UserLog"
