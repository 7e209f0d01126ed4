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
        return _fits(self.key, patterns)

    def reason_in(self, table: Mapping[str, str]) -> str | None:
        """The first key of `table` whose patterns match this setting, if any."""
        return next((reason for reason, patterns in table.items() if self.fits(patterns)), None)


@cache
def known_patterns() -> dict[str, str]:
    """The table's names in upper case, with * for each placeholder, and how the table spells them."""
    return {re.sub(r"<\w+>", "*", row.name).upper(): row.name for row in every_setting()}


def is_known(key: str) -> bool:
    return key in known_patterns() or (key not in _NO_MEMBERS and _fits(key, _families()))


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
def _families() -> str:
    """The families' patterns. <n> ends in a digit, to tell SLOT_TYPE_<n> from SLOT_TYPE_<n>_NAME_PREFIX."""
    names = (name.replace("<n>", "*[0-9]") for name in known_patterns().values() if "<" in name)
    return " ".join(re.sub(r"<\w+>", "*", name).upper() for name in names)


def _fits(name: str, patterns: str) -> bool:
    """A pattern is compiled only for a name that could fit, since `roost up` waits for this."""
    plain, wildcards = _parsed(patterns)
    for piece, pattern in wildcards:
        if piece in name and fnmatchcase(name, pattern):
            return True
    return name in plain


@cache
def _parsed(patterns: str) -> tuple[set[str], list[tuple[str, str]]]:
    """The plain names, and each pattern with the longest text that a name must contain to fit it."""
    words = patterns.split()
    return {word for word in words if "*" not in word}, [
        (max(word.replace("[0-9]", "*").split("*"), key=len), word) for word in words if "*" in word
    ]
