"""The types of ClassAd values.

Integers stay within 64 bits. HTCondor's strings are bytes; here they are `str`, with each byte that is
not UTF-8 held as a lone surrogate, and only ASCII letters have case.
"""

import enum
from typing import TYPE_CHECKING, Final, TypeAlias, TypeVar

if TYPE_CHECKING:
    from .ad import ClassAd

T = TypeVar("T")

MIN_INTEGER = -(1 << 63)
MAX_INTEGER = (1 << 63) - 1


class Exceptional(enum.Enum):
    UNDEFINED = "undefined"
    ERROR = "error"

    def __repr__(self) -> str:
        return self.name

    def __str__(self) -> str:
        return self.value

    def __bool__(self) -> bool:
        return False


UNDEFINED: Final = Exceptional.UNDEFINED
ERROR: Final = Exceptional.ERROR


class AbsTime:
    """A moment in seconds since 1970, and how far east of UTC the zone is in which it prints."""

    __slots__ = ("offset_s", "seconds")

    def __init__(self, seconds: int, offset_s: int = 0) -> None:
        self.seconds = seconds
        self.offset_s = offset_s

    def __eq__(self, other: object) -> bool:
        return type(other) is AbsTime and (self.seconds, self.offset_s) == (other.seconds, other.offset_s)

    def __hash__(self) -> int:
        return hash(self.seconds)

    def __repr__(self) -> str:
        return f"AbsTime({self.seconds}, {self.offset_s})"


class RelTime:
    """A length of time."""

    __slots__ = ("seconds",)

    def __init__(self, seconds: float) -> None:
        self.seconds = float(seconds)

    def __eq__(self, other: object) -> bool:
        return type(other) is RelTime and self.seconds == other.seconds

    def __hash__(self) -> int:
        return hash(self.seconds)

    def __repr__(self) -> str:
        return f"RelTime({self.seconds})"


Plain: TypeAlias = bool | int | float | str
Scalar: TypeAlias = Plain | Exceptional | AbsTime | RelTime
Value: TypeAlias = "Scalar | list[Value] | ClassAd"

NUMBERS = frozenset({bool, int, float})


def is_true(value: object) -> bool:
    """Whether matchmaking takes the value as true: `true`, or a number other than zero."""
    return value is True or (type(value) in NUMBERS and value != 0)


def wrap(integer: int) -> int:
    """Overflow as a 64-bit integer does."""
    return (integer - MIN_INTEGER) % (1 << 64) + MIN_INTEGER


def truncate(real: float) -> int:
    """Drop the fraction. What no integer can hold becomes the smallest one, as in HTCondor on x86."""
    return int(real) if MIN_INTEGER <= real <= MAX_INTEGER else MIN_INTEGER


def in_whole_seconds(value: T) -> T | RelTime:
    """HTCondor drops the fraction of a length of time when it makes a string or a result of it."""
    return RelTime(truncate(value.seconds)) if isinstance(value, RelTime) else value


def to_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def from_bytes(data: bytes) -> str:
    return data.decode("utf-8", "surrogateescape")


def fold(text: str) -> str:
    """The form in which strings and names that differ only in case are equal."""
    return text.lower() if text.isascii() else from_bytes(to_bytes(text).lower())
