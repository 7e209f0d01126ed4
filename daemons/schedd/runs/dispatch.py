"""Dispatch: starting ready jobs on claims.

A claim runs one job at a time, and is given the next only when the last one's outputs are saved. So a job
starts with its inputs and its ad as they are then, and no idle job is tied to a node. A run is committed
before it is sent to the startd.
"""

from dataclasses import dataclass

from roost.classads import ClassAd
from roost.jobs.file_transfer import uses_transfer
from roost.jobs.hold_codes import HoldCode
from roost.jobs.match_expansion import expand_matched, match_changes, needs_expansion
from roost.matching.queues import QUEUE_ATTRIBUTES
from roost.protocol.messages.claims import DEFAULT_LEASE_S, StartRun
from roost.protocol.messages.common import Bundle, Failure

from ..claims.autoclusters import Autoclusters
from ..claims.claims import Claim, Claims
from ..claims.leases import Leases
from ..effects import InputsPacked, PackInputs
from ..eligibility.bad_nodes import BadNodes
from ..eligibility.throttles import Throttles
from ..phases import AT_NODE, ClaimPhase, RunPhase
from ..queue.job import Cluster, Job, Run
from ..queue.lifecycle import Lifecycle
from ..settings import ScheddSettings
from ..step import ScheddStep
from ..storage.records import RunRecord
from . import run_statistics
from .outcomes import Outcomes
from .runs import Runs

MIN_LEASE_HEARTBEATS = 3
_MUTABLE_CLUSTER_ATTRIBUTES = ("avoidedmachines", *QUEUE_ATTRIBUTES)
"""All that can change in a cluster's ad after submission."""


def lease_of(job: ClassAd, now: float, heartbeat_s: float) -> float:
    lease_s = job.real("JobLeaseDuration", now, 0.0)
    return max(lease_s if lease_s > 0 else DEFAULT_LEASE_S, MIN_LEASE_HEARTBEATS * heartbeat_s)


@dataclass(eq=False, repr=False)
class Dispatcher:
    """Picks the next job for each free claim, has its inputs packed, and sends it to the startd."""

    _step: ScheddStep
    _settings: ScheddSettings
    _lifecycle: Lifecycle
    _autoclusters: Autoclusters
    _throttles: Throttles
    _claims: Claims
    _runs: Runs
    _leases: Leases
    _bad_nodes: BadNodes
    _outcomes: Outcomes
    _last_cluster: tuple[Cluster | None, bool] = (None, False)

    def start_jobs(self) -> None:
        needing_jobs, self._claims.needing_jobs = self._claims.needing_jobs, {}
        for claim in needing_jobs:
            while claim.slot and (job := self._next_job(claim)):
                self._autoclusters.withdraw(job)
                self._start(job, claim, claim.slot)
            if not claim.runs or claim.yielded:
                self._claims.close(claim)

    def on_packed(self, event: InputsPacked) -> None:
        run = self._runs.by_id.get(event.run)
        if run is None or run.phase is not RunPhase.PREPARING or not run.claim:
            return
        if event.failure or run.record.stop or run.claim.phase not in AT_NODE:
            self._outcomes.cancel(run, event.failure)
        else:
            self._send(run, run.claim, event.inputs)

    def _next_job(self, claim: Claim) -> Job | None:
        autocluster = claim.autocluster
        if not autocluster or claim.runs or not self._throttles.capacity(autocluster.queue_name):
            return None
        if claim.phase is ClaimPhase.IN_USE and self._throttles.is_limited(autocluster.queue_name):
            return None  # A place in a limited queue goes to the best of all its jobs, not the claim's next.
        job = self._autoclusters.first(autocluster)
        return None if job and self._bad_nodes.avoids(job.cluster, claim.node.machine) else job

    def _start(self, job: Job, claim: Claim, slot: ClassAd) -> None:
        settings, now = self._settings, self._step.now
        try:
            expanded, kept = expand_matched(job.ad, slot, now) if self._needs_expansion(job) else ({}, {})
        except ValueError as error:
            self._lifecycle.hold([job], Failure(str(error), HoldCode.UNSPECIFIED))
            return
        kept |= match_changes(job.ad, slot, now, settings.machine_attrs, settings.machine_attrs_history)
        lease_s = lease_of(job.ad, now, settings.heartbeat_s)
        record = RunRecord(claim.match, lease_s, expanded=ClassAd(expanded).to_wire() if expanded else {})
        job.last_attempt += 1
        run = self._runs.add(job, record, claim)
        self._claims.mark_used(claim)
        self._leases.watch(claim.node, lease_s)
        self._bad_nodes.on_start(job, claim.node.machine)
        self._runs.begin(run, claim.placement | ClassAd(kept).to_wire(), now)
        ad = run.ad()
        run.record.transfers = uses_transfer(ad, slot, now)
        if run.record.transfers:
            run_statistics.note_input_transfer(job, ad, now)
            self._step.do(PackInputs(run.id, job.cluster.owner, run.node, ad, now, job.last_attempt > 1))
        else:
            self._send(run, claim, None)

    def _needs_expansion(self, job: Job) -> bool:
        if self._last_cluster[0] is not job.cluster:
            self._last_cluster = (job.cluster, needs_expansion(job.cluster.ad))
        return self._last_cluster[1] or needs_expansion(job.ad)

    def _send(self, run: Run, claim: Claim, inputs: Bundle | None) -> None:
        cluster = run.job.cluster
        version = (cluster.id, *map(cluster.ad.lookup, _MUTABLE_CLUSTER_ATTRIBUTES))
        shared = None
        if version != (claim.shared_version or claim.node.shared_version):
            shared, claim.node.shared_version = cluster.ad.to_wire(), version
        claim.shared_version = version
        self._runs.enter(run, RunPhase.SENT)
        ad = run.ad()
        if "AvoidedMachines" in ad:  # A node that is sent a probe is avoided meanwhile, and would refuse it.
            ad["AvoidedMachines"] = ""
        if ad.lookup("jobleaseduration") != run.record.lease_s:
            ad["JobLeaseDuration"] = run.record.lease_s
        if inputs:
            run.record.bytes_in = inputs.size
            run.job.add("BytesRecvd", float(inputs.size))
        self._step.send(run.node, StartRun(claim.match.claim, run.id, shared, ad.to_wire(), inputs))
