"""Macros by name, as the statements of a file leave them."""

from typing import NamedTuple

from .expansion import expand, expand_self
from .lines import Location


class Definition(NamedTuple):
    name: str
    value: str
    where: Location


class MacroTable:
    """Macro definitions, keyed by lower-case name. A subclass adds defaults by extending `lookup`."""

    def __init__(self) -> None:
        self.definitions: dict[str, Definition] = {}

    def lookup(self, name: str) -> str | None:
        """The unexpanded value of the macro with this lower-case name."""
        definition = self.definitions.get(name)
        return None if definition is None else definition.value

    def define(self, name: str, value: str, where: Location) -> None:
        """Set a macro. References to itself take its old value now; all others are expanded when read."""
        key = name.lower()
        if "$" in value:
            value = expand_self(value, self.own_names(key), self.lookup)
        self.definitions[key] = Definition(name, value, where)

    def own_names(self, key: str) -> tuple[str, ...]:
        """The names by which a definition refers to itself."""
        return (key,)

    def expand(self, text: str) -> str:
        return expand(text, self.lookup)
