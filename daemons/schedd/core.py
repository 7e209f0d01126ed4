"""The schedd's core: events and the time in, one commit and then actions out.

The order of a step is fixed, because each stage needs the last:

1. Read the clocks, so that no event is judged by a window or a timer that has passed.
2. Answer queries. A job that leaves later in the step is in neither the queue nor the stored history.
3. Apply the other events. They change jobs and mark them, and leave what follows to stage 5. Then serve a
   slice of a large request.
4. End the runs whose leases have run out, now that every sign of life is counted, and sweep periodic policy.
5. Reconcile the marked jobs, so that only those which may start now are offered to machines.
6. Give offered jobs to idle claims, and start local ones.
7. Reconcile again, since starting a job changes it, and may hold it or let its cluster add another.
8. Tell the negotiator what is still wanted after that, and the collector what has changed. Send due mail.
9. Put all changes in one `Commit`, which comes before every other action, so nothing is answered, logged or
   started that a crash could take back. A step that only hears of runs' starts and ends may leave its changes
   to the next commit, since the startds would report those again.
"""

from collections.abc import Sequence

from roost.classads import ClassAd, ParseError
from roost.jobs import attributes as attr
from roost.jobs.hold_codes import HoldCode
from roost.jobs.status import ACTIVE, Status
from roost.protocol import core
from roost.protocol.addresses import COLLECTOR, NEGOTIATOR, Address, Role, role_of, user_and_host
from roost.protocol.core import NEVER, Action, Event, Now
from roost.protocol.messages import claims as claim_messages
from roost.protocol.messages import matchmaking
from roost.protocol.messages.administration import BackupRequest
from roost.protocol.messages.blobs import SpoolRequest
from roost.protocol.messages.common import Done, Failure, JobId, Message, Refusal
from roost.protocol.messages.job_sessions import FromSession, SessionEnded, SessionOutput
from roost.protocol.messages.served import ScheddRequest

from . import effects
from .claims.claims import StartdPeer
from .components import Components
from .phases import TAKING_JOBS, ClaimPhase, RunPhase
from .requests.handler import READ_ONLY_REQUESTS, RequestHandler
from .runs.local_universe import RETRY_S
from .runs.reports import RunReport
from .settings import ScheddSettings
from .step import ScheddStep
from .storage.history import History
from .storage.records import Commit, Snapshot

TIMER_SLACK_S = 0.001
"""Keeps rounding from waking the core just before a time on the pool's clock."""
SHUTDOWN_TIMEOUT_S = 3.0
ALIVE_RECORD_INTERVAL_S = 30.0
"""How often the store records that the schedd is alive. A run lost in a crash is undercharged by no more."""


class Schedd:
    """The schedd's state machine. `step` applies events and returns actions, and does no I/O."""

    accepts: core.Accepts = {
        Role.USER: ScheddRequest | SpoolRequest | BackupRequest,
        Role.NODE: claim_messages.FromStartd | FromSession,
        Role.NEGOTIATOR: matchmaking.SignificantAttributes
        | matchmaking.Matches
        | matchmaking.Unmatched
        | matchmaking.Yield,
        Role.COLLECTOR: matchmaking.ClockIs,
    }

    def __init__(self, settings: ScheddSettings, snapshot: Snapshot, history: History, now: Now) -> None:
        self.wake_at = -NEVER
        self._step = ScheddStep(now)
        self._step.actions += [core.Dial(COLLECTOR), core.Dial(NEGOTIATOR)]
        self.components = Components(self._step, settings, snapshot, history)
        self._requests = RequestHandler(self.components)
        self._exit_by = NEVER
        self._commit_by = NEVER
        self._has_skipped_slice = False
        self._counters_due, self._saved_marks = (
            now.steady + ALIVE_RECORD_INTERVAL_S,
            self.components.bad_nodes.revision,
        )

    def job_ad(self, job_id: JobId) -> ClassAd | None:
        job = self.components.queue.find(job_id)
        return job.ad if job else None

    def may_change(self, peer: Address, job_id: JobId) -> bool:
        return self._requests.may_change(peer, job_id)

    def step(self, events: Sequence[Event], now: Now) -> list[Action]:
        step = self._step
        step.number += 1
        went_back = now.pool < step.now  # Nobody announces a step of this machine's own clock.
        moved_s = now.offset_s - step.offset_s
        step.now, step.steady, step.offset_s, step.duty_cycle = now
        if moved_s:
            self.components.note_clock_move(moved_s)
        self._read_clock(jumped=went_back or any(isinstance(event, core.ClockChanged) for event in events))
        for event in sorted(events, key=lambda event: not _is_read_only(event)):
            self._apply(event)
        self._continue_large_requests(is_busy=bool(events))
        self._settle()
        commit = None if self._postpone_commit(events) else self._take_commit()
        self._plan_wake()
        actions, step.actions = step.actions, []
        if step.steady >= self._exit_by or (self._exit_by < NEVER and self._has_no_pending_writes()):
            actions.append(core.Exit())
        return [commit, *actions] if commit else actions

    def validate(self) -> None:
        """Check what must hold between steps. For tests and the simulator."""
        components = self.components
        jobs = list(components.queue)
        assert len(jobs) == components.queue.size
        dormant = sum(not job.is_queued for job in components.queue.members())
        assert dormant == components.queue.dormant_totals.total() or self._requests.unfinished
        assert all(cluster.jobs or cluster.has_more for cluster in components.queue.clusters.values())
        assert {job.run for job in jobs if job.run} == set(components.runs.by_id.values())
        for job in jobs:
            assert job.ad[attr.JOB_STATUS] == job.status, job.id
            assert job.run or job.status not in ACTIVE, f"{job.id} runs nowhere"
            assert not job.offer or (job.status is Status.IDLE and not job.run), f"{job.id} is offered"
        offered = sum(bool(job.offer) for job in jobs)
        assert offered == sum(autocluster.idle for autocluster in components.autoclusters.by_id.values())
        for claim in components.claims.by_id.values():
            assert claim.runs == sum(run.claim is claim for run in claim.node.runs.values()), claim.match
            assert (claim.phase in TAKING_JOBS) == bool(claim.autocluster), claim.match
            assert claim.runs <= 1 or claim.phase is ClaimPhase.DETACHED, claim.match
        for run in components.runs.by_id.values():
            assert (run.phase is RunPhase.SAVING) == bool(run.ended), run.id
            assert run.ended or (run.phase is RunPhase.EXECUTING) == (run.record.started is not None), run.id

    def _read_clock(self, jumped: bool) -> None:
        components, now, steady = self.components, self._step.now, self._step.steady
        if jumped:
            components.queue.reconcile(components.queue)
            components.periodic_policy.sweep_now()
        if jumped or now >= components.throttles.changes_at:
            components.throttles.read_clock()
            components.queue.reconcile(run.job for run in components.runs.by_id.values())
        if jumped or steady >= components.bad_nodes.wake_at:
            components.bad_nodes.read_clock()
        components.queue.reconcile(components.queue.timers.take_due(now))
        components.queue.reconcile(components.queue.timeouts.take_due(steady))

    def _apply(self, event: Event) -> None:
        components = self.components
        match event:
            case core.Received(peer, message):
                self._receive(peer, message)
            case core.Heard(peer, heard_at, pace_s=pace_s):
                if node := components.claims.nodes.get(peer):
                    node.heard_at, node.pace_s = max(node.heard_at, heard_at), pace_s
            case effects.InputsPacked():
                components.dispatcher.on_packed(event)
            case effects.OutputsSaved():
                components.outcomes.on_saved(event.run, event.failure, event.lost)
            case effects.StateSaved():
                components.outcomes.on_state_saved(event.run, event.failure)
            case effects.DataflowChecked():
                components.reconciler.on_dataflow_checked(event)
            case effects.LogsWritten():
                self._on_logs_written(event)
            case effects.JobsMade():
                components.submissions.on_made(event)
            case effects.MailSent():
                components.notifications.on_sent(event)
            case effects.LocalReport(message):
                components.reports.on_report("", message)
            case effects.Spooled() | effects.Fetched():
                self._on_spool(event)
            case core.Connected(peer) | core.Lost(peer):
                self._on_session(peer, isinstance(event, core.Connected))
            case core.Reconfigured(config):
                components.settings.read(config)
                components.apply_queue_settings()
                components.advertiser.on_reconfigured()
                self._read_clock(jumped=True)
            case core.Shutdown():
                self._exit_by = min(self._exit_by, self._step.steady + SHUTDOWN_TIMEOUT_S)
                components.queue.save(run.job for run in components.runs.by_id.values())
                components.save_counters()

    def _on_session(self, peer: Address, is_open: bool) -> None:
        components, role = self.components, role_of(peer)
        components.job_sessions.on_link_reset(peer)
        if peer == COLLECTOR:
            components.advertiser.on_session(is_open)
        elif peer == NEGOTIATOR:
            components.demand.end_session()
        elif role == Role.USER:
            components.user_logs.subscribers.pop(peer, None)
        elif role == Role.NODE and is_open:
            components.reports.on_session_start(peer)
        elif node := components.claims.nodes.get(peer):
            components.reports.on_session_end(node)

    def _receive(self, peer: Address, message: Message) -> None:
        components = self.components
        match message:
            case _ if role_of(peer) == Role.USER:
                self._requests.serve(peer, message)
            case matchmaking.SignificantAttributes():
                components.demand.on_significant(
                    message, [claim.match for claim in components.claims.by_id.values()]
                )
            case matchmaking.Matches(matches):
                for match in matches:
                    components.claims.on_match(match)
            case matchmaking.Unmatched(reasons):
                components.autoclusters.on_unmatched(reasons, self._step.now)
            case matchmaking.Yield(claims):
                for claim in claims:
                    components.claims.on_yield(claim)
            case _ if node := components.claims.nodes.get(peer):
                self._receive_from_startd(node, message)

    def _receive_from_startd(self, node: StartdPeer, message: Message) -> None:
        components, peer = self.components, node.address
        match message:
            case _ if isinstance(message, RunReport):
                components.reports.on_report(peer, message)
            case claim_messages.ClaimGranted():
                try:
                    components.claims.on_granted(node, message)
                except ParseError as error:
                    self._step.note("refused a slot's ad", node=peer, problem=str(error))
                    if claim := node.claims.get(message.claim):
                        components.claims.close(claim)
            case claim_messages.ClaimClosed():
                components.claims.on_closed(node, message.claim)
            case claim_messages.NodeState():
                components.reports.on_node_state(node, message)
            case claim_messages.RunPeeked():
                components.reports.on_peeked(peer, message)
            case SessionOutput() | SessionEnded():
                components.job_sessions.on_output(peer, message)

    def _on_logs_written(self, event: effects.LogsWritten) -> None:
        for job, problem in self.components.user_logs.on_written(event):
            if job.is_queued and job.status is Status.IDLE:
                why = Failure(f"Failed to initialize user log to {problem}", HoldCode.UNABLE_TO_INIT_USER_LOG)
                self.components.lifecycle.hold([job], why)

    def _on_spool(self, event: effects.Spooled | effects.Fetched) -> None:
        if (job := self.components.queue.find(event.job)) is None:
            self._step.send(event.peer, Refusal(f"Job {event.job} has left the queue."))
            return
        if isinstance(event, effects.Spooled):
            self.components.job_actions.on_spooled(job, event.changes)
        else:
            self.components.job_actions.on_fetched(job)
        self.components.user_logs.answer(event.peer, user_and_host(event.peer)[0], Done())

    def _continue_large_requests(self, is_busy: bool) -> None:
        """Serve one slice. Every other step with events skips it, so that they are answered sooner."""
        self._has_skipped_slice = is_busy and not self._has_skipped_slice
        if not self._has_skipped_slice:
            self.components.materializer.work_off_backlog(self.components.settings.jobs_per_slice)
            self._requests.unfinished.resume_next()

    def _settle(self) -> None:
        """Carry out stages 4 to 8 of the step."""
        components = self.components
        for node, lapsed in components.leases.expired():
            components.reports.on_leases_expired(node, lapsed)
        components.periodic_policy.sweep()
        components.reconciler.reconcile_backlog()
        components.reconciler.reconcile_changed()
        if self._exit_by == NEVER:
            components.dispatcher.start_jobs()
            if components.local.has_ready:
                components.local.start()
        components.reconciler.reconcile_changed()
        components.job_sessions.close_ended()
        components.notifications.flush()
        components.demand.flush()
        components.advertiser.flush()

    def _postpone_commit(self, events: Sequence[Event]) -> bool:
        """Return whether the commit can wait, so that a short job's start, end and outcome share one sync."""
        step = self._step
        reports = [event for event in events if not isinstance(event, core.Heard)]
        if (
            not (reports or self._commit_by < NEVER)
            or not all(map(_is_start_or_end, reports))
            or not all(isinstance(action, effects.SaveOutputs) for action in step.actions)
            or self._exit_by < NEVER
        ):
            return False
        self._commit_by = min(self._commit_by, step.steady + self.components.settings.commit_delay_s)
        return step.steady < self._commit_by

    def _take_commit(self) -> Commit | None:
        components, steady = self.components, self._step.steady
        self._commit_by = NEVER
        has_new_marks = components.bad_nodes.revision != self._saved_marks
        if has_new_marks or (components.runs.by_id and steady >= self._counters_due):
            self._counters_due, self._saved_marks = (
                steady + ALIVE_RECORD_INTERVAL_S,
                components.bad_nodes.revision,
            )
            components.save_counters()
        components.dependencies.trim()
        commit = components.queue.take_commit()
        components.user_logs.flush(commit, force=commit != _EMPTY_COMMIT or self._exit_by < NEVER)
        return None if commit == _EMPTY_COMMIT else commit

    def _plan_wake(self) -> None:
        components, step = self.components, self._step
        on_pool_clock = min(components.queue.timers.next_at, components.throttles.changes_at)
        has_work = (
            components.reconciler.is_behind
            or components.materializer.backlog
            or self._requests.unfinished
            or (components.claims.needing_jobs and self._exit_by == NEVER)
        )
        self.wake_at = min(
            step.steady if has_work else NEVER,
            step.steady + RETRY_S if components.local.has_ready else NEVER,
            step.steady + max(0.0, on_pool_clock - step.now) + TIMER_SLACK_S,
            components.queue.timeouts.next_at,
            components.bad_nodes.wake_at,
            components.leases.wake_at,
            components.periodic_policy.wake_at,
            components.demand.wake_at,
            components.advertiser.wake_at,
            components.user_logs.wake_at if self._commit_by == NEVER else self._commit_by,
            components.notifications.wake_at,
            self._exit_by,
        )

    def _has_no_pending_writes(self) -> bool:
        return not self.components.user_logs.is_writing and not any(
            run.phase is RunPhase.SAVING for run in self.components.runs.by_id.values()
        )


_EMPTY_COMMIT = Commit()


def _is_read_only(event: Event) -> bool:
    return isinstance(event, core.Received) and isinstance(event.message, READ_ONLY_REQUESTS)


def _is_start_or_end(event: Event) -> bool:
    return isinstance(event, core.Received) and isinstance(
        event.message, (claim_messages.RunStarted, claim_messages.RunEnded)
    )
