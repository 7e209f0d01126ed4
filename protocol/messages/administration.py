"""Looking after a pool from its centre: orders and settings for nodes, and backups."""

from typing import Literal

from .common import Message, WireRecord

MAX_LOG_BYTES = 1 << 20


class ForgetNodes(Message):
    """Drop these hosts from the nodes that are down. One that is up is not kept when it leaves."""

    hosts: list[str]


class CentralSettings(Message):
    """From the collector to a node, in each session and when they change: the settings for all nodes."""

    settings: list[tuple[str, str, str]]
    """Each is a name, its value, and the file and line that it came from."""


class Order(WireRecord):
    """What a node is to do before it reports. `startd_log` and `master_log` ask for the end of a log."""

    verb: Literal["report", "reconfigure", "restart", "startd_log", "master_log"] = "report"
    lines: int = 0


class OrderNodes(Message):
    """Have the collector give an order to these nodes, or to all that are up. Answered by NodeReports."""

    order: Order
    hosts: list[str] = []


class NodeOrder(Message):
    """From the collector to a node, which answers with a NodeReport of the same number."""

    number: int
    order: Order


class NodeReport(Message):
    number: int
    version: str
    time: float
    """The node's real time."""
    free_disk_mib: int
    problem: str = ""
    """Why the order was not carried out or, for a plain report, why the central settings were not."""
    warnings: list[str] = []
    log: str = ""
    clock_ahead_s: float = 0.0
    """How far `time` is certainly ahead of the collector's, or behind it. The collector fills this in."""


class NodeReports(Message):
    reports: dict[str, NodeReport]
    """By host."""
    silent: list[str]
    """The hosts that did not report in time."""


class OpenBackupView(Message):
    """Have the schedd keep a view of its files as they are now, for this connection. Answered by Done."""


class CloseBackupView(Message):
    """Answered by Done only if the view stood still since this connection opened it."""


BackupRequest = OpenBackupView | CloseBackupView
NodeAdministration = ForgetNodes | OrderNodes
FromCentre = CentralSettings | NodeOrder
