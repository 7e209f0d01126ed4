"""The market as HTCondor's ads describe it."""

from collections import defaultdict

from roost.classads import WireAd

from .fair_share.accountant import Account
from .fair_share.group_quotas import Group
from .state import Claim, Market, Plan, Request


def cycle_figures(market: Market, ended: float, plan: Plan) -> dict[str, int]:
    """For the negotiator's own ad, under HTCondor's names."""
    waiting = [request for request in market.requests.values() if request.count]
    left = sum(request.count for request in waiting)
    active: list[Request | Claim] = [*waiting, *market.claims.values()]
    figures = {
        "End": int(ended),
        "TotalSlots": len(market.slots.index),
        "ActiveSubmitterCount": len({each.submitter for each in active}),
        "NumSchedulers": len({each.schedd for each in active}),
        "NumJobsConsidered": left + len(plan.matches),
        "Matches": len(plan.matches),
        "Rejections": left,
    }
    return {f"LastNegotiationCycle{name}0": figure for name, figure in figures.items()} if ended else {}


def accounting_ads(market: Market, now: float) -> list[WireAd]:
    """HTCondor's: one for each group, then one for each submitter."""
    ledger = market.ledger
    wanted: defaultdict[Account, float] = defaultdict(float)
    for request in market.requests.values():
        wanted[ledger.account(request.submitter, now)] += request.count * request.weight
    accounts = [ledger.account(name, now) for name in sorted(ledger.accounts)]
    ads = []
    for group in ledger.tree.groups.values():
        members = [account for account in accounts if account.group is group]
        ads.append(_group_ad(market, group, members, sum(a.used + wanted[a] for a in members), now))
        pull = {account: 1 / account.priority for account in members if account.claims or wanted[account]}
        total = sum(pull.values())
        ads += [_submitter_ad(a, pull[a] / total if a in pull else 0.0, now) for a in members]
    return sorted(ads, key=lambda ad: not ad["IsAccountingGroup"])


def _usage(name: str, group: Group, accounts: list[Account], now: float) -> WireAd:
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


def _submitter_ad(account: Account, share: float, now: float) -> WireAd:
    history = account.history
    return _usage(account.name, account.group, [account], now) | {
        "IsAccountingGroup": False,
        "Priority": account.priority,
        "PriorityFactor": account.factor,
        "Ceiling": -1 if history.ceiling is None else int(history.ceiling),
        "Floor": int(history.floor or 0),
        "SubmitterShare": share,
        "SubmitterLimit": share * account.group.own_quota,
    }


def _group_ad(market: Market, group: Group, members: list[Account], requested: float, now: float) -> WireAd:
    rule = group.rule
    factor = rule.factor or market.policy.default_factor
    surplus = "regroup" if rule.autoregroup else "byquota" if rule.accepts_surplus else "no"
    return _usage(group.name, group, members, now) | {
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
