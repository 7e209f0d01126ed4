"""Deciding what becomes of a job when its run ends: completed, held, removed or requeued.

Outputs are on disk before anything here is decided, and the node is released only after the decision is
committed. A run that is over is forgotten, so only one attempt's result is ever accepted.
"""

import signal
from collections import Counter
from dataclasses import dataclass, field

from roost.jobs import attributes as attr
from roost.jobs.clock_moves import shift_of
from roost.jobs.events import build
from roost.jobs.file_transfer import succeeded
from roost.jobs.hold_codes import HoldCode
from roost.jobs.match_expansion import rotated_history
from roost.jobs.overuse import CONSEQUENCE, overuse
from roost.jobs.policy import Verdict, retry_larger, retry_plugin
from roost.jobs.status import Status
from roost.protocol.messages.claims import Ending, ProcessExit, RunEnded
from roost.protocol.messages.common import Failure, RunId
from roost.protocol.messages.requests import Attempt

from ..claims.claims import Claims
from ..eligibility.back_off import remember_failure
from ..eligibility.bad_nodes import BadNodes
from ..eligibility.cool_down import begin_cool_down
from ..queue.dag_cleanup import note_dagman_exit
from ..queue.job import Job, Run
from ..queue.job_queue import JobQueue
from ..queue.lifecycle import Lifecycle
from ..settings import ScheddSettings
from ..step import ScheddStep
from ..storage.user_log import UserLogs
from . import run_statistics
from .epochs import Epochs
from .runs import Runs

ATTEMPTS_KEPT = 20
MAX_TAIL_CHARACTERS = 2000
MAX_LEFT_BEHIND = 20
MAX_MISSED_CHECKPOINTS_LOGGED = 100
_HOLDS_AFTER_A_START = (HoldCode.FAILED_TO_CREATE_PROCESS, HoldCode.TRANSFER_OUTPUT_ERROR)
"""Faults that a node may find before the program runs, and that HTCondor finds after it counts a start."""


@dataclass(eq=False, repr=False)
class Outcomes:
    """Ends runs: does their accounting, applies exit policy and logs their events."""

    _step: ScheddStep
    _settings: ScheddSettings
    _queue: JobQueue
    _user_logs: UserLogs
    _lifecycle: Lifecycle
    _claims: Claims
    _runs: Runs
    _bad_nodes: BadNodes
    _epochs: Epochs
    exits: Counter[str] = field(default_factory=Counter, init=False)
    """By machine, the jobs that have exited since the provisioner last asked."""

    def on_saved(self, run_id: RunId, failure: Failure | None, lost: bool = False) -> None:
        if (run := self._runs.by_id.get(run_id)) is None:
            return
        run.saves.finish()
        if run.ended is None:
            if failure and run.decides_outcome:
                self._runs.stop_for(run, Verdict("hold", failure.reason, failure.code, failure.subcode))
        elif lost:
            self.lose(run, "The node no longer has the job's outputs")
        else:
            run.ended.failure = run.ended.failure or failure
            if not run.saves:
                self.conclude(run, run.ended)

    def on_state_saved(self, run_id: RunId, failure: Failure | None) -> None:
        """Take the answer to a SaveState. Its failure does not hold a job that has since exited."""
        run = self._runs.by_id.get(run_id)
        if run and (number := run.saves.pop_checkpoint()) and not failure:
            self._log_checkpoints(run, number)
        self.on_saved(run_id, None if run and run.ended and run.ended.ending is Ending.EXITED else failure)

    def cancel(self, run: Run, failure: Failure | None = None) -> None:
        """End a run that never began."""
        counts = run.record.started is not None or bool(failure or run.ended or run.record.stop)
        if not counts:
            self._runs.undo_begin(run)
        if run.decides_outcome and run.verdict:
            self._lifecycle.apply(run.job, run.verdict)
        elif run.decides_outcome and failure:
            # HTCondor finds inputs too large before the job has a slot.
            if failure.code != HoldCode.MAX_TRANSFER_INPUT_SIZE_EXCEEDED:
                self._log_failure(run, failure)
            self._lifecycle.hold([run.job], failure)
        elif run.decides_outcome:
            self._lifecycle.requeue(run.job)
        if counts:
            self._count_vacate(run)
            self._cool_down(run.job, has_exited=False)
            self._epochs.record_end(run)
        self._close(run, None)

    def lose(self, run: Run, reason: str) -> None:
        """End a run of which no result will come. It is charged for as long as it is known to have run."""
        if run.record.started is not None:
            until = run.record.absent_since or self._step.now
            self._account(run, until, committed=False)
            self._record_attempt(run, Attempt(0, "", 0, until, "lost", reason=reason))
            if run.decides_outcome and run.claim:
                self._user_logs.record(run.job, build.reconnect_failed, reason)
            elif run.decides_outcome:
                self._runs.log_eviction(run, reason)
        self.cancel(run)

    def abandon(self, run: Run) -> None:
        """Kill a removed job's run, and forget it without waiting for its end."""
        self._runs.stop(run, Status.REMOVED, fast=True)
        if run.claim:
            self._claims.close(run.claim)
        self._count_vacate(run)
        self._epochs.record_end(run)
        self._close(run, None)

    def conclude(self, run: Run, ended: RunEnded) -> None:
        """End a run whose final report has come and whose outputs are saved."""
        if ended.ending is Ending.DECLINED:
            self._declined(run, ended)
            return
        job, ended_at = run.job, run.late_end or self._step.now
        exited = ended.exit if ended.ending is Ending.EXITED else None
        self._account(run, ended_at, committed=bool(exited))
        note_dagman_exit(job, ended)
        verdict = self._decide(run, ended, exited) if run.decides_outcome else None
        if verdict:
            self._lifecycle.apply(job, verdict, ended_at)
        elif job.status is Status.REMOVED and run.record.started is not None and not run.verdict:
            self._runs.log_eviction(run)
        job_succeeded = self._job_succeeded(run, ended, exited) if verdict else None
        self._record_attempt(run, _attempt(ended, exited, verdict))
        if not exited or ended.failure or (verdict and verdict.action == "vacate"):
            self._count_vacate(run, verdict)
        self._cool_down(job, has_exited=bool(exited))
        self._epochs.record_end(run)
        if job.status is not Status.COMPLETED:
            self._prepare_next(run, job_succeeded)
        self._close(run, job_succeeded)

    def _decide(self, run: Run, ended: RunEnded, exited: ProcessExit | None) -> Verdict:
        job, now = run.job, self._step.now
        if exited:
            _record_exit(job, exited)
            self.exits[run.machine] += 1
        elif ended.state and not ended.failure:
            self._log_output_transfer(job)
        if run.verdict and not exited:
            if run.verdict.action not in ("hold", "remove") or not run.claim:
                self._runs.log_eviction(run, run.verdict.reason)
            return run.verdict
        if failure := ended.failure:
            if failure.code in _HOLDS_AFTER_A_START and run.record.started is None:
                # As in HTCondor. Otherwise a policy that counts starts would retry for ever.
                job.add(attr.NUM_JOB_STARTS, 1)
            self._log_failure(run, failure)
            hold = Verdict("hold", failure.reason, failure.code, failure.subcode)
            larger = retry_larger(job.ad, failure.code, failure.subcode, now)
            return larger or retry_plugin(job.ad, hold, now) or hold
        if not exited:
            if run.record.started is not None:
                self._runs.log_eviction(run, ended.reason)
            return Verdict("requeue", ended.reason)
        for each in overuse(job.ad, now):  # Before the event that ends the run, which must stay the last.
            self._user_logs.record(job, build.generic, f"Job {each.text}. {CONSEQUENCE}")
        job.add("NumJobCompletions", 1)
        job.last_run = run.totals(now)
        if run.record.transfers:
            job.note_transfer("Out", min(ended.at, now), now)
            self._log_output_transfer(job)
        verdict = self._settings.policy.on_exit(job.ad, run.late_end or now)
        if verdict.action == "requeue":
            job.ad["RequeueReason"] = verdict.reason
            self._user_logs.record(job, build.requeued, verdict.reason, job.last_run)
        elif verdict.action == "vacate":
            self._runs.log_eviction(run, verdict.reason)
        return verdict

    def _count_vacate(self, run: Run, verdict: Verdict | None = None) -> None:
        now = self._step.now
        run_statistics.count_vacate(run, run_statistics.vacate_cause(run, now, verdict), run.late_end or now)

    def _cool_down(self, job: Job, has_exited: bool) -> None:
        if job.status is Status.IDLE:
            begin_cool_down(job, self._settings, has_exited, self._step.now)

    def _log_checkpoints(self, run: Run, number: int) -> None:
        """Log the checkpoints up to `number`, now on disk. After a disconnection only the last is sent."""
        unlogged = min(number - run.record.checkpoints_logged, MAX_MISSED_CHECKPOINTS_LOGGED)
        if unlogged > 0 and run.decides_outcome:
            run.record.checkpoints_logged = number
            self._queue.changed(run.job)
            for _ in range(unlogged):
                self._log_output_transfer(run.job)
                self._epochs.record_transfer(run, "CHECKPOINT")

    def _log_output_transfer(self, job: Job) -> None:
        self._user_logs.record(job, build.file_transfer, build.OUTPUT_STARTED)
        self._user_logs.record(job, build.file_transfer, build.OUTPUT_FINISHED)

    def _log_failure(self, run: Run, failure: Failure) -> None:
        if run.claim:
            self._user_logs.record(run.job, build.remote_error, failure.reason, failure.code, failure.subcode)
        if run.claim or run.record.started is not None:
            self._runs.log_eviction(run, failure.reason)

    def _job_succeeded(self, run: Run, ended: RunEnded, exited: ProcessExit | None) -> bool | None:
        """Whether the run succeeded, or None if it says nothing about its node's health."""
        if exited:
            return not ended.failure and succeeded(
                run.job.ad, (exited.code, exited.by_signal), self._step.now
            )
        return False if ended.ending is Ending.FAILED else None

    def _declined(self, run: Run, ended: RunEnded) -> None:
        if run.claim and not run.record.stop:
            # Counted as an attempt so that a node that always declines is backed off from.
            self._record_attempt(run, _attempt(ended, None, None))
            self._claims.close(run.claim)
        self.cancel(run)

    def _account(self, run: Run, until: float, committed: bool) -> None:
        job, now = run.job, self._step.now
        job.end_suspension(until)
        took_s = run.totals(until).seconds
        slot_s = took_s * (run.record.match.weight if run.record.match else 1.0)
        job.ad["LastRemoteWallClockTime"] = float(took_s)
        run_statistics.note_end(run, until, took_s)
        job.add(attr.REMOTE_WALL_CLOCK_TIME, float(took_s))
        job.add("CumulativeSlotTime", slot_s)
        for kind in ("User", "Sys"):
            job.add(f"CumulativeRemote{kind}Cpu", job.ad.real(f"Remote{kind}Cpu", now, 0.0))
        if run.claim:
            job.add("BytesSent", float(run.bytes_out))
            job.add("BytesRecvd", 0.0)
        suspended_s = job.ad.pop("UncommittedSuspensionTime", 0)
        if committed:
            job.add("CommittedTime", took_s)
            job.add("CommittedSlotTime", slot_s)
            if isinstance(suspended_s, int) and suspended_s:
                job.add("CommittedSuspensionTime", suspended_s)

    def _record_attempt(self, run: Run, attempt: Attempt) -> None:
        job = run.job
        attempt.number = job.attempts[-1].number + 1 if job.attempts else 1
        attempt.slot = job.text(attr.REMOTE_HOST)
        attempt.started = (
            attempt.ended if run.record.started is None else min(run.record.started, attempt.ended)
        )
        if shift_of(job.ad, attr.JOB_CURRENT_START_DATE):
            attempt.started = attempt.ended - run.totals(run.record.absent_since or self._step.now).seconds
        job.attempts = (*job.attempts[1 - ATTEMPTS_KEPT :], attempt)
        job.attempts_ended_at = (*job.attempts_ended_at[1 - ATTEMPTS_KEPT :], self._step.steady)

    def _prepare_next(self, run: Run, job_succeeded: bool | None) -> None:
        job, settings = run.job, self._settings
        job.ad.update(
            rotated_history(job.ad, self._step.now, settings.machine_attrs, settings.machine_attrs_history)
        )
        if job_succeeded is False and run.claim:
            remember_failure(job, run.machine)

    def _close(self, run: Run, job_succeeded: bool | None) -> None:
        if run.claim:
            self._bad_nodes.on_end(run.job, run.machine, job_succeeded)
        self._runs.forget(run)


def _record_exit(job: Job, exited: ProcessExit) -> None:
    kept, dropped = (
        (attr.EXIT_SIGNAL, attr.EXIT_CODE) if exited.by_signal else (attr.EXIT_CODE, attr.EXIT_SIGNAL)
    )
    job.ad.pop(dropped)
    job.ad[kept] = exited.code
    job.ad[attr.EXIT_BY_SIGNAL] = exited.by_signal
    if exited.by_signal:
        name = signal.strsignal(exited.code) if 0 < exited.code < signal.NSIG else None
        job.ad["ExitReason"] = f"died on signal {exited.code} ({name or 'Unknown signal'})"
        job.ad["JobCoreDumped"] = exited.core_dumped
    else:
        job.ad.pop("ExitReason")


def _attempt(ended: RunEnded, exited: ProcessExit | None, verdict: Verdict | None) -> Attempt:
    reason = (verdict.reason if verdict else "") or ended.reason
    attempt = Attempt(0, "", 0, ended.at, "failed" if ended.ending is Ending.FAILED else "evicted")
    attempt.reason = reason[:MAX_TAIL_CHARACTERS]
    attempt.stderr_tail = ended.stderr_tail[-MAX_TAIL_CHARACTERS:]
    attempt.left_behind = ended.left_behind[:MAX_LEFT_BEHIND]
    if exited:
        attempt.outcome = "exited"
        attempt.exit_code, attempt.exit_signal = (
            (None, exited.code) if exited.by_signal else (exited.code, None)
        )
    return attempt
