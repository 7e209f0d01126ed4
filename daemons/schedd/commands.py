"""What users do to queued jobs: remove, hold, release, suspend, continue, vacate and edit."""

from dataclasses import dataclass

from msgspec import msgpack

from ...classads import ClassAd, spent, unparse
from ...config.errors import UserError
from ...jobs.events import build
from ...jobs.status import ACTIVE, FINAL, HoldCode, Status
from ...matching.queues import Queue
from ...protocol.message import WHOLE_CLUSTER, Failure, JobId, WireAd
from ...protocol.requests import Act, Acted, Edit, JobAction, Obstacle, Selection
from .admission import NOT_EDITABLE, place_in_queue
from .factory import Factory
from .job import Job
from .journal import Journal
from .lifecycle import Lifecycle
from .queue import JobQueue
from .review import Review
from .runs import Runs
from .selector import Selector
from .settings import Settings
from .turn import Turn

MAX_SELECTION_COST = 10_000_000
MAX_EDIT_BYTES = 512 << 20
"""The new values' size times the number of jobs, each of which is stored with its own copy."""
MAX_PRIORITY = 2**31 - 1

_TOOLS: dict[JobAction, str] = {
    "remove": "condor_rm",
    "force_remove": "condor_rm",
    "hold": "condor_hold",
    "release": "condor_release",
}


@dataclass(eq=False, repr=False)
class Commands:
    _turn: Turn
    _settings: Settings
    _queue: JobQueue
    _journal: Journal
    _lifecycle: Lifecycle
    _runs: Runs
    _review: Review
    _factory: Factory

    def may_change(self, user: str, owner: str) -> bool:
        return user == owner or self._settings.access.is_super(user)

    def act(self, user: str, request: Act) -> Acted:
        jobs, dormant, result = self._select(user, request.selection)
        reason = f"{request.reason or 'via ' + _TOOLS.get(request.action, '')} (by user {user})"
        if request.action == "remove":
            for cluster in dict.fromkeys(job.cluster for job in dormant):
                self._factory.discard(cluster, dormant.__contains__)
        for job in jobs:
            if obstacle := _obstacle(request.action, job):
                result.unchanged.append((job.id, obstacle))
            else:
                self._carry_out(request, job, reason)
                result.changed.append(job.id)
        return result

    def edit(self, user: str, host: str, request: Edit) -> Acted:
        values, now = ClassAd.from_wire(request.values), self._turn.now
        if protected := NOT_EDITABLE & values.attrs.keys():
            raise UserError(f'Attribute "{values.spelling(min(protected))}" may not be changed.')
        jobs, dormant, result = self._select(user, request.selection)
        if len(msgpack.encode(request.values)) * (len(jobs) + len(dormant)) > MAX_EDIT_BYTES:
            raise UserError(
                f"The edit would add over {MAX_EDIT_BYTES >> 20} MiB to the queue.",
                hint="Put a long value in a file that the jobs read.",
            )
        moves = [(job, self._queue_after(job, values, user, host)) for job in (*jobs, *dormant)]
        for job, queue in moves:
            before = job.ad.get("JobPrio")
            job.ad.update(values)
            if job.is_queued:
                self._queue.recount(job)
            if queue:
                place_in_queue(job.ad, queue)
            if request.add_priority:
                priority = job.ad.integer("JobPrio", now, 0) + request.add_priority
                job.ad["JobPrio"] = max(-MAX_PRIORITY, min(priority, MAX_PRIORITY))
            if job.is_queued and (after := job.ad.get("JobPrio")) != before:
                prior = None if before is None else unparse(before, old=True)
                self._journal.record(job, build.attribute_update, "JobPrio", prior, unparse(after, old=True))
            self._queue.changed(job)
        result.changed = [job.id for job in jobs]
        return result

    def on_spooled(self, job: Job, changes: WireAd) -> None:
        job.ad.update_wire(changes)
        self._queue.changed(job)
        if job.status is Status.HELD and job.ad.get("HoldReasonCode") == HoldCode.SPOOLING_INPUT:
            self._lifecycle.release(job, "Data files spooled")

    def on_fetched(self, job: Job) -> None:
        job.ad["StageOutFinish"] = int(self._turn.now)
        self._queue.changed(job)

    def _queue_after(self, job: Job, values: ClassAd, user: str, host: str) -> Queue | None:
        """The queue to which the edit moves the job, if any. Raises if that breaks a rule."""
        if "batchqueue" not in values.attrs:
            return None
        if job.run:
            raise UserError(f"Job {job.id} cannot change queue while it runs.", hint="Hold the job first.")
        edited, owner = job.ad.copy(), job.cluster.owner
        edited.update(values)
        origin = host if user == owner else job.cluster.host
        return self._settings.queues.admit(edited, owner, origin, self._turn.now)

    def _select(self, user: str, selection: Selection) -> tuple[list[Job], dict[Job, None], Acted]:
        """The caller's queued and dormant jobs among the selected, and a result that lists the rest."""
        selector, now, budget = Selector(selection), self._turn.now, spent() + MAX_SELECTION_COST
        jobs, dormant, result = [], dict[Job, None](), Acted([], [])

        def admits(job: Job) -> bool:
            if spent() > budget:
                raise UserError(
                    "The constraint costs too much to evaluate on so many jobs.", hint="Simplify it."
                )
            return selector.admits(job.ad, now)

        for job in filter(admits, self._queue.scan(selector)):
            if self.may_change(user, job.cluster.owner):
                jobs.append(job)
            else:
                result.unchanged.append((job.id, "denied"))
        for cluster, procs in self._queue.named_clusters(selector):
            if cluster.dormant and procs is None and self.may_change(user, cluster.owner):
                dormant.update(dict.fromkeys(filter(admits, cluster.dormant)))
        result.unchanged += [(job_id, "not_found") for job_id in selection.ids if not self._exists(job_id)]
        return jobs, dormant, result

    def _exists(self, job: JobId) -> bool:
        return (
            job.cluster in self._queue.clusters if job.proc == WHOLE_CLUSTER else bool(self._queue.get(job))
        )

    def _carry_out(self, request: Act, job: Job, reason: str) -> None:
        match request.action:
            case "remove":
                self._lifecycle.remove(job, reason)
            case "force_remove":
                self._review.force_out(job)
            case "hold":
                self._runs.note_interruption(job)
                self._lifecycle.hold(job, Failure(reason, HoldCode.USER_REQUEST, request.subcode))
                if job.run:
                    self._runs.stop(job.run, Status.HELD)
            case "release":
                self._lifecycle.release(job, reason)
            case "suspend" | "continue" if job.run:
                job.run.record.suspended_by_user = request.action == "suspend"
                self._queue.changed(job)
            case "vacate" | "vacate_fast" if job.run:
                self._runs.stop(job.run, Status.IDLE, fast=request.action == "vacate_fast")


def _obstacle(action: JobAction, job: Job) -> Obstacle | None:
    status = job.status
    hold_code = job.ad.get("HoldReasonCode") if status is Status.HELD else None
    is_spooling = hold_code == HoldCode.SPOOLING_INPUT
    is_suspended = bool(job.run and job.run.record.suspended_by_user)
    done, allowed = {
        "remove": (status is Status.REMOVED, True),
        "force_remove": (False, status is Status.REMOVED),
        "hold": (hold_code == HoldCode.USER_REQUEST, status not in FINAL and not is_spooling),
        "release": (False, status is Status.HELD and not is_spooling),
        "suspend": (False, status is Status.RUNNING and not is_suspended),
        "continue": (False, is_suspended),
        "vacate": (False, status in ACTIVE),
        "vacate_fast": (False, status in ACTIVE),
    }[action]
    return "already_done" if done else None if allowed else "wrong_status"
