"""HTCondor's print format files: SELECT, a line for each column, then WHERE, GROUP BY and SUMMARY."""

import re
from collections.abc import Callable, Iterator

from roost.base.errors import UserError
from roost.base.text import read_text, split_list
from roost.classads import Value
from roost.config.macros import Lines
from roost.jobs import attributes as attr

from . import cells, jobs, machines, units
from .cells import Cell
from .printers import labelled
from .table import Column, SortKey, Table

_WORD = re.compile(r"""'([^']*)'|"([^"]*)"|(\S+)""")
_COLUMN_VALUES = ("AS", "WIDTH", "PRINTF", "PRINTAS", "FORMATAS", "OR")
_COLUMN_SWITCHES = ("FIT", "TRUNCATE", "LEFT", "RIGHT", "NOPREFIX", "NOSUFFIX", "ALWAYS")
_SELECT_VALUES = ("SEPARATOR", "RECORDPREFIX", "RECORDSUFFIX", "FIELDPREFIX", "FIELDSUFFIX")
_SELECT_SWITCHES = ("BARE", "NOTITLE", "NOHEADER", "NOSUMMARY", "LABEL")


def _members(value: Value) -> list[str]:
    return [cells.show(member) for member in value] if isinstance(value, list) else split_list(str(value))


_OF_WHOLE_AD = {
    "ACTIVITY_CODE": machines.activity_code,
    "BATCH_NAME": jobs.batch_name,
    "BUFFER_IO_MISC": jobs.transfers,
    "CPU_TIME": jobs.run_time,
    "CPU_UTIL": jobs.cpu_percent,
    "DAG_OWNER": jobs.owner_or_node,
    "JOB_COMMAND": jobs.command_line,
    "JOB_DESCRIPTION": jobs.description,
    "JOB_ID": jobs.JOB_ID,
    "JOB_STATUS": jobs.status,
    "MEMORY_USAGE": jobs.memory_mib,
    "OWNER": jobs.words(attr.OWNER),
    "PLATFORM": machines.platform,
    "REMOTE_HOST": jobs.remote_host,
}
_OF_NUMBER: dict[str, Callable[[float], str]] = {
    "DATE": units.date,
    "QDATE": units.date,
    "RUNTIME": units.duration,
    "TIME": units.duration,
    "JOB_STATUS_RAW": lambda code: jobs.STATUS_NAMES.get(int(code), "Unk"),
    "JOB_UNIVERSE": lambda code: jobs.UNIVERSES.get(int(code), "Unknown"),
    "LOAD_AVG": "{:.3f}".format,
    "READABLE_BYTES": units.size,
    "READABLE_KB": lambda count: units.size(count * 2**10),
    "READABLE_MB": lambda count: units.size(count * 2**20),
}
_OF_VALUE: dict[str, Callable[[Value], str]] = {
    "CONDOR_PLATFORM": machines.version_of,
    "CONDOR_VERSION": machines.version_of,
    "MEMBER_COUNT": lambda value: str(len(_members(value))),
    "STRINGS_FROM_LIST": lambda value: ", ".join(_members(value)),
    "UNIQUE": lambda value: ", ".join(dict.fromkeys(_members(value))),
}
_OF_MOMENT = ("ACTIVITY_TIME", "ELAPSED_TIME")


def read_print_format(path: str) -> Table:
    builder = _Builder()
    for line in (lines := Lines(read_text(path), path)):
        try:
            builder.add(line)
        except UserError as error:
            error.problem = f"{lines.where}: {error.problem}"
            raise
    return builder.table()


class _Builder:
    def __init__(self) -> None:
        self._select: dict[str, str] = {}
        self._columns: list[Column] = []
        self._where: list[str] = []
        self._order: list[SortKey] | None = None
        self._summary = True
        self._suffix = ""

    def add(self, line: str) -> None:
        keyword, rest = [*line.split(None, 1), ""][:2]
        if keyword == "SELECT":
            self._select = _keywords(rest, _SELECT_VALUES, _SELECT_SWITCHES)
        elif keyword in ("WHERE", "AND"):
            self._where.append(f"({cells.expression(rest).text(old=True)})")
        elif keyword == "SUMMARY":
            self._summary = rest != "NONE"
        elif keyword == "GROUP":
            self._order = list(_sort_keys(rest.removeprefix("BY")))
        elif self._order is not None:
            self._order += _sort_keys(line)
        else:
            self._add_column(line)

    @property
    def _has_headings(self) -> bool:
        return self._select.keys().isdisjoint(("BARE", "NOHEADER", "LABEL"))

    def table(self) -> Table:
        select = self._select
        return Table(
            self._columns,
            headings=self._has_headings,
            title=select.keys().isdisjoint(("BARE", "NOTITLE")),
            summary=self._summary and select.keys().isdisjoint(("BARE", "NOSUMMARY")),
            row_start=select.get("RECORDPREFIX", ""),
            row_end=select.get("RECORDSUFFIX", "\n"),
            where=" && ".join(self._where),
            order=self._order or (),
        )

    def _add_column(self, line: str) -> None:
        keywords = (*_COLUMN_VALUES, *_COLUMN_SWITCHES)
        end = next((word.start() for word in _WORD.finditer(line, 1) if word[3] in keywords), len(line))
        text, given = line[:end].strip(), _keywords(line[end:], _COLUMN_VALUES, _COLUMN_SWITCHES)
        heading, cell, width = given.get("AS", text), _cell(text, given), _width(given)
        if "LABEL" in self._select:
            cell = labelled(heading + self._select.get("SEPARATOR", " = "), cell)
        prefix = self._select.get("FIELDPREFIX", "") if self._columns and "NOPREFIX" not in given else ""
        filler = given.get("OR", "")
        has_no_width = width == -1 and "WIDTH" not in given
        self._columns.append(
            Column(
                heading,
                cell,
                width,
                fit="FIT" in given or given.get("WIDTH") == "AUTO" or (has_no_width and self._has_headings),
                truncate="TRUNCATE" in given,
                absent=filler[0] * abs(width) if len(filler) > 1 else filler,
                gap=self._suffix + prefix,
            )
        )
        self._suffix = "" if "NOSUFFIX" in given else self._select.get("FIELDSUFFIX", " ")


def _keywords(text: str, with_value: tuple[str, ...], alone: tuple[str, ...]) -> dict[str, str]:
    words = (cells.unescape("".join(parts)) for parts in _WORD.findall(text))
    given = {}
    for word in words:
        if word not in (*with_value, *alone):
            raise UserError(f"Roost knows no keyword {word} here.", expected=", ".join((*with_value, *alone)))
        given[word] = next(words, "") if word in with_value else ""
    return given


def _sort_keys(text: str) -> Iterator[SortKey]:
    descending = text.endswith("DESCENDING")
    if text := text.removesuffix("DESCENDING").removesuffix("ASCENDING").strip():
        yield SortKey(cells.source(text), descending)


def _width(given: dict[str, str]) -> int:
    text = given.get("WIDTH", "AUTO")
    if re.fullmatch(r"-?\d{1,4}", text):
        width = int(text)
    elif text != "AUTO":
        raise UserError(f"WIDTH {text} is not a width.", expected="AUTO, or a number such as 8 or -14")
    elif field := re.fullmatch(r"([^%]*)%(-?)(\d{1,4})[.\d]*\w(.*)", given.get("PRINTF", "")):
        before, sign, digits, after = field.groups()
        width = (len(before) + int(digits) + len(after)) * (-1 if sign else 1)
    else:
        width = -1
    return -abs(width) if "LEFT" in given else abs(width) if "RIGHT" in given else width


def _cell(text: str, given: dict[str, str]) -> Cell:
    function = (given.get("PRINTAS") or given.get("FORMATAS") or "").upper()
    if not function:
        if "PRINTF" in given:
            return cells.printf(given["PRINTF"], text)
        return cells.defined(text) if "OR" in given else cells.plain(text)
    if function in _OF_WHOLE_AD:
        return _OF_WHOLE_AD[function]
    if function in _OF_NUMBER:
        return cells.number(text, _OF_NUMBER[function])
    if function in _OF_VALUE:
        return cells.defined(text, _OF_VALUE[function])
    if function in _OF_MOMENT:
        return machines.since(text)
    known = sorted((*_OF_WHOLE_AD, *_OF_NUMBER, *_OF_VALUE, *_OF_MOMENT))
    raise UserError(f"Roost has no PRINTAS function {function}.", expected=", ".join(known))
