"""HTCondor's `htcondor2` module, over `roost.client`. Under `roost exec` it is imported by that name.

It works on the pool that CONDOR_CONFIG selects. It has every public name of HTCondor's, and those for things
that Roost lacks say so when they are called.
"""

from roost.base.version import VERSION_STRING, platform_string
from roost.jobs.status import Status as JobStatus

from .. import classad2 as classad
from .collector import Collector
from .commands import send_command
from .credd import Credd
from .dagman import DAGMan
from .enums import (
    AdType,
    CommonFilesEventType,
    CompletionType,
    CredType,
    DaemonCommand,
    DaemonType,
    DrainType,
    FileTransferEventType,
    HistorySrc,
    JobAction,
    JobEventType,
    LogLevel,
    QueryOpt,
    SubmitMethod,
    SubsystemType,
    TransactionFlag,
    VacateType,
)
from .events import JobEvent, JobEventLog
from .negotiator import Negotiator
from .schedd import Schedd
from .security import SecurityContext, ping
from .session import HTCondorException, param, reload_config
from .startd import Startd
from .submit import Submit, SubmitResult
from .tool_log import disable_debug, enable_debug, enable_log, log, set_subsystem
from .unsupported import NO_ADDED_DAEMONS, NO_CREDENTIALS, NO_TOKENS, unsupported, unsupported_class

__all__ = [
    "AdType",
    "AdTypes",
    "Collector",
    "CommonFilesEventType",
    "CompletionType",
    "CredCheck",
    "CredType",
    "CredTypes",
    "Credd",
    "DAGMan",
    "DaemonCommand",
    "DaemonCommands",
    "DaemonType",
    "DaemonTypes",
    "DrainType",
    "DrainTypes",
    "FileTransferEventType",
    "HTCondorException",
    "HistorySrc",
    "JobAction",
    "JobEvent",
    "JobEventLog",
    "JobEventType",
    "JobStatus",
    "LogLevel",
    "Negotiator",
    "Placementd",
    "QueryOpt",
    "QueryOpts",
    "RemoteParam",
    "Schedd",
    "SecurityContext",
    "Startd",
    "Submit",
    "SubmitMethod",
    "SubmitResult",
    "SubsystemType",
    "TransactionFlag",
    "TransactionFlags",
    "VacateType",
    "classad",
    "disable_debug",
    "enable_debug",
    "enable_log",
    "load_a_config_usermap_file",
    "log",
    "param",
    "ping",
    "platform",
    "reload_config",
    "reload_config_usermaps",
    "send_alive",
    "send_command",
    "set_ready_state",
    "set_subsystem",
    "version",
]

AdTypes = AdType
CredTypes = CredType
DaemonCommands = DaemonCommand
DaemonTypes = DaemonType
DrainTypes = DrainType
QueryOpts = QueryOpt
TransactionFlags = TransactionFlag
platform = platform_string

CredCheck = unsupported_class("CredCheck", NO_CREDENTIALS)
Placementd = unsupported_class("Placementd", NO_TOKENS)
RemoteParam = unsupported_class("RemoteParam", "Roost's daemons do not give out settings. Use `param`.")
send_alive = set_ready_state = unsupported(NO_ADDED_DAEMONS)
load_a_config_usermap_file = reload_config_usermaps = unsupported("Roost's bindings load no user maps.")


def version() -> str:
    return VERSION_STRING
