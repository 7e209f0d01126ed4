"""The negotiator's sessions with schedds: resource requests come in, and matches and yields go back.

A disconnected schedd has no requests. Its claims become orphans, which count towards usage for as long as
their slots advertise them.
"""

import math
from collections import Counter, defaultdict, deque

from roost.classads import ClassAd, ParseError
from roost.matching.negotiation import AccountedClaim, CyclePlan, PoolState, WaitingRequest
from roost.matching.negotiation.state import NO_LIMIT, QueueCapacity
from roost.protocol.addresses import Address
from roost.protocol.core import Action, Log, Now, Send
from roost.protocol.messages import matchmaking as messages
from roost.protocol.messages.matchmaking import Demand, Match, Matches, SignificantAttributes, Yield

from .pending_matches import PendingMatches


class _Session:
    """One connected schedd. Its counts are corrected for the matches that it had not yet seen."""

    def __init__(self) -> None:
        self.has_sent_demand = False
        self._matches_seen = 0
        self._unseen: deque[WaitingRequest] = deque()
        self.unseen_by_request: Counter[int] = Counter()
        self._unseen_by_capacity: Counter[QueueCapacity] = Counter()
        self.capacities: defaultdict[str, QueueCapacity] = defaultdict(QueueCapacity)

    def on_match_sent(self, request: WaitingRequest) -> None:
        self._unseen.append(request)
        self.unseen_by_request[request.id] += 1
        self._unseen_by_capacity[request.capacity] += 1

    def on_matches_seen(self, total: int) -> None:
        while self._unseen and self._matches_seen < total:
            self._matches_seen += 1
            request = self._unseen.popleft()
            self._unseen_by_capacity[request.capacity] -= 1
            self.unseen_by_request[request.id] -= 1
            if not self.unseen_by_request[request.id]:
                del self.unseen_by_request[request.id]

    def on_capacities(self, by_queue: dict[str, int]) -> None:
        for queue in self.capacities.keys() | by_queue.keys():
            capacity = self.capacities[queue]
            capacity.left = max(0, by_queue.get(queue, NO_LIMIT) - self._unseen_by_capacity[capacity])


class Schedds:
    """Applies each schedd's demand to the pool state, and sends it its part of each cycle's plan."""

    def __init__(self, pool_state: PoolState, pending_matches: PendingMatches) -> None:
        self._pool_state = pool_state
        self._pending_matches = pending_matches
        self._sessions: dict[Address, _Session] = {}
        self._orphans: dict[str, AccountedClaim] = {}
        self._significant = SignificantAttributes(
            1, sorted(pool_state.match_cache.criteria_builder.significant)
        )

    def on_connected(self, schedd: Address, now: Now) -> Send:
        self.on_lost(schedd, now)
        self._sessions[schedd] = _Session()
        return Send(schedd, self._significant)

    def on_lost(self, schedd: Address, now: Now) -> None:
        if self._sessions.pop(schedd, None) is None:
            return
        pool_state = self._pool_state
        pool_state.paused.discard(schedd)
        for key in [key for key in pool_state.requests if key[0] == schedd]:
            pool_state.remove_request(*key)
        for claim in [claim for claim in pool_state.claims.values() if claim.schedd == schedd]:
            self._orphans[claim.id] = claim
            is_known = pool_state.slots.of_node(claim.node) and claim.id not in self._pending_matches
            if is_known and not pool_state.slots.with_claim(claim.node, claim.id):
                self._drop(claim, now)  # The claim ended before the schedd's session timed out.

    def drop_orphans(self, node: Address, now: Now) -> bool:
        """Close the orphaned claims that this node no longer advertises. Return whether there were any."""
        slots = self._pool_state.slots
        gone = [c for c in self._orphans.values() if c.node == node and not slots.with_claim(node, c.id)]
        for claim in gone:
            self._drop(claim, now)
        return bool(gone)

    def on_demand(self, schedd: Address, demand: Demand, now: Now) -> list[Action]:
        pool_state, session = self._pool_state, self._sessions[schedd]
        session.on_matches_seen(demand.matches_seen)
        session.on_capacities(demand.capacities)
        if demand.version == self._significant.version:
            pool_state.paused.discard(schedd)
        else:
            pool_state.paused.add(schedd)
        if not session.has_sent_demand:
            session.has_sent_demand = True
            self._resync_claims(schedd, demand.held, now)
        for claim_id in demand.closed:
            if (claim := pool_state.claims.get(claim_id)) and claim.schedd == schedd:
                pool_state.close_claim(claim, now.pool)
                self._pending_matches.on_closed(claim_id, now.steady)
                if served := pool_state.requests.get((schedd, claim.request)):
                    served.longest_claim_s = max(served.longest_claim_s, now.steady - claim.since)
        logs: list[Action] = []
        for request in demand.requests:
            try:
                self._on_request(schedd, request)
            except ParseError as error:
                pool_state.remove_request(schedd, request.id)
                logs.append(Log("refused a request", {"peer": schedd, "problem": str(error)}))
        return logs

    def announce_significant(self) -> list[Action]:
        """If the significant attributes have grown, send them, and pause each schedd until it reclusters."""
        names = self._pool_state.match_cache.criteria_builder.significant
        if len(names) == len(self._significant.names):
            return []
        self._significant = SignificantAttributes(self._significant.version + 1, sorted(names))
        self._pool_state.paused.update(self._sessions)
        return [Send(schedd, self._significant) for schedd in self._sessions]

    def deliver(self, plan: CyclePlan, now: Now) -> list[Action]:
        matches: defaultdict[Address, list[Match]] = defaultdict(list)
        for claim, profile in plan.matches:
            claim.since = now.steady
            self._sessions[claim.schedd].on_match_sent(self._pool_state.requests[claim.schedd, claim.request])
            self._pending_matches.add(claim, profile, now.steady)
            matches[claim.schedd].append(_as_match(claim))
        yields: defaultdict[Address, list[str]] = defaultdict(list)
        for claim in plan.yields:
            yields[claim.schedd].append(claim.id)
        return [
            *(Send(schedd, Matches(batch)) for schedd, batch in matches.items()),
            *(Send(schedd, Yield(batch)) for schedd, batch in yields.items() if schedd in self._sessions),
        ]

    def _drop(self, orphan: AccountedClaim, now: Now) -> None:
        del self._orphans[orphan.id]
        self._pool_state.close_claim(orphan, now.pool)

    def _on_request(self, schedd: Address, update: messages.ResourceRequest) -> None:
        pool_state, session = self._pool_state, self._sessions[schedd]
        if update.count <= 0:
            pool_state.remove_request(schedd, update.id)
            return
        order = -update.priority, *update.first_job
        if update.ad is not None:
            job, capacity = ClassAd.from_wire(update.ad), session.capacities[update.queue]
            pool_state.add_request(schedd, update.id, update.submitter, job, capacity, order)
        if request := pool_state.requests.get((schedd, update.id)):
            request.jobs = max(0, update.count - session.unseen_by_request[update.id])
            pool_state.reorder(request, order)

    def _resync_claims(self, schedd: Address, held: list[Match], now: Now) -> None:
        """Replace a schedd's orphans with the claims it reports, all reusable: a Yield may be lost."""
        pool_state, held_ids = self._pool_state, {match.claim for match in held}
        for claim in [claim for claim in self._orphans.values() if claim.schedd == schedd]:
            del self._orphans[claim.id]
            if claim.id in held_ids:
                pool_state.allow_reuse(claim)
            else:
                pool_state.close_claim(claim, now.pool)
        for match in held:
            amounts = (match.weight, *match.limits.values())
            if match.claim not in pool_state.claims and all(0 <= amount < math.inf for amount in amounts):
                pool_state.add_claim(_as_claim(schedd, match, now.steady), now.pool)


def _as_match(claim: AccountedClaim) -> Match:
    return Match(
        claim.id,
        claim.request,
        claim.node,
        claim.slot,
        claim.submitter,
        claim.weight,
        dict(claim.limits),
        claim.preempts,
    )


def _as_claim(schedd: Address, match: Match, steady: float) -> AccountedClaim:
    return AccountedClaim(
        match.claim,
        schedd,
        match.request,
        match.submitter,
        match.node,
        match.slot,
        match.weight,
        match.limits,
        since=steady,
    )
