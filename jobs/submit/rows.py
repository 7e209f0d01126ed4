"""Splits the rows of a `queue from` table as HTCondor does, and warns when that was not meant."""

import re
from collections.abc import Callable, Iterator, Sequence

from roost.base.text import split_list

ROWS_COMPARED = 20

_SEPARATOR = re.compile(r"[ \t]*,[ \t]*|[ \t]+")
_CELL_SEPARATOR = r"[ \t]*,[ \t]*| *\t[ \t]*"
_UNIT_SEPARATOR = "\x1f"
_ARGUMENT_LIST = r""""\s*(-|.*['=])"""
"""A value in the quoted syntax of `arguments` or `environment`."""


def split_row(row: str, count: int) -> list[str]:
    """A comma or blanks end each value, and the last takes all that is left."""
    if count == 1:
        return [row]
    if _UNIT_SEPARATOR in row:
        values = [value.strip() for value in row.split(_UNIT_SEPARATOR, count - 1)]
    else:
        values = _SEPARATOR.split(row, count - 1)
    return values + [""] * (count - len(values))


class RowChecker:
    """Gives each kind of warning once for a table. `sample` is its first rows.

    `needs_quotes` says of a variable whether the description uses it where quotes belong.
    """

    def __init__(
        self, names: Sequence[str], sample: Sequence[str], needs_quotes: Callable[[str], bool]
    ) -> None:
        self._names = names
        self._is_text = [not needs_quotes(name) for name in names]
        self._always_has_cells = all("," in row or "\t" in row for row in sample)
        self._starts_with_cell = any(re.match(r"[^ ,\t]*[ ]*[,\t]", row) for row in sample)
        self._checks = [self._empty, self._quotes, self._blanks]

    def warnings(self, row: str, values: list[str], index: int) -> Iterator[str]:
        if '"' not in row and "'" not in row and "" not in values and " " not in row.replace(", ", ","):
            return
        for check in list(self._checks):
            if warning := check(row, values, index):
                self._checks.remove(check)
                yield warning

    def _empty(self, row: str, values: list[str], index: int) -> str:
        empty = ", ".join(name for name, value in zip(self._names, values, strict=True) if not value)
        advice = " Only commas and blanks separate values, not semicolons." if ";" in row else ""
        return empty and f"Empty value(s) for {empty} at ItemIndex={index}!{advice}"

    def _quotes(self, row: str, values: list[str], _: int) -> str:
        *earlier, last = values
        if _UNIT_SEPARATOR not in row and any(map(_opens_quote, earlier)):
            split = self._as_read(values)
            return f"Quotes do not keep a value together, so this row is split inside them: {split}"
        quoted = [len(value) > 1 and value[0] == value[-1] in "\"'" for value in earlier]
        quoted.append(len(last) > 1 and last[0] == last[-1] == '"' and not re.match(_ARGUMENT_LIST, last))
        if any(map(bool.__and__, quoted, self._is_text)):
            return f"The quotes in this row become part of its values: {self._as_read(values)}"
        return ""

    def _blanks(self, row: str, values: list[str], _: int) -> str:
        """Warn of a value split at a blank. Blanks in the last value are fine: it may be an argument list."""
        width, cells = len(values), re.split(_CELL_SEPARATOR, row)
        if len(cells) < width or _UNIT_SEPARATOR in row or any(map(_opens_quote, values[:-1])):
            return ""
        if not (cell := next((cell for cell in cells[: width - 1] if " " in cell), "")):
            return ""
        # `in.txt --size 1,2` is a file and its arguments, and so is `in.txt 1,2,3` in a table of such rows.
        if re.search(r" --?[A-Za-z]", cell) or (len(cells) > width and not self._starts_with_cell):
            return ""
        if not (self._always_has_cells or ", " in row or "\t" in row):
            return ""
        return (
            f"A blank ends a value as a comma does, so '{cell}' is split: {self._as_read(values)}"
            "\n  Only the last variable can hold blanks."
        )

    def _as_read(self, values: list[str]) -> str:
        return (
            ", ".join(f"$({name}) is <{value}>" for name, value in zip(self._names, values, strict=True))
            + "."
        )


def _opens_quote(value: str) -> bool:
    return value.count('"') % 2 == 1 or (value.startswith("'") and value.count("'") == 1)


def first_row_warning(rows: list[str], names: list[str]) -> str:
    """Warn of what a spreadsheet export adds: a title, a heading, a sep= line or an empty last column."""
    row, *below = rows
    words = split_list(row.lower().replace('"', ""))
    if (
        row.startswith(("# ", "sep="))
        or words == [name.lower() for name in names]
        or _looks_like_heading(row, below, len(names))
    ):
        return "This row looks like a heading, but makes a job. `from [1:]` skips the first row."
    if row.endswith(",") and len(words) >= len(names):
        return f"The comma that ends this row becomes part of $({names[-1]})."
    return ""


def _looks_like_heading(row: str, below: list[str], width: int) -> bool:
    """Whether a table's first row has no comma or tab between values, or no digit, where the others have."""
    if width == 1 or not below:
        return False
    return any(
        not re.search(mark, row.rstrip(",")) and all(re.search(mark, other) for other in below)
        for mark in (r"[,\t]", r"\d")
    )
