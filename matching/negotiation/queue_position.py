"""What stands between a waiting request and a slot that it could use."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from .busy_slots import suits
from .fair_share.accountant import Account, Cap
from .search.match_cache import Overrun
from .search.slot_index import Slot
from .state import Market, Request

MAX_STANDING_UNITS = 500_000
"""Past this much fruitless work, the count of jobs ahead is a lower bound."""

_BINDING_UNITS = 200

Reason = tuple[Literal["fair_share", "quota", "limit", "over_limit", "ceiling"], str]


def standing(market: Market, request: Request, now: float, steady: float) -> tuple[int, list[Reason]]:
    """How many waiting jobs would get the request's slots first, and why it waits."""
    inquiry = _Inquiry(market, now)
    account = market.ledger.account(request.submitter, now)
    hosts = list(inquiry.suited(request, market.slots.hosts))
    reasons = [_reason(cap) for cap in inquiry.caps(account, request, hosts)]
    suited = sum(host.bit for host in hosts)
    kept = market.kept(steady)
    for_others = suited & market.slots.free & kept.total() & ~kept[request.profile]
    reasons += [
        ("fair_share", f"{slot.name} is kept for a larger job whose turn it is")
        for slot in market.slots.index.each_of(for_others)
    ]
    rivals = inquiry.rivals(request, suited)
    ahead = rivals.pop(request.submitter, 0)
    for name, count in rivals.items():
        rival = market.ledger.account(name, now)
        if turns := _turns_before(market, rival, account, count):
            ahead += turns
            reasons.append(("fair_share", f"{_position(rival)} comes before {_position(account)}"))
    return ahead, reasons


class _Inquiry:
    def __init__(self, market: Market, now: float) -> None:
        self._market = market
        self._now = now
        self._units = MAX_STANDING_UNITS

    def suited(self, request: Request, mask: int) -> Iterator[Slot]:
        profile, slots = request.profile, self._market.slots
        while self._units > 0 and (mask := mask & ~(profile.barred | profile.cramped)):
            if not profile.terms:
                self._market.matcher.bind(profile)
                self._units -= _BINDING_UNITS
            host, fits = slots.index.any_of(mask), False
            mask ^= host.bit
            profile.allowance = self._units
            with suppress(Overrun):
                fits = suits(slots, profile, host, self._now)
            self._units = profile.allowance
            if fits:
                yield host

    def rivals(self, request: Request, mask: int) -> Counter[str]:
        """By submitter, the waiting jobs that could use these slots, but for the request's own later ones."""
        jobs: Counter[str] = Counter()
        for other in self._market.waiting():
            is_behind = other.submitter == request.submitter and other.order >= request.order
            if not is_behind and any(self.suited(other, mask)):
                jobs[other.submitter] += other.count
        return jobs

    def caps(self, account: Account, request: Request, hosts: list[Slot]) -> list[Cap]:
        """The caps that are in the way, unless there is a slot for which none is."""
        profile, ledger, caps = request.profile, self._market.ledger, []
        profile.allowance = MAX_STANDING_UNITS
        with suppress(Overrun):
            for host in hosts:
                if not (here := ledger.caps(account, request.weight, profile.limits_on(host, self._now))):
                    return []
                caps += here
        return list(dict.fromkeys(caps))


def _turns_before(market: Market, rival: Account, account: Account, most: int) -> int:
    """How many cores the rival would get before the account gets one."""
    ledger = market.ledger
    if ledger.caps(rival, 1, {}):
        return 0
    place = ledger.place(account)
    return bisect_left(range(most), True, key=lambda more: not ledger.place(rival, -more).is_before(place))


def _position(account: Account) -> str:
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
