"""Active runs: from `Execute` until they end, under their lease and the machine's policy.

The first reason to stop a run is the one reported, and a stop only ever gets harder.
"""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from roost.jobs.signals import kill_signal
from roost.jobs.status import HoldCode
from roost.protocol.core import Log
from roost.protocol.messages.claims import Ending, RunEnded, RunStarted, RunUpdate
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
"""Their reasons already say where they arose."""
_SHOWN_USAGE = ("ImageSize", "ResidentSetSize", "MemoryUsage", "DiskUsage", "CpusUsage")
_TIMERS = ("lease", "retirement", "vacate")


class ActiveRuns:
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
        if claim.snapshot is None or claim.snapshot.parent is not node.edition:
            claim.snapshot = claim.slot.ad.copy()
            claim.snapshot.parent = node.edition
        self._step.actions.append(Execute(run.key, run.job, claim.snapshot, inputs))
        job = run.job
        shown = {name: job.evaluate(name, now) for name in node.description.job_attributes if name in job}
        job_id = f"{run.key.run.cluster}.{run.key.run.proc}"
        claim.slot.show("job", {**shown, "JobId": job_id, "JobStart": int(now), "PastJobSuspendTime": 0})
        self._show_activity(run)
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
        self.review(run)

    def on_usage(self, run: SlotRun, report: RunUpdate) -> None:
        now, slot = self._step.now.pool, run.claim.slot
        run.job.update_wire(report.usage)
        shown = {name: run.job.evaluate(name, now) for name in _SHOWN_USAGE if name in report.usage}
        slot.show("usage", {**shown, "CondorLoadAvg": run.job.real("CpusUsage", now, 0.0)})
        self._node.touch(slot)
        if failure := machine_policy.outgrown(run, self._node.description.disk_overrun_mib, now):
            self.stop(run, failure.reason, None, failure=failure)
        self.review(run)

    def on_ended(self, run: SlotRun, report: RunEnded) -> RunEnded:
        """Free the claim, and complete the report with why the run was stopped."""
        slot = run.claim.slot
        self._enter(run, SlotRunPhase.ENDED)
        run.claim.active = None
        del self._active[run], run.claim.schedd.runs[run.key.run]
        for timer in _TIMERS:
            self._step.cancel((timer, run))
        slot.show("usage", {})
        slot.show("job", {})
        self._node.enter(slot, "Claimed", "Idle")
        if run.started:
            report = replace(report, started_at=run.started.at, earlier=run.history)
        if report.ending is Ending.EVICTED:
            report = replace(
                report, reason=run.reason or report.reason, failure=run.failure or report.failure
            )
        if (failure := report.failure) and failure.code not in _TRANSFER_CODES:
            report = replace(
                report, failure=replace(failure, reason=f"Error from {slot.name}: {failure.reason}")
            )
        return report

    def relieve_disk(self) -> None:
        """Hold the job that is furthest beyond its slot's disk. While that one is ending, no other is."""
        now = self._step.now.pool
        run = max(self._active, key=lambda run: machine_policy.disk_overrun_kib(run, now), default=None)
        if run and machine_policy.disk_overrun_kib(run, now) > 0:
            used_kib, slot_kib = run.job.integer("DiskUsage", now, 0), run.claim.slot.amounts["Disk"]
            failure = machine_policy.disk_failure(used_kib, slot_kib, disk_is_short=True)
            self.stop(run, failure.reason, None, failure=failure)

    def review(self, run: SlotRun) -> None:
        """Do what policy now says of a run."""
        now = self._step.now.pool
        if run.is_stopping:
            if run.phase is SlotRunPhase.VACATING and machine_policy.says(run, "KILL", now):
                self.stop(run, run.reason, None)
            return
        policed = run.started is not None and (self._node.polices_jobs or run.paused_by_policy)
        suspends = policed and machine_policy.says(run, "WANT_SUSPEND", now)
        if policed and (run.phase is SlotRunPhase.SUSPENDED or not suspends):
            run.preempted = run.preempted or machine_policy.says(run, "PREEMPT", now)
        if (reason := self._why_retiring(run)) and self._retire(run, reason):
            return
        if run.paused_by_policy:
            run.paused_by_policy = not machine_policy.says(run, "CONTINUE", now)
        elif suspends:
            run.paused_by_policy = machine_policy.says(run, "SUSPEND", now)
        self.apply_pause(run)

    def apply_pause(self, run: SlotRun) -> None:
        """A run is paused for as long as either its schedd or the machine wants that."""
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
            if not paused and self._why_retiring(run):
                self._step.after(
                    self._node.description.tick_s, ("retirement", run), partial(self.review, run)
                )
        self._show_activity(run)

    def evict(
        self, run: SlotRun, reason: str, failure: Failure | None = None, within_s: float | None = None
    ) -> None:
        """Send a run away for the machine's sake, with a warning if policy grants one."""
        now = self._step.now.pool
        warning = kill_signal(run.job, now) if machine_policy.says(run, "WANT_VACATE", now, True) else None
        self.stop(run, reason, warning, keep_state=warning is not None, failure=failure)
        if within_s is not None and run.phase is SlotRunPhase.VACATING:
            self._kill_after(run, min(within_s, machine_policy.vacate_s(run, now)))

    def stop(
        self,
        run: SlotRun,
        reason: str,
        signal: int | None,
        keep_state: bool = False,
        failure: Failure | None = None,
    ) -> None:
        if run.phase is SlotRunPhase.KILLING or (run.phase is SlotRunPhase.VACATING and signal is not None):
            return
        if not run.is_stopping:
            run.reason, run.failure = reason, failure
            if reason:
                self._step.actions.append(Log("stopping a job", {"run": str(run.key.run), "reason": reason}))
        self._enter(run, SlotRunPhase.KILLING if signal is None else SlotRunPhase.VACATING)
        self._step.actions.append(Stop(run.key, signal, keep_state, machine_policy.is_for_disk(run.failure)))
        if signal is not None:
            self._kill_after(run, machine_policy.vacate_s(run, self._step.now.pool))
        self._show_activity(run)

    def _enter(self, run: SlotRun, phase: SlotRunPhase) -> None:
        """A run's story is told with its claim's."""
        step = self._step
        step.transitions.record(
            RUN_TRANSITIONS, run.phase, phase, step.now.pool, run.claim.id, "run", run.key.run
        )
        run.phase = phase

    def _kill_after(self, run: SlotRun, wait_s: float) -> None:
        # What a job that ignored its warning leaves may be half written, so it is not kept.
        self._step.after(wait_s, ("vacate", run), partial(self.stop, run, run.reason, None))

    def _why_retiring(self, run: SlotRun) -> str:
        if run.preempted:
            return machine_policy.PREEMPTED
        if run.claim.slot.successor is not None:
            return machine_policy.OUTRANKED
        return machine_policy.DRAINING if self._node.drain else ""

    def _retire(self, run: SlotRun, reason: str) -> bool:
        """Evict the run if its retirement time, less its time to vacate, is up. Says whether it did."""
        now = self._step.now.pool
        # HTCondor matches a rival only once retirement is over, so the warning does not come out of it.
        warns_early = reason != machine_policy.OUTRANKED and machine_policy.says(
            run, "WANT_VACATE", now, True
        )
        warning_s = machine_policy.vacate_s(run, now) if warns_early else 0
        if (left_s := machine_policy.retirement_left_s(run, now) - warning_s) > 0.001:
            if run.phase is not SlotRunPhase.SUSPENDED:
                self._step.after(left_s, ("retirement", run), partial(self.review, run))
            return False
        self.evict(run, reason, machine_policy.hold_by_policy(run, now) if run.preempted else None)
        return True

    def _check_lease(self, run: SlotRun) -> None:
        if (ends_at := self.lease_ends_at(run)) > self._step.now.steady:
            self._step.at(ends_at, ("lease", run), partial(self._check_lease, run))
        else:
            self.stop(run, "The job's lease ran out while its schedd was out of reach", None)

    def _show_activity(self, run: SlotRun) -> None:
        if run.is_stopping:
            state = "Preempting" if run.reason else "Claimed"
            activity = "Vacating" if run.phase is SlotRunPhase.VACATING else "Killing"
        elif run.phase is SlotRunPhase.SUSPENDED:
            state, activity = "Claimed", "Suspended"
        else:
            state, activity = "Claimed", "Retiring" if self._why_retiring(run) else "Busy"
        self._node.enter(run.claim.slot, state, activity)
