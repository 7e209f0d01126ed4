"""What users do to queued jobs: remove, hold, release, suspend, continue, vacate and edit.

A request first selects and checks its jobs, which changes nothing. If they fit in a slice, the same step
changes them. Otherwise one commit stores the request as a change for each slice, and each later commit
carries one out and deletes it. A restarted schedd carries out the rest before it serves anyone.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, groupby
from operator import attrgetter

from msgspec import structs

from roost.base.errors import UserError
from roost.classads import ClassAd, spent, unparse
from roost.jobs import attributes as attr
from roost.jobs.events import build
from roost.jobs.hold_codes import HoldCode
from roost.jobs.status import ACTIVE, FINAL, Status
from roost.protocol.messages.common import WHOLE_CLUSTER, Failure, JobId, WireAd
from roost.protocol.messages.requests import Act, Acted, Edit, JobAction, Obstacle, Selection

from ..eligibility.dependencies import Dependencies
from ..queue.job import Cluster, Job
from ..queue.job_queue import JobQueue
from ..queue.late_materialization import Materializer
from ..queue.lifecycle import Lifecycle
from ..queue.reconciler import Reconciler
from ..runs.runs import Runs
from ..settings import ScheddSettings
from ..step import ScheddStep
from ..storage.records import ChangeRecord
from ..storage.user_log import UserLogs
from .admission import NOT_EDITABLE, place_in_queue, refuse_too_large, size_of
from .selector import MaySee, Selector
from .slices import Slicer, Work

MAX_SELECTION_COST = 10_000_000
MAX_EDIT_BYTES = 512 << 20
"""The limit on the new values' size times the number of jobs, since each job stores a copy."""
MAX_COUNTED_JOBS_TO_COME = 10_000
"""Toward that limit. A factory's later jobs enter as others leave."""
SMALL_EDIT_BYTES = 1024
"""An edit up to this size is not checked against each job's size limit."""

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
    _materializer: Materializer
    _dependencies: Dependencies
    _last_change: int = 0

    def may_change(self, user: str, owner: str) -> bool:
        return user == owner or self._settings.access.is_super(user)

    def change(self, user: str, host: str, request: Act | Edit) -> Work[Acted]:
        """Carry out a request on all of the caller's selected jobs, or refuse it for all."""
        if isinstance(request, Edit):
            self._check_edit(user, request)
        may_change = cache(partial(self.may_change, user))
        selector, result = Selector(request.selection, may_change, []), Acted([], [])
        while self._is_being_changed(selector, may_change):
            yield
        result.unchanged += [(job, "not_found") for job in request.selection.ids if not self._exists(job)]
        named = list(self._queue.scan(selector))
        clusters = [each for each in self._queue.named_clusters(selector) if may_change(each[0].owner)]
        is_large = len(named) > self._settings.jobs_per_slice
        locked = [cluster for cluster, _ in clusters] if is_large else []
        self._queue.locked.update(locked)
        try:
            changes = yield from self._plan(user, host, request, selector, named, result)
            whole = (cluster for cluster, procs in clusters if procs is None)
            factories = [each for each in whole if self._materializer.is_selected(each, selector.constraint)]
            result.changed += [JobId(cluster.id, WHOLE_CLUSTER) for cluster in factories if not cluster.jobs]
            self._change_factories(user, host, request, factories)
            if is_large:
                yield from self._apply_in_turn(changes, result)
            elif changes:
                self._apply(changes[0], result)
        finally:
            self._queue.locked.difference_update(locked)
            for cluster in locked:
                self._materializer.materialize(cluster)
        return result

    def edit_own(self, job: Job, values: WireAd) -> None:
        """Make an edit that a running job asks for itself. Raises UserError."""
        request, owner = Edit(Selection(), values), job.cluster.owner
        self._check_edit(owner, request)
        queues = self._check_jobs(owner, job.cluster.host, request, [job], 1)
        self._apply(ChangeRecord(owner, request, [job.id], queues), Acted([], []))

    def restore(self, changes: list[tuple[int, ChangeRecord]]) -> None:
        """Finish the requests that a crash interrupted."""
        for number, change in changes:
            self._apply(change, Acted([], []))
            self._queue.pending.finished_changes.append(number)
            self._last_change = number

    def on_spooled(self, job: Job, changes: WireAd) -> None:
        job.ad.update_wire(changes)
        self._queue.changed(job)
        if job.is_queued:
            if attr.USER_LOG in ClassAd.from_wire(changes):
                self._user_logs.begin_spooled_log(job)
            self._lifecycle.release_spooled([job])
        else:
            self._materializer.materialize(job.cluster)

    def on_fetched(self, job: Job) -> None:
        job.ad["StageOutFinish"] = int(self._step.now)
        self._queue.changed(job)

    def _may_release(self, user: str, job: Job) -> bool:
        is_past_limit = 0 <= self._settings.max_releases < job.ad.integer("NumHolds", self._step.now, 0)
        return not is_past_limit or self._settings.access.is_super(user)

    def _check_edit(self, user: str, request: Edit) -> None:
        settings, values = self._settings, ClassAd.from_wire(request.values)
        for name in [*values, "JobPrio"] if request.add_priority else values:
            if name.lower() in NOT_EDITABLE or name.lower() in settings.immutable_attributes:
                raise UserError(f'Attribute "{name}" may not be changed.')
            if name.lower() in settings.protected_attributes and not settings.access.is_super(user):
                raise UserError(f'Attribute "{name}" may be changed only by the queue\'s super users.')
        if refusal := settings.accounting.refusal(user, values):
            raise refusal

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

    def _queue_after(self, job: Job, values: ClassAd, user: str, host: str) -> str:
        """The name of the queue to which the edit moves the job, if any. Raises if that breaks a rule."""
        if job.run:
            raise UserError(f"Job {job.id} cannot change queue while it runs.", hint="Hold the job first.")
        edited, owner = job.ad.copy(), job.cluster.owner
        edited.update(values)
        origin = host if user == owner else job.cluster.host
        queue = self._settings.queues.admit(edited, owner, origin, self._step.now)
        return queue.name if queue else ""

    def _is_being_changed(self, selector: Selector, may_change: MaySee) -> bool:
        """Whether an earlier request is still at work on a cluster that this one may change."""
        return any(
            may_change(cluster.owner) and selector.named_procs(cluster.id, cluster.owner) != set()
            for cluster in chain(self._queue.locked, self._materializer.backlog)
        )

    def _plan(
        self, user: str, host: str, request: Act | Edit, selector: Selector, named: list[Job], result: Acted
    ) -> Work[list[ChangeRecord]]:
        """Return a change for each slice of the caller's selected jobs. Raises UserError."""
        changes, count, cost = list[ChangeRecord](), 0, 0
        bare, may_change = (
            structs.replace(request, selection=Selection()),
            cache(partial(self.may_change, user)),
        )

        def plan_slice(part: Sequence[Job]) -> None:
            nonlocal count, cost
            before, jobs = spent(), []
            for job in self._matching(part, selector, before + MAX_SELECTION_COST - cost):
                if may_change(job.cluster.owner):
                    jobs.append(job)
                else:
                    result.unchanged.append((job.id, "denied"))
            count, cost = count + len(jobs), cost + spent() - before
            if jobs:
                changes.append(change := ChangeRecord(user, bare, [job.id for job in jobs]))
                if isinstance(request, Edit):
                    change.queues = self._check_jobs(user, host, request, jobs, count)

        yield from Slicer(self._settings.jobs_per_slice).each(named, plan_slice)
        return changes

    def _check_jobs(self, user: str, host: str, request: Edit, jobs: list[Job], total: int) -> list[str]:
        """Check an edit of `jobs`, the latest of `total`. Return their new queues, if it moves them."""
        _check_size(request.values, jobs, total)
        values = ClassAd.from_wire(request.values)
        return [self._queue_after(job, values, user, host) for job in jobs] if "BatchQueue" in values else []

    def _matching(self, jobs: Sequence[Job], selector: Selector, budget: int) -> Iterator[Job]:
        for job in jobs:
            if selector.constraint is None:
                yield job
            elif spent() > budget:
                raise UserError(
                    "The constraint costs too much to evaluate on so many jobs.", hint="Simplify it."
                )
            elif selector.admits(selector.view(job.ad, job.cluster.owner), self._step.now):
                yield job

    def _change_factories(self, user: str, host: str, request: Act | Edit, clusters: list[Cluster]) -> None:
        """Apply a request to the jobs that are still to enter the queue."""
        if isinstance(request, Edit):
            edits = [self._edit_for(cluster, user, host, request) for cluster in clusters]
            for cluster, values in zip(clusters, edits, strict=True):
                self._materializer.edit(cluster, values, request.add_priority)
                self._dependencies.track([cluster.stand_in()], self._step.now)
            return
        for cluster in clusters:
            match request.action:
                case "remove":
                    self._reconciler.discard_rest(cluster)
                case "hold":
                    self._materializer.hold(cluster, _reason(user, request))
                case "release":
                    self._materializer.release(cluster, _reason(user, request))

    def _edit_for(self, cluster: Cluster, user: str, host: str, request: Edit) -> WireAd:
        """The values for the jobs that are still to enter. Raises UserError if they are refused."""
        values = ClassAd.from_wire(request.values)
        to_come = cluster.size - cluster.factory.record.next_proc if cluster.factory else 1
        total = min(to_come, MAX_COUNTED_JOBS_TO_COME)
        for name in self._check_jobs(user, host, request, [cluster.stand_in()], total):
            values["BatchQueue"] = name or values["BatchQueue"]
        return values.to_wire()

    def _apply_in_turn(self, changes: list[ChangeRecord], result: Acted) -> Work[None]:
        numbered = list(enumerate(changes, self._last_change + 1))
        self._last_change += len(changes)
        self._queue.pending.changes += numbered
        for number, change in numbered:
            yield
            self._apply(change, result)
            self._queue.pending.finished_changes.append(number)

    def _apply(self, change: ChangeRecord, result: Acted) -> None:
        """Carry out a change on those of its jobs that have not left the queue meanwhile."""
        jobs = list(filter(None, map(self._queue.get, change.jobs)))
        if isinstance(change.request, Edit):
            self._edit(change.request, jobs, dict(zip(change.jobs, change.queues, strict=False)))
            result.changed += [job.id for job in jobs]
            return
        allowed, action = [], change.request.action
        for job in jobs:
            if obstacle := _obstacle(action, job):
                result.unchanged.append((job.id, obstacle))
            elif action == "release" and not self._may_release(change.user, job):
                result.unchanged.append((job.id, "limit_exceeded"))
            else:
                allowed.append(job)
        self._carry_out(change.request, allowed, _reason(change.user, change.request))
        result.changed += [job.id for job in allowed]

    def _edit(self, request: Edit, jobs: list[Job], queues: dict[JobId, str]) -> None:
        values, now = ClassAd.from_wire(request.values), self._step.now
        before = [job.ad.lookup("jobprio") for job in jobs]
        changes = dict(values.items())
        for job in jobs:
            job.edit(changes, request.add_priority, now)
            if queues and (queue := self._settings.queues.get(queues[job.id])):
                place_in_queue(job.ad, queue)
            if "accountinggroup" in values.attrs:
                self._queue.recount(job)
            self._queue.changed(job)
        if "dependson" in values.attrs:
            self._dependencies.track(jobs, now)
        self._log_priorities(jobs, before)

    def _resume_factories(self, jobs: list[Job], reason: str) -> None:
        """A hold on a cluster ends with the release of its last held job, however that job was named."""
        for cluster in dict.fromkeys(job.cluster for job in jobs):
            if (factory := cluster.factory) and factory.record.hold_code and not factory.counts[Status.HELD]:
                self._materializer.release(cluster, reason)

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
                self._resume_factories(jobs, reason)
            case "suspend" | "continue":
                for run in runs:
                    self._runs.set_suspended(run, request.action == "suspend")
            case "vacate" | "vacate_fast":
                for run in runs:
                    self._runs.stop(run, Status.IDLE, fast=request.action == "vacate_fast")


def _reason(user: str, request: Act) -> str:
    return f"{request.reason or 'via ' + _TOOLS.get(request.action, '')} (by user {user})"


def _check_size(values: WireAd, jobs: list[Job], total: int) -> None:
    size = size_of(values)
    if size * total > MAX_EDIT_BYTES:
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
