"""A submit description, and the macros that reading it defines.

A description holds no state of any submission, so one serves any number of them.
"""

import os
import re
from collections.abc import Iterator, Mapping

from roost.base.errors import UserError
from roost.base.text import read_text, tidy
from roost.config.macros import WORKING_FOLDER, Location, MacroError, MacroTable, Reader, Statement
from roost.config.settings import submit as settings

from .commands import find_command
from .context import Context
from .extended import extended_commands

_SYNONYMS = {
    "clusterid": "$(Cluster)",
    "jobid": "$(Cluster).$(Process)",
    "request_cpus": "$(RequestCpus)",
    "request_memory": "$(RequestMemory)",
    "islinux": "1",
    "iswindows": "0",
}
FROM_CONFIGURATION = frozenset({"arch", "opsys", "opsysandver", "opsysmajorver", "opsysver", "spool"})
_WITH_QUOTES = ("requirements", "rank", "shell", "transfer_output_remaps", "require_gpus", "retry_until")
_DATE_FORMATS = {"year": "%Y", "month": "%m", "day": "%d"}


class Macros(MacroTable):
    """A submission's macros. A queue variable hides a definition, which hides what is built in."""

    def __init__(self, context: Context, built_in: dict[str, str]) -> None:
        super().__init__()
        self.context = context
        self.built_in = built_in
        self.folder = context.folder  # What $Ff() starts from: while a job is made, its initialdir.
        self.row: dict[str, str] = {}
        self.used: set[str] = set()
        self.extended = extended_commands(context)
        self.commands: dict[str, None] = {}
        """Every name ever defined that is more than a macro: a command or a `+Name`."""

    def define(self, name: str, value: str, where: Location) -> None:
        super().define(name, value, where)
        key = name.lower()
        if key.startswith("my.") or key in self.extended or find_command(key):
            self.commands[key] = None

    def lookup(self, name: str) -> str | None:
        definition = self.definitions.get(name)
        if definition is None:
            return self.built_in.get(name) or self._default(name)
        self.used.add(name)
        return self.row.get(name, definition.value)

    def _default(self, name: str) -> str | None:
        if name == WORKING_FOLDER:
            return self.folder
        if name in FROM_CONFIGURATION:
            return self.context.macro(name)
        if name in _DATE_FORMATS:
            from datetime import datetime

            return datetime.fromtimestamp(self.context.now, self.context.zone).strftime(_DATE_FORMATS[name])
        return _SYNONYMS.get(name)

    def assign(self, name: str, value: str, where: Location) -> None:
        """Define a macro, or with `+Name` an attribute."""
        self.define("MY." + name[1:] if name.startswith("+") else name, value, where)

    def needs_quotes(self, variable: str) -> bool:
        """Whether each use of a queue variable is in an expression or another place where quotes belong."""
        key = self.key(variable)
        if key in ("arguments", "environment"):
            return True
        use = re.compile(rf"\$\({re.escape(key)}[:)]", re.IGNORECASE)
        users = [name for name, line in self.definitions.items() if use.search(line.value)]
        if key.startswith("my.") or find_command(key):
            users.append(key)
        return all(map(_takes_quotes, users))

    @staticmethod
    def key(name: str) -> str:
        """The key under which `assign` stores a name."""
        return ("my." + name[1:] if name.startswith("+") else name).lower()


def _takes_quotes(key: str) -> bool:
    if command := find_command(key):
        return command.kind in ("expression", "name") or command.name in _WITH_QUOTES
    return key.startswith("my.")


class SubmitReader(Reader):
    """The macro reader for submit files, with their include folder and their `use template` names."""

    def __init__(self, macros: Macros) -> None:
        super().__init__(macros, submit=True)
        self.macros = macros

    def locate(self, path: str, where: Location) -> str:
        folder = self.macros.context.folder
        return path if folder == os.getcwd() else os.path.join(folder, path)

    def templates(self, category: str, names: str, where: Location) -> Iterator[tuple[str, str]]:
        from roost.config.templates import fill_arguments, split_uses

        for name, arguments in split_uses(names):
            text = self._template(category, name)
            if text is None:
                known = ", ".join(self.macros.context[settings.SUBMIT_TEMPLATE_NAMES])
                raise MacroError(
                    f"use {category}: does not recognise {name}",
                    expected=f"use template : NAME, from SUBMIT_TEMPLATE_NAMES ({known or 'none'})",
                )
            yield fill_arguments(text, arguments), f"{where}, use {category}:{name}"

    def template_exists(self, name: str) -> bool:
        category, _, name = name.partition(":")
        return self._template(category.strip(), name.strip()) is not None

    def _template(self, category: str, name: str) -> str | None:
        context = self.macros.context
        known = map(str.lower, context[settings.SUBMIT_TEMPLATE_NAMES])
        if category.lower() != "template" or name.lower() not in known:
            return None
        return context.config.lookup(settings.SUBMIT_TEMPLATE.named(name).name.lower())


class Description:
    """A submit description. Make one with `read`, `parse` or `of`.

    `path` is the file as the user named it, if there is one.
    """

    __slots__ = ("_assignments", "last_line", "name", "path", "text")

    def __init__(self, name: str, text: str, assignments: Mapping[str, str], path: str = "") -> None:
        self.name = name
        self.text = text
        self.path = path
        self.last_line = tidy(text).rstrip().count("\n") + 1
        self._assignments = assignments

    @classmethod
    def read(cls, path: str) -> "Description":
        try:
            return cls(path, read_text(path), {}, path)
        except OSError as error:
            raise UserError(f"Failed to open command file ({path}) ({error.strerror})") from None

    @classmethod
    def parse(cls, text: str, name: str = "<text>") -> "Description":
        return cls(name, text, {})

    @classmethod
    def of(cls, commands: Mapping[str, object], name: str = "<commands>") -> "Description":
        """Commands and their values. Macros in a value are expanded, but a line end starts no new command."""
        return cls(name, "", {key: str(value) for key, value in commands.items()})

    def statements(self, reader: SubmitReader) -> Iterator[Statement]:
        """Define the macros in turn, yielding each line that is no definition."""
        where = Location(self.name)
        for name, value in self._assignments.items():
            reader.macros.assign(name, value.strip(), where)
        if self.text:
            yield from reader.statements(self.text, self.name)
