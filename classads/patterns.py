"""Regular expressions, matched by PCRE2 over bytes as in HTCondor.

PCRE2's own match limit starts again at each position of the subject, so it does not bound a search. Here
the engine calls back before each item of the pattern, and the search pays the meter as it goes.
That takes options which only the binding's lower layer offers.
"""

import functools
import re
from collections.abc import Iterator
from typing import Any

from pcre2 import _cy as engine  # type: ignore[import-untyped]

from .limits import CHARS_PER_UNIT, MAX_PATTERN, MAX_SEARCH_COST, charge, meter
from .values import from_bytes, to_bytes

# From pcre2.h.
_FLAGS = {"i": 0x8, "m": 0x400, "s": 0x20, "x": 0x80}
_PYTHON_ESCAPES = 0x2
_AUTO_CALLOUT = 0x4
_NOT_EMPTY_HERE = 0x8 | 0x80000000
_GIVE_UP = -1

_HEAP_LIMIT = b"(*LIMIT_HEAP=20000)"  # in KiB
_COUNTED_REPEAT_COST = 100  # `(...){1000}` compiles to a thousand copies.
_UNSEEN_CHARS_PER_UNIT = 4096  # An item that fails may have scanned the subject without moving.


class PatternError(ValueError):
    """The pattern does not compile, a search went past a limit, or a replacement names no group."""


@functools.lru_cache(maxsize=256)
def _compiled(pattern: str, flags: int) -> Any:
    if len(pattern) > MAX_PATTERN:
        raise PatternError(f"the pattern is longer than {MAX_PATTERN:,} characters")
    if "(*LIMIT_" in pattern:
        raise PatternError("a pattern cannot set its own limits")
    try:
        return engine.compile(_HEAP_LIMIT + to_bytes(pattern), flags | _AUTO_CALLOUT, _PYTHON_ESCAPES)
    except engine.PatternError as error:
        reason = error.msg.partition("; ")[2]
        raise PatternError(f"{reason}, at offset {error.pos - len(_HEAP_LIMIT)}") from None


def _flags(options: str) -> int:
    return sum(flag for letter, flag in _FLAGS.items() if letter in options) if options else 0


def pattern_error(pattern: str, options: str = "") -> str | None:
    """Why the pattern is invalid, in PCRE2's words, or None if it is valid."""
    try:
        _compiled(pattern, _flags(options))
    except PatternError as error:
        return str(error)
    return None


class _Search:
    """One search of one subject with one pattern."""

    def __init__(self, code: Any, subject: str) -> None:
        self.code = code
        self.subject = to_bytes(subject)
        self.step_cost = 1 + len(self.subject) // _UNSEEN_CHARS_PER_UNIT
        self.position = 0
        self.limit = meter.spent + MAX_SEARCH_COST

    def on_step(self, block: Any) -> int:
        position = engine.callout_block_substring_span_bynumber(block, self.subject, 0)[1]
        meter.spent += self.step_cost + abs(position - self.position) // CHARS_PER_UNIT
        self.position = position
        return _GIVE_UP if meter.spent > self.limit else 0

    def find(self, start: int = 0, options: int = 0) -> Any:
        context = engine.create_match_context(self.on_step)
        try:
            found = engine.match(self.code, self.subject, len(self.subject), start, context, options)[0]
        except engine.LibraryError as error:
            raise PatternError(error.msg) from None
        finally:
            charge(self.step_cost)
        if meter.spent > self.limit:
            raise PatternError("the search takes too many steps")
        return found

    def span(self, found: Any, group: int = 0) -> tuple[int, int]:
        start, end = engine.match_substring_span_bynumber(found, self.subject, group)
        return start, end

    def find_all(self) -> Iterator[Any]:
        """Matches from left to right. After an empty one, the next may not be empty at the same place."""
        found = self.find()
        while found is not None:
            yield found
            start, end = self.span(found)
            if start < end:
                found = self.find(end)
            elif end < len(self.subject):
                found = self.find(end, _NOT_EMPTY_HERE) or self.find(end + 1)
            else:
                found = None

    def expand(self, found: Any, template: list[bytes]) -> bytes:
        """Fill in a replacement, whose parts alternate text and group numbers. No group may be past the last
        matched.
        """
        charge(len(template))
        parts = template.copy()
        for index in range(1, len(parts), 2):
            group = int(parts[index])
            start, end = self.span(found, group)
            if start < 0 and all(self.span(found, later)[0] < 0 for later in range(group, 10)):
                raise PatternError(f"the pattern has no group {group}")
            charge((end - start) // CHARS_PER_UNIT)
            parts[index] = self.subject[start:end]
        text = b"".join(parts)
        charge(len(text) // CHARS_PER_UNIT)
        return text


class Pattern:
    """A pattern for use within an evaluation. Its options are letters: i, m, s and x."""

    def __init__(self, pattern: str, options: str = "") -> None:
        charge(len(pattern) // 4 + _COUNTED_REPEAT_COST * ("{" in pattern))
        self._code = _compiled(pattern, _flags(options))

    def matches(self, subject: str) -> bool:
        charge(len(subject) // CHARS_PER_UNIT)
        return _Search(self._code, subject).find() is not None

    def substitute(self, subject: str, replacement: str, *, every: bool, keep_rest: bool) -> str:
        """The replacement for the first match or for every one, alone or within the rest of the subject."""
        search = _Search(self._code, subject)
        template = re.split(rb"\\(\d)", to_bytes(replacement))
        parts, done = [], 0
        for found in search.find_all():
            start, end = search.span(found)
            parts += [search.subject[done:start] if keep_rest else b"", search.expand(found, template)]
            done = end
            if not every:
                break
        return from_bytes(b"".join(parts) + (search.subject[done:] if keep_rest else b""))
