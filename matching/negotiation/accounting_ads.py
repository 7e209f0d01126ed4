"""The market as HTCondor's ads describe it."""

from collections import defaultdict

from roost.classads import WireAd

from .fair_share.accountant import Submitter
from .fair_share.group_quotas import AccountingGroup
from .state import AccountedClaim, CyclePlan, PoolState, WaitingRequest


def cycle_figures(pool_state: PoolState, ended: float, plan: CyclePlan) -> dict[str, int]:
    """For the negotiator's own ad, under HTCondor's names."""
    waiting = [request for request in pool_state.requests.values() if request.count]
    left = sum(request.count for request in waiting)
    active: list[WaitingRequest | AccountedClaim] = [*waiting, *pool_state.claims.values()]
    figures = {
        "End": int(ended),
        "TotalSlots": len(pool_state.slots.index),
        "ActiveSubmitterCount": len({each.submitter for each in active}),
        "NumSchedulers": len({each.schedd for each in active}),
        "NumJobsConsidered": left + len(plan.matches),
        "Matches": len(plan.matches),
        "Rejections": left,
    }
    return {f"LastNegotiationCycle{name}0": figure for name, figure in figures.items()} if ended else {}


def accounting_ads(pool_state: PoolState, now: float) -> list[WireAd]:
    """HTCondor's: one for each group, then one for each submitter."""
    accountant = pool_state.accountant
    wanted: defaultdict[Submitter, float] = defaultdict(float)
    for request in pool_state.requests.values():
        wanted[accountant.account(request.submitter, now)] += request.count * request.weight
    accounts = [accountant.account(name, now) for name in sorted(accountant.accounts)]
    ads = []
    for group in accountant.tree.groups.values():
        members = [account for account in accounts if account.group is group]
        ads.append(_group_ad(pool_state, group, members, sum(a.used + wanted[a] for a in members), now))
        pull = {account: 1 / account.priority for account in members if account.claims or wanted[account]}
        total = sum(pull.values())
        ads += [_submitter_ad(a, pull[a] / total if a in pull else 0.0, now) for a in members]
    return sorted(ads, key=lambda ad: not ad["IsAccountingGroup"])


def _usage(name: str, group: AccountingGroup, accounts: list[Submitter], now: float) -> WireAd:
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


def _submitter_ad(account: Submitter, share: float, now: float) -> WireAd:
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


def _group_ad(
    pool_state: PoolState, group: AccountingGroup, members: list[Submitter], requested: float, now: float
) -> WireAd:
    rule = group.rule
    factor = rule.factor or pool_state.policy.default_factor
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
