"""The `queue` statement: how many jobs, and the variables of each.

queue [COUNT] [NAMES] [in | from | matching [files | dirs | any]] [SLICE] ITEMS
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...config.constants import to_integer
from ...config.macros import Lines, MacroError, Where
from ...config.macros.sources import is_command, read_source
from ...config.text import check_characters, split_list, tidy

_KEYWORD = r"(?i)(?:^|\s)(in|from|matching)(?=[\s(\[])"
_QUALIFIER = r"(?i)(files|dirs|any)(?=[\s(\[])\s*"
_SLICE = r"\[\s*(-?\d{1,18})?\s*(?::\s*(-?\d{1,18})?\s*(?::\s*(-?\d{1,18})?\s*)?)?\]"
_NAME = r"[A-Za-z_][\w.]*"
_UNIT_SEPARATOR = "\x1f"
_FORMS = "queue [N], queue [N] NAME in (a b c), queue [N] NAMES from FILE, or queue [N] NAME matching GLOB"


class Batch(NamedTuple):
    """`count` jobs for each row. A row is an index, and the values of `names`; `rows` gives them once."""

    count_: int
    names: Sequence[str]
    row_count: int
    rows: Iterator[tuple[int, Sequence[str]]]


def batch_of(count: int, items: Sequence[Mapping[str, object]] | None = None) -> Batch:
    """The batch for a count, and for a program's own table if it has one."""
    if count < 0:
        raise _invalid(f"the count {count} is negative")
    if items is None:
        return Batch(count, (), 1, iter([(0, ())]))
    names = list(dict.fromkeys(name for item in items for name in item))
    rows = ([str(item.get(name, "")) for name in names] for item in items)
    return Batch(count, names, len(items), enumerate(rows))


def read_batch(text: str, lines: Lines | None, folder: str, warn: Callable[[str], None]) -> Batch:
    """Read what follows `queue`, and from `lines` the rest of a list in parentheses. Raises MacroError."""
    keyword = re.search(_KEYWORD, text) if not text.isdecimal() and text else None
    if keyword is None:
        return batch_of(_count(text))
    form = keyword[1].lower()
    count, names = _count_and_names(text[: keyword.start()])
    wanted, selection, rest = _qualifiers(text[keyword.end() :].strip(), form)
    if rest.startswith("("):
        items = _enclosed(rest[1:], lines)
    else:
        items = _table(rest, folder) if form == "from" else [rest]
    if form != "from":
        items = [word for item in items for word in split_list(item)]
    if form == "matching":
        items = _matches(items, wanted, folder, warn)
    indexes = range(len(items))[selection]
    if form == "from" and indexes and _is_heading(first := items[indexes[0]], names):
        warn(f"This row looks like a heading, but makes a job: {first}\n  `from [1:]` skips the first row.")
    if len(names) == 1:
        return Batch(count, names, len(indexes), ((index, (items[index],)) for index in indexes))
    return Batch(count, names, len(indexes), _split_rows(items, indexes, names, warn))


def _is_heading(row: str, names: list[str]) -> bool:
    """A comment, a spreadsheet's note of its separator, or the variables' own names."""
    words = split_list(row.lower().replace('"', ""))
    return row.startswith(("# ", "sep=")) or words == [name.lower() for name in names]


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


def _qualifiers(text: str, form: str) -> tuple[str, slice, str]:
    """Take `files`, `dirs` or `any`, and a slice, in either order, off the front."""
    wanted, selection = "any", slice(None)
    while True:
        if form == "matching" and (found := re.match(_QUALIFIER, text)):
            wanted = found[1].lower()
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
            return wanted, selection, text
        text = text[found.end() :].lstrip()


def _enclosed(first: str, lines: Lines | None) -> list[str]:
    items = [first.removesuffix(")").strip()] if first.strip(" \t)") else []
    if first.endswith(")"):
        return items
    for line in lines or ():
        if line.startswith(")"):
            return items
        items.append(line)
    raise MacroError(
        "Reached end of file without finding closing brace ')' for Queue command",
        hint="A list of several lines ends with ) at the start of a line.",
    )


def _table(source: str, folder: str) -> list[str]:
    """The rows of a file, of a command's output, or with `-` of standard input. Blank ones do not count."""
    path = source if source == "-" or is_command(source) else os.path.join(folder, source)
    try:
        text = tidy(read_source(path, folder))
    except OSError as error:
        raise MacroError(f"can't open file {source}: {error.strerror}") from None
    if not text.isascii():
        for number, line in enumerate(text.split("\n"), 1):
            check_characters(line, Where(source, number))
    if "\\" in text:
        text = re.sub(r"\\[ \t]*\n[ \t]*", "", text)
    return [row for line in text.split("\n") if (row := line.strip(" \t")).strip(", \t")]


def _matches(patterns: list[str], wanted: str, folder: str, warn: Callable[[str], None]) -> list[str]:
    import glob

    found: dict[str, None] = {}
    for pattern in patterns:
        paths = [
            path + "/" if os.path.isdir(os.path.join(folder, path)) and not path.endswith("/") else path
            for path in glob.glob(pattern.replace("[^", "[!"), root_dir=folder)
        ]
        paths = [path for path in paths if wanted == "any" or path.endswith("/") == (wanted == "dirs")]
        if not paths:
            warn(f"'{pattern}' does not match any {'directories' if wanted == 'dirs' else 'files'}.")
        found.update(dict.fromkeys(sorted(paths)))
    return list(found)


def _split_rows(
    items: list[str], indexes: range, names: list[str], warn: Callable[[str], None]
) -> Iterator[tuple[int, Sequence[str]]]:
    """A comma or blanks end each value, and the last name takes all that is left."""
    separator = re.compile(r"[ \t]*,[ \t]*|[ \t]+")
    for index in indexes:
        item = items[index]
        if _UNIT_SEPARATOR in item:
            values = [value.strip() for value in item.split(_UNIT_SEPARATOR, len(names) - 1)]
        else:
            values = separator.split(item, len(names) - 1)
        values += [""] * (len(names) - len(values))
        if "" in values:
            empty = ", ".join(name for name, value in zip(names, values, strict=True) if not value)
            advice = "\n  Only commas and blanks separate values, not semicolons." if ";" in item else ""
            warn(f"Empty value(s) for {empty} at ItemIndex={index}!{advice}")
        if '"' in item and any(value.count('"') % 2 for value in values):
            warn(f"Quotes do not keep a value together, so this row is split inside them: {item}")
        yield index, values
