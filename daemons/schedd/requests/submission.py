"""Taking in new jobs. Everything is checked before anything changes, so a submission is all or nothing."""

from msgspec import msgpack

from roost.base.errors import UserError
from roost.classads import ClassAd, spent
from roost.jobs import attributes as attr
from roost.jobs.containers import require_apptainer
from roost.jobs.status import MATERIALIZE_LIMITS, HoldCode, Status, Universe
from roost.matching.feasibility import needs_machine
from roost.protocol.messages.common import JobId, WireAd
from roost.protocol.messages.requests import ClusterAds, ClustersGranted

from ..eligibility.dependencies import Dependencies
from ..queue.job import Cluster, Job
from ..queue.job_queue import JobQueue
from ..queue.late_materialization import JobFactory
from ..queue.lifecycle import HOLD_ATTRIBUTES, count_hold
from ..settings import ScheddSettings
from ..step import ScheddStep
from ..storage.records import Grant
from .accounting import ACCOUNTING_KEYS, accounting_of
from .admission import SCHEDD_ONLY, SET_AT_SUBMIT, place_in_queue, refuse_forgery, refuse_too_large, size_of
from .selector import MAX_ID

MAX_CLUSTERS_PER_GRANT = 1000
GRANTS_KEPT_PER_OWNER = 5000
MAX_SUBMISSION_COST = 30_000_000
HUGE_CLUSTER_JOBS = 30_000

_CHECKED = SCHEDD_ONLY | SET_AT_SUBMIT | {"jobuniverse", "dependson"}


class Submissions:
    """Gives out cluster ids, and checks and queues the jobs that are submitted with them."""

    def __init__(
        self,
        step: ScheddStep,
        settings: ScheddSettings,
        queue: JobQueue,
        factory: JobFactory,
        dependencies: Dependencies,
        next_cluster: int,
        grants: list[Grant],
    ) -> None:
        self.next_cluster = next_cluster
        self._step = step
        self._settings = settings
        self._queue = queue
        self._factory = factory
        self._dependencies = dependencies
        self._used: dict[str, dict[int, bool]] = {}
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

    def submit(self, owner: str, host: str, clusters: list[ClusterAds]) -> list[str]:
        """Queue all of the jobs or none, and return the warnings for the submitter."""
        used = self._used.get(owner, {})
        if len({ads.id for ads in clusters}) < len(clusters) or any(ads.id not in used for ads in clusters):
            raise UserError("The cluster id was not given to you, or too long ago.", hint="Submit again.")
        fresh = [ads for ads in clusters if not used[ads.id]]  # The rest are repeats of a lost answer.
        self._check_limits(owner, fresh)
        warnings: dict[str, None] = {}
        budget = spent() + MAX_SUBMISSION_COST
        prepared = [self._prepare(owner, host, ads, warnings, budget) for ads in fresh]
        for cluster, jobs in prepared:
            used[cluster.id] = True
            self._queue.pending.grants.append(Grant(cluster.id, owner, True))
            self._queue.pending.clusters.append((cluster.id, cluster.record()))
            self._queue.add_cluster(cluster)
            if cluster.dormant is None:
                self._factory.enter(jobs)
            else:
                self._factory.open(cluster, jobs)
            self._dependencies.track(jobs, self._step.now)
        return list(warnings)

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
        sizes = self._queue.dormant_totals.copy()
        sizes.update({name: counts.total() for name, counts in self._queue.totals.items()})
        for name, limit, queued in (
            ("MAX_JOBS_PER_OWNER", settings.max_jobs_per_owner, sizes[owner]),
            ("MAX_JOBS_SUBMITTED", settings.max_jobs, sizes.total()),
        ):
            if queued + count > limit:
                raise UserError(
                    f"Number of submitted jobs would exceed {name} ({limit}): {queued} are in the queue.",
                    hint="Wait for some to finish, or ask the administrator to raise it.",
                )

    def _prepare(
        self, owner: str, host: str, ads: ClusterAds, warnings: dict[str, None], budget: int
    ) -> tuple[Cluster, list[Job]]:
        if not ads.procs:
            raise UserError(f"Cluster {ads.id} has no jobs.")
        sizes = list(map(size_of, ads.procs))
        largest = sizes.index(max(sizes))
        refuse_too_large(JobId(ads.id, largest), ads.shared, ads.procs[largest])
        shared = ClassAd.from_wire(ads.shared)
        refuse_forgery(shared, owner)
        shared.pop(attr.PROC_ID)
        shared.update(self._identity(owner, ads))
        cluster = Cluster(ads.id, owner, host, len(ads.procs), shared)
        wires = map(_detached, ads.procs) if cluster.size > HUGE_CLUSTER_JOBS else ads.procs
        own_ads = [ClassAd.from_wire(wire, shared) for wire in wires]
        for proc, ad in enumerate(own_ads):
            ad[attr.PROC_ID] = proc
            if not proc or not _CHECKED.isdisjoint(ad.attrs):
                self._check(cluster, ad, proc)
        if self._settings.rules or self._settings.queues or "BatchQueue" in shared:
            self._apply_rules(cluster, own_ads, warnings, budget)
        if self._settings.shared_pool and not self._settings.rules:
            for ad in {accounting_of(ad): ad for ad in own_ads}.values():
                if refusal := self._settings.accounting.refusal(owner, ad):
                    raise refusal
        if needs_machine(shared):
            for ad in (shared, *own_ads):
                if "singularityimage" in ad.attrs or "requirements" in ad.attrs:
                    require_apptainer(ad)
        schedd, queued_at = self._settings.name, int(self._step.now)
        for proc, ad in enumerate(own_ads):
            ad["GlobalJobId"] = f"{schedd}#{ads.id}.{proc}#{queued_at}"
            if ad.lookup("jobstatus") != Status.IDLE:
                _take_hold(ad, queued_at)
        for name in HOLD_ATTRIBUTES:
            shared.pop(name)
        return cluster, [Job(cluster, ad) for ad in own_ads]

    def _identity(self, owner: str, ads: ClusterAds) -> dict[str, object]:
        now = int(self._step.now)
        return {
            "MyType": "Job",
            attr.OWNER: owner,
            "User": f"{owner}@{self._settings.uid_domain}",
            attr.CLUSTER_ID: ads.id,
            attr.Q_DATE: now,
            attr.ENTERED_CURRENT_STATUS: now,
            "TotalSubmitProcs": len(ads.procs),
        }

    def _check(self, cluster: Cluster, ad: ClassAd, proc: int) -> None:
        refuse_forgery(ad, cluster.owner)
        for key in SET_AT_SUBMIT:
            ad.pop(key)
        if ad.get(attr.JOB_UNIVERSE) not in tuple(Universe):
            raise UserError("JobUniverse must be that of the vanilla, local or scheduler universe.")
        if text := ad.string("DependsOn", self._step.now, ""):
            try:
                self._dependencies.check(JobId(cluster.id, proc), text, self._step.now)
            except ValueError as error:
                raise UserError(
                    f"depends_on: {error}.", hint="See `condor_q` and `condor_history`."
                ) from None

    def _apply_rules(
        self, cluster: Cluster, ads: list[ClassAd], warnings: dict[str, None], budget: int
    ) -> None:
        rules, queues, now = self._settings.rules, self._settings.queues, self._step.now
        schedd, placed = ClassAd({"Name": self._settings.name, "TotalJobAds": self._queue.size}), []
        allowed = set[tuple[object, ...]]()
        for ad in ads:
            if spent() > budget:
                raise UserError(
                    "The jobs' expressions cost too much to check.", hint="Submit fewer at a time."
                )
            if rules:
                submitted = ad.copy()
                warnings.update(dict.fromkeys(rules.apply(ad, now, schedd)))
                if (accounting := accounting_of(ad)) not in allowed:
                    self._check_transformed_accounting(cluster.owner, submitted, ad, schedd)
                    allowed.add(accounting)
                for key in SET_AT_SUBMIT:
                    ad.pop(key)
            if queue := queues.admit(ad, cluster.owner, cluster.host, now):
                placed.append((ad, queue))
        if placed:
            place_in_queue(cluster.ad, usual := placed[0][1])
            for ad, queue in placed:
                if queue is not usual or "batchqueue" in ad.attrs:
                    place_in_queue(ad, queue)

    def _check_transformed_accounting(
        self, owner: str, submitted: ClassAd, transformed: ClassAd, schedd: ClassAd
    ) -> None:
        """Also allow the account that the pool's transforms would give the job if it asked for none."""
        if refusal := self._settings.accounting.refusal(owner, transformed):
            plain = submitted.flattened()
            for key in ACCOUNTING_KEYS:
                plain.pop(key)
            try:
                self._settings.rules.apply(plain, self._step.now, schedd)
            except UserError:
                raise refusal from None
            if accounting_of(plain) != accounting_of(transformed):
                raise refusal


def _detached(wire: WireAd) -> WireAd:
    """Copy an ad with its strings. The originals would pin the whole message's memory while the job stays."""
    copy: WireAd = msgpack.decode(msgpack.encode(wire))
    return copy


def _take_hold(ad: ClassAd, now: float) -> None:
    """Copy a submitted hold from the cluster's ad to the job's, so that a release can remove it."""
    if ad.lookup("jobstatus") != Status.HELD:
        raise UserError("A new job's JobStatus must be idle or held.")
    for name in HOLD_ATTRIBUTES:
        if (value := ad.get(name)) is not None:
            ad[name] = value
    if (code := ad.integer(attr.HOLD_REASON_CODE, now, 0)) != HoldCode.SPOOLING_INPUT:
        count_hold(ad, code, now)
