"""Rows of text from ads. A table streams, unless it is sorted or has a column that fits its contents."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Protocol

from roost.classads import ClassAd

from .cells import Cell, Source, all_reads


class AdClock(Protocol):
    """A source of ads with its time, which is read for each ad because it arrives with the ads."""

    now: float


class Column(NamedTuple):
    """A table's column. A negative `width` aligns left, and `gap` replaces the separator before it."""

    heading: str
    cell: Cell
    width: int = -1
    fit: bool = False
    truncate: bool = False
    absent: str = ""
    gap: str | None = None


class SortKey(NamedTuple):
    source: Source
    descending: bool = False


class Table(NamedTuple):
    """A layout for ads. `title` and `summary` tell a command to print its own lines around the table."""

    columns: Sequence[Column]
    headings: bool = True
    title: bool = True
    summary: bool = True
    separator: str = " "
    row_start: str = ""
    row_end: str = "\n"
    where: str = ""
    order: Sequence[SortKey] = ()

    @property
    def reads(self) -> tuple[str, ...] | None:
        cells = (column.cell.reads for column in self.columns)
        return all_reads(*cells, *(key.source.reads for key in self.order))

    def lines(self, ads: Iterable[ClassAd], clock: AdClock) -> Iterator[str]:
        cells = [(column.cell.text, column.absent) for column in self.columns]
        rows = (
            [absent if (found := text(ad, clock.now)) is None else found for text, absent in cells]
            for ad in (in_order(ads, self.order, clock) if self.order else ads)
        )
        return self.arrange(rows)

    def arrange(self, rows: Iterable[Sequence[str]]) -> Iterator[str]:
        """The headings, and then each row of finished cells."""
        widths = [max(abs(column.width), len(column.heading) * self.headings) for column in self.columns]
        if any(column.fit for column in self.columns):
            rows = list(rows)
            for index, texts in enumerate(zip(*rows, strict=True)):
                if self.columns[index].fit:
                    widths[index] = max(widths[index], *map(len, texts))
        template = self._template(widths) if self.columns else ""
        if self.headings:
            yield template % tuple(column.heading for column in self.columns)
        yield from (template % tuple(row) for row in rows)

    def _template(self, widths: list[int]) -> str:
        parts = [self.row_start.replace("%", "%%")]
        for index, (column, width) in enumerate(zip(self.columns, widths, strict=True)):
            gap = (self.separator if index else "") if column.gap is None else column.gap
            field = f"{'-' if column.width < 0 else ''}{width}{f'.{width}' if column.truncate else ''}"
            parts += [gap.replace("%", "%%"), f"%{field}s" if column.width else "%s"]
        return "".join(parts) + self.row_end.replace("%", "%%")


def text_column(heading: str, width: int = -1, fit: bool = True, gap: str | None = None) -> Column:
    """A column for `Table.arrange`, whose rows come from no ad."""
    return Column(heading, Cell(lambda _ad, _now: None, ()), width, fit, gap=gap)


def in_order(ads: Iterable[ClassAd], keys: Sequence[SortKey], clock: AdClock) -> list[ClassAd]:
    ordered = list(ads)
    for key in reversed(keys):
        ordered.sort(key=partial(_rank, key.source, clock.now), reverse=key.descending)
    return ordered


def _rank(source: Source, now: float, ad: ClassAd) -> tuple[int, float, str]:
    """Numbers come first, then strings whatever their case, then all else."""
    value = source.value(ad, now)
    if isinstance(value, int | float):
        return 0, value, ""
    return (1, 0, value.lower()) if isinstance(value, str) else (2, 0, "")
