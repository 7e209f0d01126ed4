"""The statements that configuration and submit files share.

The reader applies definitions, conditionals, includes and `use` lines to a table as it meets them, and yields
every other line to its caller, who sees the table exactly as the lines before it left it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from roost.base.errors import UserError

from .conditions import Branches
from .functions import WORKING_FOLDER, MacroError
from .lines import Lines, Location
from .sources import CommandFailed, is_command, read_cached, read_source
from .table import MacroTable

MAX_INCLUDE_DEPTH = 20
MAX_INCLUDES = 10_000

_BRANCHING = frozenset({"if", "elif", "else", "endif"})
_DIRECTIVES = frozenset({"include", "use", "error", "warning"})
_ASSIGNMENT = re.compile(r"([^\s=:]+?)(\s*=|\s*@=|\s+\+(?:[,;|&*]|&&|\|\|)?=)\s*(.*)", re.DOTALL)


class Statement(NamedTuple):
    """A line that the shared language does not know, such as `queue`. Take its table from `lines`."""

    text: str
    where: Location
    lines: Lines


class Reader:
    """Reads macro statements into `table`.

    With `submit`, `+Name = value` defines MY.Name and `-Name =` empties it.
    """

    def __init__(self, table: MacroTable, *, submit: bool = False) -> None:
        self.table = table
        self.submit = submit
        self.warnings: list[str] = []
        self.sources: list[str] = []
        self._depth = 0
        self._includes = 0

    def statements(self, text: str, path: str) -> Iterator[Statement]:
        """Read a whole text, yielding the caller's lines. Raises UserError with file and line."""
        lines = Lines(text, path)
        branches = Branches(self.table, self.template_exists)
        for line in lines:
            where = lines.where
            if line[0] == ":" and (branches.unclosed_line or line.startswith(":if ")):
                line = line[1:].lstrip()
            word, *rest = line.split(None, 1) or [""]
            try:
                if word.lower() in _BRANCHING:
                    branches.follow(word.lower(), "".join(rest), where.line)
                elif branches.enabled:
                    yield from self._statement(line, where, lines)
                elif (assignment := _ASSIGNMENT.match(line)) and assignment[2].endswith("@="):
                    _block(assignment[3], lines)
            except MacroError as error:
                raise error.at(where) from None
        if branches.unclosed_line:
            raise UserError(f"{Location(path, branches.unclosed_line)}: this if has no endif.")

    def templates(self, category: str, names: str, where: Location) -> Iterator[tuple[str, str]]:
        """For `use CATEGORY : NAMES`, each template's text and its name in messages. For subclasses."""
        raise MacroError(f"there are no templates in the category {category}.")

    def template_exists(self, name: str) -> bool:
        """For `if defined use CATEGORY[:NAME]`. For subclasses."""
        return False

    def locate(self, path: str, where: Location) -> str:
        """The file that `include : path` means. For subclasses."""
        return path

    def _statement(self, line: str, where: Location, lines: Lines) -> Iterator[Statement]:
        assignment = _ASSIGNMENT.match(line)
        if assignment and not (self.submit and assignment[1].lower() == "queue"):
            self._assign(assignment[1], assignment[2].strip(), assignment[3], where, lines)
            return
        head, colon, body = line.partition(":")
        keyword, *options = head.removeprefix("@").split() or [""]
        keyword = keyword.lower()
        if not colon or keyword not in _DIRECTIVES:
            yield Statement(line, where, lines)
        elif keyword == "include":
            yield from self._include(options, self.table.expand(body).strip(), where)
        elif keyword == "use":
            category = self.table.expand(" ".join(options))
            for text, name in self.templates(category, body.strip(), where):
                yield from self._nested(text, name)
        elif keyword == "error":
            raise MacroError(self.table.expand(body).strip())
        else:
            self.warnings.append(f"{where}: {self.table.expand(body).strip()}")

    def _assign(self, name: str, operator: str, value: str, where: Location, lines: Lines) -> None:
        name = self.table.expand(name)
        if operator == "@=":
            value = _block(value, lines)
        if self.submit and name.startswith(("+", "-")):
            name, value = "MY." + name[1:], value if name[0] == "+" else ""
            self.table.define(name, value, where)
            return
        if not (name.isascii() and name.replace(".", "a").replace("_", "a").replace("/", "a").isalnum()):
            raise MacroError(f"{name or 'an empty text'} is not a name.", expected="letters, digits, _ and .")
        if operator[0] == "+" and (old := self.table.lookup(name.lower())):
            joint = operator[1:-1]
            value = old + (f" {joint} " if len(joint) == 2 else joint or " ") + value
        self.table.define(name, value, where)

    def _include(self, options: list[str], source: str, where: Location) -> Iterator[Statement]:
        words = [option.lower() for option in options]
        optional = words[:1] in (["ifexist"], ["ifexists"])
        cache = ""
        match words[optional:]:
            case []:
                source = source if is_command(source) else self.locate(source, where)
            case ["command"] | ["command", "into", _]:
                source = source.removesuffix("|") + "|"
                cache = self.table.expand(options[-1]) if "into" in words else ""
            case _:
                raise MacroError(
                    f"unexpected words after include: {' '.join(options)}",
                    expected="include [ifexist] [command [into FILE]] : SOURCE",
                )
        cwd = self.table.lookup(WORKING_FOLDER) or None
        try:
            text = read_cached(source, cache, cwd) if cache else read_source(source, cwd)
        except OSError as error:
            if optional:
                return
            raise MacroError(f"cannot include {error.filename or source}: {error.strerror}.") from None
        except CommandFailed as failure:
            if cache and not optional:
                raise
            # HTCondor reads whatever a failed command printed.
            self.warnings.append(f"{where}: {failure}")
            text = "" if cache else failure.output
        self.sources.append(cache or source)
        yield from self._nested(text, cache or source)

    def _nested(self, text: str, path: str) -> Iterator[Statement]:
        self._includes += 1
        if self._depth + 1 >= MAX_INCLUDE_DEPTH:
            raise MacroError(f"{path} includes itself, or includes nest {MAX_INCLUDE_DEPTH} deep.")
        if self._includes > MAX_INCLUDES:
            raise MacroError(f"there are more than {MAX_INCLUDES:,} includes.")
        self._depth += 1
        yield from self.statements(text, path)
        self._depth -= 1


def _block(tag: str, lines: Lines) -> str:
    body: list[str] = []
    for line in lines:
        if line == "@" + tag:
            return "\n".join(body)
        body.append(line)
    raise MacroError(f"this block has no closing @{tag}.")
