"""Functions of lists."""

import functools
from collections.abc import Callable
from typing import Any

from ..ad import ClassAd
from ..expr import LISTS
from ..operators import BINARY, COMPARISONS, Operator
from ..values import ERROR, NUMBERS, UNDEFINED, to_bytes
from .registry import any_undefined, function

_TESTS = {symbol: BINARY[symbol] for symbol in COMPARISONS} | {"is": BINARY["=?="], "isnt": BINARY["=!="]}


@function("size", strict=True)
def size(value: Any) -> Any:
    if type(value) is str:
        return len(to_bytes(value))
    return len(value) if type(value) in LISTS or isinstance(value, ClassAd) else ERROR


def _contains(members: Any, wanted: Any, same: Operator) -> Any:
    if type(members) not in LISTS or type(wanted) in LISTS or isinstance(wanted, ClassAd):
        return ERROR
    return any(same(candidate, wanted) is True for candidate in members)


@function("member")
def member(wanted: Any, members: Any) -> Any:
    if any_undefined(wanted, members):
        return UNDEFINED
    return ERROR if wanted is ERROR else _contains(members, wanted, _TESTS["=="])


@function("identicalMember")
def identical_member(wanted: Any, members: Any) -> Any:
    return UNDEFINED if members is UNDEFINED else _contains(members, wanted, _TESTS["is"])


def _summary(name: str, summarise: Callable[[list[Any]], Any], of_nothing: Any) -> None:
    @function(name, strict=True)
    def summary(members: Any) -> Any:
        if type(members) not in LISTS:
            return ERROR
        numbers = [value for value in members if value is not UNDEFINED]
        if not set(map(type, numbers)) <= NUMBERS:
            return ERROR
        return summarise(numbers) if numbers else of_nothing


def _total(numbers: list[Any]) -> Any:
    return functools.reduce(BINARY["+"], numbers)


def _alike(numbers: list[Any]) -> list[Any]:
    """Convert numbers to one type: real if any is real, and integer if booleans are mixed with integers."""
    kind = float if float in map(type, numbers) else int
    return list(map(kind, numbers)) if len(numbers) > 1 else numbers


_summary("sum", _total, 0)
_summary("avg", lambda numbers: BINARY["/"](_total(numbers), float(len(numbers))), 0)
_summary("min", lambda numbers: min(_alike(numbers)), UNDEFINED)
_summary("max", lambda numbers: max(_alike(numbers)), UNDEFINED)


def _quantifier(name: str, decisive: bool) -> None:
    @function(name)
    def compare(symbol: Any, members: Any, other: Any) -> Any:
        if symbol is UNDEFINED:
            return UNDEFINED
        if type(symbol) is not str or symbol not in _TESTS:
            return ERROR
        if type(members) not in LISTS:
            return UNDEFINED if members is UNDEFINED else ERROR
        for value in members:
            verdict = _TESTS[symbol](value, other)
            if verdict is UNDEFINED:
                return False
            if verdict is decisive or verdict is ERROR:
                return verdict
        return not decisive


_quantifier("anyCompare", True)
_quantifier("allCompare", False)
