"""The files that the schedd keeps besides its store: users' logs, outputs and checkpoints.

Work takes time, in the order in which it was asked for. A crash loses whatever was not yet synced, and may
leave a log with half an event.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable

from roost.daemons.schedd import effects
from roost.daemons.schedd.files.user_log_writer import plan_append
from roost.daemons.schedd.storage.records import LogPosition
from roost.jobs.hold_codes import HoldCode
from roost.protocol.core import Action, Event
from roost.protocol.messages.common import Bundle, Failure, JobId, RunId

from .shell import SimulatedShell

_UNREADABLE = Failure("An input cannot be read", HoldCode.TRANSFER_INPUT_ERROR)
_UNWRITABLE = Failure("An output cannot be written", HoldCode.TRANSFER_OUTPUT_ERROR)


class Disk:
    """The schedd's file work, done in memory, with hooks that make it fail."""

    def __init__(self, schedd: SimulatedShell) -> None:
        self.logs: defaultdict[str, bytearray] = defaultdict(bytearray)
        self.outputs: dict[JobId, Bundle] = {}
        self.states: dict[JobId, Bundle] = {}
        self.mail: list[effects.SendMail] = []
        self.surviving_bytes: Callable[[int], int] = lambda size: 0
        """Given a number of bytes that are written and not synced, how many survive a crash."""
        self.transfer_fails: Callable[[], bool] = bool
        """Whether the next transfer of a job's files fails."""
        self.log_write_fails: Callable[[], bool] = bool
        """Whether the next write to a log fails, either at once or when it is synced."""
        self._replacements = Counter[str]()
        self._schedd = schedd
        self._backlog: deque[Action] = deque()
        self._is_busy = False

    def perform(self, action: Action) -> None:
        if isinstance(action, effects.DropRunFiles):
            if self._backlog:
                self._backlog = deque(each for each in self._backlog if _run_of(each) != action.run)
        elif isinstance(action, effects.DropJobFiles):
            self.states.pop(action.job, None)
        else:
            self._backlog.append(action)
            if not self._is_busy:
                self._is_busy = True
                self._schedd.later(self._schedd.environment.latency(), self._run_backlog)

    def crash(self) -> None:
        """Drop the backlog. Its first action may have been done, in whole or in part, with no report."""
        if self._backlog and isinstance(first := self._backlog[0], effects.WriteLogs):
            for path, append in first.appends.items():
                self._write_log(path, append, self.surviving_bytes)
        elif self._backlog and self.surviving_bytes(1):
            self._carry_out(self._backlog[0])
        self._backlog.clear()
        self._is_busy = False

    def replace_log(self, path: str, content: bytes) -> None:
        """Put another file in a log's place."""
        self.logs[path] = bytearray(content)
        self._replacements[path] += 1

    def _run_backlog(self) -> None:
        self._is_busy = False
        while self._backlog:
            self._schedd.post(self._carry_out(self._backlog.popleft()))

    def _carry_out(self, action: Action) -> Event:
        match action:
            case effects.PackInputs(run=run) if self.transfer_fails():
                return effects.InputsPacked(run, None, _UNREADABLE)
            case effects.SaveOutputs(run=run) if self.transfer_fails():
                return effects.OutputsSaved(run, _UNWRITABLE, lost=run.attempt % 2 == 0)
            case effects.SaveState(run=run) if self.transfer_fails():
                return effects.StateSaved(run, _UNWRITABLE)
            case effects.PackInputs(run=run):
                state = self.states.get(job_of(run)) if action.with_state else None
                return effects.InputsPacked(run, state or Bundle())
            case effects.SaveOutputs(run=run):
                self.outputs[job_of(run)] = action.outputs
                return effects.OutputsSaved(run)
            case effects.SaveState(run=run):
                self.states[job_of(run)] = action.files
                return effects.StateSaved(run)
            case effects.CheckDataflow(job=job):
                return effects.DataflowChecked(job, is_up_to_date=False)
            case effects.SendMail() if self.transfer_fails():
                return effects.MailSent(action.owner, "The mail server is away")
            case effects.SendMail():
                self.mail.append(action)
                return effects.MailSent(action.owner)
            case effects.WriteLogs():
                results = {
                    path: self._write_log_or_fail(path, append) for path, append in action.appends.items()
                }
                return effects.LogsWritten(action.owner, results)
        raise NotImplementedError(action)

    def _write_log_or_fail(self, path: str, append: effects.LogAppend) -> effects.LogResult:
        if not self.log_write_fails():
            return self._write_log(path, append, lambda size: size)
        before = self._end(path)
        if self.surviving_bytes(1):
            self._write_log(path, append, lambda size: size)
        uncertain = append.uncertain or self._end(path) != before
        return effects.LogResult(problem="No space left on device", uncertain=uncertain)

    def _write_log(
        self, path: str, append: effects.LogAppend, kept: Callable[[int], int]
    ) -> effects.LogResult:
        log = self.logs[path]
        plan = plan_append(append, self._end(path), lambda size, offset: bytes(log[offset : offset + size]))
        if isinstance(plan, effects.LogResult):
            return plan
        data = b"".join(plan)
        log += data[: kept(len(data))]
        self._schedd.environment.observer.on_logged(path)
        return effects.LogResult(self._end(path))

    def _end(self, path: str) -> LogPosition:
        return LogPosition(1 + self._replacements[path], len(self.logs[path]))


def job_of(run: RunId) -> JobId:
    return JobId(run.cluster, run.proc)


def _run_of(action: Action) -> RunId | None:
    return getattr(action, "run", None)
