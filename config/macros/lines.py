"""A text as logical lines: trimmed, with continuations joined and comments left out."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

from roost.base.text import check_characters, tidy

# The characters that str.strip() removes, except the unit separator, which separates a table's values.
_BLANKS = " \t\f\v\x1c\x1d\x1e\x85\u1680\u2028\u2029\u205f"


class Location(NamedTuple):
    """The place of a line. Line 0 stands for a source that has no lines, such as the environment."""

    path: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.line else self.path


class Lines:
    """An iterator over the logical lines that are not blank. `where` is the start of the latest.

    Without `comments`, a line that starts with # is like any other.
    """

    __slots__ = ("_comments", "_is_plain", "_lines", "_next", "_start", "path")

    def __init__(self, text: str, path: str, *, comments: bool = True) -> None:
        self.path = path
        self._comments = comments
        self._lines = tidy(text).split("\n")
        self._is_plain = text.isascii() and "\\" not in text
        self._next = self._start = 0

    @property
    def where(self) -> Location:
        return Location(self.path, self._start)

    def rest(self) -> tuple[Sequence[int], list[str]]:
        """The numbers and texts of all the lines that are left. A plain table is read in one pass."""
        first, rest = self._next + 1, self._lines[self._next :]
        if self._comments or not self._is_plain:
            numbered = [(self._start, line) for line in self]
            return [number for number, _ in numbered], [line for _, line in numbered]
        self._next = len(self._lines)
        rest = [line.strip(_BLANKS) for line in rest]
        while rest and not rest[-1]:
            rest.pop()
        numbers = range(first, first + len(rest))
        return (numbers, rest) if all(rest) else (list(compress(numbers, rest)), list(filter(None, rest)))

    def __iter__(self) -> "Lines":
        return self

    def __next__(self) -> str:
        pieces: list[str] = []
        while self._next < len(self._lines):
            piece = self._lines[self._next].strip(_BLANKS)
            self._next += 1
            if (self._comments and piece.startswith("#")) or not (piece or pieces):
                continue
            if not pieces:
                self._start = self._next
            pieces.append(piece.removesuffix("\\"))
            if not piece.endswith("\\"):
                if any(pieces):
                    break
                pieces.clear()
        line = "".join(pieces).strip(_BLANKS)
        if not line:
            raise StopIteration
        if not line.isascii():
            check_characters(line, self.where)
        return line
