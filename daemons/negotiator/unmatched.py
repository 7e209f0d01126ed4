"""Telling schedds which requests cycles leave waiting, for the jobs' LastRejMatchReason."""

from collections import defaultdict

from roost.matching.concurrency_limits import limits_of
from roost.matching.negotiation import PoolState, WaitingRequest
from roost.protocol.addresses import Address
from roost.protocol.core import Now, Send
from roost.protocol.messages.matchmaking import Unmatched

DELAY_S = 2.0
"""A request that is served this soon is not reported."""
REPEAT_S = 60.0
MANY_REQUESTS = 1000
"""With more, reports are spaced out in proportion, so that their cost does not grow with the queue."""
_CAP_REASONS = {
    "limit": "concurrency limit {} reached",
    "quota": "group quota exceeded",
    "ceiling": "submitter ceiling reached",
}


class UnmatchedReporter:
    """Reports in steps that happen anyway, as on a heartbeat, and only after a new cycle."""

    def __init__(self, pool_state: PoolState) -> None:
        self._pool_state = pool_state
        self._look_at = 0.0
        self._due: dict[WaitingRequest, tuple[float, int]] = {}
        """For each waiting request, the steady time and the count of cycles from which it is reported."""

    def report(self, now: Now) -> list[Send]:
        if now.steady < self._look_at:
            return []
        pool_state = self._pool_state
        spacing = max(1.0, len(pool_state.requests) / MANY_REQUESTS)
        self._look_at = now.steady + spacing * DELAY_S / 2
        self._due = {
            request: self._due.get(request, (now.steady + DELAY_S, 0))
            for request in pool_state.requests.values()
            if request.count and request.schedd not in pool_state.paused
        }
        reasons = defaultdict[Address, dict[int, str]](dict)
        for request, (due_at, cycles) in self._due.items():
            if now.steady >= due_at and pool_state.cycles >= cycles:
                self._due[request] = now.steady + spacing * REPEAT_S, pool_state.cycles + 1
                reasons[request.schedd][request.id] = self._reason(request, now.pool)
        return [Send(schedd, Unmatched(each)) for schedd, each in reasons.items()]

    def _reason(self, request: WaitingRequest, now: float) -> str:
        accountant = self._pool_state.accountant
        account = accountant.account(request.submitter, now)
        for cap in accountant.caps(account, request.weight, limits_of(request.profile.job, None, now)):
            return _CAP_REASONS[cap.kind].format(cap.name)
        return "no match found"
