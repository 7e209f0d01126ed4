"""What the negotiator tells users: accounting ads, and what stands between a request and a slot."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from ...classads import ClassAd
from .groups import Group
from .index import Slot
from .ledger import Account, Hindrance
from .market import Market, Request
from .matcher import Overrun
from .prospects import suits

MAX_STANDING_UNITS = 500_000

Reason = tuple[Literal["fair_share", "quota", "limit", "ceiling"], str]


def accounting_ads(market: Market, now: float) -> list[ClassAd]:
    """HTCondor's: one for each group, then one for each submitter."""
    ledger = market.ledger
    accounts = [ledger.account(name, now) for name in sorted(ledger.accounts)]
    wanted = dict.fromkeys(accounts, 0.0)
    for request in market.requests.values():
        if account := ledger.accounts.get(request.submitter):
            wanted[account] += request.count * request.weight
    ads = []
    for group in ledger.tree.groups.values():
        members = [account for account in accounts if account.group is group]
        ads.append(_group_ad(market, group, members, sum(a.used + wanted[a] for a in members), now))
        pull = {account: 1 / account.priority for account in members if account.claims or wanted[account]}
        total = sum(pull.values())
        ads += [_submitter_ad(a, pull[a] / total if a in pull else 0.0, now) for a in members]
    return sorted(ads, key=lambda ad: not ad["IsAccountingGroup"])


def _usage(name: str, group: Group, accounts: list[Account], now: float) -> dict[str, object]:
    histories = [account.history for account in accounts]
    return {
        "MyType": "Accounting",
        "Name": name,
        "AccountingGroup": group.name,
        "ResourcesUsed": sum(account.claims for account in accounts),
        "WeightedResourcesUsed": float(sum(account.used for account in accounts)),
        "AccumulatedUsage": float(sum(history.usage_s for history in histories)),
        "WeightedAccumulatedUsage": float(sum(history.weighted_usage_s for history in histories)),
        "BeginUsageTime": int(min((h.first_used for h in histories if h.first_used), default=0)),
        "LastUsageTime": int(max((history.last_used for history in histories), default=0)),
        "LastUpdate": int(now),
    }


def _submitter_ad(account: Account, share: float, now: float) -> ClassAd:
    history = account.history
    return ClassAd(
        _usage(account.name, account.group, [account], now)
        | {
            "IsAccountingGroup": False,
            "Priority": account.priority,
            "PriorityFactor": account.factor,
            "Ceiling": -1 if history.ceiling is None else int(history.ceiling),
            "Floor": int(history.floor or 0),
            "SubmitterShare": share,
            "SubmitterLimit": share * account.group.own_quota,
        }
    )


def _group_ad(market: Market, group: Group, members: list[Account], requested: float, now: float) -> ClassAd:
    rule = group.rule
    factor = rule.factor or market.policy.default_factor
    surplus = "regroup" if rule.autoregroup else "byquota" if rule.accepts_surplus else "no"
    return ClassAd(
        _usage(group.name, group, members, now)
        | {
            "IsAccountingGroup": True,
            "Priority": factor * max(0.5, sum(account.history.real_priority for account in members)),
            "PriorityFactor": factor,
            "ConfigQuota": rule.quota,
            "EffectiveQuota": group.own_quota,
            "SubtreeQuota": group.quota,
            "SurplusPolicy": surplus,
            "GroupSortKey": group.used / group.quota if group.lineage and group.quota else 3.4e38,
            "Requested": float(requested),
            "HierWeightedResourcesUsed": group.used if group.lineage else group.own_used,
        }
    )


def standing(market: Market, request: Request, now: float) -> tuple[int, list[Reason]]:
    """How many waiting jobs would get the request's slots first, and why. With costly ads, a lower bound."""
    ledger = market.ledger
    account = ledger.account(request.submitter, now)
    purse = [MAX_STANDING_UNITS]
    hosts = list(_suited(market, request, market.slots.hosts, purse, now))
    mask = sum(host.bit for host in hosts)
    rivals: dict[str, int] = {}
    for other in market.waiting():
        is_behind = other.submitter == request.submitter and other.order >= request.order
        if not is_behind and any(_suited(market, other, mask, purse, now)):
            rivals[other.submitter] = rivals.get(other.submitter, 0) + other.count
    ahead = rivals.pop(request.submitter, 0)
    reasons = _caps(market, account, request, hosts, now)
    for name, count in rivals.items():
        rival = ledger.account(name, now)
        if turns := _turns_before(market, rival, account, count):
            ahead += turns
            reasons.append(("fair_share", f"{_position(rival)} comes before {_position(account)}"))
    return ahead, reasons


def _suited(market: Market, request: Request, mask: int, purse: list[int], now: float) -> Iterator[Slot]:
    profile = request.profile
    if not profile.terms:
        market.matcher.bind(profile)
    with suppress(Overrun):
        while purse[0] > 0 and (mask := mask & ~(profile.barred | profile.cramped)):
            host = market.slots.index.any_of(mask)
            mask ^= host.bit
            profile.allowance = purse[0]
            try:
                fits = suits(market.slots, profile, host, now)
            finally:
                purse[0] = profile.allowance
            if fits:
                yield host


def _caps(market: Market, account: Account, request: Request, hosts: list[Slot], now: float) -> list[Reason]:
    """The caps that are in the way, unless there is a slot for which none is."""
    profile, caps = request.profile, []
    profile.allowance = MAX_STANDING_UNITS
    with suppress(Overrun):
        for host in hosts:
            cap = market.ledger.hindrance(account, request.weight, profile.limits_on(host, now))
            if cap is None:
                return []
            caps.append(cap)
    return [(cap.kind, _describe(cap)) for cap in dict.fromkeys(caps)]


def _turns_before(market: Market, rival: Account, account: Account, most: int) -> int:
    """How many cores the rival would get before the account gets one."""
    ledger = market.ledger
    if ledger.hindrance(rival, 1, {}):
        return 0
    place = ledger.place(account)
    return bisect_left(range(most), True, key=lambda more: not ledger.place(rival, -more).is_before(place))


def _position(account: Account) -> str:
    return f"{account.name} (priority {account.priority:.2f}, {account.used:g} in use)"


def _describe(cap: Hindrance) -> str:
    subject = {
        "ceiling": f"the ceiling of {cap.name}",
        "quota": f"the quota of the group {cap.name}",
        "limit": f"the concurrency limit {cap.name}",
    }
    return f"{subject[cap.kind]} is {round(cap.allowed, 2):g}, with {cap.used:g} in use"
