"""Ruling out records of the history for a constraint, from the columns of the attributes that it reads."""

from collections.abc import Callable, Sequence
from functools import cache

from roost.classads import Expr, Stored, parse
from roost.classads.ad import is_name
from roost.classads.columns import Column, ColumnTest, row_numbers
from roost.classads.expr import stored
from roost.classads.limits import charge
from roost.jobs.privacy import PRIVATE_KEYS, may_be_secret

from .history_columns import OMITTED, OWNERS, SERIALS, HistoryColumns

READ_COST = 50
"""For fetching a column, in the units of an evaluation's work."""


class HistoryPrefilter:
    """A cheap test that rules out history records for which a constraint is false.

    When in doubt it lets a record through, as when a value is too long for its column, or is private.
    """

    def __init__(self, constraint: Expr, now: float, may_see: Callable[[str], bool]) -> None:
        self._test = ColumnTest(constraint, now)
        self._may_see = may_see

    def candidates(self, columns: HistoryColumns, block: int) -> Sequence[int] | None:
        """The serials in a block for which the constraint may hold. None if it cannot tell."""
        if not (size := columns.size(block)):
            return None
        doubtful = 0

        @cache
        def read(key: str) -> Column:
            nonlocal doubtful
            values, codes = columns.read(block, key) if is_name(key) else ([None], None)
            charge(READ_COST + len(values))
            unknown = []
            if bytes in set(map(type, values)):
                unknown = [value == OMITTED for value in values]
                values = list(map(_decoded, values))
            # To rule a record out by a private value would reveal that value.
            if key in PRIVATE_KEYS and not all(map(self._may_see, columns.read(block, OWNERS)[0])):
                secret = [value is not None and may_be_secret(key, value) for value in values]
                doubtful |= Column(values, codes).rows(secret, size)
                values = [None if hide else value for value, hide in zip(values, secret, strict=True)]
            column = Column(values, codes)
            doubtful |= column.rows(unknown, size)
            return column

        if (rows := self._test.candidates(size, read)) is None:
            return None
        if not (numbers := row_numbers(rows | doubtful, size)):
            return []
        serials, _ = columns.read(block, SERIALS)
        return [serials[number] for number in numbers]


def _decoded(value: Stored | bytes | None) -> Stored | None:
    if not isinstance(value, bytes):
        return value
    return None if value == OMITTED else stored(parse(value))
