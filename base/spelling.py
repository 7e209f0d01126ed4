"""Suggestions for misspelt names ("did you mean"). A wrong guess misleads, so only typing errors count."""

import re
from collections.abc import Iterable

MAX_NAME_CHARS = 200
_WORD = r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+"


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    """The one candidate that is fewest typing errors away. Case, separators and leading zeros do not count.

    A name with another number is another name, as node3 is to node2 and has_avx2 to has_avx.
    """
    if len(name) > MAX_NAME_CHARS or not (words := _words(name)):
        return None
    typed, numbers = "".join(words), _numbers(words)
    by_errors: dict[int, dict[str, str]] = {}
    for candidate in candidates:
        if len(candidate) > 2 * len(name) + 2:
            continue
        others = _words(candidate)
        if _numbers(others) == numbers and (errors := _errors(typed, others)) is not None:
            by_errors.setdefault(errors, {}).setdefault(candidate.lower(), candidate)
    best = list(by_errors[min(by_errors)].values()) if by_errors else []
    return best[0] if len(best) == 1 else None


def _words(name: str) -> list[str]:
    return [word.lower().lstrip("0") or "0" for word in re.findall(_WORD, name)]


def _numbers(words: list[str]) -> list[str]:
    return [word for word in words if word.isdecimal()]


def _errors(typed: str, words: list[str]) -> int | None:
    """The number of typing errors between two names, or None if there are too many.

    Words that the names share are left out, so that HasR is no nearer to HasC than R is to C.
    """
    while len(words) > 1 and typed.startswith(words[0]):
        typed, words = typed.removeprefix(words[0]), words[1:]
    while len(words) > 1 and typed.endswith(words[-1]):
        typed, words = typed.removesuffix(words[-1]), words[:-1]
    meant = "".join(words)
    length = max(len(typed), len(meant))
    # In a short word another letter makes another word: min and mix, Cpus and GPUs.
    may_replace = length >= 6 or (length >= 4 and typed[:1] == meant[:1])
    allowed = 2 if length >= 8 else 1 if length >= 3 else 0
    return next((count for count in range(allowed + 1) if _is_within(typed, meant, count, may_replace)), None)


def _is_within(typed: str, meant: str, errors: int, may_replace: bool) -> bool:
    """Whether at most `errors` letters were added, left out, replaced, or swapped with the next."""
    if typed == meant:
        return True
    if not errors or abs(len(typed) - len(meant)) > errors:
        return False
    while typed[:1] == meant[:1]:
        typed, meant = typed[1:], meant[1:]
    rests = [(typed[1:], meant), (typed, meant[1:])]
    if may_replace:
        rests.append((typed[1:], meant[1:]))
    if typed[:2] == meant[1::-1]:
        rests.append((typed[2:], meant[2:]))
    return any(_is_within(*rest, errors - 1, may_replace) for rest in rests)
