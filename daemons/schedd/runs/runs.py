"""The active runs: their phases, disconnections, suspension and stopping."""

import signal
from dataclasses import dataclass, field

from roost.jobs import attributes as attr
from roost.jobs.clock_moves import set_date
from roost.jobs.events import build
from roost.jobs.policy import Verdict
from roost.jobs.signals import kill_signal
from roost.jobs.status import ACTIVE, Status
from roost.protocol.addresses import contact
from roost.protocol.core import NEVER
from roost.protocol.messages.claims import Ending, PauseRun, ReleaseRun, RunEnded, StopRun
from roost.protocol.messages.common import RunId, WireAd

from ..claims.claims import Claim, Claims
from ..effects import DropRunFiles, SignalLocal
from ..eligibility.throttles import Throttles
from ..phases import RUN_TRANSITIONS, RunPhase
from ..queue.job import Job, Run
from ..queue.job_queue import JobQueue
from ..settings import ScheddSettings
from ..step import ScheddStep
from ..storage.records import RunRecord
from ..storage.user_log import UserLogs
from .epochs import Epochs

VERDICT_TIMEOUT_S = 2.0
START_TIMEOUT_S = 2.0
"""As in HTCondor, a rule about running jobs lets one start first, unless that takes longer than this."""
DEFAULT_VACATE_S = 600.0
SILENT_HEARTBEATS = 2
RECONNECT_GRACE_S = 0.5
"""A startd's reports after a reconnection may take several steps to arrive."""
_DISPATCH_COUNTERS = ("NumJobMatches", "NumShadowStarts", "JobRunCount")
_SIGNAL_ATTRIBUTES = {Status.HELD: "HoldKillSig", Status.REMOVED: "RemoveKillSig"}
_STATUS_AFTER = {"hold": Status.HELD, "remove": Status.REMOVED}
_WHILE_RUNNING = ("ShadowBday", "RemoteSlotID", "JobDisconnectedDate")


@dataclass(eq=False, repr=False)
class Runs:
    """Holds the active runs. It alone assigns the fields of a `Run`."""

    _step: ScheddStep
    _settings: ScheddSettings
    _queue: JobQueue
    _user_logs: UserLogs
    _claims: Claims
    _throttles: Throttles
    _epochs: Epochs
    by_id: dict[RunId, Run] = field(default_factory=dict)

    def add(self, job: Job, record: RunRecord, claim: Claim | None) -> Run:
        record.dispatched_at = record.dispatched_at or self._step.now
        run = job.run = Run(job, record, claim, self._step.steady + START_TIMEOUT_S)
        self.by_id[run.id] = run
        self._throttles.count(run.queue_name, bool(claim), 1)
        if claim:
            claim.runs += 1
            claim.node.runs[run.id] = run
        return run

    def enter(self, run: Run, phase: RunPhase) -> None:
        """Change a run's phase. The transition is recorded among its job's."""
        step = self._step
        step.transitions.record(RUN_TRANSITIONS, run.phase, phase, step.now, run.job.id, "run", run.id)
        run.phase = phase

    def begin(self, run: Run, placement: WireAd, at: float) -> None:
        """Make the job Running. `placement` has the attributes that describe its slot."""
        job, now = run.job, int(at)
        job.ad.update_wire(placement)
        if (last_start := job.ad.get(attr.JOB_CURRENT_START_DATE)) is None:
            job.ad["JobStartDate"] = now
        else:
            job.ad["JobLastStartDate"] = last_start
        set_date(job.ad, attr.JOB_CURRENT_START_DATE, now)
        job.ad.update({"ShadowBday": now, "LastMatchTime": now, "CurrentHosts": 1})
        for counter in _DISPATCH_COUNTERS:
            job.add(counter, 1)
        is_wanted = job.status is Status.IDLE and not run.record.stop
        self._queue.set_status(job, Status.RUNNING if is_wanted else job.status, now)
        self._epochs.record_start(run)

    def undo_begin(self, run: Run) -> None:
        """Undo `begin` for a run that never reached its node, and so must not count as a start."""
        job = run.job
        for counter in _DISPATCH_COUNTERS:
            job.add(counter, -1)
        if (last_start := job.ad.pop("JobLastStartDate")) is None:
            job.ad.pop("JobStartDate")
            job.ad.pop(attr.JOB_CURRENT_START_DATE)
        else:
            job.ad[attr.JOB_CURRENT_START_DATE] = last_start

    def note_clock_move(self, moved_s: float) -> None:
        for run in self.by_id.values():
            run.late_end = run.late_end and run.late_end + moved_s

    def is_out_of_touch(self, run: Run) -> bool:
        """Whether the run may have ended, paused or checkpointed unreported, so that policy must wait."""
        if run.claim is None:
            return False
        node = run.claim.node
        overdue_at = node.heard_at + SILENT_HEARTBEATS * max(self._settings.heartbeat_s, node.pace_s)
        return not run.in_touch_at <= self._step.steady <= overdue_at

    def forget(self, run: Run) -> None:
        """Drop a finished run. Its outcome must be in this step's commit."""
        job, claim = run.job, run.claim
        self.enter(run, RunPhase.FINISHED)
        del self.by_id[run.id]
        job.run = None
        job.last_expansions = run.record.expanded if job.status is Status.COMPLETED else None
        _leave_slot(job)
        self._queue.changed(job)
        self._throttles.count(run.queue_name, bool(claim), -1)
        self._step.do(DropRunFiles(run.id))
        if claim:
            claim.runs -= 1
            del claim.node.runs[run.id]
            self._claims.needing_jobs[claim] = None
            if run.ended:
                self._step.send(run.node, ReleaseRun(run.id))

    def stop(self, run: Run, status: Status, fast: bool = False, send_outputs: bool = False) -> None:
        """Ask for the run to be stopped. `status` is the job's next, which selects the signal."""
        earlier = run.record.stop
        if earlier and (earlier.signal is None or not fast):
            return
        number = (
            None
            if fast
            else kill_signal(run.job.ad, self._step.now, _SIGNAL_ATTRIBUTES.get(status, "KillSig"))
        )
        run.record.stop = StopRun(
            run.id, number, status is not Status.REMOVED, send_outputs, status is Status.HELD
        )
        self._queue.changed(run.job)
        self.send_stop(run)
        if not run.claim:
            self._schedule_kill(run)

    def stop_without_signal(self, run: Run) -> None:
        """Give a local run its time to vacate, and then kill it, without signalling it first."""
        run.record.stop = StopRun(run.id, signal.SIGUSR1, keep_state=False)
        self._schedule_kill(run)

    def send_stop(self, run: Run) -> None:
        if run.record.stop and run.is_at_node:
            if run.claim:
                self._step.send(run.node, run.record.stop)
            else:
                self._step.do(SignalLocal(run.id, run.record.stop.signal))

    def stop_for(self, run: Run, verdict: Verdict) -> None:
        """Stop the run, and keep the verdict to apply when it has ended."""
        run.verdict, run.verdict_due = verdict, self._step.steady + VERDICT_TIMEOUT_S
        self.stop(run, _STATUS_AFTER.get(verdict.action, Status.IDLE))

    def take_due_verdict(self, run: Run) -> Verdict | None:
        """Return a hold or removal that has waited long enough for the run's end, to be applied now."""
        verdict = run.verdict
        is_due = self._step.steady >= run.verdict_due
        if not (verdict and is_due and run.decides_outcome) or run.phase is RunPhase.SAVING:
            return None
        run.verdict_due = NEVER
        if self.is_out_of_touch(run):
            self.stop_for(run, verdict)
            return None
        return verdict if verdict.action in _STATUS_AFTER else None

    def set_suspended(self, run: Run, suspended: bool) -> None:
        run.record.suspended_by_user = suspended
        self._queue.changed(run.job)

    def note_end(self, run: Run, ended: RunEnded) -> None:
        """Keep the final report. A job that passed a limit while the schedd was away is still held."""
        self.enter(run, RunPhase.SAVING)
        run.ended, now = ended, self._step.now
        if not run.was_disconnected or (moment := run.schedd_time_of(ended.at, now)) >= now:
            return
        run.late_end = moment
        if run.job.status in ACTIVE and not ended.failure:
            verdict = self._settings.policy.periodic(run.job.ad, moment)
            if verdict and verdict.action == "hold":
                run.verdict, ended.ending = verdict, Ending.EVICTED

    def note_interruption(self, run: Run) -> None:
        """Call before a user's hold takes effect, so that the log has the eviction first."""
        if run.record.started is not None and run.job.status in ACTIVE:
            self.log_eviction(run)

    def note_disconnect(self, run: Run, since: float, reason: str) -> None:
        run.in_touch_at, run.record.absent_since = NEVER, run.record.absent_since or since
        is_running = run.job.status in ACTIVE and run.phase is RunPhase.EXECUTING
        if is_running and run.claim and not run.disconnect_logged:
            run.disconnect_logged = True
            run.job.ad["JobDisconnectedDate"] = int(run.record.absent_since)
            self._user_logs.record(run.job, build.disconnected, reason, contact(run.machine))

    def note_reconnect(self, run: Run) -> None:
        """Note that the startd still has the run, and repeat the commands that it may have missed."""
        if run.disconnect_logged:
            run.job.ad.pop("JobDisconnectedDate")
            run.job.add("NumJobReconnects", 1)
            self._user_logs.record(run.job, build.reconnected, contact(run.machine))
        run.disconnect_logged, run.record.absent_since, run.pause_sent = False, None, None
        run.in_touch_at = self._step.steady + RECONNECT_GRACE_S
        if run.verdict:
            run.verdict_due = self._step.steady + VERDICT_TIMEOUT_S
        self.send_stop(run)
        self._queue.changed(run.job)

    def log_eviction(self, run: Run, reason: str = "") -> None:
        self._user_logs.record(run.job, build.evicted, reason, run=run.totals(self._step.now))

    def sync_with_job(self, run: Run) -> None:
        """Stop, kill, suspend or continue the run, as its job's status and its queue require."""
        status = run.job.status
        if status in (Status.HELD, Status.REMOVED):
            self.stop(run, status)
        if run.record.stop:
            if self._step.steady >= run.kill_at:
                self.stop(run, status, fast=True)
            for moment in (run.kill_at, run.verdict_due):
                if moment > self._step.steady:
                    self._queue.reconcile_at_steady(moment, run.job)
            return
        pause = run.record.suspended_by_user or self._throttles.is_frozen(run.queue_name)
        if run.phase is RunPhase.EXECUTING and pause != run.pause_sent:
            run.pause_sent = pause
            if run.claim:
                self._step.send(run.node, PauseRun(run.id, pause))
            else:
                self._step.do(SignalLocal(run.id, signal.SIGSTOP if pause else signal.SIGCONT))

    def _schedule_kill(self, run: Run) -> None:
        vacate_s = run.job.ad.real("JobMaxVacateTime", self._step.now, DEFAULT_VACATE_S)
        run.kill_at = self._step.steady + vacate_s


def _leave_slot(job: Job) -> None:
    ad = job.ad
    ad["CurrentHosts"] = 0
    for name in (attr.REMOTE_HOST, "PublicClaimId"):
        if (value := ad.pop(name)) is not None:
            ad[f"Last{name}"] = value
    for name in _WHILE_RUNNING:
        ad.pop(name)
