"""Functions that match a pattern. An invalid pattern gives ERROR."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from ..expr import LISTS
from ..values import ERROR, UNDEFINED
from .registry import all_strings, function
from .string_lists import items_of

if TYPE_CHECKING:
    from ..patterns import Pattern, PatternError


@cache
def _engine() -> "tuple[type[Pattern], type[PatternError]]":
    """PCRE2 is first loaded here. An import statement in each search would double its time."""
    from ..patterns import Pattern, PatternError

    return Pattern, PatternError


def with_pattern(pattern: Any, options: Any, use: "Callable[[Pattern], Any]") -> Any:
    """Compile the pattern and return the result of `use` on it."""
    compiled, failure = _engine()
    try:
        return use(compiled(pattern, options)) if type(pattern) is type(options) is str else ERROR
    except failure:
        return ERROR


@function("regexp", strict=True)
def regexp(pattern: Any, subject: Any, options: Any = "") -> Any:
    if type(subject) is not str:
        return ERROR
    return with_pattern(pattern, options, lambda compiled: compiled.matches(subject))


@function("regexpMember", strict=True)
def regexp_member(pattern: Any, members: Any, options: Any = "") -> Any:
    def search(compiled: "Pattern") -> Any:
        result: object = False
        for subject in members:
            if subject is UNDEFINED:
                result = UNDEFINED
            elif type(subject) is not str:
                return ERROR
            elif compiled.matches(subject):
                return True
        return result

    return with_pattern(pattern, options, search) if type(members) in LISTS else ERROR


@function("stringList_regexpMember")
def string_list_regexp_member(pattern: Any, text: Any, delimiters: Any = ", ", options: Any = "") -> Any:
    if not all_strings(text, delimiters, options):
        return ERROR
    items = items_of(text, delimiters)
    return with_pattern(
        pattern, options.lower(), lambda compiled: any(map(compiled.matches, items)) if items else UNDEFINED
    )


def _substitution(name: str, implied_options: str) -> None:
    @function(name, strict=True)
    def substitute(pattern: Any, subject: Any, replacement: Any, options: Any = "") -> Any:
        if not all_strings(subject, replacement, options):
            return ERROR
        options += implied_options
        every, keep_rest = "g" in options, "f" in options
        return with_pattern(
            pattern,
            options,
            lambda compiled: compiled.substitute(subject, replacement, every=every, keep_rest=keep_rest),
        )


_substitution("regexps", "")
_substitution("replace", "f")
_substitution("replaceAll", "fg")
