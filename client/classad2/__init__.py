"""HTCondor's `classad2` module, over `roost.classads`. Under `roost exec` it is imported by that name."""

from roost.base.version import HTCONDOR_VERSION

from .ads import ClassAd, ClassAdException, ExprTree, Value
from .last_error import lastError
from .parsing import ParserType, parseAds, parseNext, parseOne, quote, unquote

__all__ = [
    "ClassAd",
    "ClassAdException",
    "ExprTree",
    "Parser",
    "ParserType",
    "Value",
    "lastError",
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
