"""A configuration as one daemon or tool sees it.

A name is looked up as LOCALNAME.NAME, SUBSYSTEM.NAME and NAME, then among the predefined macros, and last
among the defaults of the table. Reading a `Setting` needs no section of the table but its own.
"""

from typing import TypeVar

from . import settings
from .errors import UserError
from .macros import Definition, MacroError, MacroTable, Where
from .predefined import PREDEFINED
from .settings import Setting

T = TypeVar("T")

DEFAULT = Where("<Default>")


class Config(MacroTable):
    def __init__(self, subsystem: str = "TOOL", local_name: str | None = None) -> None:
        super().__init__()
        self.subsystem = subsystem.upper()
        self.local_name = local_name
        self.sources: list[str] = []
        self.warnings: list[str] = []
        self._prefixes = [f"{prefix.lower()}." for prefix in (local_name, subsystem) if prefix]
        self._given = {"subsystem": self.subsystem, "localname": local_name or self.subsystem}

    @classmethod
    def from_text(
        cls, text: str, subsystem: str = "TOOL", local_name: str | None = None, path: str = "<text>"
    ) -> "Config":
        """The configuration that this text alone gives, whatever the environment holds."""
        from .loading import ConfigReader

        config = cls(subsystem, local_name)
        ConfigReader(config).read(text, path)
        return config

    def __getitem__(self, setting: Setting[T]) -> T:
        """The setting's typed value. Raises UserError, with file and line, if it has none."""
        definition = self.definition(setting.name)
        value = self._expand(setting.name, definition.value) if definition else ""
        if not value and not (definition and setting.may_be_empty):
            value = self._expand(setting.name, setting.default)
        try:
            return setting.convert(value)
        except ValueError as error:
            raise UserError(
                f"{self.where(setting.name)}: {setting.name} = {value} is not valid"
                + (f": {error}" if str(error) else "."),
                expected=setting.kind,
            ) from None

    def __contains__(self, setting: Setting[object]) -> bool:
        """Whether a file or the environment gives the setting a value."""
        definition = self.definition(setting.name)
        return definition is not None and bool(definition.value)

    def text(self, name: str) -> str | None:
        """The expanded value of any macro, or None if it is unknown or empty."""
        return self._expand(name, self.lookup(name.lower()) or "") or None

    def where(self, name: str) -> Where:
        definition = self.definition(name)
        return DEFAULT if definition is None else definition.where

    def names(self) -> list[str]:
        """What files and the environment define for this subsystem, as spelled there but without prefixes."""
        names = {}
        for key, definition in self.definitions.items():
            bare = self.own_names(key)[-1]
            names[bare] = definition.name[-len(bare) :]
        return list(names.values())

    def members(self, family: Setting[object]) -> list[str]:
        """For a family with one placeholder, what stands in its place in the names that are defined."""
        pattern = family.pattern()
        return [match[1] for name in self.names() if (match := pattern.fullmatch(name))]

    def definition(self, name: str) -> Definition | None:
        """The definition that this subsystem sees, if a file or the environment has one."""
        key = name.lower()
        for prefix in self._prefixes:
            if (definition := self.definitions.get(prefix + key)) is not None:
                return definition
        return self.definitions.get(key)

    def lookup(self, name: str) -> str | None:
        definition = self.definition(name)
        return self.default(name) if definition is None else definition.value

    def default(self, name: str) -> str | None:
        """The unexpanded value that this lower-case name has until it is defined."""
        if name in self._given:
            return self._given[name]
        if name in PREDEFINED:
            return str(PREDEFINED[name](self))
        if row := settings.find(name):
            return row.default or None
        from .settings.htcondor import DEFAULTS

        return DEFAULTS.get(name.upper())

    def give(self, name: str, value: str) -> None:
        """Predefine a macro."""
        self._given[name.lower()] = value

    def own_names(self, key: str) -> tuple[str, ...]:
        return key, *(key.removeprefix(prefix) for prefix in self._prefixes if key.startswith(prefix))

    def _expand(self, name: str, value: str) -> str:
        try:
            return self.expand(value)
        except MacroError as error:
            raise error.at(f"{self.where(name)}: {name}") from None
