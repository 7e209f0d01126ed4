"""The Accounting ads that `condor_userprio` shows, and the cycle statistics in the negotiator's ad."""

from collections import defaultdict

from roost.classads import WireAd

from .fair_share.accountant import SubmitterAccount
from .fair_share.group_quotas import AccountingGroup
from .state import AccountedClaim, CyclePlan, PoolState, WaitingRequest

_LEASED = {"factor": "PriorityFactor", "floor": "Floor", "ceiling": "Ceiling"}


def cycle_statistics(pool_state: PoolState, ended: float, plan: CyclePlan) -> dict[str, int]:
    """The LastNegotiationCycle* attributes."""
    waiting = [request for request in pool_state.requests.values() if request.count]
    left = sum(request.count for request in waiting)
    active: list[WaitingRequest | AccountedClaim] = [*waiting, *pool_state.claims.values()]
    statistics = {
        **dict.fromkeys(("Time", "End"), int(ended)),
        "NumIdleJobs": left + len(plan.matches),
        "TotalSlots": len(pool_state.slots.index),
        "ActiveSubmitterCount": len({each.submitter for each in active}),
        "NumSchedulers": len({each.schedd for each in active}),
        "NumJobsConsidered": left + len(plan.matches),
        "Matches": len(plan.matches),
        "Rejections": left,
    }
    return {f"LastNegotiationCycle{name}0": value for name, value in statistics.items()}


def accounting_ads(pool_state: PoolState, now: float) -> list[WireAd]:
    """One Accounting ad for each group, then one for each submitter."""
    accountant = pool_state.accountant
    wanted: defaultdict[SubmitterAccount, float] = defaultdict(float)
    for request in pool_state.requests.values():
        wanted[accountant.account(request.submitter, now)] += request.count * request.weight
    accounts = [accountant.account(name, now) for name in sorted(accountant.accounts)]
    ads = []
    for group in accountant.tree.groups.values():
        members = [account for account in accounts if account.group is group]
        ads.append(_group_ad(pool_state, group, members, sum(a.used + wanted[a] for a in members), now))
        inverse_priority = {
            account: 1 / account.priority for account in members if account.claims or wanted[account]
        }
        total = sum(inverse_priority.values())
        ads += [
            _submitter_ad(a, inverse_priority[a] / total if a in inverse_priority else 0.0, now)
            for a in members
        ]
    return sorted(ads, key=lambda ad: not ad["IsAccountingGroup"])


def _usage_attributes(
    name: str, group: AccountingGroup, accounts: list[SubmitterAccount], now: float
) -> WireAd:
    usage_records = [account.usage for account in accounts]
    return {
        "MyType": "Accounting",
        "Name": name,
        "AccountingGroup": group.name,
        "ResourcesUsed": sum(account.claims for account in accounts),
        "WeightedResourcesUsed": float(sum(account.used for account in accounts)),
        "AccumulatedUsage": float(sum(usage.usage_s for usage in usage_records)),
        "WeightedAccumulatedUsage": float(sum(usage.weighted_usage_s for usage in usage_records)),
        "BeginUsageTime": int(min((each.first_used for each in usage_records if each.first_used), default=0)),
        "LastUsageTime": int(max((usage.last_used for usage in usage_records), default=0)),
        "LastUpdate": int(now),
    }


def _submitter_ad(account: SubmitterAccount, share: float, now: float) -> WireAd:
    usage = account.usage
    return _usage_attributes(account.name, account.group, [account], now) | {
        "IsAccountingGroup": False,
        "Priority": account.priority,
        "PriorityFactor": account.factor,
        "Ceiling": -1 if usage.ceiling is None else int(usage.ceiling),
        "Floor": int(usage.floor or 0),
        "SubmitterShare": share,
        "SubmitterLimit": share * account.group.own_quota,
        **{f"{_LEASED[what]}LeaseExpiration": int(lease.until) for what, lease in usage.leases.items()},
    }


def _group_ad(
    pool_state: PoolState,
    group: AccountingGroup,
    members: list[SubmitterAccount],
    requested: float,
    now: float,
) -> WireAd:
    rule = group.rule
    factor = rule.factor or pool_state.settings.default_factor
    surplus = "regroup" if rule.autoregroup else "byquota" if rule.accepts_surplus else "no"
    return _usage_attributes(group.name, group, members, now) | {
        "IsAccountingGroup": True,
        "Priority": factor * max(0.5, sum(account.usage.real_priority for account in members)),
        "PriorityFactor": factor,
        "ConfigQuota": rule.quota,
        "EffectiveQuota": group.own_quota,
        "SubtreeQuota": group.quota,
        "SurplusPolicy": surplus,
        "GroupSortKey": group.used / group.quota if group.lineage and group.quota else 3.4e38,
        "Requested": float(requested),
        "HierWeightedResourcesUsed": group.used if group.lineage else group.own_used,
    }
