"""Whom a user of a shared pool may charge for a job. Each name has a priority of its own, so none is free."""

from roost.base.errors import UserError
from roost.classads import ClassAd, parse, unparse
from roost.config import Config
from roost.config.access_lists import Access
from roost.config.settings import negotiator, policy

ACCOUNTING_KEYS = ("accountinggroup", "acctgroup", "acctgroupuser")

_IS_MAPPED = parse('userMap("AssignAccountingGroup", User, Group) == Group')
"""The map that HTCondor's AssignAccountingGroup feature reads."""


def accounting_of(ad: ClassAd) -> tuple[object, ...]:
    return tuple(map(ad.lookup, ACCOUNTING_KEYS))


class AccountingRules:
    """Checks a job's AccountingGroup, AcctGroup and AcctGroupUser against the lists of who may use them."""

    def __init__(self, config: Config, access: Access) -> None:
        self._access = access
        self._delegates = config[policy.ACCOUNTING_SUPER_USERS]
        self._nice_group = config[negotiator.NICE_USER_ACCOUNTING_GROUP_NAME]
        self._members = {
            group: config[policy.GROUP_USERS.named(group)] for group in config[negotiator.GROUP_NAMES]
        }

    def refusal(self, user: str, ad: ClassAd) -> UserError | None:
        """Why `user` may not give one of their jobs the accounting attributes that `ad` has, or None."""
        given = {key: value for key in ACCOUNTING_KEYS if (value := ad.lookup(key)) not in (None, "")}
        if not given or self._access.is_super(user) or self._access.is_among(self._delegates, user):
            return None
        for key, value in given.items():
            if not isinstance(value, str):
                if unparse(value) != "undefined":  # An expression could name another account later.
                    return UserError(f"{ad.spelling(key)} must be a plain string in a shared pool.")
            elif key == "acctgroup":
                if refusal := self._group_refusal(user, value):
                    return refusal
            elif key == "accountinggroup" and value.endswith(f".{user}"):
                if refusal := self._group_refusal(user, value.removesuffix(f".{user}")):
                    return refusal
            elif value != user:
                return UserError(
                    f"{user} may not charge jobs to {value}.",
                    hint="Leave out accounting_group_user, or ask to be listed in ACCOUNTING_SUPER_USERS.",
                )
        return None

    def _group_refusal(self, user: str, group: str) -> UserError | None:
        if group == self._nice_group:
            return None
        # The spelling must be exact, since each spelling would be a submitter with a fresh priority.
        usable = [name for name in self._members if self._is_member(user, name)]
        if group in usable:
            return None
        choice = f"Use {' or '.join(usable)}" if usable else "Leave out accounting_group"
        return UserError(
            f"{user} may not charge jobs to the accounting group {group}.",
            hint=f"{choice}, or ask for the group to be in GROUP_NAMES and for you in GROUP_USERS_{group}.",
        )

    def _is_member(self, user: str, group: str) -> bool:
        return (
            self._access.is_among(self._members[group], user)
            or _IS_MAPPED.evaluate(ClassAd({"User": user, "Group": group}), None, 0) is True
        )
