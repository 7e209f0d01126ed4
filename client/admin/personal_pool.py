"""Starting, stopping and changing a pool on this machine. Each call returns once it has taken effect."""

import os
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from roost.base.atomic_write import replace_file
from roost.base.errors import UserError
from roost.base.version import VERSION
from roost.config import Config, load, pool_paths
from roost.config.folders import AnyPath, ConfigFolders
from roost.config.node_files import SUFFIX, added_nodes_dir, check_host
from roost.config.settings import pool
from roost.daemons.common.audit_log import record_command
from roost.daemons.common.pidfds import check_kernel
from roost.daemons.master import control, pidfiles, pool_setup
from roost.daemons.master.control import DaemonStatus, MasterStatus, Verb
from roost.daemons.master.pidfiles import PoolProcess

READY_TIMEOUT_S = 60
MASTER_STOP_TIMEOUT_S = 300
LOG_LINES_SHOWN = 5

_FIRST_POLL_S = 0.001
_MAX_POLL_S = 0.05


class AlreadyRunning(UserError):
    """A pool already runs in DIR. `same_config` is true if it has the configuration asked for."""

    def __init__(self, pool_dir: str, same_config: bool) -> None:
        super().__init__(
            f"A pool is already running in {pool_dir}"
            + ("." if same_config else ", with another --config or --like."),
            hint="" if same_config else f"Stop it first with `roost down --dir {pool_dir}`.",
        )
        self.same_config = same_config


class PersonalPool:
    """Controls the pool in one DIR, running or not. The default is the DIR that tools would use."""

    def __init__(self, pool_dir: AnyPath | None = None) -> None:
        self.dir = pool_setup.selected_dir() if pool_dir is None else os.path.abspath(pool_dir)
        self.config_path = pool_setup.config_path(self.dir)

    def config(self) -> Config:
        return load(self.config_path)

    def processes(self) -> list[PoolProcess]:
        """The pool's live processes. Raises UserError if they run on another host."""
        pool_paths.check_pool_is_local(self.dir)
        return pidfiles.running(self.dir)

    def start(
        self, folder: AnyPath | None = None, *, like: AnyPath | None = None, fork: bool = False
    ) -> MasterStatus:
        """Start the pool, and wait until every node can take jobs.

        `folder` and `like` are as --config and --like. With neither, it is configured as it last was.
        `fork` is quicker, but only for a caller that is small and has no threads.
        """
        folders = self._check_startable(folder, like)
        adopting = bool(self.processes())
        report = _launch_master(self.dir, folders, fork)
        try:
            self._wait_until_ready(report.daemons)
        except BaseException:
            if not adopting:
                self.stop()
            raise
        self._audit("up")
        return report

    def serve(
        self, folder: AnyPath | None, announce: Callable[[MasterStatus], None], like: AnyPath | None = None
    ) -> None:
        """Make this process the master, until a signal or `stop` ends it."""
        folders = self._check_startable(folder, like)
        from roost.daemons.master.main import run

        def on_started(report: MasterStatus) -> None:
            self._audit("up")
            announce(report)

        run(self.dir, folders, on_started)

    def upgrade(self) -> MasterStatus:
        """Have the master become one of this installation, and restart every daemon but the startds."""
        from roost.daemons.master.plan import check_plan, read_plan

        old = {d.pid for d in self.daemons() if d.pid and d.name not in pidfiles.KEPT_IN_UPGRADE}
        try:
            check_plan(read_plan(self.dir))
            control.send_command(self.dir, "upgrade", [sys.executable])
        except UserError as error:
            error.outcome = "The pool goes on as it was."
            raise

        def is_replaced() -> bool:
            with suppress(control.NotRunning):
                return old.isdisjoint(daemon.pid for daemon in self.daemons())
            return False

        if not poll(is_replaced, READY_TIMEOUT_S):
            raise UserError(
                "The new master did not start.",
                outcome="The nodes keep their jobs for as long as the leases last.",
                hint=f"`roost up --dir {self.dir}` starts it, or says why it cannot.",
            )
        report = control.send_command(self.dir, "report")
        self._wait_until_ready([daemon for daemon in report.daemons if daemon.wanted])
        self._audit("upgrade", version=VERSION)
        return report

    def stop(self) -> bool:
        """Stop every process, also of a pool whose master was killed. Returns whether there were any."""
        found = self.processes()
        try:
            pidfiles.stop([process for process in found if process.name == "master"], MASTER_STOP_TIMEOUT_S)
            pidfiles.stop_in_order(self.processes(), float(pool.SHUTDOWN_FAST_TIMEOUT.default))
        except PermissionError:
            raise control.NotPoolOwner(self.dir) from None
        if not any(process.name == "master" for process in found):
            self._kill_abandoned_jobs()
        self._cancel_abandoned_allocations()
        if found:
            self._audit("down")
        return bool(found)

    def daemons(self) -> list[DaemonStatus]:
        """What the master runs or would run, including nodes that are stopped."""
        return control.send_command(self.dir, "report").daemons

    def daemon_warnings(self) -> list[str]:
        """What is wrong with the processes of a pool that has some."""
        try:
            daemons = self.daemons()
        except control.NotRunning:
            return [
                f"The master is gone, so nothing is restarted. `roost up --dir {self.dir}` adopts the rest."
            ]
        except control.NotPoolOwner:
            return []
        return [
            f"The {daemon.name} on {daemon.host} has died {daemon.failures} times in a row. See its log."
            for daemon in daemons
            if daemon.wanted and not daemon.pid and daemon.failures
        ]

    def nodes(self) -> list[DaemonStatus]:
        return [daemon for daemon in self.daemons() if daemon.name == "startd"]

    def select(self, name: str | None = None, hosts: Iterable[str] = ()) -> list[DaemonStatus]:
        """The daemons of one kind, or all but the broker; with `hosts`, only those machines' daemons."""
        daemons = self.daemons()
        chosen = [d for d in daemons if d.name == name or (name is None and d.name != "broker")]
        wanted = {host.rpartition("@")[2].lower() for host in hosts}
        if unknown := wanted - {daemon.host.lower() for daemon in chosen}:
            raise UserError(
                f"The pool has no {name or 'daemon'} on {', '.join(sorted(unknown))}.",
                expected=", ".join(dict.fromkeys(daemon.host for daemon in chosen)),
            )
        if not chosen:
            raise UserError(f"This machine's master runs no {name or 'daemon'}.")
        return [daemon for daemon in chosen if not wanted or daemon.host.lower() in wanted]

    def reconfigure(self, daemons: list[DaemonStatus] | None = None) -> list[str]:
        """Have the daemons read their settings again, if all pass their checks. Returns the warnings."""
        before = {_title(daemon) for daemon in self.daemons()}
        report = self._send_command("reconfigure", daemons)
        self._audit("reconfigure")
        self._wait_until_ready([daemon for daemon in report.daemons if _title(daemon) not in before])
        return report.warnings

    def restart(self, daemons: list[DaemonStatus]) -> None:
        for stage in pidfiles.STOP_STAGES:
            if chosen := [daemon for daemon in daemons if daemon.name in stage and daemon.wanted]:
                self._stop_daemons("restart", chosen)
        self._audit("restart", daemons=list(map(_title, daemons)))
        self._wait_until_ready([daemon for daemon in daemons if daemon.wanted])

    def add_node(self, host: str, settings: str = "") -> list[str]:
        """Add a node whose file has the text `settings`. It stays until `remove_node`. Returns warnings."""
        check_host(host)
        if any(node.host.lower() == host.lower() for node in self.nodes()):
            raise UserError(f"The pool already has a node named {host}.")
        path = self._added_node_path(host)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        replace_file(path, os.fsencode(settings))
        try:
            report = control.send_command(self.dir, "start", [pidfiles.title("startd", host)])
            node = self.select("startd", [host])
        except UserError:
            os.unlink(path)
            raise
        self._audit("node_add", hosts=host)
        self._wait_until_ready(node)
        return report.warnings

    def remove_node(self, host: str) -> None:
        (node,) = self.select("startd", [host])
        if not os.path.exists(path := self._added_node_path(node.host)):
            raise UserError(
                f"{node.host} is part of the pool's configuration, not an added node.",
                hint="Stop it with `roost node stop`, or delete its file and run condor_reconfig.",
            )
        self._stop_daemons("stop", [node])
        os.unlink(path)
        self._send_command("reconfigure", [])
        self._audit("node_remove", hosts=host)

    def start_node(self, host: str) -> None:
        node = self.select("startd", [host])
        self._send_command("start", node)
        self._audit("node_start", hosts=host)
        self._wait_until_ready(node)

    def stop_node(self, host: str) -> None:
        """Shut a node down in good order: its jobs are evicted, and go back to the queue at once."""
        self._stop_daemons("stop", self.select("startd", [host]))
        self._audit("node_stop", hosts=host)

    def kill_node(self, host: str) -> None:
        """Simulate a power cut: the node's startd and jobs die, and no daemon is told."""
        self._stop_daemons("kill", self.select("startd", [host]))
        self._audit("node_kill", hosts=host)

    def _audit(self, action: str, **details: object) -> None:
        with suppress(UserError):  # A pool can be stopped even if its settings cannot be read.
            record_command(self.config(), action, **details)

    def _kill_abandoned_jobs(self) -> None:
        """Kill the jobs whose startd or schedd was killed while there was no master."""
        from roost.daemons.execution.process_tags import kill_leftovers

        with suppress(UserError, OSError):
            config = self.config()
            if not pool_paths.pool_is_running(config):
                for name in os.listdir(config[pool.SPOOL]):
                    kill_leftovers(pool_paths.state_dir(config, name))

    def _cancel_abandoned_allocations(self) -> None:
        """Cancel the allocations of a provisioner that was killed, or whose engine did not answer in time."""
        try:
            state_dir = pool_paths.state_dir(self.config(), pool_paths.PROVISIONER)
        except (UserError, OSError):
            return
        if os.path.isdir(state_dir):
            from roost.daemons.provisioner.leftovers import cancel_leftovers

            cancel_leftovers(state_dir)

    def _added_node_path(self, host: str) -> str:
        return os.path.join(added_nodes_dir(self.config()), host + SUFFIX)

    def _check_startable(self, folder: AnyPath | None, like: AnyPath | None) -> ConfigFolders:
        check_kernel()
        pool_paths.check_pool_is_local(self.dir)
        folders = ConfigFolders.find(folder, like)
        if pool_paths.lock_holder(pool_paths.pid_path(self.dir, "master")) is not None:
            raise AlreadyRunning(self.dir, pool_setup.is_configured_by(self.dir, folders))
        return folders

    def _send_command(self, verb: Verb, daemons: list[DaemonStatus] | None) -> MasterStatus:
        try:
            return control.send_command(
                self.dir, verb, None if daemons is None else list(map(_title, daemons))
            )
        except control.NotRunning:
            raise
        except UserError as error:
            error.outcome = "The pool goes on with its old settings."
            raise

    def _stop_daemons(self, verb: Verb, daemons: list[DaemonStatus]) -> None:
        """Have the master end these daemons, and wait until it has cleaned up after them."""
        titles = set(map(_title, daemons))
        pids = {d.pid for d in self._send_command(verb, daemons).daemons if _title(d) in titles and d.pid}
        if not poll(lambda: pids.isdisjoint(d.pid for d in self.daemons()), MASTER_STOP_TIMEOUT_S):
            raise UserError(f"{', '.join(sorted(titles))} did not stop.")

    def _wait_until_ready(self, daemons: list[DaemonStatus]) -> None:
        """Wait until the daemons answer and, if the collector runs here, it has the nodes' slots."""
        from .readiness import ReadinessProbe, check_external_broker, check_remote_collector

        config, titles = self.config(), set(map(_title, daemons))

        def ready() -> bool:
            statuses = self.daemons()
            for daemon in statuses:
                if _title(daemon) in titles and daemon.failures > 1:
                    raise _startup_error(config, daemon, "stops as soon as it starts")
            return probe.all_ready(any(daemon.name == "collector" for daemon in statuses))

        check_external_broker(config, daemons)
        check_remote_collector(config, daemons)
        probe = ReadinessProbe(config, daemons)
        with probe:
            if not poll(ready, READY_TIMEOUT_S):
                late = probe.pending[0]
                raise _startup_error(config, late, f"was not ready within {READY_TIMEOUT_S} seconds")


def _title(daemon: DaemonStatus) -> str:
    return pidfiles.title(daemon.name, daemon.host)


def poll(condition: Callable[[], bool], timeout_s: float) -> bool:
    deadline, pause_s = time.monotonic() + timeout_s, _FIRST_POLL_S
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(pause_s)
        pause_s = min(pause_s * 1.1, _MAX_POLL_S)
    return True


def _startup_error(config: Config, daemon: DaemonStatus, what: str) -> UserError:
    path, lines = pool_paths.log_path(config, _title(daemon)), []
    with suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
        lines = file.read().splitlines()[-LOG_LINES_SHOWN:]
    return UserError(
        f"The {daemon.name} on {daemon.host} {what}.",
        outcome="\n  ".join(lines),
        hint=f"The logs are in {config[pool.LOG]}.",
    )


def _launch_master(pool_dir: str, folders: ConfigFolders, fork: bool) -> MasterStatus:
    reader, writer = os.pipe()
    with open(reader, "rb") as answers:
        try:
            (_fork_master if fork else _spawn_master)(pool_dir, folders, writer)
        finally:
            os.close(writer)
        answer = answers.readline()
    if not answer:
        raise UserError("The master stopped as it started.", hint=f"Its logs are in {pool_dir}/log.")
    return control.decode_answer(answer)


def _fork_master(pool_dir: str, folders: ConfigFolders, report_fd: int) -> None:
    from roost.daemons.master import children, main

    from . import readiness  # noqa: F401  Imported before the fork, so that both sides need do it only once.

    os.waitpid(os.fork() or children.run_and_exit(lambda: main.detach(pool_dir, folders, report_fd)), 0)


def _spawn_master(pool_dir: str, folders: ConfigFolders, report_fd: int) -> None:
    import subprocess

    command = [sys.executable, "-P", "-m", "roost.daemons.master", pool_dir, *folders, str(report_fd)]
    subprocess.run(command, pass_fds=[report_fd], stdin=subprocess.DEVNULL, check=False)
