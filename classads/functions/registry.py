"""Registering Python functions as ClassAd built-ins. A function's signature gives its number of arguments.

Each call is charged to the work limit for the strings and lists that go in and come out. A function charges
explicitly only for work that grows faster than those.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from .. import nodes
from ..ad import ClassAd
from ..compiler import compile_node, constant
from ..expr import LISTS, Code
from ..limits import CHARS_PER_UNIT, charge, charge_text
from ..values import ERROR, UNDEFINED, Exceptional

F = TypeVar("F", bound=Callable[..., Any])

_TAKES_ANY_NUMBER = 0x04  # inspect.CO_VARARGS, without the cost of importing inspect


class Function(NamedTuple):
    name: str
    arity: range
    compile: Callable[..., Code]  # from the nodes of the arguments


FUNCTIONS: dict[str, Function] = {}


def compile_call(call: nodes.Call) -> Code:
    known = FUNCTIONS.get(call.key)
    if known is None or len(call.arguments) not in known.arity:
        return constant(ERROR)
    return known.compile(*call.arguments)


def _register(name: str, signature: Callable[..., Any], hidden: int, compiler: Callable[..., Code]) -> None:
    named = signature.__code__.co_argcount - hidden
    most = sys.maxsize - 1 if signature.__code__.co_flags & _TAKES_ANY_NUMBER else named
    FUNCTIONS[name.lower()] = Function(
        name, range(named - len(signature.__defaults__ or ()), most + 1), compiler
    )


def form(name: str) -> Callable[[F], F]:
    """Register a function that takes the nodes of its arguments, unevaluated, and gives code."""

    def register(compiler: F) -> F:
        _register(name, compiler, 0, compiler)
        return compiler

    return register


def function(name: str, *, strict: bool = False, clock: bool = False) -> Callable[[F], F]:
    """Register a function of values.

    A `strict` one is not called when an argument is ERROR or UNDEFINED, which is then its value.
    One with `clock` gets the pool's time before its arguments.
    """

    def register(body: F) -> F:
        _register(name, body, clock, lambda *arguments: _call(body, arguments, strict, clock))
        return body

    return register


def _call(body: Callable[..., Any], arguments: tuple[nodes.Node, ...], strict: bool, clock: bool) -> Code:
    codes = tuple(map(compile_node, arguments))

    def call(my: ClassAd, target: ClassAd, now: float) -> Any:
        values = []
        exceptional = None
        for code in codes:
            value = code(my, target, now)
            kind = type(value)
            if kind is str:
                if len(value) > CHARS_PER_UNIT:
                    charge(len(value) // CHARS_PER_UNIT)
            elif kind is Exceptional:
                exceptional = ERROR if exceptional is ERROR else value
            elif kind in LISTS:
                charge(len(value))
            values.append(value)
        if strict and exceptional is not None:
            return exceptional
        result = body(now, *values) if clock else body(*values)
        if type(result) is str:
            charge_text(len(result))
        elif type(result) is tuple:
            charge(len(result))
        return result

    return call


def all_strings(*values: object) -> bool:
    return set(map(type, values)) <= {str}


def any_undefined(*values: object) -> bool:
    return any(value is UNDEFINED for value in values)
