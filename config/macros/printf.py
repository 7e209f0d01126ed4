"""C's printf formats with one conversion, as $INT() and `-format` take them."""

import re
from typing import NamedTuple

MAX_WIDTH = 9999

_FORMAT = r"(?s)((?:[^%]|%%)*)%([-+ #0']*)([0-9]*)(?:\.([0-9]*))?([hlLqjzt]*)([a-zA-Z])(.*)"


class Format(NamedTuple):
    """A parsed format. `before` and `after` surround the conversion, which `specifier` gives for Python."""

    before: str
    specifier: str
    after: str
    width: int
    is_long: bool

    @classmethod
    def read(cls, text: str) -> "Format | None":
        """Parse a format. Returns None if it has no conversion, and raises ValueError if it is too wide."""
        if not (match := re.fullmatch(_FORMAT, text)):
            return None
        before, flags, width, precision, size, letter, after = match.groups()
        if max(float(width or 0), float(precision or 0)) > MAX_WIDTH:
            raise ValueError(f"'{text}' is wider than the limit of {MAX_WIDTH} characters.")
        specifier = "%" + flags.replace("'", "") + width + ("" if precision is None else f".{precision}")
        around = before.replace("%%", "%"), after.replace("%%", "%")
        return cls(around[0], specifier + letter, around[1], int(width or 0), "l" in size)

    @property
    def letter(self) -> str:
        return self.specifier[-1]

    def integer(self, value: int) -> str:
        """Format an integer with %d, %i, %u, %o, %x or %X."""
        if value < 0 and self.letter not in "di":
            value %= 2**64 if self.is_long or value < -(2**31) else 2**32
        if self.letter == "o" and "#" in self.specifier:  # Python would write 0o17 for C's 017.
            return self.text(f"0{value:o}" if value else "0")
        return self.before + self.specifier % value + self.after

    def real(self, value: float) -> str:
        """Format a real with %e, %f or %g, in either case."""
        return self.before + self.specifier % value + self.after

    def text(self, value: str) -> str:
        """Format a string as %s would, whatever the conversion's letter."""
        return self.before + f"{self.specifier[:-1]}s" % value + self.after
