"""Testing one constraint on many ads at once, given each attribute's values as a column.

A part of the constraint is evaluated once for each distinct combination of the values that it reads.
A set of rows is an integer with a byte for each row, so that one operation joins two sets.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, count
from operator import add, sub
from typing import Any, NamedTuple

from . import nodes
from .ad import ClassAd
from .compiler import compile_node
from .errors import ParseError
from .expr import NO_AD, Code, Expr
from .limits import MAX_COST, LimitError, charge, meter
from .nodes import Node
from .operators import BINARY, COMPARISONS
from .references import BUILT_IN_NAMES
from .values import MAX_INTEGER, MIN_INTEGER, NUMBERS, UNDEFINED, is_true

_SUMS = {"+": add, "-": sub}
_LEADING_LITERAL = re.compile(r"(?!.*\|)\^?([\w /:=-]+)(?=[\w /:=.$\[-]|\Z)", re.ASCII | re.DOTALL)
"""Text that every match of a pattern has: no alternative can avoid it, and no quantifier can follow it."""


class Column(NamedTuple):
    """Row `n` has `values[codes[n]]`. With no codes it has `values[n]`, or the only value."""

    values: Sequence[Any]
    codes: Sequence[int] | None = None

    def expanded(self, size: int) -> Sequence[Any]:
        """A value for each row."""
        if self.codes is None:
            return self.values if len(self.values) == size else [self.values[0]] * size
        values = self.values
        return [values[code] for code in self.codes]

    def rows(self, chosen: Iterable[bool], size: int) -> int:
        """The set of the rows whose values are chosen. There is a choice for each of `values`."""
        flags = bytes(chosen)
        if 1 not in flags:
            return 0
        each_row = bytes(Column(flags, self.codes).expanded(size)) if 0 in flags else b"\1" * size
        return int.from_bytes(each_row)


def row_numbers(rows: int, size: int) -> list[int]:
    return list(compress(count(), rows.to_bytes(size))) if rows else []


class _Unpredictable(Exception):
    """The values in the columns do not settle the result."""


class ColumnTest:
    """A constraint, ready to rule out rows of many tables."""

    def __init__(self, constraint: Expr, now: float) -> None:
        self._constraint = constraint
        self._now = now
        self._parts: dict[Node, tuple[Expr, Code]] = {}

    def candidates(self, size: int, read: Callable[[str], Column]) -> int | None:
        """A set that has every row for which the constraint holds, or None if finding it costs too much.

        `read` gives the column for a lower-case name: what each ad stores under it, or None.
        """
        self._size, self._read, self._all = size, read, int.from_bytes(b"\1" * size)
        meter.limit = meter.spent + MAX_COST
        try:
            return self._possible(self._constraint.node)
        except (LimitError, RecursionError, ParseError):
            return None

    def _possible(self, node: Node) -> int:
        match nodes.bare(node):
            case nodes.Logical("&&", terms):
                rows = self._all
                for term in terms:
                    rows = rows and rows & self._possible(term)
                return rows
            case nodes.Logical("||", terms):
                rows = 0
                for term in terms:
                    rows |= self._possible(term)
                return rows
        try:
            if self._lacks_literal(node):
                return 0
            results, are_booleans = self._column(node)
        except _Unpredictable:
            return self._all
        return results.rows(results.values if are_booleans else map(is_true, results.values), self._size)

    def _lacks_literal(self, node: Node) -> bool:
        """Whether the node is a regexp() whose pattern begins with text that no row's subject has."""
        match nodes.bare(node):
            case nodes.Call("regexp", [nodes.Literal(str(pattern)), subject, *options]) if (
                literal := _LEADING_LITERAL.match(pattern)
            ) and all(type(each) is nodes.Literal and each.value in ("", "i") for each in options):
                texts = [value for value in self._column(subject)[0].values if type(value) is str]
                return literal[1].lower() not in "".join(texts).lower()
        return False

    def _column(self, node: Node) -> tuple[Column, bool]:
        """The node's value for each row, and whether all are known to be booleans."""
        match node := nodes.bare(node):
            case nodes.Reference(key=key, scope="" | "my") if key not in BUILT_IN_NAMES:
                values, codes = column = self._read(key)
                if Expr not in (kinds := set(map(type, values))):
                    if type(None) in kinds:
                        column = Column([UNDEFINED if value is None else value for value in values], codes)
                    return column, False
            case nodes.Binary(operator, left, right) if operator in BINARY:
                return self._applied(operator, self._column(left)[0], self._column(right)[0])
            case nodes.Chain(operators, (first, *others)):
                result = self._column(first)
                for operator, operand in zip(operators, others, strict=True):
                    result = self._applied(operator, result[0], self._column(operand)[0])
                return result
        return self._evaluated(node), False

    def _applied(self, operator: str, left: Column, right: Column) -> tuple[Column, bool]:
        """Python's own operator takes the place of the language's wherever the two agree."""
        kinds = {*map(type, left.values), *map(type, right.values)}
        are_alike = operator in COMPARISONS and len(kinds) == 1 and kinds <= NUMBERS
        if (
            operator in COMPARISONS
            and kinds == {str}
            and all(map(str.isascii, (*left.values, *right.values)))
        ):
            left, right = (Column([*map(str.lower, values)], codes) for values, codes in (left, right))
            are_alike = True
        (lefts, rights), codes = self._aligned([left, right])
        charge(len(lefts))
        if operator in _SUMS and kinds == {int}:
            sums = list(map(_SUMS[operator], lefts, rights))
            if min(sums) >= MIN_INTEGER and max(sums) <= MAX_INTEGER:
                return Column(sums, codes), False
        apply = COMPARISONS[operator] if are_alike else BINARY[operator]
        return Column(list(map(apply, lefts, rights)), codes), are_alike

    def _evaluated(self, node: Node) -> Column:
        if node not in self._parts:
            self._parts[node] = Expr(node), compile_node(node)
        expr, code = self._parts[node]
        columns = self._inputs(expr)
        aligned, codes = self._aligned(list(columns.values()))
        charge(node.size * len(aligned[0]) if aligned else node.size)
        ad, now, results = ClassAd(), self._now, []
        for values in zip(*aligned, strict=True) if aligned else [()]:
            ad.attrs.update(zip(columns, values))  # noqa: B905
            results.append(code(ad, NO_AD, now))
        return Column(results, codes)

    def _inputs(self, expr: Expr) -> dict[str, Column]:
        """The columns that an expression reads, itself or through the expressions in them."""
        columns: dict[str, Column] = {}
        pending = [expr]
        while pending:
            expr = pending.pop()
            charge(expr.node.size)
            if expr.opaque or (expr.volatile and b"random" in expr.wire.lower()):
                raise _Unpredictable
            for _, key in expr.analysis.dependencies:
                if key not in columns:
                    columns[key] = self._read(key)
                    pending += [value for value in columns[key].values if type(value) is Expr]
        return columns

    def _aligned(self, columns: list[Column]) -> tuple[list[Sequence[Any]], Sequence[int] | None]:
        """The combinations of the columns' values, as a list for each column, and each row's combination."""
        varying = [column for column in columns if len(column.values) > 1]
        if len(varying) <= 1:
            values, codes = varying[0] if varying else Column([None])
            return [Column(column.values).expanded(len(values)) for column in columns], codes
        charge(self._size * len(varying))
        if math.prod(len(column.values) for column in varying) * 2 > self._size:
            return [column.expanded(self._size) for column in columns], None
        numbers: dict[tuple[int, ...], int] = {}
        combinations = list(zip(*(column.codes or () for column in varying), strict=True))
        codes = [numbers.setdefault(combination, len(numbers)) for combination in combinations]
        examples = dict(zip(codes, count())).values()
        each_row = (column.expanded(self._size) for column in columns)
        return [[values[row] for row in examples] for values in each_row], codes
