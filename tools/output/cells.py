"""A cell turns an ad into a piece of text, and knows which attributes it needs for that."""

import re
from collections.abc import Callable
from math import isfinite
from typing import TYPE_CHECKING, NamedTuple

from roost.base.errors import UserError
from roost.classads import ERROR, UNDEFINED, ClassAd, Expr, ParseError, Value, parse

from . import units

if TYPE_CHECKING:
    from roost.config.macros.printf import Format

_KEYWORDS = frozenset({"true", "false", "undefined", "error", "my", "target", "parent", "currenttime"})
_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}


class Cell(NamedTuple):
    """Renders one value of an ad.

    `text` returns None if the ad has no suitable value. `reads` names the attributes that it needs, or is
    None if it may read any.
    """

    text: Callable[[ClassAd, float], str | None]
    reads: tuple[str, ...] | None


class Source(NamedTuple):
    """An attribute or expression that a cell evaluates, and the attributes that it reads."""

    value: Callable[[ClassAd, float], Value]
    reads: tuple[str, ...] | None


def expression(text: str, what: str = "expression") -> Expr:
    """Parse an expression that a user typed, in the old syntax. Raises UserError."""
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
    """A cell that shows any value, "undefined" included."""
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
    """A cell that shows an attribute's expression, unevaluated."""
    if is_attribute(text):
        return Cell(lambda ad, _: quote(ad.get(text, UNDEFINED)), (text,))
    written = expression(text).text(old=True)
    return Cell(lambda _ad, _now: written, ())


def printf(template: str, text: str, padded: bool = False) -> Cell:
    """C's printf with one conversion, and HTCondor's %v, %V, %r, %T and %Y.

    With `padded`, a value that does not fit the conversion still takes up its width.
    """
    from roost.config.macros.printf import Format

    try:
        layout = Format.read(template)
    except ValueError as error:
        raise UserError(f"The format {error}") from None
    if layout is None:
        literal = template.replace("%%", "%")
        return Cell(lambda _ad, _now: literal, ())
    converted, reads = cell = _conversion(layout, text)
    if not (padded and layout.width):
        return cell
    return Cell(lambda ad, now: converted(ad, now) or " " * layout.width, reads)


def unescape(text: str) -> str:
    """C's backslash escapes, which a shell leaves in a quoted format."""

    def characters(match: re.Match[str]) -> str:
        if other := match[1]:
            return _ESCAPES.get(other, other if other in "\\'\"?" else match[0])
        # Each number is a byte, so several may make up one character.
        numbers = match[0].split("\\")[1:]
        data = bytes(int(each[1:], 16) if each[0] == "x" else int(each, 8) % 256 for each in numbers)
        return data.decode(errors="replace")

    return re.sub(r"(?:\\[0-7]{1,3}|\\x[0-9a-fA-F]{1,2})+|\\(.)", characters, text)


def _conversion(layout: "Format", text: str) -> Cell:
    match layout.letter:
        case "d" | "i" | "o" | "u" | "x" | "X":
            return number(text, lambda value: layout.integer(int(value)))
        case "e" | "E" | "f" | "F" | "g" | "G":
            return number(text, layout.real)
        case "c":
            return number(text, lambda value: layout.text(chr(int(value) % 128)))
        case "T":
            return number(text, lambda value: layout.text(units.duration(value)))
        case "Y":
            return number(text, lambda value: layout.text(units.date(value)))
        case "v":
            return plain(text, lambda value: layout.text(show(value)))
        case "V":
            return plain(text, lambda value: layout.text(quote(value)))
        case "s" | "r" | "R":
            words, reads = _string(text) if layout.letter == "s" else raw(text)
            return Cell(
                lambda ad, now: None if (found := words(ad, now)) is None else layout.text(found), reads
            )
    raise UserError(
        f"%{layout.letter} is not a conversion.", expected="one of %d, %f, %s, %v, %V, %r, %T and %Y"
    )


def _string(text: str) -> Cell:
    """As HTCondor's %s: a string's value, or else the attribute's definition."""
    value, reads = source(text)

    def cell(ad: ClassAd, now: float) -> str | None:
        found = value(ad, now)
        if isinstance(found, str):
            return found
        return quote(ad[text]) if text in ad and found is not ERROR else None

    return Cell(cell, reads)
