"""Ads as JSON. What JSON has no value for is a string of the form "\\/Expr(...)\\/"."""

import json
import math
import re
from typing import Any

from .. import nodes
from ..ad import ClassAd
from ..errors import ParseError
from ..expr import Expr, parse
from ..printer import NEW, OLD
from ..values import UNDEFINED
from .native import Fields, field_texts

_EXPRESSION_START, _EXPRESSION_END = "/Expr(", ")/"
# Only the escaped slash tells an expression from a string, and decoding loses it. So it first becomes a NUL,
# which no ClassAd string holds.
_ESCAPED_START, _MARKED_START = r'"\/Expr(', r'"\u0000/Expr('

_quoted = json.JSONEncoder(ensure_ascii=False).encode


def format_json(ad: ClassAd, one_line: bool = False, fields: Fields = field_texts) -> str:
    if one_line:
        return _enclosed("{", fields(ad, _field), "}", None)
    return _enclosed("{", fields(ad, _indented_field), "}", "\n")


def _field(name: str, value: Any, margin: str | None = None) -> str:
    return f"{_quoted(name)}: {_value(value, margin)}"


def _indented_field(name: str, value: Any) -> str:
    return _field(name, value, "\n  ")


def _object(fields: Any, margin: str | None) -> str:
    return _enclosed(
        "{", [_field(name, value, margin and margin + "  ") for name, value in fields], "}", margin
    )


def _enclosed(opener: str, items: list[str], closer: str, margin: str | None) -> str:
    inner = margin + "  " if margin and items else ""
    return opener + inner + f",{inner}".join(items) + (margin or "") + closer


def _value(value: Any, margin: str | None) -> str:
    match value.node if type(value) is Expr else value:
        case str(text) | nodes.Literal(str(text)):
            return _quoted(text)
        case int(number) | float(number) | nodes.Literal(int(number) | float(number)) if math.isfinite(
            number
        ):
            return OLD.scalar(number)
        case nodes.Literal(other) if other is UNDEFINED:
            return "null"
        case nodes.List(members):
            return _enclosed(
                "[", [_value(member, margin and margin + "  ") for member in members], "]", margin
            )
        case nodes.Record(fields):
            return _object(fields, margin)
        case nodes.Node() as node:
            source = NEW.text(node)
        case _:
            source = NEW.scalar(value)
    return f'{_ESCAPED_START}{_quoted(source)[1:-1]})\\/"'


def read_json(text: str) -> list[ClassAd]:
    """Read ads from a JSON array of objects, or from objects that follow one another."""
    marked = text.replace(_ESCAPED_START, _MARKED_START)
    decoder = json.JSONDecoder(strict=False)
    more = re.compile(r"[^\s,]").search
    found: list[Any] = []
    end = 0
    try:
        while start := more(marked, end):
            value, end = decoder.raw_decode(marked, start.start())
            found += value if isinstance(value, list) else [value]
        return [_ad(fields) for fields in found]
    except json.JSONDecodeError as error:
        raise ParseError(f"this is not JSON: {error.msg.lower()}", marked, error.pos) from None
    except RecursionError:
        raise ParseError("this JSON is nested too deep") from None
    except ValueError as error:
        raise ParseError(str(error)) from None


def _ad(fields: object) -> ClassAd:
    if not isinstance(fields, dict):
        raise ParseError("expected a JSON object for each ad")
    ad = ClassAd()
    for name, value in fields.items():
        try:
            ad[name] = value if type(value) is int else _decoded(value)
        except ParseError as error:
            raise ParseError(f"{name}: {error}") from None
    return ad


def _decoded(value: Any) -> Any:
    if type(value) is str and value[:1] == "\0":
        text = value[1:]
        is_expression = text.startswith(_EXPRESSION_START) and text.endswith(_EXPRESSION_END)
        return parse(text[len(_EXPRESSION_START) : -len(_EXPRESSION_END)]) if is_expression else text
    if type(value) is list:
        return list(map(_decoded, value))
    return {name: _decoded(member) for name, member in value.items()} if type(value) is dict else value
