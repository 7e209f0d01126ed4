"""Who uses how much: decaying usage, fair share, ceilings, quotas and concurrency limits.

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
MARGIN = 1.05
"""How much better one must stand to take from another. Priorities drift, and shares must not flap."""
FORGET_AFTER_S = 90 * 86400

_SLACK = 1e-9


class UsageRecord(Struct):
    """What is kept of a submitter from one start to the next."""

    updated: float
    real_priority: float = BEST_PRIORITY
    usage_s: float = 0.0
    weighted_usage_s: float = 0.0
    first_used: float = 0.0
    last_used: float = 0.0
    factor: float | None = None
    floor: float | None = None
    ceiling: float | None = None


class Submitter:
    def __init__(
        self, name: str, history: UsageRecord, group: AccountingGroup, default_factor: float
    ) -> None:
        self.name = name
        self.history = history
        self.group = group
        self.default_factor = default_factor
        self.claims = 0
        self.used = 0.0

    @property
    def factor(self) -> float:
        return self.history.factor or self.default_factor

    @property
    def priority(self) -> float:
        """HTCondor's effective priority. Lower is better."""
        return self.history.real_priority * self.factor

    def score(self, less: float = 0.0) -> tuple[bool, float]:
        """Whether it has its floor, and its place within its group. Lower is served first."""
        used = self.used - less
        return used >= (self.history.floor or 0), (used + 1) * self.priority


class FairShareRank(NamedTuple):
    """A submitter's place in line. Lower is served first."""

    has_floor: bool
    path: Path
    score: float
    group: str

    def is_before(self, other: "FairShareRank", margin: float = 1.0) -> bool:
        """Levels of the tree that both share do not count, so `other` may allow for a claim given up."""
        if self.has_floor != other.has_floor:
            return other.has_floor
        for mine, theirs in zip(self.path, other.path, strict=False) if self.group != other.group else ():
            if mine[1] != theirs[1]:
                return mine[0] < theirs[0]
        return self.score * margin < other.score


class Cap(NamedTuple):
    kind: Literal["ceiling", "quota", "limit"]
    name: str
    used: float
    allowed: float
    wanted: float = 0.0
    """Of a limit, by the job in question."""


class Accountant:
    def __init__(self, policy: NegotiatorSettings, histories: Mapping[str, UsageRecord]) -> None:
        self.accounts: dict[str, Submitter] = {}
        self.limits_used: dict[str, float] = {}
        self._pool_weight = 0.0
        self.configure(policy)
        for name, history in histories.items():
            self._open(name, history)

    def configure(self, policy: NegotiatorSettings) -> None:
        self.policy = policy
        self.tree = GroupTree(policy.groups, policy.group_order)
        self.tree.root.divide(self._pool_weight, policy.oversubscribes)
        for account in self.accounts.values():
            account.group, account.default_factor = self._membership(account.name)
            account.group.book(account.used)

    def resize(self, pool_weight: float) -> None:
        if pool_weight != self._pool_weight:
            self._pool_weight = pool_weight
            self.tree.root.divide(pool_weight, self.policy.oversubscribes)

    def account(self, name: str, now: float) -> Submitter:
        """The submitter's account, up to date. If the clock was set back, no time has passed."""
        account = self.accounts.get(name) or self._open(name, UsageRecord(now))
        history = account.history
        elapsed_s, history.updated = now - history.updated, now
        if elapsed_s > 0:
            kept = 0.5 ** (elapsed_s / self.policy.halflife_s)
            history.real_priority = max(
                BEST_PRIORITY, history.real_priority * kept + account.used * (1 - kept)
            )
            history.usage_s += account.claims * elapsed_s
            history.weighted_usage_s += account.used * elapsed_s
        if account.claims:
            history.last_used = now
        return account

    def charge(self, name: str, weight: float, limits: Limits, now: float) -> None:
        history = self._book(name, 1, weight, limits, now).history
        history.first_used = history.first_used or now

    def release(self, name: str, weight: float, limits: Limits, now: float) -> None:
        self._book(name, -1, weight, limits, now)

    def adjust(self, name: str, weight: float, now: float) -> None:
        """Add to the weight of the submitter's claims."""
        account = self.account(name, now)
        account.used += weight
        account.group.book(weight)

    def place(self, account: Submitter, less: float = 0.0) -> FairShareRank:
        """Where the submitter would stand after giving up `less`."""
        has_floor, score = account.score(less)
        return FairShareRank(has_floor, self.tree.path(account.group, less), score, account.group.name)

    def caps(self, account: Submitter, weight: float, limits: Limits) -> list[Cap]:
        """Those that so much more would pass."""
        caps = []
        ceiling = account.history.ceiling
        if ceiling is not None and account.used + weight > ceiling + _SLACK:
            caps.append(Cap("ceiling", account.name, account.used, ceiling))
        if account.group.lineage and not account.group.rule.autoregroup:
            full = account.group.full_groups(weight - _SLACK)
            caps += [Cap("quota", group.name, group.used, group.quota) for group in full]
        for name, units in limits.items():
            used, allowed = self.limits_used.get(name, 0.0), self.policy.limit(name)
            if used + units > allowed + _SLACK:
                caps.append(Cap("limit", name, used, allowed, units))
        return caps

    def eases(self, caps: list[Cap], holder: str, limits: Limits) -> bool:
        """Whether the end of a claim of this submitter, with these limits, makes room under all the caps."""
        groups = [group.name for group in self.accounts[holder].group.lineage]
        touched = {"ceiling": [holder], "quota": groups, "limit": list(limits)}
        return all(cap.name in touched[cap.kind] for cap in caps)

    def is_overdrawn(self, account: Submitter, limits: Limits) -> bool:
        """Whether a cap has been lowered beneath what is in use."""
        return bool(self.caps(account, 0, dict.fromkeys(limits, 0)))

    def histories(self, now: float) -> dict[str, UsageRecord]:
        """What is worth keeping. A submitter that is long idle and has no settings is forgotten."""
        for name in list(self.accounts):
            history = self.account(name, now).history
            unset = history.factor is history.floor is history.ceiling is None
            if unset and history.real_priority == BEST_PRIORITY and history.last_used < now - FORGET_AFTER_S:
                del self.accounts[name]
        return {name: account.history for name, account in self.accounts.items()}

    def validate(self, claims: list[tuple[str, float, Limits]]) -> None:
        unbooked: defaultdict[object, float] = defaultdict(float)
        for name, weight, limits in claims:
            account = self.accounts[name]
            for holder in (account, *account.group.lineage):
                unbooked[holder] += weight
            for limit, units in limits.items():
                unbooked[limit] += units
        for account in self.accounts.values():
            unbooked[account] -= account.used
        for group in self.tree.groups.values():
            unbooked[group] -= group.used
        for limit, units in self.limits_used.items():
            unbooked[limit] -= units
        assert all(abs(amount) < 1e-6 for amount in unbooked.values()), "the books and the claims differ"

    def _book(self, name: str, sign: int, weight: float, limits: Limits, now: float) -> Submitter:
        account = self.account(name, now)
        account.claims += sign
        account.used = account.used + sign * weight if account.claims else 0.0
        account.group.book(sign * weight)
        for limit, units in limits.items():
            used = self.limits_used.pop(limit, 0.0) + sign * units
            if used > _SLACK:
                self.limits_used[limit] = used
        return account

    def _open(self, name: str, history: UsageRecord) -> Submitter:
        account = self.accounts[name] = Submitter(name, history, *self._membership(name))
        return account

    def _membership(self, name: str) -> tuple[AccountingGroup, float]:
        group = self.tree.group_of(name)
        if name.startswith(f"{self.policy.nice_group}."):
            return group, self.policy.nice_factor
        return group, group.rule.factor or self.policy.default_factor
