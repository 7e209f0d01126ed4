"""The limits that keep a user's expression from stalling a daemon, and the work meter that enforces them.

The meter counts work and never time, so an evaluation ends the same way on every machine.
"""

MAX_TEXT = 1 << 20  # characters in one expression, and in a string that a function makes
MAX_TOKENS = 100_000  # in one expression
MAX_NESTING = 100  # levels of one expression's tree
MAX_NAME = 255  # characters in an attribute's name
MAX_PATTERN = 8_000  # characters
MAX_DEPTH = 200  # attributes being evaluated at once, which is also what ends a circular reference
MAX_COST = 250_000  # units in one evaluation; a unit is about one node
MAX_SEARCH_COST = 100_000  # units in one search for a pattern
CHARS_PER_UNIT = 32


class LimitError(Exception):
    """Ends a whole evaluation, whose value is then ERROR. No operator or function may catch it."""


class Meter:
    __slots__ = ("depth", "limit", "spent")

    def __init__(self) -> None:
        self.spent = 0
        self.limit = MAX_COST  # the reading at which the evaluation under way must stop
        self.depth = 0


meter = Meter()


def spent() -> int:
    """The evaluation work done so far in this process."""
    return meter.spent


def charge(units: int) -> None:
    meter.spent += units
    if meter.spent > meter.limit:
        raise LimitError


def charge_text(length: int) -> None:
    """Charge the work of one pass over a string. A string that is too long is refused before it is made."""
    if length > MAX_TEXT:
        raise LimitError
    charge(length // CHARS_PER_UNIT)
