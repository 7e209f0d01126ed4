"""Claims: granting them, starting runs on them, and closing them.

A slot has at most one claim, and a claim at most one active run. A closed claim keeps its slot until that run
has ended. Every RequestClaim is settled once, and every StartRun is answered by one RunEnded or by the end
of its session.
"""

from roost.classads import ClassAd, ParseError
from roost.jobs.hold_codes import HoldCode
from roost.matching.clock import CLOCK_ATTRIBUTES
from roost.matching.match import Obstacle, holds, obstacle, rank, submitter_of
from roost.matching.resources import portion
from roost.protocol.addresses import name_of
from roost.protocol.core import Send
from roost.protocol.messages.claims import ClaimClosed, ClaimGranted, Ending, RequestClaim, RunEnded, StartRun
from roost.protocol.messages.common import Failure, Message, RunId, WireAd

from ..effects import RunKey
from ..node.node import ExecuteNode
from ..node.slots import Slot
from ..step import StartdStep
from . import machine_policy
from .phases import CLAIM_TRANSITIONS, SlotClaimPhase
from .runs import ActiveRuns
from .state import ScheddPeer, SlotClaim, SlotRun


class SlotClaims:
    """Handles the schedds' RequestClaim, StartRun and ReleaseClaim for all slots of the node."""

    def __init__(self, step: StartdStep, node: ExecuteNode, runs: ActiveRuns) -> None:
        self.refusal = ""
        """If not empty, the reason with which every claim request is refused."""
        self._step = step
        self._node = node
        self._runs = runs

    def send(self, schedd: ScheddPeer, message: Message) -> None:
        if schedd.connected:
            self._step.actions.append(Send(schedd.address, message))

    def request(self, schedd: ScheddPeer, request: RequestClaim) -> None:
        if request.claim in schedd.claims:
            return
        slot = self._node.slots.get(request.slot)
        try:
            job = ClassAd.from_wire(request.job)
        except ParseError as error:
            self._refuse(schedd, request.claim, f"The job's ad cannot be read: {error}")
            return
        if slot is None:
            self._refuse(schedd, request.claim, f"There is no slot {request.slot}")
        elif reason := self._why_unavailable(slot, job, request.preempts) or self._why_no_match(slot, job):
            self._refuse(schedd, request.claim, reason)
        else:
            claim = schedd.claims[request.claim] = SlotClaim(request.claim, schedd, slot, job)
            if slot.claim is not None:
                self._preempt(claim, slot.claim)
            else:
                taken = portion(job, slot.ad, self._step.now.pool) if slot.spec.partitionable else None
                claim.slot = self._node.occupy(slot, taken)
                self._grant(claim)

    def close(self, claim: SlotClaim, reason: str) -> None:
        """Close a claim, and send the schedd ClaimClosed unless `reason` is empty."""
        slot = claim.slot
        if not claim.is_open:
            return
        self._enter(
            claim, SlotClaimPhase.CLOSING if claim.phase is SlotClaimPhase.BUSY else SlotClaimPhase.CLOSED
        )
        del claim.schedd.claims[claim.id]
        if reason:
            self.send(claim.schedd, ClaimClosed(claim.id, reason))
        if slot.preempting_claim is claim:
            self._node.advertiser.settle(claim.id, granted=False)
            self._set_preempting_claim(slot, None)
        elif claim.phase is SlotClaimPhase.CLOSED:
            self._free(slot)

    def start(self, schedd: ScheddPeer, request: StartRun) -> None:
        now, claim = self._step.now.pool, schedd.claims.get(request.claim)
        if request.shared is not None:
            _store_cluster_ad(schedd, request.shared)
        if request.run in schedd.runs or request.run in schedd.results:
            return
        if claim is None or claim.phase is SlotClaimPhase.REQUESTED:
            self._decline_run(schedd, request.run, "The claim is closed")
            return
        if claim.phase is SlotClaimPhase.BUSY:
            self._decline_run(schedd, request.run, "The claim already runs a job")
            return
        try:
            job = self._job_of(claim, request)
        except ParseError as error:
            failure = Failure(
                f"Error from {claim.slot.name}: cannot read the job's ad: {error}",
                HoldCode.FAILED_TO_CREATE_PROCESS,
            )
            self.send(schedd, RunEnded(request.run, Ending.FAILED, now, failure=failure))
            return
        run = SlotRun(RunKey(schedd.address, request.run), claim, job)
        if reason := self._why_cannot_start(claim, run):
            self.close(claim, reason)
            self._decline_run(schedd, request.run, reason)
            return
        if job.parent is not claim.job.parent:  # A request says only what matching needs.
            claim.job, claim.snapshot = job, None
            self._publish_claim(claim)
        self._enter(claim, SlotClaimPhase.BUSY)
        self._runs.begin(run, request.inputs)
        if claim.runs_begun == 1:
            self._node.mark_changed(claim.slot, urgent=True)

    def after_run(self, run: SlotRun) -> None:
        """Close or free the claim, if that is due, before the schedd learns that its run has ended."""
        claim = run.claim
        if claim.phase is SlotClaimPhase.CLOSING:
            self._enter(claim, SlotClaimPhase.CLOSED)
            self._free(claim.slot)
            return
        self._enter(claim, SlotClaimPhase.IDLE)
        if run.preempted or run.reason:
            self.close(claim, run.reason or machine_policy.PREEMPTED)
        elif self._is_worklife_over(claim, run.job):
            self.close(claim, machine_policy.WORKLIFE_OVER)
        elif reason := _explain(obstacle(run.job, claim.slot.ad, self._step.now.pool)):
            # The next job would be like this one, and would show as running only to be declined.
            self.close(claim, reason)

    def on_checkpoint(self, run: SlotRun) -> None:
        """End the run if its claim would not start another job, since no work is lost at this moment."""
        is_ending = self._is_worklife_over(run.claim, run.job) or self._runs.why_retiring(run)
        if is_ending and self._node.settings.reschedules_at_checkpoint:
            self._runs.stop(run, machine_policy.CHECKPOINTED, None)

    def _enter(self, claim: SlotClaim, phase: SlotClaimPhase) -> None:
        step = self._step
        step.transitions.record(
            CLAIM_TRANSITIONS, claim.phase, phase, step.now.pool, claim.id, "claim", claim.id
        )
        claim.phase = phase

    def _job_of(self, claim: SlotClaim, request: StartRun) -> ClassAd:
        if request.shared is not None or claim.cluster is None:
            claim.cluster = claim.schedd.last_cluster
        if not isinstance(claim.cluster, ClassAd):
            raise ParseError(str(claim.cluster or "its cluster's ad is missing"))
        return ClassAd.from_wire(request.own, claim.cluster)

    def _decline_run(self, schedd: ScheddPeer, run: RunId, reason: str) -> None:
        self.send(schedd, RunEnded(run, Ending.DECLINED, self._step.now.pool, reason))

    def _is_worklife_over(self, claim: SlotClaim, job: ClassAd) -> bool:
        age_s = self._step.now.steady - claim.granted_at
        return claim.runs_begun > 0 and age_s >= machine_policy.worklife_s(
            claim.slot.ad, job, self._step.now.pool
        )

    def _why_cannot_start(self, claim: SlotClaim, run: SlotRun) -> str:
        if self._is_worklife_over(claim, run.job):
            return machine_policy.WORKLIFE_OVER
        if self._runs.lease_ends_at(run) <= self._step.now.steady:
            return "The schedd has been silent for longer than the job's lease"
        slot, now = claim.slot.ad, self._step.now.pool
        found = obstacle(run.job, slot, now)
        # The first job was matched with the partitionable slot, and may ask for what only that one has.
        if found == Obstacle("job", "Requirements") and not claim.runs_begun and claim.slot.parent:
            found = None if holds(slot, "Requirements", run.job, now) else Obstacle("slot", "Start")
        return _explain(found)

    def _why_unavailable(self, slot: Slot, job: ClassAd, preempts: str) -> str:
        if slot.claim is None:
            return ""
        if slot.claim.id != preempts:
            return "The slot is claimed"
        rival, now = slot.preempting_claim, self._step.now.pool
        if rival and rank(slot.ad, job, now) <= rank(slot.ad, rival.job, now):
            return "Another job is already waiting for the slot"
        return ""

    def _why_no_match(self, slot: Slot, job: ClassAd) -> str:
        if self._node.draining.request and (slot.claim or not self._node.draining.takes_backfill):
            return machine_policy.DRAINING
        return self.refusal or _explain(obstacle(job, slot.ad, self._step.now.pool))

    def _refuse(self, schedd: ScheddPeer, claim: str, reason: str) -> None:
        self.send(schedd, ClaimClosed(claim, reason))
        self._node.advertiser.settle(claim, granted=False)

    def _grant(self, claim: SlotClaim) -> None:
        slot, now = claim.slot, self._step.now.pool
        self._enter(claim, SlotClaimPhase.IDLE)
        slot.claim, claim.granted_at = claim, self._step.now.steady
        self._publish_claim(claim)
        slot.enter("Claimed", "Idle", now)
        self._node.mark_changed(slot)
        self._node.advertiser.settle(claim.id, granted=True)
        schedd, wire = claim.schedd, self._node.wire
        shared, schedd.node_ad = None if schedd.node_ad is wire else wire, wire
        clock = self._node.ad.project(sorted(CLOCK_ATTRIBUTES))
        self.send(schedd, ClaimGranted(claim.id, clock.to_wire() | slot.ad.to_wire(), shared))

    def _publish_claim(self, claim: SlotClaim) -> None:
        slot, user, now = claim.slot, self._user_of(claim), self._step.now.pool
        attributes = {
            "PublicClaimId": claim.id,
            "RemoteOwner": user,
            "RemoteUser": user,
            "RemoteScheddName": name_of(claim.schedd.address),
            "ClientMachine": name_of(claim.schedd.address).rpartition("@")[2],
            "CurrentRank": rank(slot.ad, claim.job, now),
        }
        if claim.job.string("AccountingGroup", now, ""):
            attributes["AccountingGroup"] = submitter_of(claim.job, user.rpartition("@")[2], now)
        if group := claim.job.string("AcctGroup", now, ""):
            attributes["RemoteGroup"] = attributes["RemoteNegotiatingGroup"] = group
        slot.set_layer("claim", attributes)

    def _user_of(self, claim: SlotClaim) -> str:
        job, now = claim.job, self._step.now.pool
        return job.string("User", now, "") or f"{job.string('Owner', now, '')}@{self._node.ad['UidDomain']}"

    def _preempt(self, claim: SlotClaim, holder: SlotClaim) -> None:
        """Make `claim` the next to get the slot, and close the claim that holds it."""
        if rival := claim.slot.preempting_claim:
            self.close(rival, "A job of higher rank is waiting for the slot")
        self._set_preempting_claim(claim.slot, claim)
        self.close(holder, machine_policy.OUTRANKED)

    def _set_preempting_claim(self, slot: Slot, claim: SlotClaim | None) -> None:
        slot.preempting_claim = claim
        attributes: dict[str, object] = {}
        if claim:
            user, preference = self._user_of(claim), rank(slot.ad, claim.job, self._step.now.pool)
            attributes = {"PreemptingOwner": user, "PreemptingUser": user, "PreemptingRank": preference}
        slot.set_layer("preempting claim", attributes)
        self._node.mark_changed(slot, urgent=True)
        if slot.claim and slot.claim.active:
            self._runs.apply_policy(slot.claim.active)

    def _free(self, slot: Slot) -> None:
        slot.claim = None
        slot.set_layer("claim", {})
        if preempting_claim := slot.preempting_claim:
            if reason := self._why_no_match(slot, preempting_claim.job):
                self.close(preempting_claim, reason)
            else:
                self._set_preempting_claim(slot, None)
                self._grant(preempting_claim)
                return
        took_backfill = self._node.draining.takes_backfill
        self._node.release(slot)
        if took_backfill and not self._node.draining.takes_backfill:
            self._end_backfill()

    def _end_backfill(self) -> None:
        for claim in [slot.claim for slot in self._node.draining.backfill if slot.claim]:
            self.close(claim, machine_policy.DRAINING)
            if claim.active:
                self._runs.apply_policy(claim.active)


def _store_cluster_ad(schedd: ScheddPeer, wire: WireAd) -> None:
    try:
        if (cluster := ClassAd.from_wire(wire)) != schedd.last_cluster:
            schedd.last_cluster = cluster
    except ParseError as error:
        schedd.last_cluster = error


def _explain(found: Obstacle | None) -> str:
    if found is None:
        return ""
    if found.side == "resource":
        return f"The slot has too little {found.name}"
    return f"The {found.side}'s {found.name} does not allow the match"
