"""Sharing a daemon's time between the logins of a shared pool, with a token bucket for each.

Requests are served one at a time, and the login with the most credit goes first. So a request waits for at
most one request of a login that floods the daemon.
"""

from collections import defaultdict
from typing import NamedTuple

from roost.protocol.addresses import Address, login_of
from roost.protocol.core import NEVER, Received

SHARE = 0.5
"""The seconds of the daemon's time that a login earns each second."""
BURST_S = 10.0
MIN_COST_S = 0.0005
MAX_DEBT_S = 1.0
"""Keeps one very large submission from delaying its owner's next command for long."""
MAX_WAIT_S = 20.0


class _Waiting(NamedTuple):
    request: Received
    since: float


class RequestLimiter:
    """Holds users' requests until their turn. All times are on the steady clock."""

    def __init__(self) -> None:
        self._full_at = defaultdict[str, float](lambda: -NEVER)
        """By login, when its bucket will be full again."""
        self._waiting: dict[str, dict[Address, _Waiting]] = {}

    @property
    def wake_at(self) -> float:
        return min(map(self._ready_at, self._waiting), default=NEVER)

    def add(self, request: Received, now: float) -> None:
        self._waiting.setdefault(login_of(request.peer), {})[request.peer] = _Waiting(request, now)

    def drop(self, peer: Address) -> None:
        if waiting := self._waiting.get(login := login_of(peer)):
            waiting.pop(peer, None)
            if not waiting:
                del self._waiting[login]

    def take_next(self, now: float) -> Received | None:
        login = min(self._waiting, key=self._ready_at, default=None)
        if login is None or self._ready_at(login) > now:
            return None
        request = next(iter(self._waiting[login].values())).request
        self.drop(request.peer)
        return request

    def charge(self, peer: Address, cost_s: float, now: float) -> None:
        """Charge for work that ended at `now`."""
        login = login_of(peer)
        full_at = max(self._full_at[login], now - cost_s) + max(cost_s, MIN_COST_S) / SHARE
        self._full_at[login] = min(full_at, now + (BURST_S + MAX_DEBT_S) / SHARE)

    def is_over_rate(self, peer: Address, now: float) -> bool:
        return self._ready_at(login_of(peer)) > now

    def take_overdue(self, peer: Address, now: float) -> list[Address]:
        """The callers of `peer`'s login that have waited too long, if it is over the rate."""
        waiting = self._waiting.get(login_of(peer), {}) if self.is_over_rate(peer, now) else {}
        overdue = [caller for caller, each in waiting.items() if now - each.since > MAX_WAIT_S]
        for caller in overdue:
            self.drop(caller)
        return overdue

    def _ready_at(self, login: str) -> float:
        return self._full_at[login] - BURST_S / SHARE
