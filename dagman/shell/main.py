"""condor_dagman's loop: it sleeps until a job's event, a script's end, a signal or a timer.

When it is held, or loses the schedd, it ends by SIGTERM and cleans up nothing. The schedd starts it again,
also if its job has been removed since, and it carries on from the nodes log and the journal.
"""

import os
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from roost.base.errors import UserError
from roost.base.version import VERSION_STRING, platform_string
from roost.client.pool import Pool, Refused, Subscription
from roost.client.transport.connection import Unreachable
from roost.config import Config
from roost.config.settings import dagman as settings
from roost.config.timezone import use_timezone
from roost.jobs import attributes as attr
from roost.jobs.dag.control import NODES_LOG, Mode
from roost.jobs.dag.files import RunFiles, check_names
from roost.jobs.dag.nodes_log import NodesLogState, began
from roost.jobs.dag.options import DagOptions
from roost.jobs.dag.parser import read_dag
from roost.jobs.dag.rescue import apply_rescue
from roost.jobs.dag.submit_file import DEBUG_LOG_VARIABLE
from roost.protocol.messages.common import WHOLE_CLUSTER, JobId
from roost.protocol.messages.requests import Selection

from .. import effects as fx
from ..core import EXIT_FAILED, EXIT_REMOVED, Dagman
from ..nodes.states import NodeStatus
from ..settings import DagmanSettings
from .dagman_job import DagmanJob
from .node_ads import NodeAdBuilder
from .nodes_log import NodesLog
from .recovery import adopt, catch_up, nodes_of, read_history, reset_unfinished
from .status_files import DebugLog, StatusFiles
from .status_formats import count_table
from .submitter import NodeSubmitter

if TYPE_CHECKING:
    from .script_runner import ScriptRunner

PROVISIONING_COMPLETE = 2
TABLE_INTERVAL_S = 5.0

_LOST_SCHEDD = "it lost the schedd"


class _Interruption(NamedTuple):
    cause: str


_InboxItem = Sequence[fx.Event] | fx.DebugLine | _Interruption


def run_dag(paths: Sequence[str], options: DagOptions, config: Config) -> int:
    """Run a DAG from the current folder, on the main thread, and give the exit code."""
    use_timezone(config)
    files = RunFiles(paths, options)
    debug_log = DebugLog(os.environ.get(DEBUG_LOG_VARIABLE) or files.debug_log)
    debug_log.log(
        f"** {_process_name()} (CONDOR_DAGMAN) STARTING UP",
        f"** {VERSION_STRING}",
        f"** {platform_string()}",
        f"** PID = {os.getpid()}",
    )
    try:
        with Pool(config) as pool:
            exit_code = _Shell(paths, options, files, pool, debug_log).run()
    except (UserError, OSError) as error:
        debug_log.log(f"ERROR: {error}", _last_line(EXIT_FAILED))
        raise
    else:
        debug_log.log(_last_line(exit_code))
    finally:
        debug_log.write()
    return exit_code


def _process_name() -> str:
    job = os.environ.get("CONDOR_ID")
    return f"condor_scheduniv_exec.{job}" if job else "condor_dagman"


def _last_line(exit_code: int) -> str:
    return f"**** {_process_name()} (condor_DAGMAN) pid {os.getpid()} EXITING WITH STATUS {exit_code}"


class _Shell:
    def __init__(
        self, paths: Sequence[str], options: DagOptions, files: RunFiles, pool: Pool, debug_log: DebugLog
    ) -> None:
        self._inbox: SimpleQueue[_InboxItem] = SimpleQueue()
        signal.signal(signal.SIGUSR1, lambda *_: self._inbox.put([fx.Removed()]))
        signal.signal(signal.SIGTERM, lambda *_: self._inbox.put(_Interruption("it was asked to stop")))
        self._options = options
        self._files = files
        self._pool = pool
        self._debug_log = debug_log
        debug_log.log(*(f"Parsing {path} ..." for path in paths))
        try:
            dag = read_dag(paths, options.use_dag_dir)
        except UserError:
            debug_log.log(f"Failed to parse {' '.join(paths)}")
            raise
        config = files.dag_config(dag, pool.config)
        check_names(dag, config)
        debug_log.log(f"Dag contains {dag.size} total nodes")
        start, self._rescue_number = files.starting_point(config)
        if start:
            debug_log.log(f"{self._why_rescue()}; running {start} in combination with normal DAG file")
            apply_rescue(dag, start)
        if options.rescue_file:
            options = options._replace(do_rescue_from=self._rescue_number)  # Sub-DAGs go back as far.
        debug_log.log(*(f"WARNING: {warning}" for warning in dag.warnings))
        self._job = DagmanJob(pool, debug_log.log)
        self._sync_clock()
        files.place_nodes_log(
            config[settings.DAGMAN_DEFAULT_NODE_LOG],
            {
                "CLUSTER": self._job.id.cluster,
                "OWNER": self._job.ad.get(attr.OWNER, "undef"),
                "NODE_NAME": self._job.ad.get(attr.DAG_NODE_NAME, "undef"),
            },
        )
        self._core = Dagman(dag, DagmanSettings.of(config, options), self._job.id.cluster)
        self._log = NodesLog(files)
        self._job.unpublished[NODES_LOG] = self._log.path
        debug_log.log(f"Default node log file is: <{self._log.path}>")
        self._ad_builder = NodeAdBuilder(config, options, self._job.ad, self._log.path)
        self._submitter = NodeSubmitter(pool, self._ad_builder, self._log)
        self._status_files = StatusFiles(self._core, paths, files, debug_log, config)
        self._warned: set[str] = set()
        self._next_table = 0.0

    def _why_rescue(self) -> str:
        if self._options.do_rescue_from:
            return f"Rescue DAG number {self._rescue_number} specified"
        if self._options.names_start:
            return "Rescue DAG file specified" if self._options.rescue_file else "Save file specified"
        return f"Found rescue DAG number {self._rescue_number}"

    def run(self) -> int:
        with open(self._files.take_lock(), "r+b", buffering=0) as lock:
            try:
                subscription = self._pool.subscribe(nodes_of(self._log.path))
                threading.Thread(target=self._listen, args=(subscription,), daemon=True).start()
                was_interrupted = bool(lock.read())
                if (history := self._history(was_interrupted)) is None:
                    self._debug_log.log("The DAG was removed, and its files are another run's.")
                    if not was_interrupted:
                        os.unlink(self._files.lock)
                    return EXIT_REMOVED
                # Only now does the lock say that the nodes log is this run's.
                os.pwrite(lock.fileno(), f"{os.getpid():<10}\n".encode(), 0)
                exit_code = self._loop(history)
            except (Unreachable, ConnectionError):
                self._exit_for_restart(_LOST_SCHEDD)
            self._report_result()
            with suppress(FileNotFoundError):
                os.unlink(self._files.lock)
        return exit_code

    def _loop(self, history: NodesLogState) -> int:
        events: list[fx.Event] = [fx.Begin(history), *([fx.Removed()] if self._job.is_removed else [])]
        while True:
            events = self._perform(self._core.step(self._requests() + events, time.monotonic()))
            if self._core.exit_code is not None:
                return self._core.exit_code
            self._report()
            events += self._receive(0 if events else self._timeout_s())

    def _requests(self) -> list[fx.Event]:
        """What reaches DAGMan by no event: edits of its ad, the halt file, and the provisioner's state."""
        core = self._core
        events = self._job.poll(core) if time.monotonic() >= self._job.next_poll else []
        if (self._job.mode is Mode.HALT or os.path.exists(self._files.halt)) != core.is_halted:
            events.append(fx.Halt(not core.is_halted))
        if (self._job.mode is Mode.PAUSE) != core.is_paused:
            events.append(fx.Pause(not core.is_paused))
        if (
            core.awaits_provisioner
            and core.dag.provisioner
            and (jobs := core.nodes[core.dag.provisioner].jobs)
        ):
            job, name = Selection([JobId(jobs.cluster, 0)]), "ProvisionerState"
            ads = chain(self._pool.jobs(job, [name]), self._pool.history(job, [name]))
            if any(ad.integer(name, 0, 0) == PROVISIONING_COMPLETE for ad in list(ads)):
                events.append(fx.Provisioned())
        return events

    def _history(self, was_interrupted: bool) -> NodesLogState | None:
        """The state to start from, or None if the job is removed and has nothing of its own to clean up."""
        own, now = self._job.ad, self._pool.now
        run, is_recovery = own.string("GlobalJobId", now, ""), was_interrupted or self._options.do_recovery
        is_rerun = own.integer("JobRunCount", now, 1) > 1
        history = read_history(self._pool, self._files) if is_recovery or is_rerun else NodesLogState()
        # A process that was killed as it exited leaves no lock, and its job must not start afresh.
        is_own = bool(run) and history.run == run
        if self._job.is_removed and not is_own:
            return None
        if is_recovery or is_own:
            self._debug_log.log("Running in RECOVERY mode...")
            history = self._recover(history, is_own)
            self._debug_log.log("...done with RECOVERY mode")
            self._log.add_note(began(run, now))
            self._log.write()
        else:
            history = NodesLogState()
            self._log.begin(run, now)
            if self._options.names_start:  # Another tool than condor_submit_dag may have queued this job.
                self._files.retire_rescues(after=self._rescue_number)
        self._status_files.begin(str(self._job.id), is_recovery or is_own)
        return history

    def _recover(self, history: NodesLogState, is_own: bool) -> NodesLogState:
        if not (is_own or history.is_consistent):
            self._debug_log.log(
                "Adopting the nodes log. Unfinished nodes that are not queued here start over."
            )
            history = adopt(self._pool, self._log)
        catch_up(history, self._pool, self._log.path)
        if not is_own:
            for note in reset_unfinished(history, self._core.dag, self._options.do_recovery, self._pool.now):
                self._log.add_note(note)
        return history

    def _listen(self, subscription: Subscription) -> None:
        try:
            while True:
                self._inbox.put(subscription.wait())
        except (OSError, UserError):
            self._inbox.put(_Interruption(_LOST_SCHEDD))

    def _timeout_s(self) -> float:
        core, job = self._core, self._job
        return max(
            min(core.wake_at, self._status_files.due_at, job.due_at(core), job.next_poll) - time.monotonic(),
            0,
        )

    def _receive(self, timeout_s: float) -> list[fx.Event]:
        events: list[fx.Event] = []
        with suppress(Empty):
            while True:
                item, timeout_s = self._inbox.get(timeout=timeout_s), 0
                if isinstance(item, _Interruption):
                    self._exit_for_restart(item.cause)
                elif isinstance(item, fx.DebugLine):
                    self._debug_log.log(item.text)
                else:
                    events += item
        return events

    def _perform(self, actions: list[fx.Action]) -> list[fx.Event]:
        """Perform the core's actions. Submissions are made last, in one batch, and their results are
        returned.
        """
        submissions = []
        for action in actions:
            match action:
                case fx.DebugLine(text):
                    self._debug_log.log(text)
                case fx.EventLine():
                    self._debug_log.log_event(action)
                case fx.SubmitNode():
                    submissions.append(action)
                case fx.AttemptEnded():
                    self._log.add_result(action, self._debug_log.now)
                case fx.RunScript():
                    self._log.write()
                    self._scripts.start(action)
                case fx.KillScripts():
                    self._scripts.kill_all()
                case fx.RemoveJobs(clusters, reason):
                    self._log.write()
                    self._remove(clusters, reason)
                case fx.JobStateLine():
                    self._status_files.log_job_state(action)
                case fx.WriteRescue():
                    self._status_files.save(action)
        answers = self._submit(submissions) if submissions else []
        self._log.write()
        return answers

    def _submit(self, submissions: list[fx.SubmitNode]) -> list[fx.Event]:
        answers = self._submitter.submit(submissions)
        self._sync_clock()
        for warning in self._ad_builder.warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                self._debug_log.log(f"WARNING: {warning}")
        self._ad_builder.warnings.clear()
        return answers

    def _remove(self, clusters: list[int], reason: str) -> None:
        try:
            self._pool.act(
                "remove", Selection([JobId(cluster, WHOLE_CLUSTER) for cluster in clusters]), reason
            )
        except Refused as refusal:
            self._debug_log.log(f"ERROR: cannot remove jobs: {refusal}")

    @cached_property
    def _scripts(self) -> "ScriptRunner":
        from .script_runner import ScriptRunner

        return ScriptRunner(
            lambda event: self._inbox.put(event if isinstance(event, fx.DebugLine) else [event])
        )

    def _report(self) -> None:
        """Update the DAG's ad and status files, after the submissions."""
        now = time.monotonic()
        if now >= self._job.due_at(self._core):
            self._sync_clock()
            self._job.publish(self._core)
            if now >= self._next_table:
                self._next_table = now + TABLE_INTERVAL_S
                self._debug_log.log(*count_table(self._core))
        self._status_files.refresh()
        self._debug_log.write()

    def _sync_clock(self) -> None:
        self._debug_log.offset_s = self._pool.now - time.time()

    def _report_result(self) -> None:
        core, own = self._core, self._job
        self._debug_log.log(*count_table(core))
        if failed := [progress for progress in core.nodes if progress.state is NodeStatus.ERROR]:
            self._debug_log.log("ERROR: the following job(s) failed:")
            self._debug_log.log(
                *(
                    f"  {progress.node.name} ({progress.node.where}): {progress.details}"
                    for progress in failed
                )
            )
        elif not core.exit_code:
            self._debug_log.log("All jobs Completed!")
        with suppress(UserError):
            own.publish(core)
        self._status_files.end(
            {
                "dagman_id": str(own.id.cluster),
                "parent_dagman_id": str(own.ad.get(attr.DAGMAN_JOB_ID) or ""),
                "rescue_dag_number": self._rescue_number,
            }
        )

    def _exit_for_restart(self, cause: str) -> NoReturn:
        self._debug_log.log(f"Stopping, with the nodes left in the queue, because {cause}.")
        self._debug_log.write()
        self._scripts.kill_all()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
        raise AssertionError("SIGTERM did not end the process")
