"""Active runs: from `Execute` until they end, under their lease and the machine's policy.

The first reason to stop a run is the one reported, and a stop only ever gets harder.
"""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from roost.classads import portable
from roost.jobs.hold_codes import HoldCode
from roost.jobs.privacy import public_ad
from roost.jobs.signals import kill_signal
from roost.protocol.core import Dial, Log
from roost.protocol.messages.claims import Ending, RunEnded, RunStarted, RunUpdate, StopRun
from roost.protocol.messages.common import Bundle, Failure

from ..effects import Execute, Pause, Stop
from ..node.node import ExecuteNode
from ..step import StartdStep
from . import machine_policy
from .phases import RUN_TRANSITIONS, SlotRunPhase
from .state import SlotRun

_TRANSFER_CODES = (
    HoldCode.TRANSFER_INPUT_ERROR,
    HoldCode.TRANSFER_OUTPUT_ERROR,
    HoldCode.MAX_TRANSFER_INPUT_SIZE_EXCEEDED,
    HoldCode.MAX_TRANSFER_OUTPUT_SIZE_EXCEEDED,
)
"""Hold codes whose reasons already name the machine, so the slot's name is not added."""
_PUBLISHED_USAGE = ("ImageSize", "ResidentSetSize", "MemoryUsage", "DiskUsage", "CpusUsage")
_TIMERS = ("lease", "retirement", "vacate", "usage")
_LEASE_CHECKS = 4


class ActiveRuns:
    """The node's active runs. It suspends, evicts and kills them as policy and leases require."""

    def __init__(self, step: StartdStep, node: ExecuteNode) -> None:
        self._step = step
        self._node = node
        self._active: dict[SlotRun, None] = {}

    def __iter__(self) -> Iterator[SlotRun]:
        return iter(list(self._active))

    def __len__(self) -> int:
        return len(self._active)

    def lease_ends_at(self, run: SlotRun) -> float:
        return run.claim.schedd.confirmed_at + machine_policy.lease_s(run.job, self._step.now.pool)

    def begin(self, run: SlotRun, inputs: Bundle | None) -> None:
        claim, node, now = run.claim, self._node, self._step.now.pool
        claim.active = claim.schedd.runs[run.key.run] = run
        claim.runs_begun += 1
        self._active[run] = None
        if claim.snapshot is None or claim.snapshot.parent is not node.ad_snapshot:
            claim.snapshot = claim.slot.ad.copy()
            claim.snapshot.parent = node.ad_snapshot
        self._step.actions.append(Execute(run.key, run.job, claim.snapshot, inputs))
        job = run.job
        shown = public_ad(job)
        attributes = {
            name: portable(shown.evaluate(name, now))
            for name in node.settings.job_attributes
            if name in shown
        }
        job_id = f"{run.key.run.cluster}.{run.key.run.proc}"
        claim.slot.set_layer(
            "job", {**attributes, "JobId": job_id, "JobStart": int(now), "PastJobSuspendTime": 0}
        )
        self._publish_activity(run)
        self._check_lease(run)

    def on_started(self, run: SlotRun, report: RunStarted) -> None:
        run.started = report
        if run.phase is SlotRunPhase.STARTING:
            self._enter(run, SlotRunPhase.RUNNING)
        slot = run.claim.slot
        slot.ad["JobStart"] = int(report.at)
        if slot.ad.lookup("activity") == "Busy":
            slot.ad["EnteredCurrentActivity"] = int(report.at)
        self.apply_pause(run)
        self.apply_policy(run)

    def on_usage(self, run: SlotRun, report: RunUpdate) -> None:
        now, slot = self._step.now.pool, run.claim.slot
        run.job.update_wire(report.usage)
        attributes = {name: run.job.evaluate(name, now) for name in _PUBLISHED_USAGE if name in report.usage}
        slot.set_layer("usage", {**attributes, "CondorLoadAvg": run.job.real("CpusUsage", now, 0.0)})
        with self._node.advertiser.routine():
            self._node.mark_changed(slot)
        if failure := machine_policy.resource_limit_failure(run, self._node.settings.disk_overrun_mib, now):
            self.stop(run, failure.reason, None, failure=failure)
        self.apply_policy(run)

    def on_ended(self, run: SlotRun, report: RunEnded) -> RunEnded:
        """Free the claim, and complete the report with why the run was stopped."""
        slot = run.claim.slot
        self._enter(run, SlotRunPhase.ENDED)
        run.claim.active = None
        del self._active[run], run.claim.schedd.runs[run.key.run]
        for timer in _TIMERS:
            self._step.cancel((timer, run))
        slot.set_layer("usage", {})
        slot.set_layer("job", {})
        self._node.set_state(slot, "Claimed", "Idle")
        if run.started:
            report = replace(report, started_at=run.started.at, earlier=run.history)
        if report.ending is Ending.EVICTED:
            report = replace(
                report, reason=run.reason or report.reason, failure=run.failure or report.failure
            )
        if report.ending is Ending.EVICTED and (run.reason or report.reason):
            report = replace(report, vacate_code=machine_policy.vacate_code(run, self._step.now.pool))
        if (failure := report.failure) and failure.code not in _TRANSFER_CODES:
            report = replace(
                report, failure=replace(failure, reason=f"Error from {slot.name}: {failure.reason}")
            )
        return report

    def hold_largest_disk_user(self) -> None:
        """Hold the job that is furthest over its slot's disk. No other is held while that one is ending."""
        now = self._step.now.pool
        run = max(self._active, key=lambda run: machine_policy.disk_overrun_kib(run, now), default=None)
        if run and machine_policy.disk_overrun_kib(run, now) > 0:
            used_kib, slot_kib = run.job.integer("DiskUsage", now, 0), run.claim.slot.amounts["Disk"]
            failure = machine_policy.disk_failure(used_kib, slot_kib, disk_is_short=True)
            self.stop(run, failure.reason, None, failure=failure)

    def apply_policy(self, run: SlotRun) -> None:
        """Evaluate KILL, PREEMPT, retirement, SUSPEND and CONTINUE for a run, and act on them."""
        now = self._step.now.pool
        if run.is_stopping:
            if run.phase is SlotRunPhase.VACATING and machine_policy.is_true(run, "KILL", now):
                self.stop(run, run.reason, None)
            return
        has_policy = run.started is not None and (self._node.can_suspend_or_preempt or run.paused_by_policy)
        suspends = has_policy and machine_policy.is_true(run, "WANT_SUSPEND", now)
        if has_policy and (run.phase is SlotRunPhase.SUSPENDED or not suspends):
            run.preempted = run.preempted or machine_policy.is_true(run, "PREEMPT", now)
        if (reason := self.why_retiring(run)) and self._retire(run, reason):
            return
        if run.paused_by_policy:
            run.paused_by_policy = not machine_policy.is_true(run, "CONTINUE", now)
        elif suspends:
            run.paused_by_policy = machine_policy.is_true(run, "SUSPEND", now)
        self.apply_pause(run)

    def apply_pause(self, run: SlotRun) -> None:
        """Suspend or continue a run. It is suspended while either its schedd or the machine wants that."""
        paused, now = run.paused_by_schedd or run.paused_by_policy, self._step.now.pool
        if run.phase not in (SlotRunPhase.RUNNING, SlotRunPhase.SUSPENDED):
            return
        if paused != (run.phase is SlotRunPhase.SUSPENDED):
            self._enter(run, SlotRunPhase.SUSPENDED if paused else SlotRunPhase.RUNNING)
            self._step.actions.append(Pause(run.key, paused))
            if run.paused_at is not None:
                run.paused_s += now - run.paused_at
                run.claim.slot.ad["PastJobSuspendTime"] = int(run.paused_s)
            run.paused_at = now if paused else None
            if not paused and self.why_retiring(run):
                self._step.after(
                    self._node.settings.policy_interval_s,
                    ("retirement", run),
                    partial(self.apply_policy, run),
                )
        self._publish_activity(run)

    def evict(
        self, run: SlotRun, reason: str, failure: Failure | None = None, within_s: float | None = None
    ) -> None:
        """Evict a run for the machine's own reasons, with a soft kill signal if WANT_VACATE allows."""
        now = self._step.now.pool
        soft_signal = (
            kill_signal(run.job, now) if machine_policy.is_true(run, "WANT_VACATE", now, True) else None
        )
        self.stop(run, reason, soft_signal, keep_state=soft_signal is not None, failure=failure)
        if within_s is not None and run.phase is SlotRunPhase.VACATING:
            self._kill_after(run, min(within_s, machine_policy.vacate_s(run, now)))

    def stop(
        self,
        run: SlotRun,
        reason: str,
        signal: int | None,
        keep_state: bool = False,
        failure: Failure | None = None,
        request: StopRun | None = None,
    ) -> None:
        """`request` is given if the schedd asked."""
        if run.phase is SlotRunPhase.KILLING or (run.phase is SlotRunPhase.VACATING and signal is not None):
            return
        if not run.is_stopping:
            run.reason, run.failure = reason, failure
            if reason:
                self._step.actions.append(Log("stopping a job", {"run": str(run.key.run), "reason": reason}))
        self._enter(run, SlotRunPhase.KILLING if signal is None else SlotRunPhase.VACATING)
        action = Stop(run.key, signal, keep_state, machine_policy.is_for_disk(run.failure))
        if run.failure or (request and request.is_hold):
            action.cause = "hold"
        elif request and not request.keep_state:
            action.cause, action.send_outputs = "remove", request.send_outputs
        self._step.actions.append(action)
        if signal is not None:
            self._kill_after(run, machine_policy.vacate_s(run, self._step.now.pool))
        self._publish_activity(run)

    def _enter(self, run: SlotRun, phase: SlotRunPhase) -> None:
        """Change a run's phase. The transition is logged under its claim's id."""
        step = self._step
        step.transitions.record(
            RUN_TRANSITIONS, run.phase, phase, step.now.pool, run.claim.id, "run", run.key.run
        )
        run.phase = phase

    def _kill_after(self, run: SlotRun, wait_s: float) -> None:
        # What a job that ignored its soft kill signal leaves may be half written, so it is not kept.
        self._step.after(wait_s, ("vacate", run), partial(self.stop, run, run.reason, None))

    def why_retiring(self, run: SlotRun) -> str:
        if run.preempted:
            return machine_policy.PREEMPTED
        if run.claim.slot.preempting_claim is not None:
            return machine_policy.OUTRANKED
        is_welcome = self._node.draining.takes_backfill and run.claim.slot in self._node.draining.backfill
        return machine_policy.DRAINING if self._node.draining.request and not is_welcome else ""

    def _retire(self, run: SlotRun, reason: str) -> bool:
        """Evict the run if its retirement time, less its time to vacate, is up. Returns whether it did."""
        now = self._step.now.pool
        # HTCondor matches a rival only once retirement is over, so the vacate time comes on top of it.
        signals_early = reason != machine_policy.OUTRANKED and machine_policy.is_true(
            run, "WANT_VACATE", now, True
        )
        vacate_s = machine_policy.vacate_s(run, now) if signals_early else 0
        left_s = machine_policy.retirement_left_s(run, now) - vacate_s
        if left_s > 0.001 and (
            self._node.draining.takes_backfill or run.claim.slot not in self._node.draining.backfill
        ):
            if run.phase is not SlotRunPhase.SUSPENDED:
                self._step.after(left_s, ("retirement", run), partial(self.apply_policy, run))
            return False
        self.evict(run, reason, machine_policy.hold_by_policy(run, now) if run.preempted else None)
        return True

    def _check_lease(self, run: SlotRun) -> None:
        """Kill a run whose lease is over. Ask for heartbeats if the pool's pace is too slow for the lease."""
        step, schedd = self._step, run.claim.schedd
        if (ends_at := self.lease_ends_at(run)) <= step.now.steady:
            self.stop(run, machine_policy.LEASE_EXPIRED, None)
            return
        interval_s = machine_policy.lease_s(run.job, step.now.pool) / _LEASE_CHECKS
        if schedd.pace_s > interval_s / 2 and step.now.steady >= schedd.confirmed_at + interval_s / 2:
            step.actions.append(Dial(schedd.address))
        check_at = min(ends_at, max(step.now.steady, schedd.confirmed_at) + interval_s)
        step.at(check_at, ("lease", run), partial(self._check_lease, run))

    def _publish_activity(self, run: SlotRun) -> None:
        if run.is_stopping:
            state = "Preempting" if run.reason else "Claimed"
            activity = "Vacating" if run.phase is SlotRunPhase.VACATING else "Killing"
        elif run.phase is SlotRunPhase.SUSPENDED:
            state, activity = "Claimed", "Suspended"
        else:
            state, activity = "Claimed", "Retiring" if self.why_retiring(run) else "Busy"
        self._node.set_state(run.claim.slot, state, activity)
