"""Putting new jobs in the queue: at once, a slice in each step, or as max_materialize and max_idle allow."""

from collections import deque

from roost.classads import ClassAd, Expr, is_true
from roost.jobs import attributes as attr
from roost.jobs.events import build
from roost.jobs.file_transfer import is_spooled
from roost.jobs.hold_codes import HoldCode
from roost.jobs.status import MATERIALIZE_LIMITS, Status
from roost.protocol.addresses import contact
from roost.protocol.messages.common import WireAd

from ..effects import DropJobFiles, MakeJobs
from ..requests.admission import place_in_queue
from ..settings import ScheddSettings
from ..step import ScheddStep
from ..storage.user_log import UserLogs, submit_event
from .factory import Factory
from .job import MAX_PRIORITY, Cluster, Job
from .job_queue import JobQueue
from .lifecycle import MAX_REASON_CHARACTERS, Lifecycle


class Materializer:
    """Moves jobs from their clusters' factories into the queue, and has more made as they are needed."""

    def __init__(
        self,
        step: ScheddStep,
        settings: ScheddSettings,
        queue: JobQueue,
        user_logs: UserLogs,
        lifecycle: Lifecycle,
    ) -> None:
        self.backlog: dict[Cluster, None] = {}
        """Clusters with more jobs to enter than one step takes, oldest first."""
        self._step = step
        self._settings = settings
        self._host = contact(settings.machine)
        self._queue = queue
        self._user_logs = user_logs
        self._lifecycle = lifecycle

    def enter(self, jobs: list[Job]) -> None:
        """Put stored jobs of one cluster in the queue, with their submit events."""
        for job in jobs:
            self._queue.add(job)
        self._user_logs.record_alike(jobs, submit_event, self._host)

    def open(self, cluster: Cluster) -> None:
        """Begin with a new cluster's factory."""
        self._queue.save_factory(cluster)
        if cluster.is_limited:
            self._user_logs.record(
                cluster.stand_in(), lambda _, now: build.cluster_submitted(cluster.id, now, self._host)
            )

    def materialize(self, cluster: Cluster) -> None:
        """Let in the jobs that the cluster has room for. Call it whenever that may have changed."""
        if not (factory := cluster.factory) or cluster in self.backlog or cluster in self._queue.locked:
            return
        if (count := self._room(cluster, factory)) > self._settings.jobs_per_slice:
            self.backlog[cluster] = None
        else:
            self._admit(cluster, factory, count)

    def work_off_backlog(self, limit: int) -> None:
        """Let in up to `limit` jobs of the backlog."""
        while self.backlog and limit:
            cluster = next(iter(self.backlog))
            room = self._room(cluster, cluster.factory) if cluster.factory else 0
            if room <= limit:
                del self.backlog[cluster]
            limit -= (count := min(room, limit))
            if cluster.factory:
                self._admit(cluster, cluster.factory, count)

    def on_made(self, cluster: Cluster, factory: Factory, jobs: list[Job], problem: str) -> None:
        """Take newly made jobs. `problem` is why the next one could not be made."""
        factory.is_making, factory.has_failed = False, bool(problem or not jobs)
        if jobs:
            self._queue.add_dormant(factory, jobs)
            self._queue.store(jobs)
            factory.record.unmade -= len(jobs)
            self._queue.save_factory(cluster)
            if not factory.record.unmade:
                self._queue.drop_recipe(cluster)
        elif not factory.dormant:
            self._pause(
                cluster, factory, f"Cannot make job {cluster.id}.{factory.first_unmade}: {problem}", 0
            )
        self.materialize(cluster)

    def is_selected(self, cluster: Cluster, constraint: Expr | None) -> bool:
        """Whether a constraint selects the jobs still to enter. It may read only what they all share."""
        if not (cluster.factory and cluster.factory.has_more):
            return False
        if constraint is None:
            return True
        ad, record = cluster.stand_in().ad, cluster.factory.record
        reads = ClassAd({"_constraint": constraint}, ad.flattened()).reads(["_constraint"])
        varying = record.varying - {name.lower() for name in record.edits}
        return (
            not reads.opaque
            and reads.own.isdisjoint(varying)
            and is_true(constraint.evaluate(ad, None, self._step.now))
        )

    def hold(self, cluster: Cluster, reason: str) -> None:
        if cluster.factory and not cluster.factory.record.pause_reason:
            self._pause(cluster, cluster.factory, reason, HoldCode.USER_REQUEST)

    def release(self, cluster: Cluster, reason: str) -> None:
        if (factory := cluster.factory) and factory.record.pause_reason:
            factory.record.pause_reason, factory.record.hold_code = "", 0
            self._queue.save_factory(cluster)
            self._user_logs.record(
                cluster.stand_in(), lambda _, now: build.factory_resumed(cluster.id, now, reason)
            )
            self.materialize(cluster)

    def edit(self, cluster: Cluster, values: WireAd, added_priority: int) -> None:
        """Note an edit, for each job as it enters."""
        if factory := cluster.factory:
            edits = ClassAd.from_wire(factory.record.edits)
            edits.update_wire(values)
            if any(name.lower() == "jobprio" for name in values):
                factory.record.added_priority = 0
            factory.record.edits = edits.to_wire()
            total, widest = factory.record.added_priority + added_priority, 2 * MAX_PRIORITY
            factory.record.added_priority = max(-widest, min(total, widest))
            self._queue.save_factory(cluster)
            self.materialize(cluster)

    def discard(self, cluster: Cluster) -> None:
        """Drop the jobs that are still to enter. They leave no history."""
        if factory := cluster.factory:
            for job in factory.dormant:
                if is_spooled(job.ad):
                    self._step.do(DropJobFiles(job.id))
            self._queue.discard(cluster, factory)
            factory.dormant, factory.record.unmade, factory.record.is_removed = deque(), 0, True
            self.backlog.pop(cluster, None)

    def close(self, cluster: Cluster) -> None:
        """Log the cluster's removal: "Complete" if every job was materialized, however the jobs ended."""
        if (factory := cluster.factory) and cluster.is_limited:
            progress = factory.record.next_proc, factory.next_row, not factory.record.is_removed
            self._user_logs.record(
                cluster.stand_in(), lambda _, now: build.cluster_removed(cluster.id, now, *progress)
            )
        self.backlog.pop(cluster, None)

    def _room(self, cluster: Cluster, factory: Factory) -> int:
        """How many dormant jobs may enter now."""
        if not factory.dormant or factory.record.pause_reason:
            return 0
        if not cluster.is_limited:
            return len(factory.dormant)
        ad, counts = factory.dormant[0].ad, factory.counts
        if factory.record.edits:
            ad = ad.copy()
            ad.update_wire(factory.record.edits)
        max_present, max_idle = (
            max(1, ad.integer(name, self._step.now, cluster.size)) for name in MATERIALIZE_LIMITS
        )
        # A spooled job stays until its outputs are fetched, which must not hold up the others.
        present = len(cluster.jobs) - (counts[Status.COMPLETED] if is_spooled(ad) else 0)
        waiting = counts[Status.IDLE] + counts[Status.HELD]
        return max(0, min(max_present - present, max_idle - waiting, len(factory.dormant)))

    def _admit(self, cluster: Cluster, factory: Factory, count: int) -> None:
        if count:
            jobs = self._queue.take_dormant(cluster, factory, count)
            if factory.record.edits or factory.record.added_priority:
                self._apply_edits(factory, jobs)
            self.enter(jobs)
            self._lifecycle.release_spooled(jobs)
        if factory.record.unmade:
            self._make_more(cluster, factory)
        elif not (factory.dormant or cluster.is_limited):
            cluster.factory = None
            self._queue.save_factory(cluster)

    def _apply_edits(self, factory: Factory, jobs: list[Job]) -> None:
        edits = ClassAd.from_wire(factory.record.edits)
        changes, queue = dict(edits.items()), self._settings.queues.get(edits.string("BatchQueue", 0, ""))
        for job in jobs:
            job.edit(changes, factory.record.added_priority, self._step.now)
            if queue:
                place_in_queue(job.ad, queue)
        self._queue.save(jobs)

    def _make_more(self, cluster: Cluster, factory: Factory) -> None:
        """Have jobs made a little ahead of their turn, within the limits on the queue's size."""
        settings, queue = self._settings, self._queue
        runs_low = 2 * len(factory.dormant) < settings.jobs_per_slice
        if (
            factory.is_making
            or factory.record.pause_reason
            or not runs_low
            or (factory.has_failed and factory.dormant)
        ):
            return
        count = min(settings.jobs_per_slice, factory.record.unmade, room_for(cluster.owner, queue, settings))
        # A cluster with no job gets one in any case, since nothing would wake it again.
        if count > 0 or not (factory.dormant or cluster.jobs):
            factory.is_making = True
            self._step.do(MakeJobs(cluster.id, cluster.owner, factory.first_unmade, max(1, count)))

    def _pause(self, cluster: Cluster, factory: Factory, reason: str, hold_code: int) -> None:
        factory.record.pause_reason = reason = " ".join(reason[:MAX_REASON_CHARACTERS].split())
        factory.record.hold_code = int(hold_code)
        self._queue.save_factory(cluster)
        # The reason is private, so the event takes it from the ad as each reader may see that.
        (stand_in := cluster.stand_in()).ad[attr.JOB_MATERIALIZE_PAUSE_REASON] = reason
        self._user_logs.record(stand_in, build.factory_paused, hold_code)


def room_for(owner: str, queue: JobQueue, settings: ScheddSettings) -> int:
    """How many more jobs MAX_JOBS_PER_OWNER and MAX_JOBS_SUBMITTED allow."""
    sizes = queue.sizes()
    return min(settings.max_jobs_per_owner - sizes[owner], settings.max_jobs - sizes.total())
