"""What the central machine asks of a node: to take its settings, and to report, restart or show a log."""

import os
import signal
import time
from collections.abc import Callable

import structlog

from roost.base.errors import UserError, describe
from roost.base.version import VERSION
from roost.config import Config, load, pool_paths
from roost.config.central_settings import CentralSetting, write_received
from roost.config.loading import received_path
from roost.config.settings import pool
from roost.protocol.addresses import COLLECTOR
from roost.protocol.core import Send, Shutdown
from roost.protocol.messages.administration import (
    MAX_LOG_BYTES,
    CentralSettings,
    FromCentre,
    NodeReport,
    Order,
)

from ...common.shell import Shell
from .hardware import free_disk_kib

log = structlog.get_logger()


class RemoteControl:
    """Carries out the collector's messages in the startd's shell."""

    def __init__(self, shell: Shell, execute_folder: str) -> None:
        self._shell = shell
        self._execute_folder = execute_folder
        self._offered = shell.config.central
        self._problem = ""
        """Why the offered settings are not in force."""

    def receive(self, message: FromCentre) -> None:
        if isinstance(message, CentralSettings):
            self._offered = [CentralSetting(*fields) for fields in message.settings]
            self._problem = (
                _failure_of(self._reconfigure) if self._offered != self._shell.config.central else ""
            )
            if self._problem:
                log.error("refused the central settings", problem=self._problem)
            return
        report = NodeReport(message.number, VERSION, 0.0, free_disk_kib(self._execute_folder) >> 10)
        report.problem = _failure_of(lambda: self._carry_out(message.order, report))
        report.time, report.warnings = time.time(), self._shell.config.warnings
        self._shell.send(Send(COLLECTOR, report))

    def _carry_out(self, order: Order, report: NodeReport) -> None:
        config = self._shell.config
        match order.verb:
            case "report" if self._offered != config.central:
                raise UserError(self._problem)
            case "reconfigure":
                self._reconfigure()
            case "restart":
                self._restart()
            case "startd_log":
                report.log = _tail(config, f"startd.{config[pool.FULL_HOSTNAME]}", order.lines)
            case "master_log":
                report.log = _tail(config, "master", order.lines)

    def _check(self, central: list[CentralSetting]) -> None:
        config = self._shell.config
        self._shell.check(load(config.sources[0], config.subsystem, node=config.node, central=central))

    def _reconfigure(self) -> None:
        """Apply the offered settings and the node's own files, if together they pass the startd's check."""
        self._check(self._offered)
        config = self._shell.config
        write_received(received_path(config.sources[0], config.node), self._offered)
        self._shell.reconfigure()

    def _restart(self) -> None:
        """Have the master read the settings again, and then exit, so that it starts a startd with those."""
        master = pool_paths.lock_holder(pool_paths.pid_path(self._shell.config[pool.LOCAL_DIR], "master"))
        if not master:
            raise UserError(
                "Its master is gone, so nothing would start it again.", hint="Run `roost up` there."
            )
        self._check(self._shell.config.central)
        log.info("restarting by order of the central machine")
        os.kill(master, signal.SIGHUP)
        self._shell.post(Shutdown())


def _failure_of(work: Callable[[], None]) -> str:
    try:
        work()
    except UserError as error:
        return str(error)
    except OSError as error:
        return describe(error)
    return ""


def _tail(config: Config, name: str, lines: int) -> str:
    with open(pool_paths.log_path(config, name), "rb") as file:
        file.seek(max(os.fstat(file.fileno()).st_size - MAX_LOG_BYTES, 0))
        found = file.read(MAX_LOG_BYTES).decode(errors="replace").splitlines(keepends=True)
    return "".join(found[max(len(found) - lines, 0) :])
