"""How much fruitless work each request may cause, so that a costly one delays nobody else.

Each submitter has a purse for the cycle, which its requests share. A request that overruns its part is slow:
the others go past it, and it goes on in cycles of the backlog, which the daemon spaces out.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter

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
        self.queues: defaultdict[str, list[Request]] = defaultdict(list)
        """The requests that take part in this cycle, by submitter."""
        self._slow: list[Request] = []
        for request in waiting:
            profile = request.profile
            (self._slow if profile.slow else self.queues[request.submitter]).append(request)
        if backlog:
            self._admit_backlog()
        else:
            for request in self._slow:
                request.profile.owed = True

    def _admit_backlog(self) -> None:
        owed: defaultdict[str, list[Profile]] = defaultdict(list)
        for request in self._slow:
            if request.profile.owed:
                owed[request.submitter].append(request.profile)
        turns = {
            profile
            for profiles in owed.values()
            for profile in heapq.nsmallest(BACKLOG_TURNS, profiles, key=attrgetter("last_turn"))
        }
        for request in self._slow:
            if request.profile in turns:
                request.profile.owed = False
                self.queues[request.submitter].append(request)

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
            profile.allowance = max(LEAST_ALLOWANCE_UNITS, PURSE_UNITS // len(self.queues[request.submitter]))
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
        return any(request.profile.owed for request in self._slow)
