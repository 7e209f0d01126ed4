"""Why a waiting request has no slot yet: the jobs ahead of it, and the quotas and limits that block it."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from .busy_slots import could_use
from .fair_share.accountant import Cap, SubmitterAccount
from .search.match_cache import BudgetExceeded
from .search.slot_index import IndexedSlot
from .state import PoolState, WaitingRequest

MAX_QUERY_UNITS = 500_000
"""The evaluation work for one query. Once it is spent, the count of jobs ahead is a lower bound."""

_BINDING_UNITS = 200

Reason = tuple[Literal["fair_share", "quota", "limit", "over_limit", "ceiling"], str]


def queue_position(
    pool_state: PoolState, request: WaitingRequest, now: float, steady: float
) -> tuple[int, list[Reason]]:
    """How many waiting jobs would get the request's slots first, and why it waits."""
    query = _Query(pool_state, now)
    account = pool_state.accountant.account(request.submitter, now)
    base_slots = list(query.usable(request, pool_state.slots.base_slots))
    reasons = [_reason(cap) for cap in query.caps(account, request, base_slots)]
    usable = sum(base_slot.bit for base_slot in base_slots)
    reserved_slots = pool_state.reserved_slots(steady)
    for_others = usable & pool_state.slots.free & reserved_slots.total() & ~reserved_slots[request.profile]
    reasons += [
        ("fair_share", f"{slot.name} is kept for a larger job whose turn it is")
        for slot in pool_state.slots.index.each_of(for_others)
    ]
    rivals = query.rivals(request, usable)
    ahead = rivals.pop(request.submitter, 0)
    for name, count in rivals.items():
        rival = pool_state.accountant.account(name, now)
        if cores := _cores_before(pool_state, rival, account, count):
            ahead += cores
            reasons.append(("fair_share", f"{_describe(rival)} comes before {_describe(account)}"))
    return ahead, reasons


class _Query:
    """The evaluations of one query, which share MAX_QUERY_UNITS."""

    def __init__(self, pool_state: PoolState, now: float) -> None:
        self._pool_state = pool_state
        self._now = now
        self._units = MAX_QUERY_UNITS

    def usable(self, request: WaitingRequest, mask: int) -> Iterator[IndexedSlot]:
        profile, slots = request.profile, self._pool_state.slots
        while self._units > 0 and (mask := mask & ~(profile.incompatible | profile.too_small)):
            if not profile.terms:
                self._pool_state.match_cache.bind(profile)
                self._units -= _BINDING_UNITS
            base_slot, fits = slots.index.any_of(mask), False
            mask ^= base_slot.bit
            profile.allowance = self._units
            with suppress(BudgetExceeded):
                fits = could_use(slots, profile, base_slot, self._now)
            self._units = profile.allowance
            if fits:
                yield base_slot

    def rivals(self, request: WaitingRequest, mask: int) -> Counter[str]:
        """By submitter, the waiting jobs that could use these slots, except its own later ones."""
        jobs: Counter[str] = Counter()
        for other in filter(self._pool_state.is_waiting, self._pool_state.requests.values()):
            is_behind = other.submitter == request.submitter and other.order >= request.order
            if not is_behind and any(self.usable(other, mask)):
                jobs[other.submitter] += other.count
        return jobs

    def caps(
        self, account: SubmitterAccount, request: WaitingRequest, base_slots: list[IndexedSlot]
    ) -> list[Cap]:
        """The caps that block the request, or none if any slot is free of them."""
        profile, accountant, caps = request.profile, self._pool_state.accountant, []
        profile.allowance = MAX_QUERY_UNITS
        with suppress(BudgetExceeded):
            for base_slot in base_slots:
                if not (
                    here := accountant.caps(account, request.weight, profile.limits_on(base_slot, self._now))
                ):
                    return []
                caps += here
        return list(dict.fromkeys(caps))


def _cores_before(
    pool_state: PoolState, rival: SubmitterAccount, account: SubmitterAccount, max_cores: int
) -> int:
    """How many cores the rival would get before the account gets one."""
    accountant = pool_state.accountant
    if accountant.caps(rival, 1, {}):
        return 0
    fair_rank = accountant.fair_rank(account)
    return bisect_left(
        range(max_cores), True, key=lambda more: not accountant.fair_rank(rival, -more).is_before(fair_rank)
    )


def _describe(account: SubmitterAccount) -> str:
    return f"{account.name} (priority {account.priority:.2f}, {account.used:g} in use)"


def _reason(cap: Cap) -> Reason:
    if cap.wanted > cap.allowed:
        return (
            "over_limit",
            f"it needs {cap.wanted:g} of the concurrency limit {cap.name}, which is {cap.allowed:g}",
        )
    subject = {
        "ceiling": f"the ceiling of {cap.name}",
        "quota": f"the quota of the group {cap.name}",
        "limit": f"the concurrency limit {cap.name}",
    }
    return cap.kind, f"{subject[cap.kind]} is {round(cap.allowed, 2):g}, with {cap.used:g} in use"
