"""The names that a configuration defines and that Roost does not read."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from roost.base.errors import UserError

from ..literals import literal_boolean
from ..macros import Location
from ..settings import every_setting
from ..values import Config

_NO_MEMBERS = ("CGROUP_LOW_MEMORY_LIMIT",)
"""HTCondor's settings that only look like members of a family."""
_OFF = ("", "0", "none", "never")


class Unread(NamedTuple):
    """A definition in the configuration that no daemon or tool reads."""

    name: str
    """The name as written, with the prefix of another daemon if it has one."""
    key: str
    """The name in upper case, without any prefix."""
    value: str
    where: Location

    @property
    def is_off(self) -> bool:
        return self.value.lower() in _OFF or literal_boolean(self.value) is False

    def fits(self, patterns: str) -> bool:
        return any(_fits(self.key, pattern) for pattern in patterns.split())

    def reason_in(self, table: Mapping[str, str]) -> str | None:
        """The first key of `table` whose patterns match this setting, if any."""
        return next((reason for reason, patterns in table.items() if self.fits(patterns)), None)


@cache
def known_patterns() -> dict[str, str]:
    """The table's names in upper case, with * for each placeholder, and how the table spells them."""
    return {re.sub(r"<\w+>", "*", row.name).upper(): row.name for row in every_setting()}


def is_known(key: str) -> bool:
    return key in known_patterns() or (
        key not in _NO_MEMBERS and any(_fits(key, each) for each in _families())
    )


def unread(config: Config) -> Iterator[Unread]:
    """The definitions that nothing reads. That includes any under STARTER. or SHADOW.: Roost has neither."""
    for name in config.names():
        prefix, _, key = name.upper().rpartition(".")
        if prefix in ("STARTER", "SHADOW") or not (is_known(key) or is_known(name.upper())):
            yield Unread(name, key, _value(config, name), config.where(name))


def _value(config: Config, name: str) -> str:
    try:
        return config.text(name) or ""
    except UserError:  # A macro that nothing reads need not expand.
        return config.lookup(name.lower()) or ""


@cache
def _families() -> list[str]:
    """The families' patterns. <n> ends in a digit, to tell SLOT_TYPE_<n> from SLOT_TYPE_<n>_NAME_PREFIX."""
    names = (name.replace("<n>", "*[0-9]") for name in known_patterns().values() if "<" in name)
    return [re.sub(r"<\w+>", "*", name).upper() for name in names]


def _fits(name: str, pattern: str) -> bool:
    # Patterns are compiled only for names that could fit: `roost up` waits for this.
    if "*" not in pattern:
        return name == pattern
    return all(piece in name for piece in pattern.replace("[0-9]", "*").split("*")) and fnmatchcase(
        name, pattern
    )
