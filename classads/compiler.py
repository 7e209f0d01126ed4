"""Turn a tree into closures of (my, target, now).

Matchmaking mostly compares a plain attribute with a literal or with another attribute. Those closures
read the ads' dictionaries themselves, and leave every other case to the general code.
"""

import functools
from typing import Any

from . import nodes, scopes
from .ad import ClassAd
from .expr import NO_AD, Code, Expr, LazyList, stored
from .nodes import Node
from .operators import BINARY, COMPARISONS, UNARY, Operator, truth
from .references import BUILT_IN_NAMES
from .values import ERROR, UNDEFINED, fold

# Integers up to this size convert to reals exactly, so they can be compared with reals directly.
_EXACT_IN_A_REAL = 1 << 53
_SHORT_TEXT = 256  # Comparing longer strings is charged to the evaluation's work limit.


def compile_node(node: Node) -> Code:
    match nodes.bare(node):
        case nodes.Literal(value):
            return constant(value)
        case nodes.Reference() as reference:
            return _reference(reference.key, reference.scope)
        case nodes.Binary("?:", left, right):
            return _default(compile_node(left), compile_node(right))
        case nodes.Binary(operator, left, right):
            return _binary(operator, nodes.bare(left), nodes.bare(right))
        case nodes.Logical(operator, terms):
            return _logical(operator == "||", tuple(map(compile_node, terms)))
        case nodes.Chain(operators, operands):
            return _chain(operators, list(map(compile_node, operands)))
        case nodes.Unary(operator, operand):
            apply, code = UNARY[operator], compile_node(operand)
            return lambda my, target, now: apply(code(my, target, now))
        case nodes.Conditional() | nodes.Call("ifthenelse", [_, _, _]) as choice:
            return _conditional(*map(compile_node, choice.children))
        case nodes.Call() as call:
            from .functions import compile_call

            return compile_call(call)
        case other:
            return _structure(other)


def _structure(node: Node) -> Code:
    """Compile lists, nested ads, subscripts and attribute selections."""
    match node:
        case nodes.List(members):
            held = tuple([stored(Expr(member)) for member in members])
            return lambda my, target, now: LazyList(node, held, my, target, now)
        case nodes.Record(fields):
            ad = ClassAd({name: Expr(definition) for name, definition in fields})
            return lambda my, target, now: scopes.ScopedAd(ad.copy(), my, target)
        case nodes.Select(base, name):
            code, key = compile_node(base), fold(name)
            return lambda my, target, now: scopes.select(code(my, target, now), key, now)
        case nodes.Subscript(base, index):
            code, which = compile_node(base), compile_node(index)
            return lambda my, target, now: scopes.subscript(
                code(my, target, now), which(my, target, now), now
            )
        case nodes.RootReference(name):
            key = fold(name)
            return lambda my, target, now: scopes.in_root(my, target, now, key)
    raise TypeError(node)


def constant(value: object) -> Code:
    return lambda my, target, now: value


@functools.lru_cache(maxsize=4096)
def _reference(key: str, scope: str) -> Code:
    elsewhere = scopes.scoped if scope else scopes.unscoped
    may_be_targets = not scope and key not in BUILT_IN_NAMES

    def in_my(my: ClassAd, target: ClassAd, now: float) -> Any:
        value = my.attrs.get(key)
        if value is None and (my.parent is None or (value := my.parent.lookup(key)) is None):
            if may_be_targets and type(my) is ClassAd:
                return in_target(my, target, now)
            return elsewhere(my, target, now, key)
        return value.follow(my, target, now) if type(value) is Expr else value

    def in_target(my: ClassAd, target: ClassAd, now: float) -> Any:
        value = target.attrs.get(key)
        if value is None and (target.parent is None or (value := target.parent.lookup(key)) is None):
            built_in = key in BUILT_IN_NAMES and target is not NO_AD
            return scopes.scoped(target, scopes.root(my), now, key) if built_in else UNDEFINED
        return value.follow(target, scopes.root(my), now) if type(value) is Expr else value

    return in_target if scope == "target" else in_my


def _binary(operator: str, left_node: Node, right_node: Node) -> Code:
    apply, left, right = BINARY[operator], compile_node(left_node), compile_node(right_node)
    holds = COMPARISONS.get(operator)
    if holds is None:
        return lambda my, target, now: apply(left(my, target, now), right(my, target, now))

    def compare(my: ClassAd, target: ClassAd, now: float) -> Any:
        a, b = left(my, target, now), right(my, target, now)
        return holds(a, b) if type(a) is type(b) is int else apply(a, b)

    match left_node, right_node:
        case nodes.Reference() as attribute, nodes.Literal(str(text)) if (
            operator in ("==", "!=") and text.isascii() and len(text) <= _SHORT_TEXT
        ):
            return _equals_text(attribute, text, operator == "==", compare)
        case nodes.Reference() as attribute, nodes.Literal(int(number)) if abs(number) < _EXACT_IN_A_REAL:
            return _compares_with_number(attribute, number, holds, compare)
        case nodes.Reference(_, "target") as offer, nodes.Reference(_, "" | "my") as request:
            return _compares_with_request(offer.key, request.key, holds, compare)
    return compare


def _equals_text(attribute: nodes.Reference, text: str, wanted: bool, general: Code) -> Code:
    key, scope, folded, length = attribute.key, attribute.scope, text.lower(), len(text)
    in_target = scope == "target"

    def equals(my: ClassAd, target: ClassAd, now: float) -> Any:
        value = (target if in_target else my).attrs.get(key)
        if type(value) is not str:
            return general(my, target, now)
        if value == text:
            return wanted
        return (len(value) == length and value.lower() == folded and value.isascii()) is wanted

    return equals


def _compares_with_number(attribute: nodes.Reference, number: int, holds: Operator, general: Code) -> Code:
    key, in_target = attribute.key, attribute.scope == "target"

    def compare(my: ClassAd, target: ClassAd, now: float) -> Any:
        value = (target if in_target else my).attrs.get(key)
        return (
            holds(value, number) if type(value) is int or type(value) is float else general(my, target, now)
        )

    return compare


def _compares_with_request(offer_key: str, request_key: str, holds: Operator, general: Code) -> Code:
    """A fast path for `TARGET.Memory >= RequestMemory`, where the request is usually in the cluster's ad."""

    def compare(my: ClassAd, target: ClassAd, now: float) -> Any:
        offer, request = target.attrs.get(offer_key), my.attrs.get(request_key)
        if request is None and my.parent is not None:
            request = my.parent.attrs.get(request_key)
        return holds(offer, request) if type(offer) is type(request) is int else general(my, target, now)

    return compare


def _logical(decisive: bool, terms: tuple[Code, ...]) -> Code:
    """The first true term decides `||` and the first false one `&&`, unless an error comes sooner."""
    neutral = not decisive

    def logical(my: ClassAd, target: ClassAd, now: float) -> Any:
        result: object = neutral
        for term in terms:
            value = term(my, target, now)
            if value is not neutral:
                if value is decisive or (value := truth(value)) is decisive or value is ERROR:
                    return value
                if value is UNDEFINED:
                    result = value
        return result

    return logical


def _chain(operators: tuple[str, ...], operands: list[Code]) -> Code:
    first = operands[0]
    steps = [(BINARY[operator], code) for operator, code in zip(operators, operands[1:], strict=True)]

    def chain(my: ClassAd, target: ClassAd, now: float) -> Any:
        value = first(my, target, now)
        for apply, operand in steps:
            value = apply(value, operand(my, target, now))
        return value

    return chain


def _default(preferred: Code, fallback: Code) -> Code:
    def default(my: ClassAd, target: ClassAd, now: float) -> Any:
        value = preferred(my, target, now)
        return fallback(my, target, now) if value is UNDEFINED else value

    return default


def _conditional(condition: Code, then: Code, otherwise: Code) -> Code:
    def conditional(my: ClassAd, target: ClassAd, now: float) -> Any:
        verdict = truth(condition(my, target, now))
        if verdict is True:
            return then(my, target, now)
        return otherwise(my, target, now) if verdict is False else verdict

    return conditional
