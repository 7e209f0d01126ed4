"""HTCondor's `htcondor2` module, over `roost.client`. Under `roost exec` it is imported by that name.

It has the parts that workflow tools use, on the pool that CONDOR_CONFIG selects. Any other fails by name.
"""

from typing import NoReturn

from roost.base.version import VERSION_STRING, platform_string
from roost.jobs.status import Status as JobStatus

from .. import classad2 as classad
from ..unsupported import not_provided
from .collector import Collector
from .enums import (
    AdType,
    DaemonType,
    FileTransferEventType,
    JobAction,
    JobEventType,
    QueryOpt,
    SubmitMethod,
    TransactionFlag,
)
from .events import JobEvent, JobEventLog
from .schedd import Schedd
from .session import HTCondorException, param, reload_config
from .submit import Submit, SubmitResult

__all__ = [
    "AdType",
    "AdTypes",
    "Collector",
    "DaemonType",
    "DaemonTypes",
    "FileTransferEventType",
    "HTCondorException",
    "JobAction",
    "JobEvent",
    "JobEventLog",
    "JobEventType",
    "JobStatus",
    "QueryOpt",
    "QueryOpts",
    "Schedd",
    "Submit",
    "SubmitMethod",
    "SubmitResult",
    "TransactionFlag",
    "TransactionFlags",
    "classad",
    "disable_debug",
    "enable_debug",
    "enable_log",
    "param",
    "platform",
    "reload_config",
    "version",
]

AdTypes = AdType
DaemonTypes = DaemonType
QueryOpts = QueryOpt
TransactionFlags = TransactionFlag
platform = platform_string


def version() -> str:
    return VERSION_STRING


def enable_debug() -> None:
    """Does nothing: the bindings keep no log, and raise every error."""


disable_debug = enable_log = enable_debug


def __getattr__(name: str) -> NoReturn:
    raise not_provided(f"htcondor2.{name}")
