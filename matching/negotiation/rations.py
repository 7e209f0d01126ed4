"""How much fruitless work each request may cause, so that a costly one delays nobody else.

Each submitter has a purse for the cycle, which its requests share. A request that overruns its part is slow:
the others go past it, and it goes on in cycles of the backlog, which the daemon spaces out.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from .market import Market, Plan, Request
from .matcher import Overrun, Profile

PURSE_UNITS = 100_000
BACKLOG_PURSE_UNITS = 30_000
LEAST_ALLOWANCE_UNITS = 40
BINDING_UNITS = 100
BACKLOG_TURNS = 16
"""For each submitter, in one cycle."""


class Rations:
    def __init__(self, market: Market, waiting: list[Request], plan: Plan, backlog: bool) -> None:
        self._market = market
        self._plan = plan
        self._admitted: set[Profile] = set()
        self._purses: dict[tuple[str, bool], int] = {}
        self._quick: defaultdict[str, int] = defaultdict(int)
        owed: defaultdict[str, list[Request]] = defaultdict(list)
        self.requests: list[Request] = []
        """Those that take part in this cycle."""
        for request in waiting:
            profile = request.profile
            if not profile.slow:
                self._quick[request.submitter] += 1
                self.requests.append(request)
            elif profile.owed or not backlog:
                profile.owed = True
                owed[request.submitter].append(request)
        self._owed = [request.profile for requests in owed.values() for request in requests]
        if backlog:
            turns = {
                request.profile
                for requests in owed.values()
                for request in heapq.nsmallest(BACKLOG_TURNS, requests, key=lambda r: r.profile.last_turn)
            }
            self.requests += [request for request in waiting if request.profile in turns]
            for profile in turns:
                profile.owed = False

    def admit(self, request: Request) -> bool:
        """Whether work may be done for the request now. If so, do it in a `turn`."""
        profile = request.profile
        if profile in self._admitted:
            return not profile.overran
        purse = request.submitter, profile.slow
        left = self._purses.setdefault(purse, BACKLOG_PURSE_UNITS if profile.slow else PURSE_UNITS)
        if left <= 0:
            profile.owed = profile.slow
            self._plan.unfinished |= not profile.slow
            return False
        if profile.slow:
            profile.allowance = left
        else:
            profile.allowance = max(LEAST_ALLOWANCE_UNITS, PURSE_UNITS // self._quick[request.submitter])
        if not profile.terms:
            self._market.matcher.bind(profile)
            self._purses[purse] -= BINDING_UNITS
        self._admitted.add(profile)
        profile.last_turn = self._market.cycles
        return True

    @contextmanager
    def turn(self, request: Request) -> Iterator[None]:
        """The block ends early, and quietly, if the request overruns."""
        profile = request.profile
        purse, before = (request.submitter, profile.slow), profile.allowance
        profile.overran = False
        try:
            yield
        except Overrun:
            profile.overran = profile.owed = self._plan.backlog = True
        self._purses[purse] = self._purses.get(purse, 0) - (before - profile.allowance)

    def has_backlog(self) -> bool:
        return any(profile.owed for profile in self._owed)
