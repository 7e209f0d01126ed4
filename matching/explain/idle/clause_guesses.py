"""Guesses at what a job's clause was meant to say. Only one that some machine meets is shown."""

import re
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches

from roost.base.spelling import nearest
from roost.classads import ClassAd, Expr, ParseError, nodes, parse
from roost.jobs.provenance import is_implausible

from ...feasibility import Feasibility
from ..expression_checks import Mistake, as_regular_expression, comparisons, values_of
from ..wording import TO_SMALLER_UNITS, unit_of, written

MAX_VALUES_COMPARED = 2000
MAX_SLOTS_SEARCHED = 200
_ORDER = {"regexp": "the pattern first", "stringlistmember": "the list last", "member": "the list last"}


def guesses(clause: Expr, feasibility: Feasibility) -> Iterator[Mistake]:
    """Possible mistakes in the clause, the likeliest first."""
    yield from _quoted_whole(clause.node)
    for node in clause.node.walk():
        match node:
            case nodes.Binary("&" | "|" as sign, left, right):
                text = f"{sign} works on bits. Conditions are joined by {sign * 2}."
                yield Mistake("wrong_type", text, node, nodes.Logical(sign * 2, (left, right)))
            case nodes.Call(key, (first, second, *rest)) if key in _ORDER:
                swapped = nodes.Call(node.name, (second, first, *rest))
                yield Mistake("wrong_arguments", f"{node.name}() takes {_ORDER[key]}.", node, swapped)
    for node, operator, attribute, other in comparisons(clause):
        match operator, other:
            case "==" | "=?=", nodes.Literal(str(given)):
                yield from _string_mistakes(node, attribute, other, given, feasibility)
            case "==", nodes.Literal(False):
                yield _allowing_undefined(node, attribute, nodes.Literal(True))
            case "!=", _:
                yield _allowing_undefined(node, attribute, other)
            case _, nodes.Literal(int(amount) | float(amount)) if unit := unit_of(attribute.name):
                text = f"{attribute.name} counts {unit}, and {written(amount)} looks like another unit."
                yield from (Mistake("wrong_unit", text, other, each) for each in _rescaled(amount, unit))


def _quoted_whole(node: nodes.Node) -> Iterator[Mistake]:
    match node:
        case nodes.Literal(str(text)) | nodes.Reference(text) if not text.isidentifier():
            with suppress(ParseError):
                yield Mistake(
                    "wrong_type", "Quotes around all of it make it no condition.", node, parse(text).node
                )


def _allowing_undefined(node: nodes.Node, attribute: nodes.Reference, other: nodes.Node) -> Mistake:
    text = "A comparison with what is not defined is undefined, which does not match."
    return Mistake("undefined", text, node, nodes.Binary("=!=", attribute, other))


def _string_mistakes(
    node: nodes.Node, attribute: nodes.Reference, literal: nodes.Node, given: str, feasibility: Feasibility
) -> Iterator[Mistake]:
    if re.search(r"[*?]", given):
        pattern = nodes.Literal(f"^{as_regular_expression(given)}$")
        yield Mistake(
            "wrong_type", "== knows no wildcards.", node, nodes.Call("regexp", (pattern, attribute))
        )
    texts = [each for each in values_of(attribute, feasibility) if isinstance(each, str)][
        :MAX_VALUES_COMPARED
    ]
    full_names = (text for text in texts if text.lower().startswith(given.lower() + "."))
    if meant := next(full_names, None) or nearest(given, texts):
        text = f"The nearest {attribute.name} to {written(given)} is {written(meant)}."
        yield Mistake("misspelt", text, literal, nodes.Literal(meant))
    for name in get_close_matches(attribute.name, _attributes_with_value(given, feasibility.slots), 1, 0):
        text = f"{written(given)} is a value of {name}, and not of {attribute.name}."
        yield Mistake("misspelt", text, attribute, nodes.Reference(name, "TARGET"))


def _attributes_with_value(text: str, slots: list[ClassAd]) -> set[str]:
    """The attributes that have this value on some slot."""
    attributes = (pair for slot in slots[:MAX_SLOTS_SEARCHED] for pair in slot.items())
    return {name for name, value in attributes if isinstance(value, str) and value.lower() == text.lower()}


def _rescaled(amount: float, unit: str) -> Iterator[nodes.Literal]:
    """The amount in other units, if it is far from what any machine would have."""
    if amount <= 512:
        yield from (nodes.Literal(round(amount * factor)) for factor in (1024, 1024**2))
    elif amount < 2**62 and is_implausible("memory" if unit == "MB" else "disk", amount):
        yield from (nodes.Literal(round(amount / factor)) for factor in TO_SMALLER_UNITS[unit])
