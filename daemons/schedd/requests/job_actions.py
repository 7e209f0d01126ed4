"""What users do to queued jobs: remove, hold, release, suspend, continue, vacate and edit."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import attrgetter

from roost.base.errors import UserError
from roost.classads import ClassAd, spent, unparse
from roost.jobs import attributes as attr
from roost.jobs.events import build
from roost.jobs.status import ACTIVE, FINAL, HoldCode, Status
from roost.matching.queues import NamedQueue
from roost.protocol.messages.common import WHOLE_CLUSTER, Failure, JobId, WireAd
from roost.protocol.messages.requests import Act, Acted, Edit, JobAction, Obstacle, Selection

from ..eligibility.dependencies import Dependencies
from ..queue.job import Job
from ..queue.job_queue import JobQueue
from ..queue.late_materialization import JobFactory
from ..queue.lifecycle import Lifecycle
from ..queue.reconciler import Reconciler
from ..runs.runs import Runs
from ..settings import ScheddSettings
from ..step import ScheddStep
from ..storage.user_log import UserLogs
from .admission import NOT_EDITABLE, place_in_queue, refuse_too_large, size_of
from .selector import Selector

MAX_SELECTION_COST = 10_000_000
MAX_EDIT_BYTES = 512 << 20
"""The limit on the new values' size times the number of jobs, since each job stores a copy."""
SMALL_EDIT_BYTES = 1024
"""An edit up to this size is not checked against each job's size limit."""
MAX_PRIORITY = 2**31 - 1

_TOOLS: dict[JobAction, str] = {
    "remove": "condor_rm",
    "force_remove": "condor_rm",
    "hold": "condor_hold",
    "release": "condor_release",
}


@dataclass(eq=False, repr=False)
class JobActions:
    """Carries out condor_rm, condor_hold, condor_qedit and the like on the selected jobs."""

    _step: ScheddStep
    _settings: ScheddSettings
    _queue: JobQueue
    _user_logs: UserLogs
    _lifecycle: Lifecycle
    _runs: Runs
    _reconciler: Reconciler
    _factory: JobFactory
    _dependencies: Dependencies

    def may_change(self, user: str, owner: str) -> bool:
        return user == owner or self._settings.access.is_super(user)

    def act(self, user: str, request: Act) -> Acted:
        jobs, dormant, result = self._select(user, request.selection)
        tool = _TOOLS.get(request.action, "") + (" -transfer" if request.transfer else "")
        reason = f"{request.reason or 'via ' + tool} (by user {user})"
        if request.action == "remove":
            for cluster in dict.fromkeys(job.cluster for job in dormant):
                self._factory.discard(cluster, dormant.__contains__)
        allowed = []
        for job in jobs:
            if obstacle := _obstacle(request.action, job):
                result.unchanged.append((job.id, obstacle))
            elif request.action == "release" and not self._may_release(user, job):
                result.unchanged.append((job.id, "limit_exceeded"))
            else:
                allowed.append(job)
        self._carry_out(request, allowed, reason)
        result.changed = [job.id for job in allowed]
        return result

    def edit(self, user: str, host: str, request: Edit) -> Acted:
        values, now = ClassAd.from_wire(request.values), self._step.now
        self._check_editable(user, [*values, "JobPrio"] if request.add_priority else list(values))
        if refusal := self._settings.accounting.refusal(user, values):
            raise refusal
        jobs, dormant, result = self._select(user, request.selection)
        edited = [*jobs, *dormant]
        _check_size(request.values, edited)
        moves = []
        if "batchqueue" in values.attrs:
            moves = [(job, self._queue_after(job, values, user, host)) for job in edited]
        before = [job.ad.lookup("jobprio") for job in jobs]
        changes = dict(values.items())
        for job in edited:
            job.ad.update(changes)
            if request.add_priority:
                priority = job.ad.integer("JobPrio", now, 0) + request.add_priority
                job.ad["JobPrio"] = max(-MAX_PRIORITY, min(priority, MAX_PRIORITY))
            self._queue.changed(job)
        for job, queue in moves:
            if queue:
                place_in_queue(job.ad, queue)
        if "accountinggroup" in values.attrs:
            for job in jobs:
                self._queue.recount(job)
        if "dependson" in values.attrs:
            self._dependencies.track(edited, now)
        self._log_priorities(jobs, before)
        result.changed = [job.id for job in jobs]
        return result

    def on_spooled(self, job: Job, changes: WireAd) -> None:
        job.ad.update_wire(changes)
        self._queue.changed(job)
        if job.status is Status.HELD and job.ad.get(attr.HOLD_REASON_CODE) == HoldCode.SPOOLING_INPUT:
            self._lifecycle.release([job], "Data files spooled")

    def on_fetched(self, job: Job) -> None:
        job.ad["StageOutFinish"] = int(self._step.now)
        self._queue.changed(job)

    def _may_release(self, user: str, job: Job) -> bool:
        is_past_limit = 0 <= self._settings.max_releases < job.ad.integer("NumHolds", self._step.now, 0)
        return not is_past_limit or self._settings.access.is_super(user)

    def _check_editable(self, user: str, names: list[str]) -> None:
        settings = self._settings
        for name in names:
            if name.lower() in NOT_EDITABLE or name.lower() in settings.immutable_attributes:
                raise UserError(f'Attribute "{name}" may not be changed.')
            if name.lower() in settings.protected_attributes and not settings.access.is_super(user):
                raise UserError(f'Attribute "{name}" may be changed only by the queue\'s super users.')

    def _log_priorities(self, jobs: list[Job], before: Sequence[object]) -> None:
        changed = defaultdict[tuple[object, object], list[Job]](list)
        for job, earlier in zip(jobs, before, strict=True):
            if (present := job.ad.lookup("jobprio")) != earlier:
                changed[earlier, present].append(job)
        for (old, new), alike in changed.items():
            prior = None if old is None else unparse(old, old=True)
            self._user_logs.record_alike(
                alike, build.attribute_update, "JobPrio", prior, unparse(new, old=True)
            )

    def _queue_after(self, job: Job, values: ClassAd, user: str, host: str) -> NamedQueue | None:
        """The queue to which the edit moves the job, if any. Raises if that breaks a rule."""
        if job.run:
            raise UserError(f"Job {job.id} cannot change queue while it runs.", hint="Hold the job first.")
        edited, owner = job.ad.copy(), job.cluster.owner
        edited.update(values)
        origin = host if user == owner else job.cluster.host
        return self._settings.queues.admit(edited, owner, origin, self._step.now)

    def _select(self, user: str, selection: Selection) -> tuple[list[Job], dict[Job, None], Acted]:
        """The caller's queued and dormant jobs among the selected, and a result that lists the rest."""
        selector = Selector(selection, partial(self.may_change, user), [])
        now, budget = self._step.now, spent() + MAX_SELECTION_COST
        jobs, dormant, result = [], dict[Job, None](), Acted([], [])

        def admits(job: Job) -> bool:
            if spent() > budget:
                raise UserError(
                    "The constraint costs too much to evaluate on so many jobs.", hint="Simplify it."
                )
            return selector.admits(selector.view(job.ad, job.cluster.owner), now)

        named = self._queue.scan(selector)
        for job in filter(admits, named) if selector.constraint else named:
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

    def _carry_out(self, request: Act, jobs: list[Job], reason: str) -> None:
        runs = [job.run for job in jobs if job.run]
        match request.action:
            case "remove":
                for run in runs if request.transfer else ():
                    self._runs.stop(run, Status.REMOVED, send_outputs=True)
                self._lifecycle.remove(jobs, reason)
            case "force_remove":
                for job in jobs:
                    self._reconciler.force_remove(job)
            case "hold":
                for run in runs:
                    self._runs.note_interruption(run)
                    self._runs.stop(run, Status.HELD)
                self._lifecycle.hold(jobs, Failure(reason, HoldCode.USER_REQUEST, request.subcode))
            case "release":
                self._lifecycle.release(jobs, reason)
            case "suspend" | "continue":
                for run in runs:
                    self._runs.set_suspended(run, request.action == "suspend")
            case "vacate" | "vacate_fast":
                for run in runs:
                    self._runs.stop(run, Status.IDLE, fast=request.action == "vacate_fast")


def _check_size(values: WireAd, jobs: list[Job]) -> None:
    size = size_of(values)
    if size * len(jobs) > MAX_EDIT_BYTES:
        raise UserError(
            f"The edit would add over {MAX_EDIT_BYTES >> 20} MiB to the queue.",
            hint="Put a long value in a file that the jobs read.",
        )
    if size > SMALL_EDIT_BYTES:
        for cluster, members in groupby(jobs, attrgetter("cluster")):
            shared = cluster.ad.to_wire()
            job = max(members, key=lambda job: size_of(job.ad.to_wire() | values))
            refuse_too_large(job.id, shared, job.ad.to_wire() | values)


def _obstacle(action: JobAction, job: Job) -> Obstacle | None:
    status = job.status
    hold_code = job.ad.lookup("holdreasoncode") if status is Status.HELD else None
    is_suspended = job.run is not None and job.run.record.suspended_by_user
    match action:
        case "remove" if status is Status.REMOVED:
            return "already_done"
        case "hold" if hold_code == HoldCode.USER_REQUEST:
            return "already_done"
        case "remove":
            allowed = True
        case "force_remove":
            allowed = status is Status.REMOVED
        case "hold":
            allowed = status not in FINAL and hold_code != HoldCode.SPOOLING_INPUT
        case "release":
            allowed = status is Status.HELD and hold_code != HoldCode.SPOOLING_INPUT
        case "suspend":
            allowed = status is Status.RUNNING and not is_suspended
        case "continue":
            allowed = is_suspended
        case "vacate" | "vacate_fast":
            allowed = status in ACTIVE
    return None if allowed else "wrong_status"
