"""What stands between a waiting request and a slot that it could use."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from .busy_slots import suits
from .fair_share.accountant import Cap, Submitter
from .search.match_cache import BudgetExceeded
from .search.slot_index import IndexedSlot
from .state import PoolState, WaitingRequest

MAX_STANDING_UNITS = 500_000
"""Past this much fruitless work, the count of jobs ahead is a lower bound."""

_BINDING_UNITS = 200

Reason = tuple[Literal["fair_share", "quota", "limit", "over_limit", "ceiling"], str]


def queue_position(
    pool_state: PoolState, request: WaitingRequest, now: float, steady: float
) -> tuple[int, list[Reason]]:
    """How many waiting jobs would get the request's slots first, and why it waits."""
    inquiry = _Inquiry(pool_state, now)
    account = pool_state.accountant.account(request.submitter, now)
    hosts = list(inquiry.suited(request, pool_state.slots.hosts))
    reasons = [_reason(cap) for cap in inquiry.caps(account, request, hosts)]
    suited = sum(host.bit for host in hosts)
    kept = pool_state.kept(steady)
    for_others = suited & pool_state.slots.free & kept.total() & ~kept[request.profile]
    reasons += [
        ("fair_share", f"{slot.name} is kept for a larger job whose turn it is")
        for slot in pool_state.slots.index.each_of(for_others)
    ]
    rivals = inquiry.rivals(request, suited)
    ahead = rivals.pop(request.submitter, 0)
    for name, count in rivals.items():
        rival = pool_state.accountant.account(name, now)
        if turns := _turns_before(pool_state, rival, account, count):
            ahead += turns
            reasons.append(("fair_share", f"{_position(rival)} comes before {_position(account)}"))
    return ahead, reasons


class _Inquiry:
    def __init__(self, pool_state: PoolState, now: float) -> None:
        self._pool_state = pool_state
        self._now = now
        self._units = MAX_STANDING_UNITS

    def suited(self, request: WaitingRequest, mask: int) -> Iterator[IndexedSlot]:
        profile, slots = request.profile, self._pool_state.slots
        while self._units > 0 and (mask := mask & ~(profile.barred | profile.cramped)):
            if not profile.terms:
                self._pool_state.matcher.bind(profile)
                self._units -= _BINDING_UNITS
            host, fits = slots.index.any_of(mask), False
            mask ^= host.bit
            profile.allowance = self._units
            with suppress(BudgetExceeded):
                fits = suits(slots, profile, host, self._now)
            self._units = profile.allowance
            if fits:
                yield host

    def rivals(self, request: WaitingRequest, mask: int) -> Counter[str]:
        """By submitter, the waiting jobs that could use these slots, but for the request's own later ones."""
        jobs: Counter[str] = Counter()
        for other in self._pool_state.waiting():
            is_behind = other.submitter == request.submitter and other.order >= request.order
            if not is_behind and any(self.suited(other, mask)):
                jobs[other.submitter] += other.count
        return jobs

    def caps(self, account: Submitter, request: WaitingRequest, hosts: list[IndexedSlot]) -> list[Cap]:
        """The caps that are in the way, unless there is a slot for which none is."""
        profile, accountant, caps = request.profile, self._pool_state.accountant, []
        profile.allowance = MAX_STANDING_UNITS
        with suppress(BudgetExceeded):
            for host in hosts:
                if not (here := accountant.caps(account, request.weight, profile.limits_on(host, self._now))):
                    return []
                caps += here
        return list(dict.fromkeys(caps))


def _turns_before(pool_state: PoolState, rival: Submitter, account: Submitter, most: int) -> int:
    """How many cores the rival would get before the account gets one."""
    accountant = pool_state.accountant
    if accountant.caps(rival, 1, {}):
        return 0
    place = accountant.place(account)
    return bisect_left(
        range(most), True, key=lambda more: not accountant.place(rival, -more).is_before(place)
    )


def _position(account: Submitter) -> str:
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
