"""The accountant: decaying usage, user priorities, ceilings, group quotas and concurrency limits.

The next core goes to the submitter with the lowest (cores held + 1) x priority, so shares settle in inverse
proportion to priority. Usage is brought up to date when it is read or changed, and needs no timer.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec import Struct

from ...concurrency_limits import Limits
from ..settings import NegotiatorSettings
from .group_quotas import AccountingGroup, GroupTree, Path

BEST_PRIORITY = 0.5
PRIORITY_MARGIN = 1.05
"""The factor by which a score must beat another's to take a slot from it, so that shares do not flap."""
FORGET_AFTER_S = 90 * 86400

_EPSILON = 1e-9


class Lease(Struct):
    """A factor, floor or ceiling holds until this time on the pool's clock, and then has its prior value."""

    until: float
    prior: float | None


class UsageRecord(Struct):
    """A submitter's usage and priority settings, as stored across restarts."""

    updated: float
    real_priority: float = BEST_PRIORITY
    usage_s: float = 0.0
    weighted_usage_s: float = 0.0
    first_used: float = 0.0
    last_used: float = 0.0
    factor: float | None = None
    floor: float | None = None
    ceiling: float | None = None
    leases: dict[str, Lease] = {}
    """By the name of the field that is leased."""


class SubmitterAccount:
    """A submitter's stored usage, its group, and the claims that it holds now."""

    def __init__(self, name: str, usage: UsageRecord, group: AccountingGroup, default_factor: float) -> None:
        self.name = name
        self.usage = usage
        self.group = group
        self.default_factor = default_factor
        self.claims = 0
        self.used = 0.0
        """The total slot weight of the submitter's claims."""

    @property
    def factor(self) -> float:
        return self.usage.factor or self.default_factor

    @property
    def priority(self) -> float:
        """HTCondor's effective priority. Lower is better."""
        return self.usage.real_priority * self.factor

    def score(self, less: float = 0.0) -> tuple[bool, float]:
        """(Has its floor, score within its group), after giving up `less`. Lower is served first."""
        used = self.used - less
        return used >= (self.usage.floor or 0), (used + 1) * self.priority


class FairShareRank(NamedTuple):
    """A submitter's position in the fair-share order. Lower is served first."""

    has_floor: bool
    path: Path
    score: float
    group: str

    def is_before(self, other: "FairShareRank", margin: float = 1.0) -> bool:
        """Compare ranks, skipping common ancestor groups, whose usage `other` may have reduced by a claim."""
        if self.has_floor != other.has_floor:
            return other.has_floor
        for mine, theirs in zip(self.path, other.path, strict=False) if self.group != other.group else ():
            if mine[1] != theirs[1]:
                return mine[0] < theirs[0]
        return self.score * margin < other.score


class Cap(NamedTuple):
    """A ceiling, group quota or concurrency limit that blocks a match."""

    kind: Literal["ceiling", "quota", "limit"]
    name: str
    used: float
    allowed: float
    wanted: float = 0.0
    """For a concurrency limit, the units that the job asks for."""


class Accountant:
    """Charges claims to submitters, groups and concurrency limits, and ranks submitters by fair share."""

    def __init__(self, settings: NegotiatorSettings, usage_records: Mapping[str, UsageRecord]) -> None:
        self.accounts: dict[str, SubmitterAccount] = {}
        self.limits_used: dict[str, float] = {}
        self._pool_weight = 0.0
        self.configure(settings)
        for name, usage in usage_records.items():
            self._open(name, usage)

    def configure(self, settings: NegotiatorSettings) -> None:
        self.settings = settings
        self.tree = GroupTree(settings.groups, settings.group_order)
        self.tree.root.divide(self._pool_weight, settings.oversubscribes)
        for account in self.accounts.values():
            account.group, account.default_factor = self._membership(account.name)
            account.group.add_usage(account.used)

    def resize(self, pool_weight: float) -> None:
        if pool_weight != self._pool_weight:
            self._pool_weight = pool_weight
            self.tree.root.divide(pool_weight, self.settings.oversubscribes)

    def account(self, name: str, now: float) -> SubmitterAccount:
        """The submitter's account, up to date. If the clock was set back, no time has passed."""
        account = self.accounts.get(name) or self._open(name, UsageRecord(now))
        usage = account.usage
        elapsed_s, usage.updated = now - usage.updated, now
        if elapsed_s > 0:
            decay = 0.5 ** (elapsed_s / self.settings.halflife_s)
            usage.real_priority = max(BEST_PRIORITY, usage.real_priority * decay + account.used * (1 - decay))
            usage.usage_s += account.claims * elapsed_s
            usage.weighted_usage_s += account.used * elapsed_s
        if account.claims:
            usage.last_used = now
        return account

    def note_clock_move(self, moved_s: float) -> None:
        """Keep a move of the pool's clock from charging, forgiving or forgetting any usage."""
        for account in self.accounts.values():
            account.usage.updated += moved_s
            account.usage.last_used = account.usage.last_used and account.usage.last_used + moved_s

    def charge(self, name: str, weight: float, limits: Limits, now: float) -> None:
        usage = self._count_claim(name, 1, weight, limits, now).usage
        usage.first_used = usage.first_used or now

    def release(self, name: str, weight: float, limits: Limits, now: float) -> None:
        self._count_claim(name, -1, weight, limits, now)

    def adjust(self, name: str, weight: float, now: float) -> None:
        """Add to the weight of the submitter's claims."""
        account = self.account(name, now)
        account.used += weight
        account.group.add_usage(weight)

    def fair_rank(self, account: SubmitterAccount, less: float = 0.0) -> FairShareRank:
        """The submitter's rank after giving up `less` slot weight."""
        has_floor, score = account.score(less)
        return FairShareRank(has_floor, self.tree.path(account.group, less), score, account.group.name)

    def caps(self, account: SubmitterAccount, weight: float, limits: Limits) -> list[Cap]:
        """The caps that a further claim of this weight and these limits would exceed."""
        caps = []
        ceiling = account.usage.ceiling
        if ceiling is not None and account.used + weight > ceiling + _EPSILON:
            caps.append(Cap("ceiling", account.name, account.used, ceiling))
        if account.group.lineage and not account.group.rule.autoregroup:
            full = account.group.full_groups(weight - _EPSILON)
            caps += [Cap("quota", group.name, group.used, group.quota) for group in full]
        for name, units in limits.items():
            used, allowed = self.limits_used.get(name, 0.0), self.settings.limit(name)
            if used + units > allowed + _EPSILON:
                caps.append(Cap("limit", name, used, allowed, units))
        return caps

    def would_relieve(self, caps: list[Cap], holder: str, limits: Limits) -> bool:
        """Whether ending a claim of `holder` with these limits would lower the use of every cap."""
        groups = [group.name for group in self.accounts[holder].group.lineage]
        touched = {"ceiling": [holder], "quota": groups, "limit": list(limits)}
        return all(cap.name in touched[cap.kind] for cap in caps)

    def is_over_cap(self, account: SubmitterAccount, limits: Limits) -> bool:
        """Whether a cap has been lowered beneath what is in use."""
        return bool(self.caps(account, 0, dict.fromkeys(limits, 0)))

    def usage_records(self, now: float) -> dict[str, UsageRecord]:
        """The records to store. A submitter that is long idle and has no settings is forgotten."""
        for name in list(self.accounts):
            usage = self.account(name, now).usage
            unset = usage.factor is usage.floor is usage.ceiling is None and not usage.leases
            if unset and usage.real_priority == BEST_PRIORITY and usage.last_used < now - FORGET_AFTER_S:
                del self.accounts[name]
        return {name: account.usage for name, account in self.accounts.items()}

    def validate(self, claims: list[tuple[str, float, Limits]]) -> None:
        discrepancy: defaultdict[object, float] = defaultdict(float)
        for name, weight, limits in claims:
            account = self.accounts[name]
            for holder in (account, *account.group.lineage):
                discrepancy[holder] += weight
            for limit, units in limits.items():
                discrepancy[limit] += units
        for account in self.accounts.values():
            discrepancy[account] -= account.used
        for group in self.tree.groups.values():
            discrepancy[group] -= group.used
        for limit, units in self.limits_used.items():
            discrepancy[limit] -= units
        assert all(abs(amount) < 1e-6 for amount in discrepancy.values()), (
            "the accounts and the claims differ"
        )

    def _count_claim(
        self, name: str, sign: int, weight: float, limits: Limits, now: float
    ) -> SubmitterAccount:
        account = self.account(name, now)
        account.claims += sign
        account.used = account.used + sign * weight if account.claims else 0.0
        account.group.add_usage(sign * weight)
        for limit, units in limits.items():
            used = self.limits_used.pop(limit, 0.0) + sign * units
            if used > _EPSILON:
                self.limits_used[limit] = used
        return account

    def _open(self, name: str, usage: UsageRecord) -> SubmitterAccount:
        account = self.accounts[name] = SubmitterAccount(name, usage, *self._membership(name))
        return account

    def _membership(self, name: str) -> tuple[AccountingGroup, float]:
        group = self.tree.group_of(name)
        if name.startswith(f"{self.settings.nice_group}."):
            return group, self.settings.nice_factor
        return group, group.rule.factor or self.settings.default_factor
