"""Counts and lists, as messages for users word them."""

from collections.abc import Iterable

MAX_NAMED = 3


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[object], limit: int = MAX_NAMED) -> str:
    """A list such as "a, b, c and 12 more"."""
    words = list(dict.fromkeys(map(str, names)))
    if len(words) > limit + 1:
        words[limit:] = [f"{len(words) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))
