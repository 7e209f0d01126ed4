"""Functions of strings that hold a list, such as "a, b, c"."""

from collections.abc import Callable
from typing import Any

from ..values import ERROR, UNDEFINED, fold, truncate
from .conversion import leading_real
from .registry import all_strings, function
from .strings import WHITE_SPACE, cut


def items_of(text: str, delimiters: str) -> list[str]:
    """The items without the white space around them. Empty ones do not count."""
    return [item for piece in cut(text, delimiters) if (item := piece.strip(WHITE_SPACE))]


@function("stringListSize")
def size(text: Any, delimiters: Any = ", ") -> Any:
    return len(items_of(text, delimiters)) if all_strings(text, delimiters) else ERROR


def _summary(name: str, summarise: Callable[[list[float]], float], of_nothing: Any) -> None:
    @function(name)
    def summary(text: Any, delimiters: Any = ", ") -> Any:
        if not all_strings(text, delimiters):
            return ERROR
        items = items_of(text, delimiters)
        numbers = [number for number in map(leading_real, items) if number is not None]
        if len(numbers) < len(items):
            return ERROR
        if not items:
            return of_nothing
        return summarise(numbers) if "".join(items).strip("+-0123456789") else truncate(summarise(numbers))


_summary("stringListSum", sum, 0.0)
_summary("stringListAvg", lambda numbers: sum(numbers) / len(numbers), 0.0)
_summary("stringListMin", min, UNDEFINED)
_summary("stringListMax", max, UNDEFINED)


def _membership(name: str, holds: Callable[..., bool], normal: Callable[[str], str]) -> None:
    @function(name)
    def test(wanted: Any, text: Any, delimiters: Any = UNDEFINED) -> Any:
        """One undefined string counts as empty, and two make the answer undefined."""
        if not all_strings(*(value for value in (wanted, text, delimiters) if value is not UNDEFINED)):
            return ERROR
        if wanted is text is UNDEFINED:
            return UNDEFINED
        if delimiters is UNDEFINED:
            delimiters = ", \t\r\n"
        return holds(wanted or "", items_of(text or "", delimiters), delimiters, normal)


def _is_member(wanted: str, items: list[str], delimiters: str, normal: Callable[[str], str]) -> bool:
    return normal(wanted) in map(normal, items)


def _is_subset(wanted: str, items: list[str], delimiters: str, normal: Callable[[str], str]) -> bool:
    subset = set(map(normal, items_of(wanted, delimiters)))
    return not wanted or (bool(subset) and subset <= set(map(normal, items)))


_membership("stringListMember", _is_member, str)
_membership("stringListIMember", _is_member, fold)
_membership("stringListSubsetMatch", _is_subset, str)
_membership("stringListISubsetMatch", _is_subset, fold)


@function("stringListsIntersect", strict=True)
def intersect(left: Any, right: Any, delimiters: Any = "") -> Any:
    if not all_strings(left, right, delimiters):
        return ERROR
    return any(set(cut(left, delimiters or ", ")).intersection(cut(right, delimiters or ", ")))
