"""Taking in new jobs, all or nothing.

A submission is checked, and then its jobs are stored, a slice in each step. They count for nothing until the
one commit that stores their clusters: after a crash, the store drops jobs that have no cluster.
"""

from collections.abc import Sequence
from functools import partial

from roost.base.errors import UserError
from roost.classads import ParseError
from roost.jobs.status import MATERIALIZE_LIMITS
from roost.protocol.messages.common import JobId, WireAd
from roost.protocol.messages.requests import ClusterAds, ClustersGranted

from ..effects import JobsMade
from ..eligibility.dependencies import Dependencies
from ..queue.factory import Factory
from ..queue.job import Cluster, Job
from ..queue.job_queue import JobQueue
from ..queue.late_materialization import Materializer, room_for
from ..settings import ScheddSettings
from ..step import ScheddStep
from ..storage.records import SHARED_PART, FactoryRecord, Grant
from .preparation import Preparation
from .selector import MAX_ID
from .slices import Slicer, Work

MAX_CLUSTERS_PER_GRANT = 1000
GRANTS_KEPT_PER_OWNER = 5000
RECIPE_PARTS_PER_SLICE = 50


class _NewCluster:
    """A cluster of a submission under way."""

    def __init__(self, cluster: Cluster, ads: ClusterAds) -> None:
        self.cluster = cluster
        self.ads = ads
        self.jobs: list[Job] = []
        self.dependents: dict[object, Job] = {}
        """A job for each value of DependsOn."""


class Submissions:
    """Gives out cluster ids, and checks and queues the jobs that are submitted with them."""

    def __init__(
        self,
        step: ScheddStep,
        settings: ScheddSettings,
        queue: JobQueue,
        materializer: Materializer,
        dependencies: Dependencies,
        next_cluster: int,
        grants: list[Grant],
    ) -> None:
        self.next_cluster = next_cluster
        self._step = step
        self._settings = settings
        self._queue = queue
        self._materializer = materializer
        self._dependencies = dependencies
        self._used: dict[str, dict[int, bool]] = {}
        self._under_way: set[int] = set()
        for grant in grants:
            self._used.setdefault(grant.owner, {})[grant.cluster] = grant.used

    def grant(self, owner: str, count: int) -> ClustersGranted:
        self.next_cluster = max(self.next_cluster, self._settings.first_cluster)
        if not 1 <= count <= min(MAX_CLUSTERS_PER_GRANT, MAX_ID - self.next_cluster):
            raise UserError(f"Cluster ids are given out 1 to {MAX_CLUSTERS_PER_GRANT} at a time.")
        first, self.next_cluster = self.next_cluster, self.next_cluster + count
        used, commit = self._used.setdefault(owner, {}), self._queue.pending
        for cluster in range(first, first + count):
            used[cluster] = False
            commit.grants.append(Grant(cluster, owner, False))
        while len(used) > GRANTS_KEPT_PER_OWNER:
            commit.expired_grants.append(oldest := next(iter(used)))
            del used[oldest]
        return ClustersGranted(first, self._step.now, owner, self._settings.name, self._settings.timezone)

    def submit(self, owner: str, host: str, clusters: list[ClusterAds]) -> Work[list[str]]:
        """Queue all of the jobs or none, and return the warnings for the submitter."""
        used, ids = self._used.get(owner, {}), {ads.id for ads in clusters}
        while ids <= used.keys() and not ids.isdisjoint(self._under_way):
            yield  # The request is a repeat, whose first try goes on.
        if len(ids) < len(clusters) or not ids <= used.keys():
            raise UserError("The cluster id was not given to you, or too long ago.", hint="Submit again.")
        fresh = [ads for ads in clusters if not used[ads.id]]  # The rest are repeats of a lost answer.
        self._under_way |= ids
        try:
            preparation = Preparation(self._step, self._settings, self._queue, self._dependencies)
            prepared = yield from self._prepare(owner, host, fresh, preparation)
            yield from self._queue_all(prepared)
        finally:
            self._under_way -= ids
        return list(preparation.warnings)

    def on_made(self, event: JobsMade) -> None:
        """Check a factory's new jobs as a submission's are checked."""
        cluster = self._queue.clusters.get(event.cluster)
        if not (cluster and (factory := cluster.factory) and factory.record.unmade):
            return
        jobs, problem = [], event.problem
        preparation = Preparation(self._step, self._settings, self._queue, self._dependencies)
        wires = event.jobs[: factory.record.unmade]
        try:
            for job in preparation.jobs(cluster, wires, factory.first_unmade) if wires else ():
                jobs.append(job)
        except (UserError, ParseError) as error:
            problem = str(error)
        self._dependencies.track(jobs, self._step.now)
        self._materializer.on_made(cluster, factory, jobs, problem)

    def _prepare(
        self, owner: str, host: str, clusters: list[ClusterAds], preparation: Preparation
    ) -> Work[list[_NewCluster]]:
        """Check everything. The jobs count against the limits from here on, until they are stored."""

        def add_jobs(new: _NewCluster, wires: Sequence[WireAd]) -> None:
            for job in preparation.jobs(new.cluster, wires, len(new.jobs)):
                new.jobs.append(job)
                if depends_on := job.ad.lookup("dependson"):
                    new.dependents.setdefault(depends_on if isinstance(depends_on, str) else job, job)

        slice_size = self._settings.jobs_per_slice
        for ads in clusters:
            if ads.recipe:  # The rest can be made again.
                del ads.procs[max(1, min(slice_size, room_for(owner, self._queue, self._settings))) :]
        self._check_limits(owner, clusters)
        prepared, slicer = [], Slicer(slice_size)
        count = sum(len(ads.procs) for ads in clusters)
        self._queue.dormant_totals[owner] += count  # Another submission may come in meanwhile.
        try:
            for ads in clusters:
                prepared.append(new := _NewCluster(preparation.cluster(owner, host, ads), ads))
                yield from slicer.each(ads.procs, partial(add_jobs, new))
        except (UserError, ParseError):
            self._queue.dormant_totals[owner] -= count
            raise
        return prepared

    def _queue_all(self, prepared: list[_NewCluster]) -> Work[None]:
        slicer = Slicer(self._settings.jobs_per_slice)
        is_large = sum(len(new.jobs) for new in prepared) > self._settings.jobs_per_slice
        for new in prepared:
            if is_large or new.cluster.is_limited:
                record = FactoryRecord(unmade=new.cluster.size - len(new.jobs))
                record.jobs_per_row = new.ads.recipe.jobs_per_row if new.ads.recipe else 0
                new.cluster.factory = Factory(new.cluster.size, record)
            yield from slicer.each(new.jobs, partial(self._store_jobs, new.cluster))
            yield from self._store_recipe(new)
        for new in prepared:
            self._accept(new, is_large)
        while any(new.cluster in self._materializer.backlog for new in reversed(prepared)):
            yield

    def _store_jobs(self, cluster: Cluster, jobs: Sequence[Job]) -> None:
        self._queue.store(jobs)
        self._queue.dormant_totals[cluster.owner] -= len(jobs)
        if cluster.factory:
            self._queue.add_dormant(cluster.factory, jobs)

    def _store_recipe(self, new: _NewCluster) -> Work[None]:
        cluster, recipe = new.cluster, new.ads.recipe
        if not (recipe and cluster.factory and cluster.factory.record.unmade):
            cluster.submitted = None
            return
        cluster.factory.record.varying.update(name.lower() for name in recipe.varying)
        parts = [
            (JobId(cluster.id, proc), part) for proc, part in recipe.parts.items() if 0 <= proc < cluster.size
        ]
        parts.append((JobId(cluster.id, SHARED_PART), recipe.shared))
        yield from Slicer(RECIPE_PARTS_PER_SLICE).each(
            parts, lambda some: self._queue.pending.recipes.extend(some)
        )

    def _accept(self, new: _NewCluster, is_large: bool) -> None:
        cluster = new.cluster
        self._used[cluster.owner][cluster.id] = True
        self._queue.pending.grants.append(Grant(cluster.id, cluster.owner, True))
        self._queue.pending.clusters.append((cluster.id, cluster.record()))
        self._queue.add_cluster(cluster)
        if cluster.factory:
            self._materializer.open(cluster)
            if is_large:
                self._materializer.backlog[cluster] = None
            self._materializer.materialize(cluster)
        else:
            self._materializer.enter(new.jobs)
        self._dependencies.track(new.dependents.values(), self._step.now)

    def _check_limits(self, owner: str, clusters: list[ClusterAds]) -> None:
        settings, count = self._settings, sum(len(ads.procs) for ads in clusters)
        if settings.shared_pool and owner == "root":
            raise UserError(
                "Submitting jobs as root is not allowed in a shared pool.", hint="Use another account."
            )
        at_once = sum(len(ads.procs) for ads in clusters if ads.shared.keys().isdisjoint(MATERIALIZE_LIMITS))
        if at_once > (limit := settings.max_jobs_per_submission):
            raise UserError(
                f"Number of submitted jobs would exceed MAX_JOBS_PER_SUBMISSION ({limit}).",
                hint="Submit them in parts, or set max_idle.",
            )
        sizes = self._queue.sizes()
        for name, limit, queued in (
            ("MAX_JOBS_PER_OWNER", settings.max_jobs_per_owner, sizes[owner]),
            ("MAX_JOBS_SUBMITTED", settings.max_jobs, sizes.total()),
        ):
            if queued + count > limit:
                raise UserError(
                    f"Number of submitted jobs would exceed {name} ({limit}): {queued} are in the queue.",
                    hint="Wait for some to finish, or ask the administrator to raise it.",
                )
