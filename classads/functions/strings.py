"""Functions of strings. Lengths and offsets count bytes."""

from collections.abc import Callable
from typing import Any

from ..expr import LISTS
from ..limits import charge, charge_text
from ..operators import COMPARISONS, Operator
from ..values import ERROR, UNDEFINED, fold, from_bytes, to_bytes
from .conversion import string
from .registry import all_strings, any_undefined, function

WHITE_SPACE = " \t\n\r\f\v"


@function("strcat")
def concatenate(*values: Any) -> Any:
    parts = []
    for text in map(string, values):
        if not isinstance(text, str):
            return text
        parts.append(text)
    return "".join(parts)


@function("join")
def join(*values: Any) -> Any:
    """Undefined items are left out, and empty ones at the start get no separator."""
    if 1 <= len(values) <= 2 and type(values[-1]) in LISTS:
        values = (values[0] if len(values) == 2 else "", *values[-1])
    texts = list(map(string, values))
    if ERROR in texts:
        return ERROR
    items = [text for text in texts[1:] if isinstance(text, str)]
    if not items:
        return UNDEFINED if UNDEFINED in texts else ""
    separator = texts[0] if isinstance(texts[0], str) else ""
    first = next((index for index, text in enumerate(items) if text), len(items))
    charge_text(sum(map(len, items)) + len(separator) * (len(items) - 1))
    return separator.join(items[first:])


@function("toUpper", strict=True)
def upper(value: Any) -> str:
    return from_bytes(to_bytes(str(string(value))).upper())


@function("toLower", strict=True)
def lower(value: Any) -> str:
    return fold(str(string(value)))


@function("substr")
def substring(text: Any, offset: Any, length: Any = None) -> Any:
    """A negative offset counts from the end, and a negative length is what to leave off there."""
    if any_undefined(text, offset, length):
        return UNDEFINED
    if type(text) is not str or type(offset) is not int or not (length is None or type(length) is int):
        return ERROR
    return from_bytes(to_bytes(text)[offset:][:length])


def _comparison(name: str, compare: Callable[[bytes, bytes], Any]) -> None:
    @function(name)
    def compared(left: Any, right: Any) -> Any:
        if any_undefined(left, right):
            return UNDEFINED
        a, b = string(left), string(right)
        return compare(to_bytes(a), to_bytes(b)) if isinstance(a, str) and isinstance(b, str) else ERROR


def _order(left: bytes, right: bytes) -> int:
    return (left > right) - (left < right)


def _version_order(left: bytes, right: bytes) -> int:
    """As glibc's strverscmp: runs of digits compare as numbers, and as fractions if they start with 0."""
    if left == right:
        return 0
    charge(min(len(left), len(right)) // 2)
    left, right = left + b"\0", right + b"\0"
    at = next((index for index, (a, b) in enumerate(zip(left, right, strict=False)) if a != b), 0)
    start = len(left[:at].rstrip(b"0123456789"))
    numbers = [_leading_digits(text[start:]) for text in (left, right)]
    if all(numbers):
        left_zeros, right_zeros = (len(digits) - max(1, len(digits.lstrip(b"0"))) for digits in numbers)
        if left_zeros != right_zeros:
            return right_zeros - left_zeros
        if not left_zeros and len(numbers[0]) != len(numbers[1]):
            return len(numbers[0]) - len(numbers[1])
    return left[at] - right[at]


def _leading_digits(text: bytes) -> bytes:
    return text[: len(text) - len(text.lstrip(b"0123456789"))]


def _version_test(name: str, holds: Operator) -> None:
    _comparison(name, lambda left, right: holds(_version_order(left, right), 0))


_comparison("strcmp", _order)
_comparison("stricmp", lambda left, right: _order(left.lower(), right.lower()))
_comparison("versioncmp", _version_order)
_version_test("versionLT", COMPARISONS["<"])
_version_test("versionLE", COMPARISONS["<="])
_version_test("versionEQ", COMPARISONS["=="])
_version_test("versionGE", COMPARISONS[">="])
_version_test("versionGT", COMPARISONS[">"])


@function("version_in_range")
def version_in_range(version: Any, lowest: Any, highest: Any) -> Any:
    if any_undefined(lowest, highest):
        return UNDEFINED
    texts = [to_bytes(text) for text in map(string, (lowest, version, highest)) if isinstance(text, str)]
    if len(texts) < 3:
        return ERROR
    return _version_order(texts[0], texts[1]) <= 0 and _version_order(texts[1], texts[2]) <= 0


def cut(text: str, delimiters: str) -> list[str]:
    """The pieces between any of the delimiters, empty ones included."""
    if not delimiters:
        return [text]
    charge(len(delimiters))
    pieces = text.translate(dict.fromkeys(map(ord, delimiters), delimiters[0])).split(delimiters[0])
    charge(len(pieces))
    return pieces


@function("split")
def split(text: Any, delimiters: Any = ", \t") -> Any:
    """Runs of delimiters count as one, but a repeat of the last that was not white space gives "" between."""
    if not all_strings(text, delimiters):
        return ERROR
    *pieces, tail = cut(text, delimiters)
    items, end, last_mark = [], -1, None
    for piece in pieces:
        end += len(piece) + 1
        if piece or text[end] == last_mark:
            items.append(piece)
        if text[end] not in WHITE_SPACE:
            last_mark = text[end]
    return (*items, tail) if tail else tuple(items)


@function("splitUserName")
def split_user_name(name: Any) -> Any:
    return name.partition("@")[::2] if type(name) is str else ERROR


@function("splitSlotName")
def split_slot_name(name: Any) -> Any:
    return ("", name) if type(name) is str and "@" not in name else split_user_name(name)
