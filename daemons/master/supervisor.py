"""Keeping the daemons of a plan running, and handling commands and signals.

Commands only change what is wanted; `_start_and_kill_due` then starts what is due and kills what is overdue.
A daemon is restarted only after everything that it left behind is dead, and always with settings that passed
their check.
"""

import logging
import math
import os
import select
import signal
import socket
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

import structlog

from roost.base.errors import UserError, describe
from roost.classads.site import use_settings
from roost.config import Config, load, pool_paths
from roost.config.settings import pool

from ..common.logs import start_logging, trim_output
from ..common.pidfds import open_pidfd, send_signal
from ..execution.limits.cgroups import remove_recorded
from ..execution.process_tags import kill_leftovers
from . import backoff, children, control, pidfiles, pool_setup, restart_settings
from .control import DaemonStatus, MasterStatus, Verb
from .pidfiles import PoolProcess
from .plan import DaemonSpec, MasterPlan, check_plan, has_broker, read_plan

TRIM_LOGS_INTERVAL_S = 60

log = structlog.get_logger()


@dataclass
class SupervisedDaemon:
    """One daemon's wanted and actual state."""

    name: str
    host: str
    spec: DaemonSpec | None = None
    """None once the configuration no longer has this daemon."""
    started_with: Config | None = None
    wanted: bool = False
    pid: int = 0
    pidfd: int = -1
    started_at: float = 0
    start_at: float = 0
    kill_at: float = math.inf
    """When to send SIGKILL. It is finite once the daemon has been told to stop."""
    failures: int = 0

    @property
    def process(self) -> PoolProcess:
        return PoolProcess(self.name, self.host, self.pid)

    @property
    def due_at(self) -> float:
        return self.kill_at if self.pid else self.start_at if self.wanted else math.inf


class Supervisor:
    """The master's main loop: it starts, adopts, restarts and stops the daemons."""

    def __init__(self, pool_dir: str, config: Config) -> None:
        self._dir = pool_dir
        self._config = config
        self._specs: dict[str, DaemonSpec] = {}
        self._warnings: list[str] = []
        self._daemons: dict[str, SupervisedDaemon] = {}
        self._broker_socket: socket.socket | None = None
        self._stopping = False
        self._next_python = ""
        self._close_in_child = ExitStack()
        """What a forked daemon must close."""
        self._control_socket = self._close_in_child.enter_context(control.listen(pool_dir))
        self._signals, wakeup = map(self._close_in_child.enter_context, socket.socketpair())
        wakeup.setblocking(False)
        signal.set_wakeup_fd(wakeup.fileno(), warn_on_full_buffer=False)
        for number in children.SIGNALS:
            signal.signal(number, lambda *_: None)

    def close_in_children(self, descriptor: int) -> None:
        self._close_in_child.callback(os.close, descriptor)

    def start(self, plan: MasterPlan) -> MasterStatus:
        """Start the plan's daemons, adopting those that outlived an earlier master."""
        self._warnings = check_plan(plan)
        for spec in plan.specs:
            if spec.is_mosquitto and not pidfiles.find(self._dir, spec.title):
                from ..broker.mosquitto.main import check_ports_are_free

                check_ports_are_free(spec.config)
        for process in pidfiles.running(self._dir, with_master=False):
            daemon = self._daemons[process.title] = SupervisedDaemon(process.name, process.host)
            self._adopt(daemon, process.pid)
        self._apply_plan(plan)
        self._send_sighup(list(self._daemons.values()))
        self._start_and_kill_due()
        for warning in self._warnings:
            log.warning(warning)
        return self._report()

    def serve(self) -> None:
        """Run until a signal says to stop. Then stop every daemon, and leave no process."""
        while not self._stopping:
            ready = self._wait()
            if self._signals.fileno() in ready:
                self._handle_signals()
            self._reap_dead(ready)
            for name in ("stderr", "broker"):  # Mosquitto does not rotate its log.
                trim_output(self._config, name)
            if self._control_socket.fileno() in ready:
                control.serve_command(self._control_socket, self._execute)
            if self._next_python and not self._stopping:
                self._hand_over()
            if not self._stopping:
                self._stop_unplanned()
                self._start_and_kill_due()
        self._control_socket.close()
        for process in pidfiles.stop_in_order(self._processes(), self._config[pool.SHUTDOWN_FAST_TIMEOUT]):
            log.warning("killed a daemon that would not stop", daemon=process.title)
        children.reap()
        children.kill_orphans(())
        log.info("stopped")

    def _hand_over(self) -> NoReturn:
        """Become a new master. It keeps this pid, for a service manager's sake, and adopts the startds."""
        log.info("handing over", python=self._next_python)
        self._control_socket.close()
        others = [process for process in self._processes() if process.name not in pidfiles.KEPT_IN_UPGRADE]
        pidfiles.stop_in_order(others, self._config[pool.SHUTDOWN_FAST_TIMEOUT])
        children.reap()
        children.kill_orphans({process.pid for process in self._processes()})
        signal.setitimer(signal.ITIMER_REAL, 0)  # The timer would outlast its handler.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        os.execv(self._next_python, [self._next_python, "-P", "-m", "roost.daemons.master", self._dir])

    def _processes(self) -> list[PoolProcess]:
        return [daemon.process for daemon in self._daemons.values() if daemon.pid]

    def _wait(self) -> set[int]:
        poller = select.poll()
        pidfds = [daemon.pidfd for daemon in self._daemons.values() if daemon.pid]
        for descriptor in (self._signals.fileno(), self._control_socket.fileno(), *pidfds):
            poller.register(descriptor, select.POLLIN)
        due_at = min((daemon.due_at for daemon in self._daemons.values()), default=math.inf)
        timeout_ms = min(max(due_at - time.monotonic(), 0), TRIM_LOGS_INTERVAL_S) * 1000
        return {descriptor for descriptor, _ in poller.poll(timeout_ms)}

    def _handle_signals(self) -> None:
        numbers = set(self._signals.recv(4096))
        if numbers & {signal.SIGTERM, signal.SIGINT, signal.SIGQUIT}:
            self._stopping = True
        elif signal.SIGHUP in numbers:
            try:
                self._execute("reconfigure", None)
            except UserError as error:
                log.error("kept the old settings", problem=str(error))

    def _execute(self, verb: Verb, titles: list[str] | None) -> MasterStatus:
        if verb == "upgrade" and titles:
            if not os.access(titles[0], os.X_OK):
                raise UserError(f"The master cannot run {titles[0]}.")
            self._next_python = titles[0]
            return self._report()
        if verb in ("reconfigure", "restart", "start"):
            self._reload_plan()
        chosen = [daemon for name, daemon in self._daemons.items() if titles is None or name in titles]
        if verb == "reconfigure":
            self._send_sighup(chosen)
            for warning in self._restart_warnings():
                self._warnings.append(warning)
                log.warning(warning)
        elif verb != "report":
            log.info("ordered", to=verb, daemons=titles)
            for daemon in chosen:
                if verb != "restart":
                    daemon.wanted = verb == "start" and daemon.spec is not None
                daemon.start_at = daemon.failures = 0
                if verb != "start":
                    self._stop_daemon(daemon, at_once=verb == "kill")
        return self._report()

    def _reload_plan(self) -> None:
        try:
            plan = read_plan(self._dir)
            self._warnings = check_plan(plan)
            start_logging(plan.config, "master")
            self._apply_plan(plan)
        except OSError as error:
            raise UserError(f"{describe(error)}.") from None

    def _report(self) -> MasterStatus:
        daemons = [DaemonStatus(*d.process, d.wanted, d.failures) for d in self._daemons.values() if d.spec]
        return MasterStatus(daemons, self._warnings)

    def _restart_warnings(self) -> list[str]:
        return restart_settings.warnings(
            (daemon.name, daemon.started_with, self._specs[name].config)
            for name, daemon in self._daemons.items()
            if daemon.pid and daemon.started_with and name in self._specs
        )

    def _apply_plan(self, plan: MasterPlan) -> None:
        """Want what the plan has, except daemons that were stopped by command, and end what it lacks."""
        self._config = plan.config
        specs = self._specs = {spec.title: spec for spec in plan.specs}
        for name, spec in specs.items():
            if "broker" in specs and name != "broker":
                pool_setup.ensure_secret(spec.config, spec.login)
            daemon = self._daemons.setdefault(name, SupervisedDaemon(spec.name, spec.host))
            daemon.wanted |= daemon.spec is None
            daemon.spec, daemon.host = spec, spec.host
            daemon.started_with = daemon.started_with or spec.config
        self._stop_unplanned()

    def _stop_unplanned(self) -> None:
        """End the daemons that the plan lacks, but not the broker while one that started with it runs."""
        broker_in_use = any(
            daemon.pid and daemon.name != "broker" and daemon.started_with and has_broker(daemon.started_with)
            for daemon in self._daemons.values()
        )
        for name, daemon in self._daemons.items():
            if name not in self._specs and not (name == "broker" and broker_in_use):
                daemon.spec, daemon.wanted = None, False
                if daemon.kill_at == math.inf:
                    self._stop_daemon(daemon)

    def _send_sighup(self, daemons: list[SupervisedDaemon]) -> None:
        for daemon in daemons:
            if daemon.pid and daemon.wanted and daemon.spec and not daemon.spec.is_mosquitto:
                send_signal(daemon.pidfd, signal.SIGHUP)

    def _stop_daemon(self, daemon: SupervisedDaemon, at_once: bool = False) -> None:
        if daemon.pid:
            timeout_s = 0 if at_once else self._config[pool.SHUTDOWN_FAST_TIMEOUT]
            daemon.kill_at = min(daemon.kill_at, time.monotonic() + timeout_s)
            if not at_once:
                pidfiles.ask_to_stop(daemon.pidfd)

    def _start_and_kill_due(self) -> None:
        for name, daemon in self._daemons.items():
            now = time.monotonic()
            if daemon.due_at > now:
                continue
            if daemon.pid:
                send_signal(daemon.pidfd, signal.SIGKILL)
                daemon.kill_at = now + 1
            elif survivor := pidfiles.find(self._dir, name):
                self._adopt(daemon, survivor.pid)
            else:
                self._launch(daemon)

    def _reap_dead(self, ready: set[int]) -> None:
        codes = children.reap()
        dead = [d for d in self._daemons.values() if d.pid and (d.pid in codes or d.pidfd in ready)]
        for daemon in dead:
            code = codes.get(daemon.pid)
            if daemon.kill_at == math.inf:
                self._count_failure(daemon, code)
                log.warning("a daemon died", daemon=daemon.process.title, pid=daemon.pid, status=code)
            if daemon.name in ("startd", "schedd"):
                state_dir = pool_paths.state_dir(self._config, daemon.process.title)
                remove_recorded(state_dir)
                if code is None:
                    # It was adopted, so what it left went to init and can be known only by its tags.
                    kill_leftovers(state_dir)
            os.close(daemon.pidfd)
            daemon.pid, daemon.kill_at = 0, math.inf
        if dead and (count := children.kill_orphans({process.pid for process in self._processes()})):
            log.warning("killed processes that a daemon left", count=count)

    def _count_failure(self, daemon: SupervisedDaemon, code: int | None) -> None:
        now, ceiling_s = time.monotonic(), self._config[pool.MASTER_BACKOFF_CEILING]
        daemon.failures = backoff.count_failure(daemon.failures, now - daemon.started_at)
        daemon.start_at = now + backoff.delay_s(daemon.failures, code, ceiling_s)

    def _adopt(self, daemon: SupervisedDaemon, pid: int) -> None:
        with suppress(ProcessLookupError):
            self._watch(daemon, pid)
            log.info("adopted", daemon=daemon.process.title, pid=pid)

    def _watch(self, daemon: SupervisedDaemon, pid: int) -> None:
        daemon.pidfd, daemon.pid, daemon.started_at = open_pidfd(pid), pid, time.monotonic()

    def _launch(self, daemon: SupervisedDaemon) -> None:
        assert daemon.spec is not None
        try:
            if daemon.name == "broker" and not daemon.spec.is_mosquitto and self._broker_socket is None:
                self._broker_socket = pool_setup.bind_broker(daemon.spec.config)
            self._watch(daemon, children.fork(partial(self._run_in_child, daemon.spec)))
            daemon.started_with = daemon.spec.config
        except OSError as error:
            daemon.started_at = time.monotonic()
            self._count_failure(daemon, 1)
            log.error("cannot start a daemon", daemon=daemon.process.title, problem=str(error))
        else:
            log.info("started", daemon=daemon.process.title, pid=daemon.pid)

    def _run_in_child(self, spec: DaemonSpec) -> None:
        """In the forked child: drop the master's descriptors, lock the pid file and run the daemon."""
        self._close_in_child.close()
        logging.shutdown()
        for daemon in self._daemons.values():
            if daemon.pid:
                os.close(daemon.pidfd)
        if (pid_file := pidfiles.claim(self._dir, spec.title)) is None:
            return
        pidfiles.write_record(pid_file, spec.host)
        children.name_process(spec.name)
        if spec.is_mosquitto:
            from ..broker.mosquitto import main as mosquitto

            mosquitto.main(spec.config, pid_file)
        children.exit_when_deleted(self._dir, partial(pidfiles.is_deleted, self._dir, spec.title, pid_file))
        if spec.name == "broker":
            from ..broker import embedded

            assert self._broker_socket is not None
            signal.signal(signal.SIGHUP, lambda *_: self._reconfigure_broker(spec))
            embedded.main(spec.config, self._broker_socket)
            return
        if self._broker_socket is not None:
            self._broker_socket.close()
        use_settings(spec.config.text)
        checked = [spec.config]
        try:
            spec.module.main(lambda: checked.pop() if checked else self._reload(spec))
        finally:
            children.kill_orphans(())  # After a fault, there may be no master to end its jobs.

    def _reload(self, spec: DaemonSpec) -> Config:
        """In the child: read its settings again, and apply those that belong to the whole process."""
        config = load(pool_setup.config_path(self._dir), spec.config.subsystem, node=spec.node)
        restart_settings.keep_old_values(spec.name, spec.config, config)
        start_logging(config, spec.title)
        use_settings(config.text)
        return config

    def _reconfigure_broker(self, spec: DaemonSpec) -> None:
        try:
            self._reload(spec)
        except UserError as error:
            log.error("kept the old settings", problem=str(error))
