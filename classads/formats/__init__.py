"""Ads as text, many to a file: -long (the old syntax), the new syntax, JSON and XML.

Attributes are written in the order of their lower-case names, inherited ones included.
"""

import re
from collections.abc import Iterable, Iterator

from ..ad import ClassAd
from ..expr import Expr
from ..nodes import Literal
from .native import Neighbours, format_long, format_new, read_long, read_new

__all__ = [
    "format_ads",
    "format_long",
    "format_new",
    "format_value",
    "read_ads",
    "read_long",
    "read_new",
    "style_of",
]


def read_ads(text: str, style: str | None = None) -> list[ClassAd]:
    """The ads in a text of the style "long", "new", "json" or "xml", or of the one that it starts like."""
    text = text.removeprefix("\ufeff")
    match style or style_of(text):
        case "long":
            return read_long(text)
        case "new":
            return read_new(text)
        case "json" | "jsonl":
            from .json import read_json

            return read_json(text)
        case "xml":
            from .xml import read_xml

            return read_xml(text)
    raise ValueError(f"{style!r} is no style of ads")


def style_of(text: str) -> str:
    start = re.match(r'\s*(?:(?P<xml><)|(?P<json>\[\s*(?:\{|\]\s*\Z)|\{\s*")|(?P<new>[\[{]))', text)
    return (start and start.lastgroup) or "long"


def format_ads(ads: Iterable[ClassAd], style: str = "long") -> Iterator[str]:
    """The text that HTCondor's tools print for a style, or for "jsonl", in pieces to write one by one."""
    fields = Neighbours().field_texts
    match style:
        case "long":
            return (format_long(ad, fields) + "\n" for ad in ads if ad)
        case "new":
            return _enclosed("{", map(format_new, filter(None, ads)), "}")
        case "json" | "jsonl":
            from .json import format_json

            if style == "jsonl":
                return (format_json(ad, True, fields) + "\n" for ad in ads if ad)
            return _enclosed("[", (format_json(ad, False, fields) for ad in ads if ad), "]")
        case "xml":
            from .xml import format_document

            return format_document(filter(None, ads))
    raise ValueError(f"{style!r} is no style of ads")


def _enclosed(opener: str, texts: Iterable[str], closer: str) -> Iterator[str]:
    """Join the ads' texts between brackets. With no ads there is no text at all, not even the brackets."""
    lead = opener
    for text in texts:
        yield f"{lead}\n{text}\n"
        lead = ","
    if lead != opener:
        yield closer + "\n"


def format_value(value: object) -> str:
    """A value or an Expr as -af prints it: a string bare, and all else in the old syntax."""
    if type(value) is str or type(value) is int:
        return str(value)
    expr = Expr.of(value)
    match expr.node:
        case Literal(str(text)):
            return text
    return expr.text(old=True)
