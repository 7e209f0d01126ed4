"""How much fruitless work each request may cause, so that a costly one delays nobody else.

Each submitter has a purse for the cycle, which its requests share. A request that overruns its part is slow:
the others go past it, and it goes on in cycles of the backlog, which the daemon spaces out.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable
from operator import attrgetter

from ..state import CyclePlan, PoolState, WaitingRequest
from .match_cache import BudgetExceeded, JobProfile

CYCLE_UNITS = 500_000
SUBMITTER_UNITS = 100_000
BACKLOG_SUBMITTER_UNITS = 30_000
MIN_ALLOWANCE_UNITS = 40
HEAD_ALLOWANCE_UNITS = 3_000
HEAD_TURNS = 8
"""The first requests of a long queue get more than their part, so that they keep their order."""
BACKLOG_TURNS = 16
"""For each submitter, in one cycle."""
BINDING_UNITS = 100


class _SubmitterBudget:
    def __init__(self, units: int) -> None:
        self.units = units
        self.turns = 0


class EvaluationBudget:
    def __init__(
        self, pool_state: PoolState, waiting: list[WaitingRequest], plan: CyclePlan, backlog: bool
    ) -> None:
        self._pool_state = pool_state
        self._plan = plan
        self._units = CYCLE_UNITS
        self._submitter_budgets: dict[tuple[str, bool], _SubmitterBudget] = {}
        self._admitted: dict[JobProfile, _SubmitterBudget] = {}
        self._chosen: set[JobProfile] = set()
        self.queues: defaultdict[str, list[WaitingRequest]] = defaultdict(list)
        """The requests that take part in this cycle, by submitter."""
        self._slow: list[WaitingRequest] = []
        for request in waiting:
            profile = request.profile
            (self._slow if profile.slow else self.queues[request.submitter]).append(request)
        if backlog:
            self._choose_backlog()
        else:
            for request in self._slow:
                request.profile.owed = True

    def _choose_backlog(self) -> None:
        owed: defaultdict[str, list[JobProfile]] = defaultdict(list)
        for request in self._slow:
            if request.profile.owed:
                owed[request.submitter].append(request.profile)
        self._chosen = {
            profile
            for profiles in owed.values()
            for profile in heapq.nsmallest(BACKLOG_TURNS, profiles, key=attrgetter("last_turn"))
        }
        for request in self._slow:
            if request.profile in self._chosen:
                request.profile.owed = False
                self.queues[request.submitter].append(request)

    def attempt(self, request: WaitingRequest, work: Callable[[], bool | None]) -> bool:
        """Do the work if the request may have a turn, and say if it succeeded. An overrun ends it quietly."""
        profile, succeeded = request.profile, False
        if profile.overran if profile in self._admitted else not self._admit(request):
            return False
        profile.overran, before = False, profile.allowance
        try:
            succeeded = bool(work())
        except BudgetExceeded:
            profile.overran = profile.owed = self._plan.backlog = True
        if wasted := before - profile.allowance:
            self._pay(self._admitted[profile], wasted)
        if profile.costly and profile not in self._chosen:
            self._defer_siblings(request)
        return succeeded

    def _admit(self, request: WaitingRequest) -> bool:
        profile = request.profile
        submitter_budget = self._submitter_budgets.setdefault(
            (request.submitter, profile.slow),
            _SubmitterBudget(BACKLOG_SUBMITTER_UNITS if profile.slow else SUBMITTER_UNITS),
        )
        if min(submitter_budget.units, self._units) <= 0:
            profile.owed = profile.slow
            self._plan.unfinished |= not profile.slow
            return False
        submitter_budget.turns += 1
        least = HEAD_ALLOWANCE_UNITS if submitter_budget.turns <= HEAD_TURNS else MIN_ALLOWANCE_UNITS
        part = max(least, SUBMITTER_UNITS // len(self.queues[request.submitter]))
        profile.allowance = submitter_budget.units if profile.slow else part
        profile.last_turn = self._pool_state.cycles
        self._admitted[profile] = submitter_budget
        if not profile.terms:
            self._pool_state.matcher.bind(profile)
            self._pay(submitter_budget, BINDING_UNITS)
        return True

    def _defer_siblings(self, costly: WaitingRequest) -> None:
        """Untried requests from the same cluster will cost as much, and finding that out is the delay."""
        for request in self.queues[costly.submitter]:
            if not request.profile.terms and request.order[1] == costly.order[1]:
                request.profile.overran = request.profile.owed = self._plan.backlog = True

    def finish(self) -> None:
        for profile in self._chosen:
            # One that turned out to have nothing left to do takes its place in line again.
            profile.overran &= profile.owed
        self._plan.backlog |= any(request.profile.owed for request in self._slow)

    def _pay(self, submitter_budget: _SubmitterBudget, units: int) -> None:
        submitter_budget.units -= units
        self._units -= units
