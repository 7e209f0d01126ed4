"""The ClassAd operators, applied to values. None of them raises an exception, whatever the operands.

Most are strict: ERROR in an operand gives ERROR, and otherwise UNDEFINED gives UNDEFINED. `&&`, `||`, `?:`
and the conditional decide what gets evaluated, so they are the compiler's.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from .limits import CHARS_PER_UNIT, charge
from .values import (
    ERROR,
    MAX_INTEGER,
    MIN_INTEGER,
    NUMBERS,
    UNDEFINED,
    AbsTime,
    Exceptional,
    RelTime,
    fold,
    truncate,
    wrap,
)

Operator = Callable[[Any, Any], Any]


def refused(left: object, right: object) -> Exceptional:
    """The result of a strict operator that does not apply to these operands."""
    undefined = left is UNDEFINED or right is UNDEFINED
    return UNDEFINED if undefined and left is not ERROR and right is not ERROR else ERROR


def truth(value: object) -> bool | Exceptional:
    """A value as the logical operators see it."""
    if type(value) in NUMBERS:
        return bool(value)
    return UNDEFINED if value is UNDEFINED else ERROR


def _comparison(holds: Operator) -> Operator:
    def compare(left: Any, right: Any) -> Any:
        kind, other_kind = type(left), type(right)
        if kind in NUMBERS and other_kind in NUMBERS:
            return holds(left, right) if kind is other_kind else holds(float(left), float(right))
        if kind is other_kind is str:
            if (length := len(left) + len(right)) > CHARS_PER_UNIT:
                charge(length // CHARS_PER_UNIT)
            return holds(fold(left), fold(right))
        if kind is other_kind and kind in (AbsTime, RelTime):
            return holds(left.seconds, right.seconds)
        return refused(left, right)

    return compare


def identical(left: Any, right: Any) -> Any:
    kind = type(left)
    if kind is not type(right):
        return False
    if kind is str and len(left) > CHARS_PER_UNIT:
        charge(len(left) // CHARS_PER_UNIT)
    return left == right if kind in _SCALARS else ERROR


_SCALARS = NUMBERS | {str, Exceptional, AbsTime, RelTime}


def _not_identical(left: Any, right: Any) -> Any:
    same = identical(left, right)
    return same if same is ERROR else not same


def _arithmetic(on_integers: Operator, on_reals: Operator, on_times: Operator) -> Operator:
    def calculate(left: Any, right: Any) -> Any:
        kind, other_kind = type(left), type(right)
        if kind not in NUMBERS or other_kind not in NUMBERS:
            return on_times(left, right) or refused(left, right)
        if kind is float or other_kind is float:
            result = on_reals(float(left), float(right))
            return ERROR if result == math.inf else result  # HTCondor lets -inf and NaN through.
        result = on_integers(left, right)
        return result if result is ERROR or MIN_INTEGER <= result <= MAX_INTEGER else wrap(result)

    return calculate


def quotient(left: int, right: int) -> int:
    """C's division, which rounds towards zero."""
    whole = abs(left) // abs(right)
    return min(whole, MAX_INTEGER) if (left < 0) == (right < 0) else -whole


def _remainder(left: int, right: int) -> Any:
    if not right:
        return ERROR
    return -(-left % abs(right)) if left < 0 else left % abs(right)


def _divide_reals(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _add_times(left: object, right: object) -> AbsTime | RelTime | None:
    match left, right:
        case (AbsTime() as moment, RelTime() as span) | (RelTime() as span, AbsTime() as moment):
            return AbsTime(wrap(moment.seconds + truncate(span.seconds)), moment.offset_s)
        case RelTime() as first, RelTime() as second:
            return RelTime(first.seconds + second.seconds)
    return None


def _subtract_times(left: object, right: object) -> AbsTime | RelTime | None:
    if isinstance(left, AbsTime) and isinstance(right, AbsTime):
        return RelTime(left.seconds - right.seconds)
    return _add_times(left, RelTime(-right.seconds)) if isinstance(right, RelTime) else None


def _multiply_times(left: Any, right: Any) -> RelTime | None:
    span, factor = (left, right) if type(left) is RelTime else (right, left)
    return RelTime(span.seconds * factor) if type(span) is RelTime and type(factor) in (int, float) else None


def _divide_times(left: Any, right: Any) -> RelTime | None:
    scalable = type(left) is RelTime and type(right) in (int, float) and right != 0
    return RelTime(left.seconds / right) if scalable else None


def _bitwise(on_integers: Operator) -> Operator:
    def calculate(left: Any, right: Any) -> Any:
        return wrap(on_integers(left, right)) if type(left) is type(right) is int else refused(left, right)

    return calculate


def _shift_right(left: int, count: int) -> int:
    return left >> (count & 63 if left >= 0 else max(0, min(count, 64)))


def _shift_right_unsigned(left: int, count: int) -> int:
    return left >> (count & 63) if left >= 0 else (left >> 1 & MAX_INTEGER) >> (count - 1 & 63)


COMPARISONS: dict[str, Operator] = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}

BINARY: dict[str, Operator] = {
    **{symbol: _comparison(holds) for symbol, holds in COMPARISONS.items()},
    "=?=": identical,
    "=!=": _not_identical,
    "+": _arithmetic(operator.add, operator.add, _add_times),
    "-": _arithmetic(operator.sub, operator.sub, _subtract_times),
    "*": _arithmetic(operator.mul, operator.mul, _multiply_times),
    "/": _arithmetic(lambda a, b: quotient(a, b) if b else ERROR, _divide_reals, _divide_times),
    "%": _arithmetic(_remainder, lambda a, b: ERROR, lambda a, b: None),
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "<<": _bitwise(lambda left, count: left << (count & 63)),
    ">>": _bitwise(_shift_right),
    ">>>": _bitwise(_shift_right_unsigned),
}


def _negate(value: Any) -> Any:
    if type(value) is int:
        return wrap(-value)
    if type(value) is float:
        return -value
    return RelTime(-value.seconds) if type(value) is RelTime else refused(value, None)


def _not(value: Any) -> Any:
    verdict = truth(value)
    return not verdict if type(verdict) is bool else verdict


UNARY: dict[str, Callable[[Any], Any]] = {
    "-": _negate,
    "+": lambda value: value if type(value) in (int, float, RelTime) else refused(value, None),
    "!": _not,
    "~": lambda value: ~value if type(value) is int else refused(value, None),
}
