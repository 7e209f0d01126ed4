"""ClassAd and ExprTree. As in HTCondor, values go into and come out of an ad as copies."""

# ruff: noqa: A002  Parameters have the names that HTCondor gives them.

import time
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from datetime import UTC, datetime
from enum import IntEnum
from typing import Any

from roost import classads
from roost.classads import ERROR, UNDEFINED, AbsTime, Expr, ParseError, RelTime, formats, nodes
from roost.classads.formats.json import format_json
from roost.classads.formats.native import sorted_items
from roost.classads.references import free_references
from roost.classads.values import from_bytes

from . import last_error
from .flattening import flattened


class ClassAdException(Exception):
    """Text that does not parse, or a value that an ad cannot hold."""


class Value(IntEnum):
    Error = 1
    Undefined = 2


@contextmanager
def parsing() -> Iterator[None]:
    try:
        yield
    except ParseError as error:
        last_error.record(str(error))
        raise ClassAdException(f"Unable to parse: {error}") from None


class ExprTree:
    """An expression in the new syntax. `expr` is Roost's own form of it."""

    __slots__ = ("expr",)

    def __init__(self, expr: "str | ExprTree | Expr | None" = None) -> None:
        if isinstance(expr, ExprTree):
            expr = expr.expr
        with parsing():
            text = "undefined" if expr is None else expr
            self.expr: Expr = text if isinstance(text, Expr) else classads.parse(str(text))

    def simplify(self, scope: "ClassAd | None" = None, target: "ClassAd | None" = None) -> "ExprTree":
        """The value, as an expression."""
        my, other = (None if ad is None else ad.ad for ad in (scope, target))
        value = self.expr.simplify(my, other, now := time.time())
        if isinstance(value.node, nodes.Literal) and value.node.value is ERROR:
            last_error.record(last_error.cause(self.expr.node, my, other, now))
        return ExprTree(value)

    def eval(self, scope: "ClassAd | None" = None, target: "ClassAd | None" = None) -> Any:
        return _to_python(self.simplify(scope, target).expr.node)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ExprTree) and self.expr == other.expr

    def __hash__(self) -> int:
        return hash(self.expr)

    def __repr__(self) -> str:
        return str(self.expr)

    def __reduce__(self) -> tuple[Any, ...]:
        return ExprTree, (self.expr,)


class ClassAd(MutableMapping[str, Any]):
    """The bindings' ClassAd, made from a dict or from text in the new syntax. It wraps Roost's `ad`."""

    __slots__ = ("ad",)

    def __init__(self, input: str | Mapping[str, Any] | classads.ClassAd | None = None) -> None:
        self.ad = input if isinstance(input, classads.ClassAd) else classads.ClassAd()
        if isinstance(input, str):
            if not isinstance(record := ExprTree(input).expr.node, nodes.Record):
                raise ClassAdException("Unable to parse string into a ClassAd: it must start with [")
            self.ad = _ad_of(record)
        elif isinstance(input, Mapping):
            self.update(input)
        elif input is not None and input is not self.ad:
            raise TypeError("input must be None, str, or dict")

    def __getitem__(self, key: str) -> Any:
        value = self.ad[_checked(key)]
        return _to_python(value.node) if isinstance(value, Expr) else value

    def __setitem__(self, key: str, value: Any) -> None:
        with parsing():
            self.ad[_checked(key)] = _from_python(value)

    def __delitem__(self, key: str) -> None:
        if self.ad.parent is not None:
            self.ad = self.ad.flattened()
        del self.ad[_checked(key)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.ad)

    def __len__(self) -> int:
        return len(self.ad)

    def __eq__(self, other: object) -> bool:
        return self.ad == other.ad if isinstance(other, ClassAd) else NotImplemented

    def __repr__(self) -> str:
        return classads.unparse(dict(sorted_items(self.ad)))

    def __str__(self) -> str:
        return formats.format_new(self.ad)

    def __reduce__(self) -> tuple[Any, ...]:
        return ClassAd, (self.ad.flattened(),)

    def lookup(self, attr: str) -> ExprTree:
        return ExprTree(Expr.of(self.ad[_checked(attr)]))

    def eval(self, attr: str) -> Any:
        return self.lookup(attr).eval(self)

    def flatten(self, expr: ExprTree) -> Any:
        """The expression with all that this ad decides evaluated: a value, if nothing else is left."""
        if not isinstance(expr, ExprTree):
            raise TypeError("expr must be an ExprTree")
        return _to_python(flattened(expr.expr.node, self.ad, time.time()))

    def matches(self, ad: "ClassAd") -> bool:
        """Whether this ad meets the Requirements of `ad`."""
        return classads.is_true(ad.ad.evaluate("Requirements", time.time(), self.ad))

    def symmetricMatch(self, ad: "ClassAd") -> bool:
        return self.matches(ad) and ad.matches(self)

    def internalRefs(self, expr: ExprTree) -> list[str]:
        return self._references(expr, own=True)

    def externalRefs(self, expr: ExprTree) -> list[str]:
        return self._references(expr, own=False)

    def printOld(self) -> str:
        return formats.format_long(self.ad)

    def printJson(self) -> str:
        return format_json(self.ad)

    formatOld = printOld
    formatJson = printJson

    def _references(self, expr: ExprTree, own: bool) -> list[str]:
        """The attributes that `expr` reads, directly or not: with `own` those in this ad, else the rest."""
        found: dict[tuple[bool, str], str] = {}
        pending = free_references(expr.expr.node)
        while pending:
            reference = pending.pop()
            value = None if reference.scope == "target" else self.ad.lookup(reference.key)
            name = f"{reference.prefix}.{reference.name}" if reference.scope == "target" else reference.name
            key = (value is not None, name.lower())
            if key not in found and isinstance(value, Expr):
                pending += free_references(value.node)
            found[key] = name
        return [found[key] for key in sorted(found) if key[0] == own]


def _checked(key: object) -> str:
    if not isinstance(key, str):
        raise TypeError("ClassAd keys are strings")
    return key


def _ad_of(record: nodes.Record) -> classads.ClassAd:
    return classads.ClassAd({name: Expr(node) for name, node in record.fields})


def _to_python(node: nodes.Node) -> Any:
    if isinstance(node, nodes.Record):
        return ClassAd(_ad_of(node))
    if isinstance(node, nodes.List):
        return [_to_python(member) for member in node.children]
    if not isinstance(node, nodes.Literal):
        return ExprTree(Expr(node))
    value = node.value
    if isinstance(value, AbsTime):
        return datetime.fromtimestamp(value.seconds, UTC)
    if isinstance(value, RelTime):
        return value.seconds
    return Value.Undefined if value is UNDEFINED else Value.Error if value is ERROR else value


def _from_python(value: object) -> object:
    match value:
        case Value():
            return UNDEFINED if value is Value.Undefined else ERROR
        case ExprTree():
            return value.expr
        case ClassAd():
            return value.ad
        case bytes():
            return from_bytes(value)
        case datetime():
            return AbsTime(int(value.timestamp()))
        case list() | tuple():
            return [_from_python(member) for member in value]
        case Mapping():
            return {_checked(name): _from_python(member) for name, member in value.items()}
    return value
