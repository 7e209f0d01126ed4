"""The bindings' enumerations, with HTCondor's names and numbers."""

from enum import IntEnum, IntFlag
from itertools import count


class AdType(IntEnum):
    Startd = 0
    Schedd = 1
    Master = 2
    StartdPrivate = 5
    Submitter = 6
    Collector = 7
    License = 8
    Any = 10
    Negotiator = 13
    HAD = 14
    Generic = 15
    Credd = 16
    Grid = 19
    Placementd = 20
    Defrag = 22
    Accounting = 23
    Slot = 24
    StartDaemon = 25

    @property
    def my_type(self) -> str:
        """The MyType of such ads."""
        return _MY_TYPES.get(self.name, self.name)

    @staticmethod
    def from_MyType(my_type: str) -> "AdType | None":
        return next((member for member in AdType if member.my_type == my_type), None)


_MY_TYPES = {
    "Startd": "Machine",
    "Slot": "Machine",
    "Schedd": "Scheduler",
    "Master": "DaemonMaster",
    "StartdPrivate": "MachinePrivate",
    "Credd": "CredD",
    "Placementd": "PlacementD",
    "StartDaemon": "StartD",
}


class DaemonType(IntEnum):
    none = 0
    Any = 1
    Master = 2
    Schedd = 3
    Startd = 4
    Collector = 5
    Negotiator = 6
    Credd = 13
    Placementd = 15
    HAD = 17
    Generic = 18


class DaemonCommand(IntEnum):
    Restart = 453
    DaemonsOff = 454
    DaemonsOffFast = 461
    DaemonOff = 467
    DaemonOffFast = 468
    DaemonOn = 469
    DaemonOffPeaceful = 469
    DaemonsOn = 483
    DaemonsOffPeaceful = 484
    RestartPeaceful = 485
    Reconfig = 60004
    OffGraceful = 60005
    OffFast = 60006
    OffPeaceful = 60015
    SetPeacefulShutdown = 60016
    SetForceShutdown = 60041
    OffForce = 60042


class DrainType(IntEnum):
    Graceful = 0
    Quick = 10
    Fast = 20


class CredType(IntEnum):
    Kerberos = 32
    Password = 36
    OAuth = 40


class LogLevel(IntEnum):
    Always = 0
    Terse = 0
    Error = 1
    Status = 2
    Job = 4
    Machine = 5
    Config = 6
    Protocol = 7
    Priv = 8
    DaemonCore = 9
    Verbose = 10
    Security = 11
    Network = 14
    Hostname = 22
    Audit = 24
    FullDebug = 1 << 10
    SubSecond = 1 << 26
    Timestamp = 1 << 27
    PID = 1 << 28
    NoHeader = 1 << 31


class VacateType(IntEnum):
    Graceful = 0
    Fast = 1


class CompletionType(IntEnum):
    Nothing = 0
    Resume = 1
    Exit = 2
    Restart = 3
    Reconfig = 4


HistorySrc = IntEnum("HistorySrc", "ScheddJob StartdJob JobEpoch Daemon", start=0)
CommonFilesEventType = IntEnum(
    "CommonFilesEventType", "TransferQueued TransferStarted TransferFinished WaitStarted WaitFinished"
)
SubsystemType = IntEnum(
    "SubsystemType",
    "Master Collector Negotiator Schedd Shadow Startd Starter GAHP Dagman SharedPort Daemon Tool Submit Job "
    "Auto",
)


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
    HTCondorJobSubmit = 3
    HTCondorDagSubmit = 4
    HTCondorJobSetSubmit = 5
    UserSet = 100
    MinReserved = 0
    MaxReserved = 100


class FileTransferEventType(IntEnum):
    IN_QUEUED = 1
    IN_STARTED = 2
    IN_FINISHED = 3
    OUT_QUEUED = 4
    OUT_STARTED = 5
    OUT_FINISHED = 6


# Roost writes only those of `jobs.events.Code`, but programs name the others too.
_JOB_EVENTS = (
    "SUBMIT EXECUTE EXECUTABLE_ERROR CHECKPOINTED JOB_EVICTED JOB_TERMINATED IMAGE_SIZE SHADOW_EXCEPTION "
    "GENERIC JOB_ABORTED JOB_SUSPENDED JOB_UNSUSPENDED JOB_HELD JOB_RELEASED NODE_EXECUTE NODE_TERMINATED "
    "POST_SCRIPT_TERMINATED GLOBUS_SUBMIT GLOBUS_SUBMIT_FAILED GLOBUS_RESOURCE_UP GLOBUS_RESOURCE_DOWN "
    "REMOTE_ERROR JOB_DISCONNECTED JOB_RECONNECTED JOB_RECONNECT_FAILED GRID_RESOURCE_UP GRID_RESOURCE_DOWN "
    "GRID_SUBMIT JOB_AD_INFORMATION JOB_STATUS_UNKNOWN JOB_STATUS_KNOWN JOB_STAGE_IN JOB_STAGE_OUT "
    "ATTRIBUTE_UPDATE PRESKIP CLUSTER_SUBMIT CLUSTER_REMOVE FACTORY_PAUSED FACTORY_RESUMED NONE "
    "FILE_TRANSFER RESERVE_SPACE RELEASE_SPACE FILE_COMPLETE FILE_USED FILE_REMOVED DATAFLOW_JOB_SKIPPED "
    "COMMON_FILES"
)
_MACHINE_EVENTS = (
    "EP_STARTUP EP_READY EP_RECONFIG EP_SHUTDOWN EP_REQUEST_CLAIM EP_RELEASE_CLAIM EP_ACTIVATE_CLAIM "
    "EP_DEACTIVATE_CLAIM EP_VACATE_CLAIM EP_DRAIN EP_RESOURCE_BREAK EP_RESOURCE_MEND"
)
JobEventType = IntEnum(  # type: ignore[misc]
    "JobEventType",
    [
        *zip(_JOB_EVENTS.split(), count(0), strict=False),
        *zip(_MACHINE_EVENTS.split(), count(100), strict=False),
    ],
)
