"""The built-in functions. `FUNCTIONS` has each under its name in lower case.

A call of an unknown function, or with the wrong number of arguments, is ERROR and no syntax error.
"""

from . import (
    accounts,
    clock,
    conversion,
    environment,
    lists,
    numbers,
    reflection,
    regexps,
    string_lists,
    strings,
)
from .registry import FUNCTIONS, compile_call

__all__ = [
    "FUNCTIONS",
    "accounts",
    "clock",
    "compile_call",
    "conversion",
    "environment",
    "lists",
    "numbers",
    "reflection",
    "regexps",
    "string_lists",
    "strings",
]
