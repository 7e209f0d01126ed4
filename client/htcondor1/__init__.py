"""Version 1 of HTCondor's `htcondor` module, over version 2. `roost exec` gives it that name."""

from enum import IntEnum

from .. import classad1 as classad
from .. import htcondor2
from ..htcondor2 import (
    CredCheck,
    Credd,
    HTCondorException,
    JobStatus,
    LogLevel,
    QueryOpts,
    RemoteParam,
    SubsystemType,
    TransactionFlags,
    disable_debug,
    enable_debug,
    enable_log,
    log,
    param,
    platform,
    reload_config,
    send_alive,
    set_ready_state,
    set_subsystem,
    version,
)
from ..htcondor2.unsupported import NO_CREDENTIALS, NO_TOKENS, unsupported, unsupported_class
from .adapter import adapted, enumeration
from .daemons import Collector, Negotiator, SecMan, Startd
from .errors import (
    HTCondorEnumError,
    HTCondorInternalError,
    HTCondorIOError,
    HTCondorLocateError,
    HTCondorReplyError,
    HTCondorTypeError,
    HTCondorValueError,
)
from .events import JobEvent, JobEventLog, JobEventType
from .schedd import DaemonLocation, QueryIterator, Schedd, poll
from .submit import Submit, SubmitJobsIterator, SubmitResult
from .transaction import Transaction

__all__ = [
    "AdTypes",
    "BlockingMode",
    "Claim",
    "Collector",
    "CredCheck",
    "CredStatus",
    "CredTypes",
    "Credd",
    "DaemonCommands",
    "DaemonLocation",
    "DaemonTypes",
    "DrainTypes",
    "EditResult",
    "FileTransferEventType",
    "HTCondorEnumError",
    "HTCondorException",
    "HTCondorIOError",
    "HTCondorInternalError",
    "HTCondorLocateError",
    "HTCondorReplyError",
    "HTCondorTypeError",
    "HTCondorValueError",
    "HistoryIterator",
    "JobAction",
    "JobEvent",
    "JobEventLog",
    "JobEventType",
    "JobStatus",
    "LogLevel",
    "LogReader",
    "Negotiator",
    "ProvisionerState",
    "QueryIterator",
    "QueryOpts",
    "RemoteParam",
    "Schedd",
    "SecMan",
    "Startd",
    "Submit",
    "SubmitJobsIterator",
    "SubmitResult",
    "SubsystemType",
    "Token",
    "TokenRequest",
    "Transaction",
    "TransactionFlags",
    "VacateTypes",
    "classad",
    "disable_debug",
    "enable_classad_extensions",
    "enable_debug",
    "enable_log",
    "lock",
    "log",
    "param",
    "platform",
    "poll",
    "read_events",
    "reload_config",
    "send_alive",
    "send_command",
    "set_ready_state",
    "set_subsystem",
    "version",
]
__version__ = classad.version()

AdTypes = enumeration("AdTypes", htcondor2.AdType)
CredTypes = enumeration("CredTypes", htcondor2.CredType)
DaemonCommands = enumeration("DaemonCommands", htcondor2.DaemonCommand)
DaemonTypes = enumeration("DaemonTypes", htcondor2.DaemonType)
DrainTypes = enumeration("DrainTypes", htcondor2.DrainType)
FileTransferEventType = enumeration("FileTransferEventType", htcondor2.FileTransferEventType)
JobAction = enumeration("JobAction", htcondor2.JobAction)
VacateTypes = enumeration("VacateTypes", htcondor2.VacateType)
BlockingMode = IntEnum("BlockingMode", "NonBlocking Blocking", start=0)
ProvisionerState = IntEnum(
    "ProvisionerState",
    "New ProvisioningStarted ProvisioningComplete DeprovisioningStarted DeprovisioningComplete",
    start=0,
)

EditResult = int
HistoryIterator = QueryIterator
send_command = adapted(htcondor2.send_command)

Claim = unsupported_class("Claim", "Roost has no computing on demand. Submit a job.")
CredStatus = unsupported_class("CredStatus", NO_CREDENTIALS)
LogReader = unsupported_class("LogReader", "Roost has no job_queue.log. See roost.client.Client.events.")
Token = unsupported_class("Token", NO_TOKENS)
TokenRequest = unsupported_class("TokenRequest", NO_TOKENS)
lock = unsupported("Roost locks no files. Use fcntl.flock.")
read_events = unsupported("Roost has no read_events. Use JobEventLog.")
enable_classad_extensions = unsupported("Roost's ClassAds load no shared libraries. See classad.register.")
