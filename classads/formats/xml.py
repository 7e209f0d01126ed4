"""Ads as XML. Inside its tags, a string still has the escapes of the new syntax."""

from collections.abc import Iterable, Iterator
from html import escape
from typing import Any
from xml.etree import ElementTree

from .. import nodes, times
from ..ad import ClassAd
from ..errors import ParseError, excerpt
from ..expr import Expr, parse
from ..lexer import unquote
from ..printer import NEW
from ..values import ERROR, UNDEFINED, AbsTime, RelTime, Scalar
from .native import field_texts

_INDENT = "    "
_HEADER = '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n'


def format_document(ads: Iterable[ClassAd]) -> Iterator[str]:
    yield _HEADER
    yield from map(format_xml, ads)
    yield "</classads>\n"


def format_xml(ad: ClassAd) -> str:
    return f"<c>\n{''.join(field_texts(ad, _field))}</c>\n"


def _field(name: str, value: Any, margin: str = _INDENT) -> str:
    node = value if isinstance(value, nodes.Node) else Expr.of(value).node
    return f'{margin}<a n="{escape(name)}">{_element(node, margin)}</a>\n'


def _record(fields: Iterable[tuple[str, nodes.Node]], margin: str) -> str:
    return f"<c>\n{''.join([_field(name, node, margin + _INDENT) for name, node in fields])}{margin}</c>"


def _element(node: nodes.Node, margin: str) -> str:
    match node:
        case nodes.Literal(value):
            return _scalar(value)
        case nodes.List(members):
            return f"<l>{''.join([_element(member, margin) for member in members])}</l>"
        case nodes.Record(fields):
            return _record(fields, margin)
    return f"<e>{escape(NEW.text(node), quote=False)}</e>"


def _scalar(value: Scalar) -> str:
    match value:
        case bool():
            return f'<b v="{"t" if value else "f"}"/>'
        case int():
            return f"<i>{value}</i>"
        case float():
            return f"<r>{NEW.digits(value).replace('NAN', 'NaN') if value else '0.0'}</r>"
        case str():
            return f"<s>{escape(NEW.escaped(value), quote=False)}</s>"
        case AbsTime():
            return f"<at>{times.format_time(value)}</at>"
        case RelTime():
            return f"<rt>{times.format_time(value)}</rt>"
    return "<un/>" if value is UNDEFINED else "<er/>"


def read_xml(text: str) -> list[ClassAd]:
    if "<!ENTITY" in text:
        raise ParseError("XML that defines its own entities is not read")
    try:
        root = ElementTree.fromstring(text.lstrip())
        return [ClassAd(_fields(element)) for element in ([root] if root.tag == "c" else root)]
    except (ElementTree.ParseError, ValueError) as error:
        raise ParseError(f"this is not ClassAd XML: {error}") from None
    except RecursionError:
        raise ParseError("this XML is nested too deep") from None


def _fields(record: ElementTree.Element) -> dict[str, Any]:
    if record.tag != "c" or any(len(field) != 1 or not field.get("n") for field in record):
        raise ParseError('expected <c> with <a n="Name"> around each value')
    return {field.attrib["n"]: _decoded(field[0]) for field in record}


def _decoded(element: ElementTree.Element) -> Any:
    text = element.text or ""
    match element.tag:
        case "i":
            return int(text)
        case "r":
            return float(text)
        case "s":
            return unquote(f'"{text}"', old=False)
        case "b":
            return element.get("v") == "t"
        case "e":
            return parse(text)
        case "at":
            return times.parse_absolute(text) or ERROR
        case "rt":
            return times.parse_relative(text) or ERROR
        case "un" | "er":
            return UNDEFINED if element.tag == "un" else ERROR
        case "l":
            return list(map(_decoded, element))
        case "c":
            return _fields(element)
    raise ParseError(f"{excerpt(element.tag)} is no tag of a value")
