"""A setting, and the kinds of value that one can have.

A default is macro text, so it may refer to other settings. A setting that is defined as empty is empty if
it is a text, list or path, None if it is optional, and otherwise has its default.
"""

import os
import re
from collections.abc import Callable
from typing import Generic, TypeVar

from roost.base.text import split_list
from roost.classads import Expr, parse

from ..literals import to_boolean, to_integer, to_number

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

MAX_REAL = 1e18
"""A larger real, or infinity, is read as this, so that sums and products of settings stay finite."""

_PLACEHOLDER = r"<\w+>"


class Setting(Generic[T_co]):
    """A setting's name, default, documentation and type. `convert` raises ValueError for an invalid text."""

    __slots__ = ("convert", "default", "doc", "kind", "may_be_empty", "name")

    def __init__(
        self,
        name: str,
        default: object,
        doc: str,
        kind: str,
        convert: Callable[[str], T_co],
        may_be_empty: bool = False,
    ) -> None:
        self.name = name
        self.default = str(default)
        self.doc = doc
        self.kind = kind
        self.convert = convert
        self.may_be_empty = may_be_empty

    def __repr__(self) -> str:
        return f"<Setting {self.name}>"

    def named(self, *parts: object) -> "Setting[T_co]":
        """One member of a family such as QUEUE_<name>_NICE. Placeholders in the default are filled too."""
        name, default = self.name, self.default
        for placeholder, part in zip(re.findall(_PLACEHOLDER, name), parts, strict=True):
            name, default = name.replace(placeholder, str(part)), default.replace(placeholder, str(part))
        return Setting(name, default, self.doc, self.kind, self.convert, self.may_be_empty)

    def pattern(self) -> "re.Pattern[str]":
        """Matches this name, or those of the family's members, with a group for each placeholder."""
        pieces = map(re.escape, re.split(_PLACEHOLDER, self.name))
        return re.compile("(.+)".join(pieces), re.IGNORECASE)


def text(name: str, default: str, doc: str) -> Setting[str]:
    return Setting(name, default, doc, "text", str, may_be_empty=True)


def words(name: str, default: str, doc: str) -> Setting[tuple[str, ...]]:
    """A list, separated by commas or white space."""
    return Setting(name, default, doc, "list", lambda value: tuple(split_list(value)), may_be_empty=True)


def path(name: str, default: str, doc: str) -> Setting[str]:
    """An absolute path, or the empty string."""
    return Setting(name, default, doc, "path", lambda value: value and os.path.abspath(value), True)


def boolean(name: str, default: bool | str, doc: str) -> Setting[bool]:
    return Setting(
        name, str(default).lower() if isinstance(default, bool) else default, doc, "boolean", _truth
    )


def integer(
    name: str, default: int | str, doc: str, *, minimum: int | None = None, maximum: int | None = None
) -> Setting[int]:
    def convert(value: str) -> int:
        return int(_within(to_integer(value), minimum, maximum))

    return Setting(name, default, doc, "integer" + _range(minimum, maximum), convert)


def real(
    name: str, default: float | str, doc: str, *, minimum: float | None = None, maximum: float | None = None
) -> Setting[float]:
    def convert(value: str) -> float:
        return min(float(_within(to_number(value), minimum, maximum)), MAX_REAL)

    return Setting(name, default, doc, "number" + _range(minimum, maximum), convert)


def expression(name: str, default: str, doc: str) -> Setting[Expr]:
    """A ClassAd expression. With no default, make it `optional`."""
    return Setting(name, default, doc, "expression", _parse)


def choice(name: str, default: str, doc: str, choices: tuple[str, ...]) -> Setting[str]:
    """One of some words, in any case. The value is spelled as in `choices`."""

    def convert(value: str) -> str:
        for word in choices:
            if word.lower() == value.lower():
                return word
        raise ValueError

    return Setting(name, default, doc, "one of " + ", ".join(choices), convert)


def optional(setting: Setting[T]) -> Setting[T | None]:
    """The same setting, but None when it is empty."""

    def convert(value: str) -> T | None:
        return setting.convert(value) if value else None

    return Setting(setting.name, setting.default, setting.doc, setting.kind, convert, may_be_empty=True)


def _truth(value: str) -> bool:
    if (truth := to_boolean(value)) is None:
        raise ValueError
    return truth


def _parse(value: str) -> Expr:
    return parse(value, old=True)


def _within(number: float | None, minimum: float | None, maximum: float | None) -> float:
    if number is None or number != number:
        raise ValueError
    if (minimum is not None and number < minimum) or (maximum is not None and number > maximum):
        raise ValueError
    return number


def _range(minimum: float | None, maximum: float | None) -> str:
    if minimum is None:
        return "" if maximum is None else f", at most {maximum}"
    return f", at least {minimum}" if maximum is None else f", {minimum} to {maximum}"
