"""The schedd's core: events and the time in, one commit and then actions out.

The order of a step is fixed, because each stage needs the last:

1. Read the clocks, so that no event is judged by a window or a timer that has passed.
2. Answer questions. A job that leaves later in the step is in neither the queue nor the stored history.
3. Apply the other events. They change jobs and mark them, and leave what follows to stage 5.
4. End the runs whose leases have run out, now that every sign of life is counted, and sweep periodic policy.
5. Review the marked jobs, so that only those which may start, as they now are, are on offer.
6. Give offered jobs to idle claims, and start local ones.
7. Review again, since starting a job changes it, and may hold it or let its cluster add another.
8. Tell the negotiator what is still wanted after that, and the collector what has changed.
9. Put all changes in one `Commit`, which comes before every other action, so nothing is answered, logged or
   started that a crash could take back.
"""

from collections.abc import Sequence

from roost.classads import ClassAd, ParseError
from roost.jobs import attributes as attr
from roost.jobs.status import ACTIVE, HoldCode, Status
from roost.protocol import core as flow
from roost.protocol.addresses import COLLECTOR, NEGOTIATOR, Address, Role, role_of, user_and_host
from roost.protocol.core import NEVER, Action, Event, Now
from roost.protocol.messages import claims as said
from roost.protocol.messages import matchmaking
from roost.protocol.messages.blobs import SpoolRequest
from roost.protocol.messages.common import Done, Failure, JobId, Message, Refusal
from roost.protocol.messages.requests import ScheddRequest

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
SIGN_OF_LIFE_S = 30.0
"""The most by which a run that is lost in a crash is undercharged."""


class Schedd:
    accepts: flow.Accepts = {
        Role.USER: ScheddRequest | SpoolRequest,
        Role.NODE: said.FromStartd,
        Role.NEGOTIATOR: matchmaking.SignificantAttributes | matchmaking.Matches | matchmaking.Yield,
        Role.COLLECTOR: matchmaking.ClockIs,
    }

    def __init__(self, settings: ScheddSettings, snapshot: Snapshot, history: History, now: Now) -> None:
        self.wake_at = -NEVER
        self._step = ScheddStep(now)
        self._step.actions += [flow.Dial(COLLECTOR), flow.Dial(NEGOTIATOR)]
        self.components = Components(self._step, settings, snapshot, history)
        self._requests = RequestHandler(self.components)
        self._leave_by = NEVER
        self._counters_due, self._saved_marks = (
            now.steady + SIGN_OF_LIFE_S,
            self.components.bad_nodes.revision,
        )

    def job_ad(self, job_id: JobId) -> ClassAd | None:
        job = self.components.queue.get(job_id)
        return job.ad if job else None

    def may_change(self, peer: Address, job_id: JobId) -> bool:
        return self._requests.may_change(peer, job_id)

    def step(self, events: Sequence[Event], now: Now) -> list[Action]:
        step = self._step
        went_back = now.pool < step.now  # Nobody announces a step of this machine's own clock.
        step.now, step.steady = now
        self._read_clock(jumped=went_back or any(isinstance(event, flow.ClockChanged) for event in events))
        for event in sorted(events, key=lambda event: not _is_question(event)):
            self._apply(event)
        self._settle()
        commit = self._take_commit()
        self._plan_wake()
        actions, step.actions = step.actions, []
        if step.steady >= self._leave_by or (self._leave_by < NEVER and self._is_quiet()):
            actions.append(flow.Exit())
        return [commit, *actions] if commit else actions

    def validate(self) -> None:
        """Check what must hold between steps. For tests and the simulator."""
        parts = self.components
        jobs = list(parts.queue)
        assert len(jobs) == parts.queue.size
        dormant = sum(len(cluster.dormant or ()) for cluster in parts.queue.clusters.values())
        assert dormant == parts.queue.dormant_totals.total()
        assert {job.run for job in jobs if job.run} == set(parts.runs.by_id.values())
        for job in jobs:
            assert job.ad[attr.JOB_STATUS] == job.status, job.id
            assert job.run or job.status not in ACTIVE, f"{job.id} runs nowhere"
            assert not job.offer or (job.status is Status.IDLE and not job.run), f"{job.id} is offered"
        offered = sum(bool(job.offer) for job in jobs)
        assert offered == sum(group.idle for group in parts.groups.by_id.values())
        for claim in parts.claims.by_id.values():
            assert claim.runs == sum(run.claim is claim for run in claim.node.runs.values()), claim.match
            assert (claim.phase in TAKING_JOBS) == bool(claim.group), claim.match
            assert claim.runs <= 1 or claim.phase is ClaimPhase.DETACHED, claim.match
        for run in parts.runs.by_id.values():
            assert (run.phase is RunPhase.SAVING) == bool(run.ended), run.id
            assert run.ended or (run.phase is RunPhase.EXECUTING) == (run.record.started is not None), run.id

    def _read_clock(self, jumped: bool) -> None:
        parts, now, steady = self.components, self._step.now, self._step.steady
        if jumped:
            parts.queue.review(parts.queue)
            parts.periodic_policy.sweep_now()
        if jumped or now >= parts.throttles.changes_at:
            parts.throttles.read_clock()
            parts.queue.review(run.job for run in parts.runs.by_id.values())
        if jumped or steady >= parts.bad_nodes.wake_at:
            parts.bad_nodes.read_clock()
        parts.queue.review(parts.queue.timers.take_due(now))
        parts.queue.review(parts.queue.timeouts.take_due(steady))

    def _apply(self, event: Event) -> None:
        parts = self.components
        match event:
            case flow.Received(peer, message):
                self._receive(peer, message)
            case flow.Heard(peer, heard_at):
                if node := parts.claims.nodes.get(peer):
                    node.heard_at = max(node.heard_at, heard_at)
            case effects.InputsPacked():
                parts.dispatcher.on_packed(event)
            case effects.OutputsSaved():
                parts.outcomes.on_saved(event.run, event.failure, event.lost)
            case effects.StateSaved():
                parts.outcomes.on_state_saved(event.run, event.failure)
            case effects.LogsWritten():
                self._on_logs_written(event)
            case effects.LocalReport(message):
                parts.reports.on_report("", message)
            case effects.Spooled() | effects.Fetched():
                self._on_spool(event)
            case flow.Connected(peer) | flow.Lost(peer):
                self._on_session(peer, isinstance(event, flow.Connected))
            case flow.Reconfigured(config):
                parts.settings.read(config)
                parts.follow_queue_settings()
                self._read_clock(jumped=True)
            case flow.Shutdown():
                self._leave_by = min(self._leave_by, self._step.steady + SHUTDOWN_TIMEOUT_S)
                parts.queue.save(run.job for run in parts.runs.by_id.values())
                parts.save_counters()

    def _on_session(self, peer: Address, is_open: bool) -> None:
        parts, role = self.components, role_of(peer)
        if peer == COLLECTOR:
            parts.advertiser.on_session(is_open)
        elif peer == NEGOTIATOR:
            parts.demand.end_session()
        elif role == Role.USER:
            parts.user_logs.subscribers.pop(peer, None)
        elif role == Role.NODE and is_open:
            parts.reports.on_session_start(peer)
        elif node := parts.claims.nodes.get(peer):
            parts.reports.on_session_end(node)

    def _receive(self, peer: Address, message: Message) -> None:
        parts = self.components
        match message:
            case _ if role_of(peer) == Role.USER:
                self._requests.serve(peer, message)
            case matchmaking.SignificantAttributes():
                parts.demand.on_significant(message, [claim.match for claim in parts.claims.by_id.values()])
            case matchmaking.Matches(matches):
                for match in matches:
                    parts.claims.on_match(match)
            case matchmaking.Yield(claims):
                for claim in claims:
                    parts.claims.on_yield(claim)
            case _ if node := parts.claims.nodes.get(peer):
                self._hear_node(node, message)

    def _hear_node(self, node: StartdPeer, message: Message) -> None:
        parts, peer = self.components, node.address
        match message:
            case _ if isinstance(message, RunReport):
                parts.reports.on_report(peer, message)
            case said.ClaimGranted():
                try:
                    parts.claims.on_granted(node, message)
                except ParseError as error:
                    self._step.note("refused a slot's ad", node=peer, problem=str(error))
                    if claim := node.claims.get(message.claim):
                        parts.claims.close(claim)
            case said.ClaimClosed():
                parts.claims.on_closed(node, message.claim)
            case said.NodeState():
                parts.reports.on_node_state(node, message)
            case said.RunPeeked():
                parts.reports.on_peeked(peer, message)

    def _on_logs_written(self, event: effects.LogsWritten) -> None:
        for job, problem in self.components.user_logs.on_written(event):
            if job.is_queued and job.status is Status.IDLE:
                why = Failure(f"Failed to initialize user log to {problem}", HoldCode.UNABLE_TO_INIT_USER_LOG)
                self.components.lifecycle.hold([job], why)

    def _on_spool(self, event: effects.Spooled | effects.Fetched) -> None:
        if (job := self.components.queue.get(event.job)) is None:
            self._step.send(event.peer, Refusal(f"Job {event.job} has left the queue."))
            return
        if isinstance(event, effects.Spooled):
            self.components.commands.on_spooled(job, event.changes)
        else:
            self.components.commands.on_fetched(job)
        self.components.user_logs.answer(event.peer, user_and_host(event.peer)[0], Done())

    def _settle(self) -> None:
        """Stages 4 to 8."""
        parts = self.components
        for node, lapsed in parts.leases.expired():
            parts.reports.give_up(node, lapsed)
        parts.periodic_policy.sweep()
        parts.reconciler.work_off_backlog()
        parts.reconciler.catch_up()
        if self._leave_by == NEVER:
            parts.dispatcher.feed_claims()
            if parts.local.has_ready:
                parts.local.start()
        parts.reconciler.catch_up()
        parts.demand.flush()
        parts.advertiser.flush()

    def _take_commit(self) -> Commit | None:
        parts, steady = self.components, self._step.steady
        has_new_marks = parts.bad_nodes.revision != self._saved_marks
        if has_new_marks or (parts.runs.by_id and steady >= self._counters_due):
            self._counters_due, self._saved_marks = steady + SIGN_OF_LIFE_S, parts.bad_nodes.revision
            parts.save_counters()
        parts.dependencies.trim()
        commit = parts.queue.take_commit()
        parts.user_logs.flush(commit, force=commit != _NOTHING or self._leave_by < NEVER)
        return None if commit == _NOTHING else commit

    def _plan_wake(self) -> None:
        parts, step = self.components, self._step
        on_pool_clock = min(parts.queue.timers.next_at, parts.throttles.changes_at)
        has_work = parts.reconciler.is_behind or (parts.claims.hungry and self._leave_by == NEVER)
        self.wake_at = min(
            step.steady if has_work else NEVER,
            step.steady + RETRY_S if parts.local.has_ready else NEVER,
            step.steady + max(0.0, on_pool_clock - step.now) + TIMER_SLACK_S,
            parts.queue.timeouts.next_at,
            parts.bad_nodes.wake_at,
            parts.leases.wake_at,
            parts.periodic_policy.wake_at,
            parts.demand.wake_at,
            parts.advertiser.wake_at,
            parts.user_logs.wake_at,
            self._leave_by,
        )

    def _is_quiet(self) -> bool:
        return not self.components.user_logs.is_writing and not any(
            run.phase is RunPhase.SAVING for run in self.components.runs.by_id.values()
        )


_NOTHING = Commit()


def _is_question(event: Event) -> bool:
    return isinstance(event, flow.Received) and isinstance(event.message, READ_ONLY_REQUESTS)
