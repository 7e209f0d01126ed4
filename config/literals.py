"""Numbers and booleans as settings and macro functions take them: literals, or ClassAd expressions.

Literals are by far the commonest, and are read without loading the ClassAd parser.
"""

import time

from roost.classads import ParseError, Value, parse

_BOOLEANS = {"true": True, "t": True, "yes": True, "false": False, "f": False, "no": False}
_MAX_LITERAL_DIGITS = 18


def evaluate(text: str) -> "Value | None":
    """The value of an expression that stands alone, or None if the text is not an expression."""
    try:
        return parse(text, old=True).evaluate(None, None, int(time.time()))
    except ParseError:
        return None


def to_number(text: str) -> float | None:
    """The integer or real that the text gives, if any."""
    text = text.strip()
    digits = text.removeprefix("-")
    if digits.isascii() and digits.isdigit() and len(digits) <= _MAX_LITERAL_DIGITS:
        return int(text)
    value = evaluate(text)
    return value if isinstance(value, int | float) else None


def to_integer(text: str) -> int | None:
    """As `to_number`, dropping any fraction."""
    number = to_number(text)
    return int(number) if number is not None and -(2**63) <= number < 2**63 else None


def to_boolean(text: str) -> bool | None:
    """The boolean that the text gives, if any."""
    if (word := literal_boolean(text)) is not None:
        return word
    number = to_number(text)
    return None if number is None else bool(number)


def literal_boolean(text: str) -> bool | None:
    return _BOOLEANS.get(text.strip().lower())
