"""Version 1 of HTCondor's `classad` module, over version 2. `roost exec` gives it that name."""

# ruff: noqa: A002  Parameters have the names that HTCondor gives them.

from collections.abc import Callable, Iterator
from typing import IO, Any

from roost.classads import Expr, nodes

from .. import classad2
from ..classad2 import ClassAdException, Parser, lastError, quote, unquote, version
from .ads import ClassAd, ExprTree, Value, node_of
from .errors import (
    ClassAdEnumError,
    ClassAdEvaluationError,
    ClassAdInternalError,
    ClassAdOSError,
    ClassAdParseError,
    ClassAdTypeError,
    ClassAdValueError,
    raising,
)

__all__ = [
    "Attribute",
    "ClassAd",
    "ClassAdEnumError",
    "ClassAdEvaluationError",
    "ClassAdException",
    "ClassAdInternalError",
    "ClassAdOSError",
    "ClassAdParseError",
    "ClassAdTypeError",
    "ClassAdValueError",
    "ExprTree",
    "Function",
    "Literal",
    "Parser",
    "Value",
    "lastError",
    "parse",
    "parseAds",
    "parseNext",
    "parseOld",
    "parseOldAds",
    "parseOne",
    "quote",
    "register",
    "registerLibrary",
    "unquote",
    "version",
]
__version__ = version()


def Attribute(name: str) -> ExprTree:
    return ExprTree(Expr(nodes.Reference(name)))


def Function(name: str, *arguments: object) -> ExprTree:
    return ExprTree(Expr(nodes.Call(name, tuple(map(node_of, arguments)))))


def Literal(obj: object) -> ExprTree:
    return ExprTree(Expr(node_of(obj))).simplify()


def parseAds(input: str | IO[str], parser: Parser = Parser.Auto) -> Iterator[ClassAd]:
    with raising(ClassAdParseError):
        return (ClassAd(ad.ad) for ad in classad2.parseAds(input, parser))


def parseOne(input: str | IO[str], parser: Parser = Parser.Auto) -> ClassAd:
    with raising(ClassAdParseError):
        return ClassAd(classad2.parseOne(input, parser).ad)


def parseNext(input: str | IO[str], parser: Parser = Parser.Auto) -> ClassAd:
    with raising(ClassAdParseError):
        ad = classad2.parseNext(input, parser)
    if ad is None:
        raise StopIteration("All ads processed")
    return ClassAd(ad.ad)


def parse(input: str | IO[str]) -> ClassAd:
    return parseOne(input, Parser.New)


def parseOld(input: str | IO[str]) -> ClassAd:
    return parseOne(input, Parser.Old)


def parseOldAds(input: str | IO[str]) -> Iterator[ClassAd]:
    return parseAds(input, Parser.Old)


def register(function: Callable[..., Any], name: str | None = None) -> None:
    """Make a Python function a ClassAd function, in this process only."""
    from roost.classads.functions import registry

    def call(*arguments: object) -> object:
        result = function(*(ExprTree(Expr.of(argument)).eval() for argument in arguments))
        value = Expr(node_of(result)).evaluate(None, None, 0)
        return tuple(value) if isinstance(value, list) else value

    registry.function(name or function.__name__)(call)


def registerLibrary(path: str) -> None:
    raise ClassAdOSError("Roost's ClassAds load no shared libraries. See classad.register.")
