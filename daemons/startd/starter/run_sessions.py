"""Starting job sessions' programs within one run, and ending an interactive job with its last session."""

import asyncio
import os
import shlex
import signal
from dataclasses import replace

from roost.classads import ClassAd, is_true
from roost.config import Config
from roost.config.settings import startd
from roost.jobs import attributes as attr
from roost.protocol.messages.job_sessions import SessionProgram

from ...execution.process_trees import ProcessTree
from ...execution.runtimes.interface import Execution, JobRun
from ...execution.spawning import Launch
from .session_streams import SessionStreams

MAX_SESSIONS_PER_RUN = 16

# It runs inside the job, which may see other shells than the node has. Its arguments: COMMAND SHELL...
_CHOOSE_SHELL = """
line=$1; shift
for SHELL in "$@" /bin/sh; do command -v "$SHELL" > /dev/null && break; done
export SHELL
[ -z "$line" ] || exec "$SHELL" -c "$line"
echo "Welcome to $_CONDOR_SLOT_NAME!"
[ -z "$_CONDOR_JOB_PIDS" ] || echo "Your condor job is running with pid(s) $_CONDOR_JOB_PIDS."
[ -z "$TMOUT" ] || echo "You will be logged out after $TMOUT seconds of inactivity."
exec "$SHELL"
"""


class SessionRefused(Exception):
    """A run takes no session. The text is for the user."""

    def __init__(self, problem: str, may_retry: bool = False) -> None:
        super().__init__(problem)
        self.may_retry = may_retry


class RunSessions:
    """One run's sessions. Each is a process tree of its own, started as the job's was and inside it."""

    def __init__(self, job: ClassAd, slot: ClassAd) -> None:
        self.ended_job = False
        """True once an interactive job has been ended for having no session, which counts as success."""
        self._job = job
        self._slot = slot
        self._running: tuple[Execution, JobRun] | None = None
        self._open = 0
        self._timer: asyncio.TimerHandle | None = None

    @property
    def is_job_running(self) -> bool:
        return self._running is not None and self._running[0].exit is None and not self.ended_job

    def on_job_started(self, execution: Execution, job_run: JobRun, now: float) -> None:
        self._running = execution, job_run
        if self._is_interactive and (
            timeout_s := self._job.integer(attr.INTERACTIVE_CONNECT_TIMEOUT, now, 0)
        ):
            self._timer = asyncio.get_running_loop().call_later(timeout_s, self._end_job)

    def start(
        self, program: SessionProgram, config: Config, now: float
    ) -> tuple[ProcessTree, SessionStreams]:
        """Follow it with `on_closed`. Raises SessionRefused, LookupError, StartError and OSError."""
        if not is_true(config[startd.ENABLE_SSH_TO_JOB].evaluate(self._slot, self._job, now)):
            raise SessionRefused(f"{self._slot['Name']}: Rejecting request, because ENABLE_SSH_TO_JOB=false")
        if not (self._running and self.is_job_running):
            raise SessionRefused("The job is not running.", may_retry=True)
        if self._open >= MAX_SESSIONS_PER_RUN:
            raise SessionRefused(f"The job already has {MAX_SESSIONS_PER_RUN} sessions, which is the limit.")
        _, job_run = self._running
        streams = SessionStreams(program.window, job_run.request.launch.account)
        try:
            tree = job_run.start_inside(self._launch(job_run, program, streams))
        except BaseException:
            streams.close()
            raise
        streams.on_spawned()
        self._open += 1
        if self._timer:
            self._timer.cancel()
        return tree, streams

    def on_closed(self) -> bool:
        """Returns whether the job ends because of it."""
        self._open -= 1
        return self._is_interactive and not self._open and self._end_job()

    @property
    def _is_interactive(self) -> bool:
        return self._job.get(attr.INTERACTIVE_JOB) is True

    def _end_job(self) -> bool:
        if not (self._running and self.is_job_running):
            return False
        self.ended_job = True
        self._running[0].signal(signal.SIGKILL)
        return True

    def _launch(self, job_run: JobRun, program: SessionProgram, streams: SessionStreams) -> Launch:
        """The script sets the session's own variables, since a container's runtime passes none on."""
        variables = {
            "_CONDOR_SLOT_NAME": self._slot["Name"],
            "_CONDOR_JOB_PIDS": "" if self._is_interactive else " ".join(map(str, job_run.visible_pids())),
            **({"TERM": program.terminal_type} if program.terminal_type else {}),
        }
        exports = shlex.join(["export", *map("=".join, variables.items())])
        stdin, stdout, stderr = streams.program_ends
        return replace(
            job_run.request.launch,
            argv=[
                "/bin/sh",
                "-c",
                exports + _CHOOSE_SHELL,
                "sh",
                os.fsdecode(program.command),
                *program.shells,
            ],
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            has_terminal=streams.is_terminal,
        )
