"""Functions for rounding, powers and random numbers."""

import math
from collections.abc import Callable
from typing import Any

from ..expr import LISTS
from ..operators import quotient
from ..values import ERROR, truncate, wrap
from .conversion import as_real
from .registry import function

_NEGLIGIBLE_STEP = 1e-8


def _rounding(name: str, to_integer: Callable[[float], int]) -> None:
    @function(name)
    def rounded(value: Any) -> Any:
        if type(value) is int:
            return value
        number = as_real(value)
        if number is None:
            return ERROR
        return truncate(to_integer(number) if math.isfinite(number) else number)


_rounding("floor", math.floor)
_rounding("ceil", math.ceil)
_rounding("ceiling", math.ceil)
_rounding("round", round)


@function("pow")
def power(base: Any, exponent: Any) -> Any:
    x, y = as_real(base), as_real(exponent)
    if x is None or y is None:
        return ERROR
    result = _real_power(x, y)
    return truncate(result) if type(base) is type(exponent) is int and exponent >= 0 else result


def _real_power(x: float, y: float) -> float:
    """C's pow, which returns infinity or NaN where Python's raises."""
    try:
        return math.pow(x, y)
    except (OverflowError, ValueError):
        if x < 0 and y % 1:
            return math.nan
        return math.copysign(math.inf, x) if y % 2 == 1 else math.inf


@function("quantize")
def quantize(value: Any, step: Any) -> Any:
    """Round up to a multiple of `step`. For a list, use its first member that is enough, else its last as the
    step.
    """
    number = as_real(value)
    if number is None:
        return ERROR
    if type(step) in LISTS:
        members, step = step, 0
        for step in members:
            size = as_real(step)
            if size is None or size >= number:
                return ERROR if size is None else step
    size = as_real(step)
    if size is None:
        return ERROR
    if abs(size) <= _NEGLIGIBLE_STEP:
        return value
    if type(value) is type(step) is int:
        return wrap(quotient(wrap(value + step - 1), step) * step)
    steps = number / size
    return (math.copysign(math.ceil(steps), steps) if math.isfinite(steps) else steps) * size


@function("random")
def draw(bound: Any = 1.0) -> Any:
    import random

    if type(bound) not in (int, float) or not bound > 0:
        return ERROR
    return random.randrange(bound) if type(bound) is int else random.random() * bound
