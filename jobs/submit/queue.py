"""The `queue` statement: how many jobs, and the variables of each.

queue [COUNT] [NAMES] [in | from [table[(OPTIONS)]] | matching [files | dirs | any]] [SLICE] ITEMS
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import compress
from typing import NamedTuple

from roost.base.text import split_list
from roost.config.literals import to_integer
from roost.config.macros import Lines, Location, MacroError
from roost.config.macros.sources import is_command, read_source

from .rows import ROWS_COMPARED, RowChecker, first_row_warning
from .table import STANDARD, TableFormat, parse_table_options

STANDARD_INPUT = "(stdin)"
"""The name of a description that is read from standard input."""

_KEYWORD = r"(?i)(?:^|\s)(in|from|matching)(?=[\s(\[])"
_QUALIFIER = r"(?i)(files|dirs|any)(?=[\s(\[])\s*"
_TABLE = r"(?i)table(?:\(([^)]*)\)\s*|\s+)(?=\S)"
_SLICE = r"\[\s*(-?\d{1,18})?\s*(?::\s*(-?\d{1,18})?\s*(?::\s*(-?\d{1,18})?\s*)?)?\]"
_NAME = r"[A-Za-z_][\w.]*"
# What a shell's patterns may hold, and Python's spell otherwise.
_POSIX_PATTERNS = {
    "[^": "[!",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:upper:]": "A-Z",
    "[:alpha:]": "a-zA-Z",
    "[:alnum:]": "a-zA-Z0-9",
    "\\[": "[[]",
    "\\]": "]",
    "\\*": "[*]",
    "\\?": "[?]",
}
_FORMS = "queue [N], queue [N] NAME in (a b c), queue [N] NAMES from FILE, or queue [N] NAME matching GLOB"

Warn = Callable[[str], None]
Item = str | list[str]
"""A row as it was written, or its values."""


class _Table(NamedTuple):
    """Rows as they were written, with their file and the number of each one's line."""

    path: str
    lines: Sequence[int]
    rows: list[str]


class QueueRows(NamedTuple):
    """A parsed queue statement: `count_` jobs for each row of item data.

    `indexes` has each row's ItemIndex, and `lines` its line in `path` if it is from a table.
    """

    count_: int
    names: Sequence[str]
    indexes: range
    items: Sequence[Item]
    layout: TableFormat = STANDARD
    path: str = ""
    lines: Sequence[int] = ()
    check: Callable[[int, list[str]], None] | None = None
    """Warns of mistakes in a row, given its place and its values."""

    @property
    def size(self) -> int:
        return self.count_ * len(self.items)

    def values(self, row: int) -> list[str]:
        """The values for `names` of the row at this place in `items`."""
        item = self.items[row]
        values = self.layout.split(item, len(self.names)) if isinstance(item, str) else item
        if self.check:
            self.check(row, values)
        return values

    def describe(self, row: int) -> str:
        if self.lines:
            return f"the row at {Location(self.path, self.lines[row])}"
        return f"ItemIndex={self.indexes[row]}"


def rows_of(count: int, items: Sequence[Mapping[str, object]] | None = None) -> QueueRows:
    """The rows for a job count and, if given, item data that a program supplies."""
    if count < 0:
        raise _invalid(f"the count {count} is negative")
    if items is None:
        return QueueRows(count, (), range(1), [[]])
    names = list(dict.fromkeys(name for item in items for name in item))
    rows = [[str(item.get(name, "")) for name in names] for item in items]
    return QueueRows(count, names, range(len(rows)), rows)


def parse_queue_statement(
    text: str,
    lines: Lines | None,
    folder: str,
    warn: Warn,
    needs_quotes: Callable[[str], bool],
) -> QueueRows:
    """Read what follows `queue`, and from `lines` the rest of a list in parentheses. Raises MacroError."""
    keyword = re.search(_KEYWORD, text) if not text.isdecimal() and text else None
    if keyword is None:
        return rows_of(_count(text))
    form = keyword[1].lower()
    count, names = _count_and_names(text[: keyword.start()])
    wanted, selection, layout, rest = _qualifiers(text[keyword.end() :].strip(), form)
    enclosed = _enclosed(rest[1:], lines) if rest.startswith("(") else None
    if form == "from":
        table = _table(rest, folder, lines) if enclosed is None else enclosed
        if layout != STANDARD:
            return _laid_out_rows(count, names, table, layout, selection)
    else:
        items = split_list(rest if enclosed is None else " ".join(enclosed.rows))
        table = _Table("", (), _matches(items, wanted, folder, warn) if form == "matching" else items)
    indexes = range(len(table.rows))[selection]
    rows, numbers = table.rows[selection], table.lines[selection]
    about_first = first_row_warning(rows[:ROWS_COMPARED], names) if numbers else ""
    checker = RowChecker(names, rows[:ROWS_COMPARED], needs_quotes)

    def warn_at(row: int, warning: str) -> None:
        warn(f"{warning}\n  At {Location(table.path, numbers[row])}: {rows[row]}" if numbers else warning)

    def check(row: int, values: list[str]) -> None:
        for warning in () if about_first and not row else checker.warnings(rows[row], values, indexes[row]):
            warn_at(row, warning)

    if about_first:
        warn_at(0, about_first)
    return QueueRows(count, names, indexes, rows, STANDARD, table.path, numbers, check)


def _laid_out_rows(
    count: int, names: list[str], table: _Table, layout: TableFormat, selection: slice
) -> QueueRows:
    """The rows of `from TABLE`. Its heading, if it has one, names the variables."""
    if layout.header is not None:
        if layout.header >= len(table.rows):
            raise _invalid(f"the heading row {layout.header} is beyond the end of the table")
        where, heading = Location(table.path, table.lines[layout.header]), table.rows[layout.header]
        listed, names = names, layout.names(heading)
        if wrong := [name for name in names if not re.fullmatch(_NAME, name)]:
            raise MacroError(
                f"the heading at {where} has the column '{wrong[0]}', which is not a variable's name",
                hint="For a table with no heading: queue NAMES from TABLE(csv) FILE",
            )
        if missing := {name.lower() for name in listed} - {"item", *map(str.lower, names)}:
            raise _invalid(f"the heading at {where} has no column {min(missing)}")
    rows, numbers = table.rows[layout.first_row :], table.lines[layout.first_row :]
    indexes = range(len(rows))[selection]
    return QueueRows(count, names, indexes, rows[selection], layout, table.path, numbers[selection])


def _invalid(cause: str) -> MacroError:
    return MacroError(f"invalid Queue statement: {cause}", expected=_FORMS)


def _count(text: str) -> int:
    count = to_integer(text) if text.strip() else 1
    if count is None:
        raise _invalid(f"'{text.strip()}' is not a number")
    if count < 0:
        raise _invalid(f"the count {count} is negative")
    return count


def _count_and_names(text: str) -> tuple[int, list[str]]:
    pieces = re.split(r"([\s,]+)", text)
    names = []
    while pieces and (not pieces[-1].strip(", \t") or re.fullmatch(_NAME, pieces[-1])):
        names += split_list(pieces.pop())
    return _count("".join(pieces)), names[::-1] or ["Item"]


def _qualifiers(text: str, form: str) -> tuple[str, slice, TableFormat, str]:
    """Take `files`, `dirs`, `any` or `table`, and a slice, in either order, off the front."""
    wanted, selection, layout = "any", slice(None), STANDARD
    while True:
        if found := re.match(_QUALIFIER, text):
            if form != "matching":
                raise _invalid(f"'{found[1]}' goes with 'matching', not with '{form}'")
            wanted = found[1].lower()
        elif form == "from" and (found := re.match(_TABLE, text)):
            layout = parse_table_options(found[1] or "")
        elif (found := re.match(_SLICE, text)) and (form != "matching" or ":" in found[0]):
            start, stop, step = (int(part) if part else None for part in found.groups())
            if step == 0:
                raise _invalid("a slice cannot have a step of 0")
            selection = slice(start, stop, step and abs(step))  # As in HTCondor, jobs keep the items' order.
        elif text.startswith("[") and form != "matching":
            raise _invalid(f"{text.split()[0]} is not a slice such as [1:10:2]")
        elif not text:
            raise _invalid(f"nothing follows '{form}'")
        else:
            return wanted, selection, layout, text
        text = text[found.end() :].lstrip()


def _enclosed(first: str, lines: Lines | None) -> _Table:
    """`first` is what follows the opening parenthesis on its line."""
    where = lines.where if lines else Location("-queue")
    rows = [first.removesuffix(")").strip()] if first.strip(" \t)") else []
    numbers = [where.line] * len(rows)
    if first.endswith(")"):
        return _Table(where.path, numbers, rows)
    while lines and (line := next(lines, None)):
        if line.startswith(")"):
            return _Table(where.path, numbers, rows)
        numbers.append(lines.where.line)
        rows.append(line)
    raise MacroError(
        "Reached end of file without finding closing brace ')' for Queue command",
        hint="A list of several lines ends with ) at the start of a line.",
    )


def _table(source: str, folder: str, description: Lines | None) -> _Table:
    """The rows of a file, of a command's output, or with `-` of standard input. Blank ones do not count."""
    path = source if source == "-" or is_command(source) else os.path.join(folder, source)
    if source == "-" and description and description.path == STANDARD_INPUT:
        lines = description  # What is left of standard input follows the queue statement.
    else:
        try:
            lines = Lines(read_source(path, folder), source, comments=False)
        except OSError as error:
            raise MacroError(f"can't open file {source}: {error.strerror}") from None
    numbers, rows = lines.rest()
    if not all(has_values := [bool(row.strip(", \t")) for row in rows]):
        numbers, rows = list(compress(numbers, has_values)), list(compress(rows, has_values))
    return _Table(lines.path, numbers, rows)


def _matches(patterns: list[str], wanted: str, folder: str, warn: Warn) -> list[str]:
    import glob

    found: dict[str, None] = {}
    for pattern in patterns:
        respelt = reduce(lambda text, spellings: text.replace(*spellings), _POSIX_PATTERNS.items(), pattern)
        paths = [
            path + "/" if os.path.isdir(os.path.join(folder, path)) and not path.endswith("/") else path
            for path in glob.glob(respelt, root_dir=folder)
        ]
        paths = [path for path in paths if wanted == "any" or path.endswith("/") == (wanted == "dirs")]
        if not paths:
            warn(f"'{pattern}' does not match any {'directories' if wanted == 'dirs' else 'files'}.")
        found.update(dict.fromkeys(sorted(paths)))
    return list(found)
