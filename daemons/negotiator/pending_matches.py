"""Matches that their startds have yet to grant or refuse, and the backoff after refusals.

A match that the schedd closes while it is pending counts as refused, since the schedd may be unable to reach
the node. One refusal is an ordinary race and causes no backoff. Each further one in a row doubles the pause.
"""

from collections import OrderedDict

from msgspec import Struct

from roost.matching.negotiation import AccountedClaim, PoolState
from roost.matching.negotiation.search.match_cache import JobProfile
from roost.protocol.core import NEVER

FIRST_PAUSE_S = 0.1
MAX_PAUSE_S = 60.0
FORGET_REFUSALS_AFTER_S = 600.0


class _Pair(Struct, frozen=True, gc=False):
    """A job profile and a slot. Refusals are counted for each such pair."""

    job: object
    node: str
    slot: str


class _Pending(Struct, gc=False):
    pair: _Pair
    refusals: int
    """The pair's refusals before this match, so that matches of one cycle that all fail count once."""
    until: float


class _Backoff(Struct):
    refusals: int
    until: float


class PendingMatches:
    def __init__(self, pool_state: PoolState) -> None:
        self._pool_state = pool_state
        self._pending = OrderedDict[str, _Pending]()
        """By claim id, in order of their timeouts. Deletions make a plain dict slow to find its first."""
        self._backoffs: dict[_Pair, _Backoff] = {}
        self._pause_ends_at = NEVER

    def __contains__(self, claim: str) -> bool:
        return claim in self._pending

    @property
    def wake_at(self) -> float:
        first = next(iter(self._pending.values()), None)
        return min(self._pause_ends_at, first.until if first else NEVER)

    def add(self, claim: AccountedClaim, profile: JobProfile, steady: float) -> None:
        pair = _Pair(profile.identity, claim.node, claim.slot)
        backoff = self._backoffs.get(pair) if self._backoffs else None
        until = steady + self._pool_state.settings.match_timeout_s
        self._pending[claim.id] = _Pending(pair, backoff.refusals if backoff else 0, until)

    def on_settled(self, node: str, claim: str, granted: bool, steady: float) -> None:
        pending = self._pending.get(claim)
        if pending is None or pending.pair.node != node:
            return
        del self._pending[claim]
        self._pool_state.slots.drop_promise(node, pending.pair.slot, claim)
        if granted:
            self._backoffs.pop(pending.pair, None)
        else:
            self._count_refusal(pending, steady)

    def on_closed(self, claim: str, steady: float) -> None:
        """Count a refusal, but keep the match pending: the startd's grant may still be on its way."""
        if pending := self._pending.get(claim):
            self._count_refusal(pending, steady)

    def expire(self, steady: float) -> bool:
        """Time out overdue matches. Return whether a timeout or the end of a backoff calls for a cycle."""
        if steady < self.wake_at:
            return False
        while self._pending and (first := next(iter(self._pending.items())))[1].until <= steady:
            claim, pending = first
            del self._pending[claim]
            # A preempting match waits on, because its victim may have a long retirement time.
            if (known := self._pool_state.claims.get(claim)) and self._pool_state.is_preempting(known):
                pending.until = steady + self._pool_state.settings.match_timeout_s
                self._pending[claim] = pending
            else:
                self._pool_state.slots.drop_promise(pending.pair.node, pending.pair.slot, claim)
        return True

    def apply_backoff(self, steady: float) -> None:
        """Record in the pool state which slots each job profile must avoid in the coming cycle."""
        pool_state = self._pool_state
        pool_state.backed_off = {}
        self._pause_ends_at = NEVER
        for pair, backoff in list(self._backoffs.items()):
            if steady >= backoff.until + FORGET_REFUSALS_AFTER_S:
                del self._backoffs[pair]
            elif steady < backoff.until:
                profile, slot = (
                    pool_state.match_cache.profiles.get(pair.job),
                    pool_state.slots.of_node(pair.node).get(pair.slot),
                )
                if profile and slot:
                    pool_state.backed_off[profile] = pool_state.backed_off.get(profile, 0) | slot.bit
                    self._pause_ends_at = min(self._pause_ends_at, backoff.until)

    def _count_refusal(self, pending: _Pending, steady: float) -> None:
        before = pending.refusals
        pause_s = min(MAX_PAUSE_S, FIRST_PAUSE_S * 2 ** min(before - 1, 20)) if before else 0.0
        self._backoffs[pending.pair] = _Backoff(before + 1, steady + pause_s)
