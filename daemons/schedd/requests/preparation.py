"""Checking new jobs' ads, and completing them with what the schedd and the pool's rules add."""

from collections.abc import Iterator, Sequence

from msgspec import msgpack

from roost.base.errors import UserError
from roost.classads import ClassAd, spent
from roost.jobs import attributes as attr
from roost.jobs.containers import require_apptainer
from roost.jobs.hold_codes import HoldCode
from roost.jobs.status import Status, Universe
from roost.matching.feasibility import needs_machine
from roost.matching.queues import NamedQueue
from roost.protocol.messages.common import JobId, WireAd
from roost.protocol.messages.requests import ClusterAds

from ..eligibility.dependencies import Dependencies
from ..queue.job import Cluster, Job
from ..queue.job_queue import JobQueue
from ..queue.lifecycle import HOLD_ATTRIBUTES, count_hold
from ..settings import ScheddSettings
from ..step import ScheddStep
from .accounting import ACCOUNTING_KEYS, accounting_of
from .admission import SCHEDD_ONLY, SET_AT_SUBMIT, place_in_queue, refuse_forgery, refuse_too_large, size_of
from .selector import MAX_ID

MAX_SUBMISSION_COST = 30_000_000
HUGE_CLUSTER_JOBS = 30_000

_CHECKED = SCHEDD_ONLY | SET_AT_SUBMIT | {"jobuniverse", "dependson"}


class Preparation:
    """Turns the ads of one submission, or of one batch from a factory, into jobs that are not yet queued."""

    def __init__(
        self, step: ScheddStep, settings: ScheddSettings, queue: JobQueue, dependencies: Dependencies
    ) -> None:
        self.warnings: dict[str, None] = {}
        self._step = step
        self._settings = settings
        self._queue = queue
        self._dependencies = dependencies
        self._cost = 0
        self._allowed_accounts: set[tuple[object, ...]] = set()

    def cluster(self, owner: str, host: str, ads: ClusterAds) -> Cluster:
        """The cluster, without jobs. Raises UserError."""
        size = ads.recipe.size if ads.recipe else len(ads.procs)
        if not 0 < len(ads.procs) <= size <= MAX_ID:
            raise UserError(f"Cluster {ads.id} has no jobs, or too many.")
        refuse_too_large(JobId(ads.id, 0), ads.shared, ads.procs[0])
        submitted, now = ClassAd.from_wire(ads.shared), int(self._step.now)
        refuse_forgery(submitted, owner)
        submitted.pop(attr.PROC_ID)
        submitted.update(
            {
                "MyType": "Job",
                attr.OWNER: owner,
                "User": f"{owner}@{self._settings.uid_domain}",
                attr.CLUSTER_ID: ads.id,
                attr.Q_DATE: now,
                attr.ENTERED_CURRENT_STATUS: now,
                "TotalSubmitProcs": size,
            }
        )
        cluster = Cluster(ads.id, owner, host, size, submitted.copy(), submitted)
        if ads.recipe and not cluster.is_limited:
            raise UserError("Only a cluster with max_materialize or max_idle can have its jobs made later.")
        for name in HOLD_ATTRIBUTES:
            cluster.ad.pop(name)
        if needs_machine(submitted):
            require_apptainer(cluster.ad)
        return cluster

    def jobs(self, cluster: Cluster, wires: Sequence[WireAd], first_proc: int) -> Iterator[Job]:
        """Yield the jobs in order. Raises UserError or ParseError at the first that is refused."""
        settings, submitted = self._settings, cluster.submitted
        assert submitted
        if len(wires) > 1 or first_proc:
            largest = max(wires, key=size_of)
            refuse_too_large(
                JobId(cluster.id, first_proc + wires.index(largest)), submitted.to_wire(), largest
            )
        has_rules = settings.rules or settings.queues or settings.shared_pool or "BatchQueue" in submitted
        runs_on_machines, queued_at = needs_machine(submitted), submitted[attr.Q_DATE]
        schedd = ClassAd({"Name": settings.name, "TotalJobAds": self._queue.size})
        for proc, wire in enumerate(wires, first_proc):
            # The rules see each job as it was submitted, without what the cluster got for an earlier job.
            ad = ClassAd.from_wire(_detached(wire) if cluster.size > HUGE_CLUSTER_JOBS else wire, submitted)
            ad[attr.PROC_ID] = proc
            if not proc or not _CHECKED.isdisjoint(ad.attrs):
                self._check(cluster, ad, proc)
            queue = self._apply_rules(cluster, ad, schedd) if has_rules else None
            if runs_on_machines and ("singularityimage" in ad.attrs or "requirements" in ad.attrs):
                require_apptainer(ad)
            ad["GlobalJobId"] = f"{settings.name}#{cluster.id}.{proc}#{queued_at}"
            if ad.lookup("jobstatus") != Status.IDLE:
                _take_hold(ad, queued_at)
            ad.parent = cluster.ad
            if queue:
                _place(cluster, ad, proc, queue)
            yield Job(cluster, ad)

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

    def _apply_rules(self, cluster: Cluster, ad: ClassAd, schedd: ClassAd) -> NamedQueue | None:
        """Apply the pool's transforms and requirements, and return the job's queue."""
        rules, now, before = self._settings.rules, self._step.now, spent()
        if self._cost > MAX_SUBMISSION_COST:
            raise UserError("The jobs' expressions cost too much to check.", hint="Submit fewer at a time.")
        submitted = ad.copy() if rules else ad
        if rules:
            self.warnings.update(dict.fromkeys(rules.apply(ad, now, schedd)))
        if (accounting := accounting_of(ad)) not in self._allowed_accounts:
            self._check_accounting(cluster.owner, submitted, ad, schedd)
            self._allowed_accounts.add(accounting)
        for key in SET_AT_SUBMIT if rules else ():
            ad.pop(key)
        queue = self._settings.queues.admit(ad, cluster.owner, cluster.host, now)
        self._cost += spent() - before
        return queue

    def _check_accounting(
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


def _place(cluster: Cluster, ad: ClassAd, proc: int, queue: NamedQueue) -> None:
    """The cluster's ad gets the queue of its first job, and a job in another queue overrides that."""
    if not proc:
        place_in_queue(cluster.ad, queue)
    if "batchqueue" in ad.attrs or any(
        cluster.ad.get(name) != value for name, value in queue.attributes.items()
    ):
        place_in_queue(ad, queue)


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
