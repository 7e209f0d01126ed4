"""The output flags that the query commands share, and the printer that they choose."""

import os
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from roost.base.errors import UserError
from roost.base.text import split_list
from roost.classads import ClassAd

from ..common.options import Flag, Options, ParsedFlag, integer
from . import cells
from .cells import Cell
from .table import AdClock, Column, Table

OUTPUT_FLAGS = (
    Flag(
        "autof|ormat af",
        "EXPR...",
        "Print these attributes or expressions. Letters may follow, as in -af:jh\n"
        "j job id, h headings, l labels, V quoted strings, r unevaluated,\n"
        ", commas, t tabs, n a line for each value, g a blank line between ads",
    ),
    Flag("f|ormat", "FORMAT EXPR", "Print a value as printf would; may be repeated"),
    Flag("l|ong", help="Print whole ads; -long:new uses the new syntax"),
    Flag("js|on", help="Print whole ads as a JSON array"),
    Flag("jsonl", help="Print whole ads as JSON, one to a line"),
    Flag("x|ml", help="Print whole ads as XML"),
    Flag("at|tributes", "A,B", "Limit whole ads to these attributes"),
    Flag("pr|int-format", "FILE", "Lay out the table as FILE says"),
    Flag("w|ide", help="Do not cut lines at the terminal's edge; -wide:N cuts at N"),
)
STYLES = ("long", "new", "json", "jsonl", "xml")
_LINES_PER_WRITE = 200


class WholeAds(NamedTuple):
    """The printer for -long, -json and -xml."""

    style: str
    reads: tuple[str, ...] | None
    title: bool = False
    summary: bool = False
    where: str = ""

    def lines(self, ads: Iterable[ClassAd], clock: AdClock) -> Iterator[str]:
        from roost.classads.formats import format_ads

        names = self.reads
        return format_ads(ads if names is None else (ad.project(names) for ad in ads), self.style)


Printer = Table | WholeAds


def chosen_printer(options: Options, *, of_jobs: bool, implied: tuple[str, ...] = ()) -> Printer | None:
    """The printer that the output flags ask for, or None for the command's default view.

    When -af limits the attributes of whole ads, those in `implied` are kept too.
    """
    fields = [given for given in options if given.name in ("autoformat", "format")]
    if not of_jobs:
        fields = [given._replace(suffix=given.suffix.replace("j", "")) for given in fields]
    table = _fields_table(fields) if fields else None
    if whole := options.last(*STYLES):
        names = tuple(split_list(",".join(options.values("attributes"))))
        reads = names or (cells.all_reads(implied, table.reads) if table else None)
        return WholeAds(style_of(whole) or whole.name, reads)
    if table is None and (path := options.value("print-format")):
        from .print_format import read_print_format

        return read_print_format(path)
    return table


def style_of(given: ParsedFlag) -> str | None:
    """The style that a suffix names, as in -long:json or -jobads:xml."""
    if given.suffix not in ("", "auto", *STYLES):
        raise UserError(f"-{given.name}:{given.suffix} names no format.", expected=", ".join(STYLES))
    return given.suffix if given.suffix in STYLES else None


def write(lines: Iterable[str], options: Options, printer: Printer | None = None) -> None:
    """Print lines. Tables for people are cut at the terminal's width, and output for scripts never is."""
    wide, width = options.last("wide"), 0
    if wide and wide.suffix:
        width = integer(wide.suffix, "-wide:")
    elif not wide and sys.stdout.isatty():
        width = os.get_terminal_size().columns
    if width and (printer is None or printer.title):
        lines = (_cut(text, width) for text in lines)
    # Containers often set PYTHONUNBUFFERED, which would cost a system call for each line.
    pending = iter(lines)
    while block := list(islice(pending, _LINES_PER_WRITE)):
        sys.stdout.write("".join(block))


def _cut(text: str, width: int) -> str:
    return "\n".join(line[:width] for line in text.split("\n"))


def _fields_table(fields: list[ParsedFlag]) -> Table:
    """The table for -af and -format. One -af sets the separators for every field, -format's included."""
    automatic = [given for given in fields if given.name == "autoformat"]
    letters = "".join(given.suffix for given in automatic)
    if unknown := set(letters).difference("jlhVro,tng"):
        raise UserError(f"-af has no option '{min(unknown)}'.", expected="any of jlhVr,tng")
    columns = [column for given in fields for column in _columns(given, letters)]
    after, before = "", " " if automatic else ""
    for letter in letters:
        after = {",": ",", "n": "\n"}.get(letter, after)
        before = {"t": "\t", "g": ""}.get(letter, before)
    return Table(
        columns,
        headings="h" in letters,
        title=False,
        summary=False,
        separator=after + before,
        row_start="\n" if "g" in letters else "",
        row_end="\n" if automatic else "",
    )


def _columns(given: ParsedFlag, letters: str) -> Iterator[Column]:
    if given.name == "format":
        template, text = given.values
        yield Column(text, cells.printf(cells.unescape(template), text, padded=True), 0)
        return
    if not given.values and "j" not in given.suffix:
        raise UserError("-autoformat needs at least one attribute or expression after it.")
    tabular = "h" in letters
    if "j" in given.suffix:
        from .jobs import ID_COLUMN, JOB_ID

        yield (
            ID_COLUMN if tabular else Column("ID", labelled("ID = ", JOB_ID) if "l" in letters else JOB_ID, 0)
        )
    for text in given.values:
        if "r" in given.suffix or "o" in given.suffix:
            cell = cells.raw(text)
        else:
            cell = cells.plain(text, cells.quote if "V" in given.suffix else cells.show)
        if "l" in given.suffix:
            cell = labelled(f"{text} = ", cell)
        yield Column(text, cell, -1 if tabular else 0, fit=tabular)


def labelled(label: str, cell: Cell) -> Cell:
    return Cell(lambda ad, now: label + (cell.text(ad, now) or ""), cell.reads)
