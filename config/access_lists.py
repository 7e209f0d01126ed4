"""Who may read, write and administer, from HTCondor's ALLOW_* and DENY_* lists.

A caller is a user and a host that the kernel or a broker login vouches for, so nothing here resolves a name.
DENY beats ALLOW. To be allowed one level is to be allowed those below it, and to be denied one is to be
denied those above. A personal pool has one user, who may do whatever no DENY list forbids.
"""

import grp
import os
import pwd
import re
from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import NamedTuple

from roost.base.errors import UserError

from .settings import Setting, policy, pool
from .values import Config

GroupsOf = Callable[[str], Collection[str]]
"""From a user's name to the names of that user's groups."""

_LOOPBACK = ("localhost", "127.0.0.1", "::1", "{:local_ips:}")


def system_groups(user: str) -> set[str]:
    """The user's groups on this machine, the primary one included. A user with no account has none."""
    try:
        ids = os.getgrouplist(user, pwd.getpwnam(user).pw_gid)
    except KeyError:
        return set()
    return {name for gid in ids if (name := _group_name(gid))}


def _group_name(gid: int) -> str | None:
    try:
        return grp.getgrgid(gid).gr_name
    except KeyError:
        return None


def host_fits(pattern: str, host: str, own_host: str) -> bool:
    """Whether a name with `*`, or a network, covers the host. The daemon's own host is also loopback."""
    names = (host, *_LOOPBACK) if host.lower() == own_host.lower() else (host,)
    if network := _network(pattern):
        return any(_is_within(name, network) for name in names)
    return any(fnmatchcase(name.lower(), pattern.lower()) for name in names)


def _network(text: str) -> IPv4Network | IPv6Network | None:
    try:
        return ip_network(text, strict=False) if "/" in text else None
    except ValueError:
        return None


def _is_within(host: str, network: IPv4Network | IPv6Network) -> bool:
    try:
        return ip_address(host) in network
    except ValueError:
        return False


class _Entry(NamedTuple):
    """One `user@domain/host` of a list. `rule` is how a refusal names it."""

    rule: str
    user: str
    domain: str
    host: str


class Access:
    """A daemon's authorization checks for the READ, WRITE and ADMINISTRATOR levels."""

    def __init__(self, config: Config, groups_of: GroupsOf) -> None:
        self._groups_of = groups_of
        self._shared = config[pool.SHARED_POOL]
        self._domain = config[pool.UID_DOMAIN].lower()
        self._own_host = config[pool.FULL_HOSTNAME]
        self._super_users = config[policy.QUEUE_SUPER_USERS]
        self._is_anyone_super = not self._shared and config[policy.PERSONAL_CONDOR_IS_SUPER_USER]
        if not (self._shared or policy.QUEUE_SUPER_USERS in config):
            self._super_users = ()  # The default names root, who could then not turn that setting off.
        self._allow_read, self._allow_write, self._allow_administrator = (
            list(_entries(config, row)) if self._shared else []
            for row in (policy.ALLOW_READ, policy.ALLOW_WRITE, policy.ALLOW_ADMINISTRATOR)
        )
        self._deny_read = list(_denials(config, policy.DENY_READ))
        self._deny_write = [*_denials(config, policy.DENY_WRITE), *self._deny_read]
        self._deny_administrator = [*_denials(config, policy.DENY_ADMINISTRATOR), *self._deny_write]

    @classmethod
    def from_config(cls, config: Config, groups_of: GroupsOf = system_groups) -> "Access":
        return cls(config, groups_of)

    def read_refusal(self, user: str, host: str) -> str | None:
        """Why this caller may not look at the pool, or None."""
        reason = self._denial(self._deny_read, user, host)
        if not reason and self._allow_read and not self._is_listed(self._allow_write, user, host):
            reason = self._omission("ALLOW_READ", self._allow_read, user, host)
        return reason and f"{user} on {host} may not look at this pool: {reason}."

    def write_refusal(self, user: str, host: str) -> str | None:
        """Why this caller may not submit or change jobs, or None."""
        reason = self._denial(self._deny_write, user, host)
        if not reason and self._allow_write:
            reason = self._omission("ALLOW_WRITE", self._allow_write, user, host)
        elif not reason and self._allow_read:
            reason = self._omission("ALLOW_READ", self._allow_read, user, host)
        return reason and f"{user} on {host} may not submit or change jobs: {reason}."

    def is_super(self, user: str) -> bool:
        """Whether the user may change the jobs of others."""
        return self._is_anyone_super or any(self._names_user(entry, user) for entry in self._super_users)

    def is_among(self, entries: Iterable[str], user: str) -> bool:
        """Whether a list of users, `%groups` and `*` covers the user."""
        return any(entry == "*" or self._names_user(entry, user) for entry in entries)

    def is_administrator(self, user: str, host: str) -> bool:
        if self._denial(self._deny_administrator, user, host):
            return False
        if self._allow_administrator:
            return self._is_listed(self._allow_administrator, user, host)
        return not self._shared or self.is_super(user)

    def _names_user(self, entry: str, user: str) -> bool:
        if entry.startswith("%"):
            return entry[1:] in self._groups_of(user)
        name, _, domain = entry.partition("@")
        return name == user and fnmatchcase(self._domain, domain.lower() or "*")

    def _denial(self, entries: list[_Entry], user: str, host: str) -> str | None:
        return next((entry.rule for entry in entries if self._matches(entry, user, host)), None)

    def _omission(self, setting: str, entries: list[_Entry], user: str, host: str) -> str | None:
        if self._is_listed(entries, user, host) or self.is_administrator(user, host):
            return None
        return f"{setting} has no entry such as {user}@*/{host}"

    def _is_listed(self, entries: list[_Entry], user: str, host: str) -> bool:
        return any(self._matches(entry, user, host) for entry in entries)

    def _matches(self, entry: _Entry, user: str, host: str) -> bool:
        # A login is written user@host, so the host also serves as the user's domain.
        return (
            fnmatchcase(user, entry.user)
            and any(fnmatchcase(domain, entry.domain) for domain in (self._domain, host.lower()))
            and host_fits(entry.host, host, self._own_host)
        )


def _entries(config: Config, row: Setting[tuple[str, ...]]) -> Iterable[_Entry]:
    for word in config[row]:
        who, slash, host = word.partition("/")
        if _network(word) or not (slash or "@" in word):
            who, host = "*", word
        user, _, domain = who.partition("@")
        if not user or re.search("^[+]|[#\"']", word) or ("/" in host and not _network(host)):
            raise UserError(
                f"{config.where(row.name)}: {row.name} has {word}, which Roost cannot match.",
                expected="user@domain/host, user@domain or a host, with * for any text; not a netgroup",
            )
        yield _Entry(f"{row.name} has {word}", user, domain.lower() or "*", host or "*")


def _denials(config: Config, row: Setting[tuple[str, ...]]) -> Iterable[_Entry]:
    """A DENY list's entries. A bare name denies that host, as in HTCondor, and also the user of that name."""
    for entry in _entries(config, row):
        yield entry
        if entry.rule == f"{row.name} has {entry.host}" and re.fullmatch(r"[\w.-]+", entry.host):
            yield entry._replace(user=entry.host, host="*")
