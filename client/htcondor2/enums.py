"""The bindings' enumerations, with HTCondor's names and numbers."""

from enum import IntEnum, IntFlag


class AdType(IntEnum):
    Startd = 0
    Schedd = 1
    Master = 2
    Submitter = 6
    Collector = 7
    Any = 10
    Negotiator = 13
    Generic = 15
    Credd = 16
    Grid = 19
    Defrag = 22
    Accounting = 23
    Slot = 24


class DaemonType(IntEnum):
    Any = 1
    Master = 2
    Schedd = 3
    Startd = 4
    Collector = 5
    Negotiator = 6
    Credd = 13
    Generic = 18


class JobAction(IntEnum):
    Hold = 1
    Release = 2
    Remove = 3
    RemoveX = 4
    Vacate = 5
    VacateFast = 6
    Suspend = 8
    Continue = 9


class QueryOpt(IntFlag):
    Default = 0
    AutoCluster = 1
    GroupBy = 2
    DefaultMyJobsOnly = 4
    SummaryOnly = 8
    IncludeClusterAd = 16
    IncludeJobsetAds = 32


class TransactionFlag(IntFlag):
    Default = 0
    NonDurable = 1
    SetDirty = 4
    ShouldLog = 8


class SubmitMethod(IntEnum):
    CondorSubmit = 0
    DAGMan = 1
    PythonBindings = 2
    UserSet = 100


class FileTransferEventType(IntEnum):
    IN_QUEUED = 1
    IN_STARTED = 2
    IN_FINISHED = 3
    OUT_QUEUED = 4
    OUT_STARTED = 5
    OUT_FINISHED = 6


# Numbered from 0. Roost writes only those of `jobs.events.Code`, but programs name the others too.
JobEventType = IntEnum(
    "JobEventType",
    "SUBMIT EXECUTE EXECUTABLE_ERROR CHECKPOINTED JOB_EVICTED JOB_TERMINATED IMAGE_SIZE SHADOW_EXCEPTION "
    "GENERIC JOB_ABORTED JOB_SUSPENDED JOB_UNSUSPENDED JOB_HELD JOB_RELEASED NODE_EXECUTE NODE_TERMINATED "
    "POST_SCRIPT_TERMINATED GLOBUS_SUBMIT GLOBUS_SUBMIT_FAILED GLOBUS_RESOURCE_UP GLOBUS_RESOURCE_DOWN "
    "REMOTE_ERROR JOB_DISCONNECTED JOB_RECONNECTED JOB_RECONNECT_FAILED GRID_RESOURCE_UP GRID_RESOURCE_DOWN "
    "GRID_SUBMIT JOB_AD_INFORMATION JOB_STATUS_UNKNOWN JOB_STATUS_KNOWN JOB_STAGE_IN JOB_STAGE_OUT "
    "ATTRIBUTE_UPDATE PRESKIP CLUSTER_SUBMIT CLUSTER_REMOVE FACTORY_PAUSED FACTORY_RESUMED NONE "
    "FILE_TRANSFER RESERVE_SPACE RELEASE_SPACE FILE_COMPLETE FILE_USED FILE_REMOVED DATAFLOW_JOB_SKIPPED "
    "COMMON_FILES",
    start=0,
)
