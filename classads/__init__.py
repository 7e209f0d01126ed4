"""The ClassAd language: parse, evaluate, print.

Importing this package loads only what holding and sending ads needs. The parser, the compiler, the
functions and `formats` load on first use. The tree of an expression is made of the classes in `nodes`.
"""

from .ad import ClassAd, Reads, WireAd
from .errors import ParseError
from .expr import Expr, Stored, parse, portable, unparse
from .limits import MAX_COST, spent
from .values import ERROR, UNDEFINED, AbsTime, RelTime, Value, is_true

__all__ = [
    "ERROR",
    "MAX_COST",
    "UNDEFINED",
    "AbsTime",
    "ClassAd",
    "Expr",
    "ParseError",
    "Reads",
    "RelTime",
    "Stored",
    "Value",
    "WireAd",
    "is_true",
    "parse",
    "portable",
    "spent",
    "unparse",
]
