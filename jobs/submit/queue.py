"""The `queue` statement: how many jobs, and the variables of each.

queue [COUNT] [NAMES] [in | from [table[(OPTIONS)]] | matching [files | dirs | any]] [SLICE] ITEMS
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from roost.base.text import split_list
from roost.config.literals import to_integer
from roost.config.macros import Lines, Location, MacroError
from roost.config.macros.sources import is_command, read_source

from .rows import ROWS_COMPARED, RowChecker, first_row_warning, split_row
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
_Table = list[tuple[Location, str]]


class QueueRows(NamedTuple):
    """A parsed queue statement: `count_` jobs for each row of item data.

    `rows` yields, only once, each row's index and its values for `names`. `locations` has each table row's
    file and line, by index.
    """

    count_: int
    names: Sequence[str]
    row_count: int
    rows: Iterator[tuple[int, Sequence[str]]]
    locations: Sequence[Location] = ()


def rows_of(count: int, items: Sequence[Mapping[str, object]] | None = None) -> QueueRows:
    """The rows for a job count and, if given, item data that a program supplies."""
    if count < 0:
        raise _invalid(f"the count {count} is negative")
    if items is None:
        return QueueRows(count, (), 1, iter([(0, ())]))
    names = list(dict.fromkeys(name for item in items for name in item))
    rows = ([str(item.get(name, "")) for name in names] for item in items)
    return QueueRows(count, names, len(items), enumerate(rows))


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
    locations: list[Location] = []
    if form == "from":
        table = _table(rest, folder, lines) if enclosed is None else enclosed
        if layout != STANDARD:
            return _laid_out_rows(count, names, table, layout, selection)
        locations, items = [where for where, _ in table], [row for _, row in table]
    else:
        items = split_list(rest if enclosed is None else " ".join(line for _, line in enclosed))
    if form == "matching":
        items = _matches(items, wanted, folder, warn)
    indexes = range(len(items))[selection]
    sample = [items[index] for index in indexes[:ROWS_COMPARED]]
    about_first = first_row_warning(sample, names) if locations and sample else ""
    if about_first:
        warn(f"{about_first}\n  At {locations[indexes[0]]}: {sample[0]}")
    checker = RowChecker(names, sample, needs_quotes)

    def rows() -> Iterator[tuple[int, Sequence[str]]]:
        for index in indexes:
            values = split_row(items[index], len(names))
            is_warned_of = about_first and index == indexes[0]
            for warning in () if is_warned_of else checker.warnings(items[index], values, index):
                warn(f"{warning}\n  At {locations[index]}: {items[index]}" if locations else warning)
            yield index, values

    return QueueRows(count, names, len(indexes), rows(), locations)


def _laid_out_rows(
    count: int, names: list[str], table: _Table, layout: TableFormat, selection: slice
) -> QueueRows:
    """The rows of `from TABLE`. Its heading, if it has one, names the variables."""
    if layout.header is not None:
        if layout.header >= len(table):
            raise _invalid(f"the heading row {layout.header} is beyond the end of the table")
        where, heading = table[layout.header]
        listed, names = names, layout.names(heading)
        if wrong := [name for name in names if not re.fullmatch(_NAME, name)]:
            raise MacroError(
                f"the heading at {where} has the column '{wrong[0]}', which is not a variable's name",
                hint="For a table with no heading: queue NAMES from TABLE(csv) FILE",
            )
        if missing := {name.lower() for name in listed} - {"item", *map(str.lower, names)}:
            raise _invalid(f"the heading at {where} has no column {min(missing)}")
    table = table[layout.first_row :]
    indexes = range(len(table))[selection]
    rows = ((index, layout.split(table[index][1], len(names))) for index in indexes)
    return QueueRows(count, names, len(indexes), rows, [where for where, _ in table])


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
    table = [(where, first.removesuffix(")").strip())] if first.strip(" \t)") else []
    if first.endswith(")"):
        return table
    while lines and (line := next(lines, None)):
        if line.startswith(")"):
            return table
        table.append((lines.where, line))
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
    return [(lines.where, row) for row in lines if row.strip(", \t")]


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
