"""Startds' reports on their runs.

A startd is trusted only about its own runs, and only for numbers and what `chirp_requests` allows.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count

from roost.classads import parse
from roost.jobs import attributes as attr
from roost.jobs import chirp
from roost.jobs.clock_moves import set_date
from roost.jobs.events import build
from roost.jobs.status import ACTIVE, Status
from roost.protocol.addresses import Address, contact
from roost.protocol.messages import claims as claim_messages
from roost.protocol.messages.common import Refusal, WireAd
from roost.protocol.messages.requests import FilePart, Peek

from ..claims.claims import Claims, StartdPeer
from ..effects import SaveOutputs, SaveState, WriteStream
from ..phases import RunPhase
from ..queue.job import Job, Run
from ..queue.job_queue import JobQueue
from ..step import ScheddStep
from ..storage.user_log import UserLogs
from . import run_statistics
from .chirp_requests import MAX_LOG_CHARACTERS, ChirpRequests
from .outcomes import Outcomes
from .runs import Runs
from .url_statistics import add_statistics

RunReport = (
    claim_messages.RunStarted
    | claim_messages.RunUpdate
    | claim_messages.RunPaused
    | claim_messages.RunOutput
    | claim_messages.RunCheckpointed
    | claim_messages.RunEnded
    | claim_messages.RunNotice
    | claim_messages.ChirpRequest
)

_MEMORY_USAGE = "((ResidentSetSize + 1023) / 1024)"
_MAX_COUNTED = 2**31
_SIZES = frozenset({"ResidentSetSize", "ImageSize", "DiskUsage"})
_MEASURED = r"(?!Request)[A-Za-z]{1,40}Usage|Remote(User|Sys)Cpu|ResidentSetSize|ImageSize|Std(out|err)Mtime"


@dataclass(eq=False, repr=False)
class RunReports:
    """Applies the reports of startds and local jobs to the runs, and relays condor_tail's requests."""

    _step: ScheddStep
    _queue: JobQueue
    _user_logs: UserLogs
    _claims: Claims
    _runs: Runs
    _outcomes: Outcomes
    _chirp: ChirpRequests
    _peek_ids: Iterator[int] = field(default_factory=count)
    _peeks: dict[int, tuple[Address, Address]] = field(default_factory=dict)
    """By peek id, the tool that asked and the node that is to answer."""

    def on_session_start(self, address: Address) -> None:
        self._claims.end_session(self._claims.node(address), keep_unrequested=True)
        self._fail_peeks(address)

    def on_session_end(self, node: StartdPeer) -> None:
        heard_at = self._step.to_pool(min(node.heard_at, self._step.steady))
        for run in node.runs.values():
            self._runs.note_disconnect(run, heard_at, "The node is silent")
        self._fail_peeks(node.address)
        if node.runs:
            self._claims.end_session(node, keep_unrequested=False)
        else:
            self._claims.hang_up(node)

    def on_node_state(self, node: StartdPeer, state: claim_messages.NodeState) -> None:
        present = set(state.runs)
        for run_id in state.runs:
            if run_id not in node.runs:
                self._step.send(node.address, claim_messages.StopRun(run_id, None))
        for run in list(node.runs.values()):
            if run.id in present:
                self._runs.note_reconnect(run)
            else:
                self._outcomes.lose(run, "The node no longer has the job")
        self._claims.on_synced(node)

    def on_leases_expired(self, node: StartdPeer, lapsed: list[Run]) -> None:
        for run in lapsed:
            lease = f"JobLeaseDuration ({run.record.lease_s:g} seconds)"
            self._outcomes.lose(run, f"Job disconnected too long: {lease} expired")
        self._fail_peeks(node.address)
        self._claims.hang_up(node)

    def on_allocation_ended(self, node: StartdPeer) -> None:
        """Give up a borrowed node's runs at once: its engine has ended their processes."""
        for run in [run for run in node.runs.values() if run.phase is not RunPhase.SAVING]:
            self._outcomes.lose(run, "The node's allocation has ended")
        self._fail_peeks(node.address)
        self._claims.hang_up(node)

    def on_report(self, sender: Address, report: RunReport) -> None:
        run = self._runs.by_id.get(report.run)
        if run is None or run.node != sender or run.phase is RunPhase.PREPARING:
            if isinstance(report, claim_messages.RunEnded) and sender:
                self._step.send(sender, claim_messages.ReleaseRun(report.run))
            elif isinstance(report, claim_messages.ChirpRequest):
                self._step.send(sender, claim_messages.ChirpAnswer(report.number, chirp.Code.OFFLINE))
            return
        if run.phase is RunPhase.SAVING:
            return
        match report:
            case claim_messages.RunStarted():
                self._on_started(run, report)
            case claim_messages.RunEnded():
                self._on_ended(run, report)
            case claim_messages.RunUpdate():
                self._on_update(run, report.usage)
                self._chirp.take_delayed(run, report.attributes)
            case claim_messages.ChirpRequest():
                self._chirp.serve(run, report)
            case claim_messages.RunNotice() if run.decides_outcome:
                self._on_notice(run.job, report)
            case claim_messages.RunPaused():
                self._on_paused(run, report)
            case claim_messages.RunOutput(stream="Out" | "Err"):
                owner, now = run.job.cluster.owner, self._step.now
                self._step.do(
                    WriteStream(run.id, owner, run.ad(), now, report.stream, report.offset, report.data)
                )
            case claim_messages.RunCheckpointed():
                self._on_checkpointed(run, report)

    def peek(self, caller: Address, job: Job, request: Peek) -> None:
        run = job.run
        if not (run and run.claim and run.claim.node.is_synced and job.status in ACTIVE):
            self._step.send(caller, Refusal(f"Job {job.id} is not running on a machine."))
            return
        peek_id = next(self._peek_ids)
        self._peeks[peek_id] = (caller, run.node)
        message = claim_messages.PeekRun(
            peek_id, run.id, request.file, request.stream, request.offset, request.max_bytes
        )
        self._step.send(run.node, message)

    def on_peeked(self, sender: Address, part: claim_messages.RunPeeked) -> None:
        caller, node = self._peeks.get(part.peek_id, ("", ""))
        if node == sender:
            del self._peeks[part.peek_id]
            self._step.send(
                caller, Refusal(part.problem) if part.problem else FilePart(part.offset, part.data)
            )

    def _fail_peeks(self, address: Address) -> None:
        for peek_id in [peek_id for peek_id, (_, node) in self._peeks.items() if node == address]:
            self.on_peeked(
                address, claim_messages.RunPeeked(peek_id, 0, b"", "The job's node does not answer.")
            )

    def _on_started(self, run: Run, report: claim_messages.RunStarted) -> None:
        if run.phase is not RunPhase.SENT:
            return
        self._runs.enter(run, RunPhase.EXECUTING)
        job, now = run.job, self._step.now
        host = contact(run.machine or job.cluster.host)
        started = _plausible(report.at, now)
        moment = min(max(started, run.record.dispatched_at), now) if run.was_disconnected else now
        run.record.started = started
        set_date(job.ad, "JobCurrentStartExecutingDate", moment)
        job.add(attr.NUM_JOB_STARTS, 1)
        run_statistics.note_start(job, moment)
        if run.record.transfers:
            job.note_transfer("In", job.ad.integer(attr.JOB_CURRENT_START_DATE, now, int(moment)), moment)
        self._queue.changed(job)
        if job.status in ACTIVE or job.status is Status.REMOVED:  # A hold has been logged already.
            if run.record.transfers:
                self._user_logs.record(job, build.file_transfer, build.INPUT_STARTED, host)
                self._user_logs.record(job, build.file_transfer, build.INPUT_FINISHED)
            self._user_logs.record(job, build.executing, host, report.scratch_dir)

    def _on_update(self, run: Run, usage: WireAd) -> None:
        job = run.job
        memory_before = job.ad.lookup("residentsetsize")
        _take_usage(job, usage)
        self._queue.reconcile([job])  # Not worth a commit: the startd reports it again.
        if job.ad.lookup("residentsetsize") != memory_before and job.status in ACTIVE and run.claim:
            self._user_logs.record(job, build.image_size)

    def _on_notice(self, job: Job, notice: claim_messages.RunNotice) -> None:
        text = notice.text[:MAX_LOG_CHARACTERS]
        if notice.is_error:
            self._user_logs.record(job, build.remote_error, text, 0, 0)
        else:
            self._user_logs.record(job, build.generic, text)

    def _on_checkpointed(self, run: Run, report: claim_messages.RunCheckpointed) -> None:
        job, number = run.job, min(report.number, _MAX_COUNTED)
        if (fresh := number - run.record.checkpoints_reported) > 0:
            moment = int(run.schedd_time_of(report.at, self._step.now))
            run_statistics.note_execution(run, moment)
            run.record.checkpoints_reported = number
            job.add("CheckpointNumber", fresh - ("CheckpointNumber" not in job.ad))  # The first is 0.
            set_date(job.ad, "TransferOutFinished", moment)
            job.ad["LastCheckpointTime"] = moment
            self._queue.changed(job)
        if run.saves.add_checkpoint(number):
            self._step.do(SaveState(run.id, run.node, report.files))

    def _on_paused(self, run: Run, report: claim_messages.RunPaused) -> None:
        if 0 < report.number <= run.record.pauses_reported:
            return
        run.record.pauses_reported = report.number
        job, now = run.job, run.schedd_time_of(report.at, self._step.now)
        if report.paused and job.status is Status.RUNNING:
            job.add("TotalSuspensions", 1)
            set_date(job.ad, "LastSuspensionTime", now)
            self._queue.set_status(job, Status.SUSPENDED, now)
            self._user_logs.record(job, build.suspended, report.processes)
        elif not report.paused and job.status is Status.SUSPENDED:
            job.end_suspension(now)
            self._queue.set_status(job, Status.RUNNING, now)
            self._user_logs.record(job, build.unsuspended)

    def _on_ended(self, run: Run, report: claim_messages.RunEnded) -> None:
        if report.started_at is not None:
            self._on_started(run, claim_messages.RunStarted(run.id, report.started_at))
        for earlier in report.earlier:
            if earlier.run == run.id:
                self.on_report(run.node, earlier)
        report.at = _plausible(report.at, self._step.now)
        for urls in report.urls:
            add_statistics(run.job.ad, urls, self._step.now)
        self._chirp.take_delayed(run, report.attributes)
        self._runs.note_end(run, report)
        self._on_update(run, report.usage)
        if report.outputs and run.claim:
            run.job.add("NumOutputTransferStarts", 1)
            run.saves.add()
            owner = run.job.cluster.owner
            self._step.do(SaveOutputs(run.id, owner, run.node, run.ad(), self._step.now, report.outputs))
        if report.state and run.claim and run.job.status is not Status.REMOVED:
            run.saves.add()
            self._step.do(SaveState(run.id, run.node, report.state))
        if not run.saves:
            self._outcomes.conclude(run, report)


def _plausible(moment: float, now: float) -> float:
    return moment if 0 <= moment < 2**40 else now


@lru_cache(maxsize=256)
def _is_measured(name: str) -> bool:
    return re.fullmatch(_MEASURED, name) is not None


def _take_usage(job: Job, usage: WireAd) -> None:
    for name, value in usage.items():
        if type(value) in (int, float) and 0 <= value < 2**62 and _is_measured(name):
            job.ad[name] = value
            if name in _SIZES:
                job.ad[f"{name}_RAW"] = value  # HTCondor rounds the other one up, so scripts read this.
    if "ResidentSetSize" in usage:
        job.ad["MemoryUsage"] = parse(_MEMORY_USAGE)
