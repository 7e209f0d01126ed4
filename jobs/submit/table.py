"""`queue from TABLE(options)`: rows that are split at one separator, under a heading that names them."""

from typing import NamedTuple

from roost.base.text import split_list
from roost.config.literals import literal_boolean
from roost.config.macros import MacroError

from .rows import split_row

_OPTIONS = "csv, standard, header=N or none, skip=N, sep=CHARACTER, trim=BOOLEAN, comma_sep=BOOLEAN"


class TableFormat(NamedTuple):
    """How a table is laid out. The defaults are those of TABLE with no options."""

    header: int | None = 0
    """The index of the row that names the variables. Rows before it make no jobs."""
    skip: int = 0
    """How many rows after the heading make no jobs."""
    separator: str = ","
    trim: bool = True
    standard: bool = False
    """Whether rows are split as without TABLE, at commas and at blanks."""

    @property
    def first_row(self) -> int:
        return self.skip + (0 if self.header is None else self.header + 1)

    def split(self, row: str, count: int) -> list[str]:
        """The last value takes all that is left of the row."""
        if self.standard:
            return split_row(row, count)
        values = row.split(self.separator, count - 1) if self.separator else [row]
        return [value.strip() if self.trim else value for value in values] + [""] * (count - len(values))

    def names(self, heading: str) -> list[str]:
        if self.standard:
            return split_list(heading)
        return [name.strip() for name in self.split(heading, heading.count(self.separator or "\n") + 1)]


STANDARD = TableFormat(header=None, standard=True)


def parse_table_options(text: str) -> TableFormat:
    """Read what is between TABLE's parentheses. Raises MacroError."""
    table = TableFormat()
    for option in filter(None, map(str.strip, text.split(","))):
        name, _, value = map(str.strip, option.partition("="))
        match name.lower(), literal_boolean(value):
            case "standard", _ if not value:
                table = STANDARD
            case "csv", _ if not value:
                table = TableFormat(header=None)
            case "header", _ if value.lower() == "none":
                table = table._replace(header=None)
            case "header", _ if value.isdecimal():
                table = table._replace(header=int(value))
            case "skip", _ if value.isdecimal():
                table = table._replace(skip=int(value))
            case "sep", _ if len(value) == 1:
                table = table._replace(separator=value, standard=False)
            case "trim", bool(trim):
                table = table._replace(trim=trim)
            case "comma_sep", bool(has_commas):
                table = table._replace(separator="," * has_commas)
            case _:
                raise MacroError(f"Invalid TABLE options: {option}", expected=_OPTIONS)
    return table
