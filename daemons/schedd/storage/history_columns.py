"""A second copy of a history's values, by attribute, so that a search reads only what it tests.

Each full block of records has a column for each attribute, with the clusters' values filled in. Records never
change, so a block is written once, in the commit that completes it.
"""

import sqlite3
import struct
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

from msgspec import Raw, msgpack

from roost.classads import WireAd

BLOCK_SIZE = 2000
MAX_NAMES = 1000
"""A block whose jobs have more names among them gets no columns, which would be mostly empty."""
MAX_VALUE_BYTES = 1000
OMITTED = b""
"""Stands for a value that is longer. No expression has this text."""
OWNERS, SERIALS, _SIZE = "(owners)", "(serials)", "(size)"
"""Columns that are not attributes, and have names that none can have."""

SCHEMA = """
CREATE TABLE IF NOT EXISTS columns (
    source TEXT NOT NULL, block INTEGER NOT NULL, name TEXT NOT NULL, choices BLOB NOT NULL, codes BLOB,
    PRIMARY KEY (source, block, name)
)
"""
"""A store may lack this table, since the schedd fills it from the histories when it starts."""

_BYTE_CODES = 256
_encode = msgpack.Encoder().encode

WireColumn = tuple[list[Any], Sequence[int] | None]
"""As `classads.columns.Column`, with each value in its wire form."""


class Record(NamedTuple):
    serial: int
    owner: str
    own: WireAd
    shared: WireAd
    """What it inherits. The records of one cluster have the same object."""


class HistoryColumns:
    """The columns of one table of records. Block 0 begins with serial 1."""

    def __init__(self, db: sqlite3.Connection, table: str, records: Callable[[range], list[Record]]) -> None:
        self.block_size = BLOCK_SIZE
        self._db = db
        self._table = table
        self._records = records

    def block_of(self, serial: int) -> int:
        return (serial - 1) // self.block_size

    def serials(self, block: int) -> range:
        return range(block * self.block_size + 1, (block + 1) * self.block_size + 1)

    def size(self, block: int) -> int:
        """How many records the block's columns have. 0 if it has no columns."""
        return self.read(block, _SIZE)[0][0] or 0

    def read(self, block: int, name: str) -> WireColumn:
        query = "SELECT choices, codes FROM columns WHERE source = ? AND block = ? AND name = ?"
        if not (row := self._db.execute(query, (self._table, block, name)).fetchone()):
            return [None], None
        choices, codes = msgpack.decode(row[0]), row[1]
        if codes and len(choices) > _BYTE_CODES:
            codes = struct.unpack(f"<{len(codes) // 2}H", codes)
        return choices, codes

    def catch_up(self) -> None:
        """Write the blocks that were filled by a schedd that kept no columns. Each is one commit."""
        (last,) = self._db.execute(
            "SELECT max(block) FROM columns WHERE source = ?", (self._table,)
        ).fetchone()
        (oldest,) = self._db.execute(f"SELECT min(serial) FROM {self._table}").fetchone()
        (newest,) = self._db.execute(f"SELECT max(serial) FROM {self._table}").fetchone()
        first = self.block_of(oldest or 1) if last is None else last + 1
        for block in range(first, (newest or 0) // self.block_size):
            with self._db:
                self._write(block)

    def update(self, oldest: int, newest: int, added: int) -> None:
        """Follow a commit that has added records, and has left those from `oldest` to `newest`."""
        filled = range((newest - added) // self.block_size, newest // self.block_size)
        for block in filled:
            self._write(block)
        if filled:
            statement = "DELETE FROM columns WHERE source = ? AND block < ?"
            self._db.execute(statement, (self._table, self.block_of(oldest)))

    def _write(self, block: int) -> None:
        records = self._records(self.serials(block))
        columns = dict(_columns(records)) if records else {}
        columns[_SIZE] = _packed([len(records) if columns else 0])
        rows = [(self._table, block, name, *packed) for name, packed in columns.items()]
        self._db.executemany("INSERT INTO columns VALUES (?, ?, ?, ?, ?)", rows)


def _columns(records: list[Record]) -> Iterator[tuple[str, tuple[bytes, bytes | None]]]:
    serials, owners, owns, shareds = zip(*records, strict=True)
    clusters = list({id(shared): shared for shared in shareds}.values())
    own_names = set(chain.from_iterable(owns))
    names = own_names.union(*clusters)
    if len(names) > MAX_NAMES:
        return
    if len({name.lower() for name in names}) < len(names):  # An attribute is spelt in two ways.
        lowered = {id(shared): _in_lower_case(shared) for shared in clusters}
        yield from _columns(
            [
                Record(serial, owner, _in_lower_case(own), lowered[id(shared)])
                for serial, owner, own, shared in records
            ]
        )
        return
    yield SERIALS, (_encode(serials), None)
    yield OWNERS, _packed(owners)
    for name in sorted(names):
        inherited = [shared.get(name) for shared in clusters]
        if not _is_constant(inherited):
            values = [own.get(name, shared.get(name)) for own, shared in zip(owns, shareds, strict=True)]
        elif name in own_names:
            default = inherited[0]
            values = [own.get(name, default) for own in owns]
        else:
            values = inherited[:1]
        yield name.lower(), _packed(values)


def _in_lower_case(ad: WireAd) -> WireAd:
    return {name.lower(): value for name, value in ad.items()}


def _is_constant(values: Sequence[object]) -> bool:
    """Values are compared in their encoded form, since to Python 1, 1.0 and true are equal."""
    return values[0] == values[-1] and _encode(values) == _encode([values[0]] * len(values))


def _packed(values: Sequence[object]) -> tuple[bytes, bytes | None]:
    """The distinct values, and each record's place among them, unless all or none are alike."""
    encoded = list(map(_encode, values[:1] if _is_constant(values) else values))
    places = dict(zip(dict.fromkeys(encoded), count()))
    choices = _encode([Raw(value) if len(value) <= MAX_VALUE_BYTES else OMITTED for value in places])
    if len(places) == len(encoded):
        return choices, None
    return choices, struct.pack(
        f"<{len(encoded)}{'B' if len(places) <= _BYTE_CODES else 'H'}", *map(places.get, encoded)
    )
