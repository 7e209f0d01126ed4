"""HTCondor's `classad2` module, over `roost.classads`. Under `roost exec` it is imported by that name."""

from typing import NoReturn

from roost.base.version import HTCONDOR_VERSION

from ..unsupported import not_provided
from .ads import ClassAd, ClassAdException, ExprTree, Value
from .parsing import ParserType, parseAds, parseNext, parseOne, quote, unquote

__all__ = [
    "ClassAd",
    "ClassAdException",
    "ExprTree",
    "Parser",
    "ParserType",
    "Value",
    "parseAds",
    "parseNext",
    "parseOne",
    "quote",
    "unquote",
    "version",
]

Parser = ParserType


def version() -> str:
    return ".".join(map(str, HTCONDOR_VERSION))


def __getattr__(name: str) -> NoReturn:
    raise not_provided(f"classad2.{name}")
