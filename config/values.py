"""A configuration as one daemon or tool sees it.

A name is looked up as SUBSYSTEM.LOCALNAME.NAME, LOCALNAME.NAME, SUBSYSTEM.NAME and NAME, then among the
predefined macros, and last among the defaults of the table.
Reading a `Setting` needs no section of the table but its own.
"""

from typing import TYPE_CHECKING, TypeVar

from roost.base.errors import UserError

from . import settings
from .macros import WORKING_FOLDER, Definition, Location, MacroError, MacroTable
from .predefined import PREDEFINED
from .settings import Setting

if TYPE_CHECKING:
    from .central_settings import CentralSetting
    from .node_files import NodeFile

T = TypeVar("T")

DEFAULT = Location("<Default>")


class Config(MacroTable):
    """A loaded configuration. `config[SETTING]` gives a typed value, and `text(name)` any macro's text."""

    def __init__(self, subsystem: str = "TOOL", local_name: str | None = None) -> None:
        super().__init__()
        self.subsystem = subsystem.upper()
        self.local_name = local_name
        self.sources: list[str] = []
        self.warnings: list[str] = []
        self.node: NodeFile | None = None
        self.central: list[CentralSetting] = []
        """The settings for all nodes that it was loaded with, whether or not each was taken."""
        prefixes = (f"{subsystem}.{local_name}", local_name, subsystem) if local_name else (subsystem,)
        self._prefixes = [f"{prefix.lower()}." for prefix in prefixes]
        self._predefined = {"subsystem": subsystem, "localname": local_name or subsystem, WORKING_FOLDER: ""}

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
        value = self.expand_definition(definition).strip() if definition else ""
        if not value and not (definition and setting.may_be_empty):
            value = self.expand_definition(Definition(setting.name, setting.default, DEFAULT)).strip()
        try:
            return setting.convert(value)
        except ValueError as error:
            raise UserError(
                f"{self.where(setting.name)}: {setting.name} = {value} is not valid"
                + (f": {error}" if str(error) else "."),
                expected=setting.kind,
                hint="A comment needs a line of its own." if " #" in value else "",
            ) from None

    def __contains__(self, setting: Setting[object]) -> bool:
        """Whether a file or the environment gives the setting a value."""
        definition = self.definition(setting.name)
        return definition is not None and bool(definition.value)

    def text(self, name: str) -> str | None:
        """The expanded value of any macro, or None if it is unknown or empty."""
        definition = Definition(name, self.lookup(name.lower()) or "", self.where(name))
        return self.expand_definition(definition).strip() or None

    def where(self, name: str) -> Location:
        definition = self.definition(name)
        return DEFAULT if definition is None else definition.where

    def names(self) -> list[str]:
        """What files and the environment define for this subsystem, as spelled there but without prefixes."""
        names = {}
        for key, definition in self.definitions.items():
            bare = min(self.own_names(key), key=len)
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
        if name in self._predefined:
            return self._predefined[name]
        if name in PREDEFINED:
            return str(PREDEFINED[name](self))
        if row := settings.find(name):
            return row.default or None
        from .settings.htcondor import DEFAULTS

        return DEFAULTS.get(name.upper())

    def define(self, name: str, value: str, where: Location) -> None:
        if name.upper() == "SUBSYSTEM":
            self.warnings.append(f"{where}: {name} cannot be set.")
        else:
            super().define(name, value, where)

    def predefine(self, name: str, value: str) -> None:
        """Predefine a macro."""
        self._predefined[name.lower()] = value

    def own_names(self, key: str) -> tuple[str, ...]:
        return key, *(key.removeprefix(prefix) for prefix in self._prefixes if key.startswith(prefix))

    def expand_definition(self, definition: Definition) -> str:
        try:
            return self.expand(definition.value)
        except MacroError as error:
            raise error.at(f"{definition.where}: {definition.name}") from None
