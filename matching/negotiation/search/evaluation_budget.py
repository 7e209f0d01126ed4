"""Limits on evaluation that leads to no match, so that an expensive request delays no other.

Each submitter has a budget for the cycle, which its requests share. A request that overruns its allowance is
slow: other requests pass it, and it continues in backlog cycles, which the daemon spaces out.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import islice
from operator import attrgetter

from ..state import CyclePlan, PoolState, WaitingRequest
from .match_cache import BudgetExceeded, JobProfile
from .request_queue import SizeLimit

CYCLE_UNITS = 500_000
SUBMITTER_UNITS = 100_000
BACKLOG_SUBMITTER_UNITS = 30_000
MIN_ALLOWANCE_UNITS = 40
HEAD_ALLOWANCE_UNITS = 3_000
HEAD_REQUESTS = 8
"""This many requests at the head of a long queue get a larger allowance, so that they keep their order."""
MAX_BACKLOG_PROFILES = 16
"""How many of a submitter's slow job profiles take part in one backlog cycle."""
BINDING_UNITS = 100


class _SubmitterBudget:
    def __init__(self, units: int) -> None:
        self.units = units
        self.admitted = 0
        self.shares: dict[int, int] = {}
        """For each minimum allowance, the allowance of one request."""


class EvaluationBudget:
    """Chooses the requests that take part in one cycle, and meters their evaluation."""

    def __init__(self, pool_state: PoolState, plan: CyclePlan, backlog: bool) -> None:
        self._pool_state = pool_state
        self._plan = plan
        self._units = CYCLE_UNITS
        self._submitter_budgets: dict[tuple[str, bool], _SubmitterBudget] = {}
        self._admitted: dict[JobProfile, _SubmitterBudget] = {}
        self._chosen: set[JobProfile] = set()
        pool_state.slow_requests = {each: None for each in pool_state.slow_requests if each.profile.slow}
        self._slow = [*filter(pool_state.is_waiting, pool_state.slow_requests)]
        if backlog:
            self._choose_backlog()
        else:
            for request in self._slow:
                request.profile.backlog_due = True

    def _choose_backlog(self) -> None:
        backlog_due: defaultdict[str, list[JobProfile]] = defaultdict(list)
        for request in self._slow:
            if request.profile.backlog_due:
                backlog_due[request.submitter].append(request.profile)
        self._chosen = {
            profile
            for profiles in backlog_due.values()
            for profile in heapq.nsmallest(
                MAX_BACKLOG_PROFILES, profiles, key=attrgetter("last_admitted_cycle")
            )
        }
        for profile in self._chosen:
            profile.backlog_due = False

    def requests_of(self, submitter: str, limit: SizeLimit | None = None) -> Iterator[WaitingRequest]:
        """The submitter's requests that take part in this cycle, in order. Each is checked when reached."""
        queue = self._pool_state.queues[submitter]
        return filter(self._takes_part, queue.within(limit) if limit else queue)

    def _takes_part(self, request: WaitingRequest) -> bool:
        profile = request.profile
        if not self._pool_state.is_waiting(request):
            return False
        if not profile.slow or profile in self._chosen or profile in self._admitted:
            return True
        if request not in self._pool_state.slow_requests:  # Another request, or a query, made it slow.
            self._send_to_backlog(request)
        return False

    def attempt(self, request: WaitingRequest, work: Callable[[], bool | None]) -> bool:
        """Run `work` if the request has budget left, and return whether it succeeded. An overrun is False."""
        profile, succeeded = request.profile, False
        if profile.overran if profile in self._admitted else not self._admit(request):
            return False
        profile.overran, before = False, profile.allowance
        try:
            succeeded = bool(work())
        except BudgetExceeded:
            profile.overran = True
            self._send_to_backlog(request)
        if charged := before - profile.allowance:
            self._spend(self._admitted[profile], charged)
        if profile.costly and profile not in self._chosen:
            self._pool_state.slow_requests[request] = None
            self._defer_siblings(request)
        return succeeded

    def _admit(self, request: WaitingRequest) -> bool:
        profile = request.profile
        submitter_budget = self._submitter_budgets.setdefault(
            (request.submitter, profile.slow),
            _SubmitterBudget(BACKLOG_SUBMITTER_UNITS if profile.slow else SUBMITTER_UNITS),
        )
        if min(submitter_budget.units, self._units) <= 0:
            profile.backlog_due = profile.slow
            self._plan.unfinished |= not profile.slow
            return False
        submitter_budget.admitted += 1
        profile.allowance = (
            submitter_budget.units if profile.slow else self._share(request.submitter, submitter_budget)
        )
        profile.last_admitted_cycle = self._pool_state.cycles
        self._admitted[profile] = submitter_budget
        if not profile.terms:
            self._pool_state.match_cache.bind(profile)
            self._spend(submitter_budget, BINDING_UNITS)
        return True

    def _share(self, submitter: str, budget: _SubmitterBudget) -> int:
        """An equal part of a submitter's units. Counting stops where that part falls to the minimum."""
        minimum = HEAD_ALLOWANCE_UNITS if budget.admitted <= HEAD_REQUESTS else MIN_ALLOWANCE_UNITS
        if minimum not in budget.shares:
            sharing = [*islice(self.requests_of(submitter), SUBMITTER_UNITS // minimum + 1)]
            budget.shares[minimum] = max(minimum, SUBMITTER_UNITS // max(1, len(sharing)))
        return budget.shares[minimum]

    def _defer_siblings(self, costly: WaitingRequest) -> None:
        """Send the cluster's untried requests to the backlog unevaluated: they are likely to cost as much."""
        for request in self.requests_of(costly.submitter):
            if not request.profile.terms and request.order[1] == costly.order[1]:
                request.profile.overran = True
                self._send_to_backlog(request)

    def _send_to_backlog(self, request: WaitingRequest) -> None:
        self._pool_state.slow_requests[request] = None
        request.profile.backlog_due = self._plan.backlog = True

    def finish(self) -> None:
        for profile in self._chosen:
            # A profile that has finished its work returns to ordinary cycles.
            profile.overran &= profile.backlog_due
        self._plan.backlog |= any(request.profile.backlog_due for request in self._slow)

    def _spend(self, submitter_budget: _SubmitterBudget, units: int) -> None:
        submitter_budget.units -= units
        self._units -= units
