"""Testing a value's type, and changing it."""

import re
from typing import Any

from ..ad import ClassAd
from ..expr import LISTS, to_node
from ..printer import NEW, checked_text
from ..times import format_time
from ..values import (
    ERROR,
    NUMBERS,
    UNDEFINED,
    AbsTime,
    Exceptional,
    RelTime,
    fold,
    in_whole_seconds,
    truncate,
)
from .registry import function

_C_REAL = (
    r"(?ai)\s*([-+]?(?:(0x)(?:[\da-f]+\.?[\da-f]*|\.[\da-f]+)(?:p[-+]?\d+)?"
    r"|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|nan))"
)

function("isUndefined")(lambda value: value is UNDEFINED)
function("isError")(lambda value: value is ERROR)
function("isString")(lambda value: type(value) is str)
function("isInteger")(lambda value: type(value) is int)
function("isReal")(lambda value: type(value) is float)
function("isBoolean")(lambda value: type(value) is bool)
function("isList")(lambda value: type(value) in LISTS)
function("isClassAd")(lambda value: isinstance(value, ClassAd))
function("isAbsTime")(lambda value: type(value) is AbsTime)
function("isRelTime")(lambda value: type(value) is RelTime)


def leading_real(text: str) -> float | None:
    """The number with which a text starts, as C's strtod reads it."""
    found = re.match(_C_REAL, text)
    if found is None:
        return None
    try:
        return float.fromhex(found[1]) if found[2] else float(found[1])
    except OverflowError:
        return float("-inf" if found[1][0] == "-" else "inf")


def as_real(value: Any) -> float | None:
    if type(value) in NUMBERS:
        return float(value)
    if isinstance(value, AbsTime | RelTime):
        return float(truncate(value.seconds))
    return leading_real(value) if type(value) is str else None


def as_integer(value: Any) -> int | None:
    if type(value) is int:
        return value
    number = as_real(value)
    return None if number is None else truncate(number)


@function("real", strict=True)
def real(value: Any) -> Any:
    number = as_real(value)
    return ERROR if number is None else number


@function("int", strict=True)
def integer(value: Any) -> Any:
    number = as_integer(value)
    return ERROR if number is None else number


@function("bool", strict=True)
def boolean(value: Any) -> Any:
    if type(value) is str:
        return {"true": True, "false": False}.get(fold(value), UNDEFINED)
    return bool(as_real(value)) if type(value) in NUMBERS or type(value) is RelTime else ERROR


@function("string")
def string(value: Any) -> str | Exceptional:
    if isinstance(value, str | Exceptional):
        return value
    if isinstance(value, AbsTime | RelTime):
        return format_time(in_whole_seconds(value))
    return NEW.scalar(value) if type(value) in NUMBERS else checked_text(NEW, to_node(value))
