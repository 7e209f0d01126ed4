"""Matches that their nodes have yet to grant or refuse, and slots to keep away from after refusals.

A match that the schedd hands back unsettled counts as refused, since it may be unable to reach the node.
One refusal is an ordinary race, and costs nothing. More in a row bring a pause that doubles.
"""

from msgspec import Struct

from roost.matching.negotiation import AccountedClaim, PoolState
from roost.matching.negotiation.search.match_cache import JobProfile
from roost.protocol.core import NEVER

FIRST_PAUSE_S = 0.1
MAX_PAUSE_S = 60.0
FORGIVEN_AFTER_S = 600.0


class _Pair(Struct, frozen=True, gc=False):
    job: object
    node: str
    slot: str


class _Pending(Struct, gc=False):
    pair: _Pair
    refusals: int
    """Before this match. Many matches of one cycle that are refused together count once."""
    until: float


class _Record(Struct):
    refusals: int
    until: float


class PendingMatches:
    def __init__(self, pool_state: PoolState) -> None:
        self._pool_state = pool_state
        self._pending: dict[str, _Pending] = {}
        """In order of their timeouts."""
        self._records: dict[_Pair, _Record] = {}
        self._pause_ends_at = NEVER

    def __contains__(self, claim: str) -> bool:
        return claim in self._pending

    @property
    def wake_at(self) -> float:
        first = next(iter(self._pending.values()), None)
        return min(self._pause_ends_at, first.until if first else NEVER)

    def add(self, claim: AccountedClaim, profile: JobProfile, steady: float) -> None:
        pair = _Pair(profile.identity, claim.node, claim.slot)
        record = self._records.get(pair) if self._records else None
        until = steady + self._pool_state.policy.match_timeout_s
        self._pending[claim.id] = _Pending(pair, record.refusals if record else 0, until)

    def on_settled(self, node: str, claim: str, granted: bool, steady: float) -> None:
        pending = self._pending.get(claim)
        if pending is None or pending.pair.node != node:
            return
        del self._pending[claim]
        self._pool_state.slots.redeem(node, pending.pair.slot, claim)
        if granted:
            self._records.pop(pending.pair, None)
        else:
            self._count_refusal(pending, steady)

    def on_closed(self, claim: str, steady: float) -> None:
        """The match stays pending, because word that it was granted may still be on its way."""
        if pending := self._pending.get(claim):
            self._count_refusal(pending, steady)

    def expire(self, steady: float) -> bool:
        """Says whether a cycle is due."""
        if steady < self.wake_at:
            return False
        while self._pending and (first := next(iter(self._pending.items())))[1].until <= steady:
            claim, pending = first
            del self._pending[claim]
            # The job that it displaces may take long to retire.
            if (known := self._pool_state.claims.get(claim)) and self._pool_state.is_preempting(known):
                pending.until = steady + self._pool_state.policy.match_timeout_s
                self._pending[claim] = pending
            else:
                self._pool_state.slots.redeem(pending.pair.node, pending.pair.slot, claim)
        return True

    def shun(self, steady: float) -> None:
        """Tell the market which pairs to avoid in the coming cycle."""
        pool_state = self._pool_state
        pool_state.shunned = {}
        self._pause_ends_at = NEVER
        for pair, record in list(self._records.items()):
            if steady >= record.until + FORGIVEN_AFTER_S:
                del self._records[pair]
            elif steady < record.until:
                profile, slot = (
                    pool_state.matcher.profiles.get(pair.job),
                    pool_state.slots.of_node(pair.node).get(pair.slot),
                )
                if profile and slot:
                    pool_state.shunned[profile] = pool_state.shunned.get(profile, 0) | slot.bit
                    self._pause_ends_at = min(self._pause_ends_at, record.until)

    def _count_refusal(self, pending: _Pending, steady: float) -> None:
        before = pending.refusals
        pause_s = min(MAX_PAUSE_S, FIRST_PAUSE_S * 2 ** min(before - 1, 20)) if before else 0.0
        self._records[pending.pair] = _Record(before + 1, steady + pause_s)
