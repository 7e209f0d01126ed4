"""A cell turns an ad into a piece of text, and knows which attributes it needs for that."""

import re
from collections.abc import Callable
from math import isfinite
from typing import NamedTuple

from ...classads import ERROR, UNDEFINED, ClassAd, Expr, ParseError, Value, parse
from ...config.errors import UserError
from . import units

MAX_FIELD_WIDTH = 9999

_KEYWORDS = frozenset({"true", "false", "undefined", "error", "my", "target", "parent", "currenttime"})
_CONVERSION = r"(?s)((?:[^%]|%%)*)%([-+ #0']*[0-9]*(?:\.[0-9]*)?)[hlLqjzt]*([a-zA-Z])(.*)"
_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}


class Cell(NamedTuple):
    """`text` gives None where the ad has no fitting value. `reads` is None if it may read anything."""

    text: Callable[[ClassAd, float], str | None]
    reads: tuple[str, ...] | None


class Source(NamedTuple):
    """An attribute or an expression."""

    value: Callable[[ClassAd, float], Value]
    reads: tuple[str, ...] | None


def expression(text: str, what: str = "expression") -> Expr:
    """What a user typed, in the old syntax."""
    try:
        return parse(text, old=True)
    except ParseError as error:
        raise UserError(f'Parse error in {what} "{text}"', outcome=str(error)) from None


def is_attribute(text: str) -> bool:
    return text.isidentifier() and text.lower() not in _KEYWORDS


def source(text: str) -> Source:
    if is_attribute(text):  # The usual case, which need not load the parser.
        return Source(lambda ad, now: ad.evaluate(text, now), (text,))
    expr = expression(text)
    return Source(lambda ad, now: expr.evaluate(ad, None, now), reads_of(expr))


def reads_of(expr: Expr) -> tuple[str, ...] | None:
    return None if expr.opaque else tuple(name for _, name in expr.references)


def all_reads(*reads: tuple[str, ...] | None) -> tuple[str, ...] | None:
    return None if None in reads else tuple({name: None for names in reads for name in names or ()})


def show(value: object) -> str:
    """A string bare, and anything else as an expression."""
    return str(value) if type(value) is str or type(value) is int else quote(value)


def quote(value: object) -> str:
    return Expr.of(value).text(old=True)


def plain(text: str, render: Callable[[Value], str] = show) -> Cell:
    """Any value, "undefined" included."""
    value, reads = source(text)
    return Cell(lambda ad, now: render(value(ad, now)), reads)


def defined(text: str, render: Callable[[Value], str] = show) -> Cell:
    value, reads = source(text)
    return Cell(lambda ad, now: None if (found := value(ad, now)) is UNDEFINED else render(found), reads)


def number(text: str, render: Callable[[float], str]) -> Cell:
    value, reads = source(text)

    def cell(ad: ClassAd, now: float) -> str | None:
        found = value(ad, now)
        return render(found) if isinstance(found, int | float) and isfinite(found) else None

    return Cell(cell, reads)


def raw(text: str) -> Cell:
    """An attribute's definition, not its value."""
    if is_attribute(text):
        return Cell(lambda ad, _: quote(ad.get(text, UNDEFINED)), (text,))
    written = expression(text).text(old=True)
    return Cell(lambda _ad, _now: written, ())


def printf(template: str, text: str) -> Cell:
    """C's printf with one conversion, and HTCondor's %v, %V, %r, %T and %Y."""
    if not (match := re.fullmatch(_CONVERSION, template)):
        literal = template.replace("%%", "%")
        return Cell(lambda _ad, _now: literal, ())
    before, options, kind, after = (part.replace("%%", "%") for part in match.groups())
    if any(float(digits) > MAX_FIELD_WIDTH for digits in re.findall(r"\d+", options)):
        raise UserError(f"The format '{template}' is wider than the limit of {MAX_FIELD_WIDTH} characters.")
    converted, reads = _conversion("%" + options.replace("'", ""), kind, text)

    def cell(ad: ClassAd, now: float) -> str | None:
        middle = converted(ad, now)
        return None if middle is None else before + middle + after

    return Cell(cell, reads)


def unescape(text: str) -> str:
    """C's backslash escapes, which a shell leaves in a quoted format."""

    def character(match: re.Match[str]) -> str:
        octal, hexadecimal, other = match.groups()
        if other:
            return _ESCAPES.get(other, other if other in "\\'\"?" else match[0])
        return chr(int(octal, 8) if octal else int(hexadecimal, 16))

    return re.sub(r"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(.))", character, text)


def _conversion(options: str, kind: str, text: str) -> Cell:
    if kind in "diouxX":
        return number(text, lambda value: (options + kind) % int(value))
    if kind in "eEfFgG":
        return number(text, lambda value: (options + kind) % value)
    if kind == "c":
        return number(text, lambda value: chr(int(value) % 128))
    if kind in "TY":
        return number(text, units.duration if kind == "T" else units.date)
    makers: dict[str, Callable[[str], Cell]] = {
        "s": _string,
        "v": plain,
        "V": lambda text: plain(text, quote),
        "r": raw,
        "R": raw,
    }
    if kind not in makers:
        raise UserError(f"%{kind} is not a conversion.", expected="one of %d, %f, %s, %v, %V, %r, %T and %Y")
    words, reads = makers[kind](text)
    return Cell(lambda ad, now: None if (found := words(ad, now)) is None else f"{options}s" % found, reads)


def _string(text: str) -> Cell:
    """As HTCondor's %s: a string's value, or else the attribute's definition."""
    value, reads = source(text)

    def cell(ad: ClassAd, now: float) -> str | None:
        found = value(ad, now)
        if isinstance(found, str):
            return found
        return quote(ad[text]) if text in ad and found is not ERROR else None

    return Cell(cell, reads)
