"""Hierarchical group quotas: the tree of accounting groups, with each one's quota and current usage.

A group's quota covers its subgroups and its own submitters. Surplus is not distributed separately: the group
that has used the least of its quota is served first, so the surplus is what remains when the others are
satisfied.
"""

import math
import sys

from roost.classads import ClassAd, Expr

from ..settings import GroupRule

NO_GROUP = "<none>"

_WITHOUT_QUOTA = 1e12
"""Ranks a group with no quota behind any that has one."""

Path = tuple[tuple[float, str], ...]
"""For each level of the tree, the fraction of the group's quota in use, and the group's name."""


class AccountingGroup:
    def __init__(self, rule: GroupRule, parent: "AccountingGroup | None") -> None:
        self.rule = rule
        self.name = rule.name
        self.lineage: tuple[AccountingGroup, ...] = (*parent.lineage, self) if parent else ()
        """From the top of the tree to this group, without the root."""
        self.children: list[AccountingGroup] = []
        self.quota = 0.0
        self.own_quota = 0.0
        """What the subgroups leave for this group's own submitters."""
        self.used = 0.0
        self.own_used = 0.0
        if parent:
            parent.children.append(self)

    def divide(self, quota: float, oversubscribe: bool) -> None:
        """Set the quotas of this subtree. Static quotas come first, and dynamic ones share what is left."""
        self.quota = quota
        fixed = sum(child.rule.quota for child in self.children if not child.rule.dynamic)
        fractions = sum(child.rule.quota for child in self.children if child.rule.dynamic)
        fixed_scale = 1.0 if oversubscribe or fixed <= quota else quota / fixed
        fraction_scale = max(0.0, quota - fixed) / max(1.0, fractions)
        for child in self.children:
            scale = fraction_scale if child.rule.dynamic else fixed_scale
            child.divide(child.rule.quota * scale, oversubscribe)
        self.own_quota = max(0.0, quota - sum(child.quota for child in self.children))

    def add_usage(self, weight: float) -> None:
        self.own_used += weight
        for group in self.lineage:
            group.used += weight

    def full_groups(self, weight: float) -> "list[AccountingGroup]":
        """This group and its ancestors, where `weight` more would exceed a quota that accepts no surplus."""
        return [
            group
            for group in self.lineage
            # A third of 30 cores, written as 0.33, means 10.
            if not group.rule.accepts_surplus and group.used + weight > math.ceil(group.quota - 0.5)
        ]


class GroupTree:
    def __init__(self, rules: list[GroupRule], order: Expr | None) -> None:
        self._order = order
        self.root = AccountingGroup(GroupRule(NO_GROUP, 0.0, accepts_surplus=True), None)
        self.groups = {"": self.root}
        for rule in rules:
            key = rule.name.lower()
            self.groups[key] = AccountingGroup(rule, self.groups[key.rpartition(".")[0]])

    def group_of(self, submitter: str) -> AccountingGroup:
        """The deepest group that `group.subgroup.user@domain` names."""
        key = submitter.partition("@")[0].rpartition(".")[0].lower()
        while key not in self.groups:
            key = key.rpartition(".")[0]
        return self.groups[key]

    def path(self, group: AccountingGroup, less: float = 0.0) -> Path:
        """The group's sort key with one more core, after giving up `less`. Lower is served first."""
        if group.rule.autoregroup and group.full_groups(1 - less):
            group = self.root
        own = _quota_fraction(group.own_used - less, group.own_quota)
        levels = [(_quota_fraction(level.used - less, level.quota), level.name) for level in group.lineage]
        # Submitters in no group come after every group that is within its quota.
        levels.append((own, "") if levels else (max(own, math.nextafter(1, 2)), NO_GROUP))
        if self._order:
            levels.insert(
                0, (_sort_key(self._order, group, less), group.name) if own <= 1 else (math.inf, "")
            )
        return tuple(levels)


def _sort_key(order: Expr, group: AccountingGroup, less: float) -> float:
    ad = ClassAd({"AccountingGroup": group.name, "GroupResourcesInUse": group.own_used - less})
    ad["GroupQuota"] = ad["GroupResourcesAllocated"] = group.own_quota
    key = order.evaluate(ad, None, 0)
    return key if isinstance(key, int | float) and key == key else sys.float_info.max


def _quota_fraction(used: float, quota: float) -> float:
    return (used + 1) / quota if quota > 0 else _WITHOUT_QUOTA + used
