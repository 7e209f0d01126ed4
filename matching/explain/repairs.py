"""Mistakes in a job's clause, and the clause as it was probably meant."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from ...classads import ClassAd, Expr, Value, is_true, nodes
from ...classads.functions import FUNCTIONS
from ...classads.patterns import pattern_error
from ...classads.references import BUILT_IN_NAMES, free_references
from ...classads.rewrite import with_nodes
from ...config.constants import to_number
from ..feasibility import Survey
from .wording import counted, nearest, unit_of, written

MOST_REPAIRS = 8
MOST_VALUES_COMPARED = 2000
_PATTERN_FUNCTIONS = {"regexp", "regexps", "regexpmember", "stringlist_regexpmember", "replace", "replaceall"}
_EQUALITIES = ("==", "=?=")
_COMPARISONS = (*_EQUALITIES, "!=", "=!=", "<", "<=", ">", ">=")


class Mistake(NamedTuple):
    kind: str
    text: str
    node: nodes.Node
    replacement: nodes.Node | None = None
    fix: str = ""
    """What to do, if it is not to replace the node."""


class Repairer:
    def __init__(self, survey: Survey) -> None:
        self._job, self._slots, self._now = survey.job, survey.slots, survey.now

    def repair(self, clause: Expr) -> tuple[Expr, list[Mistake]]:
        """Guesses, such as at a value's spelling, are made only while no machine meets the clause."""
        found: dict[str, Mistake] = {}
        sure: list[Callable[[Expr], Iterator[Mistake]]] = [self._calls, self._quotes, self._names]
        for finder in (*sure, self.shadowed, self._values):
            if finder not in sure and self._is_met(clause):
                break
            for _ in range(MOST_REPAIRS):
                mistake = next((each for each in finder(clause) if each.text not in found), None)
                if mistake is None:
                    break
                found[mistake.text] = mistake
                if mistake.replacement:
                    clause = with_nodes(clause.node, {id(mistake.node): mistake.replacement})
        return clause, list(found.values())

    def shadowed(self, clause: Expr) -> Iterator[Mistake]:
        references = free_references(clause.node)
        for node in references:
            is_compared_with_machines = any(r.key == node.key and r.scope == "target" for r in references)
            if not node.scope and node.name in self._job and node.key in self._machine_names:
                text = f"{node.name} is the job's own attribute here, which hides the machine's."
                if not is_compared_with_machines:
                    yield Mistake("shadowed", text, node, nodes.Reference(node.name, "TARGET"))

    @cached_property
    def _machine_names(self) -> dict[str, str]:
        """Spellings, by lower-case name."""
        names: dict[str, str] = {}
        for slot in self._slots:
            ad: ClassAd | None = slot
            while ad is not None:
                if not ad.attrs.keys() <= names.keys():
                    names |= {key: ad.spelling(key) for key in ad.attrs}
                ad = ad.parent
        return names

    def _is_met(self, clause: Expr) -> bool:
        return any(is_true(clause.evaluate(self._job, slot, self._now)) for slot in self._slots)

    def _is_undefined(self, node: nodes.Reference) -> bool:
        in_job = node.scope != "target" and node.name in self._job
        in_machines = node.scope != "my" and node.key in self._machine_names
        return not (in_job or in_machines or node.key in BUILT_IN_NAMES)

    def _values_of(self, node: nodes.Node) -> list[Value]:
        expr = Expr(node)
        values = (expr.evaluate(self._job, slot, self._now) for slot in self._slots)
        return list(dict.fromkeys(value for value in values if isinstance(value, str | int | float)))

    def _calls(self, clause: Expr) -> Iterator[Mistake]:
        return wrong_calls(clause, self._job, self._now)

    def _quotes(self, clause: Expr) -> Iterator[Mistake]:
        for _, attribute, value in comparisons(clause):
            match value:
                case nodes.Reference(word, "") if self._is_undefined(value):
                    texts = [each for each in self._values_of(attribute) if isinstance(each, str)]
                    is_a_value = word.lower() in map(str.lower, texts)
                    if is_a_value or (texts and not nearest(word, self._known_names(""), 0.85)):
                        text = f"With no quotes, {word} is an attribute's name, and nothing defines it."
                        yield Mistake("missing_quotes", text, value, nodes.Literal(word))
                case nodes.Select() if re.fullmatch(r"[\w.]+", word := written(Expr(value))):
                    if not self._values_of(value):
                        text = f"With no quotes, {word} is not a text."
                        yield Mistake("missing_quotes", text, value, nodes.Literal(word))
                case nodes.Literal():
                    yield from self._wrong_type(attribute, value)

    def _wrong_type(self, attribute: nodes.Reference, literal: nodes.Literal) -> Iterator[Mistake]:
        value, values = literal.value, self._values_of(attribute)
        if not values or not isinstance(value, str | int | float):
            return
        if isinstance(value, str) and not any(isinstance(each, str) for each in values):
            meant = {"true": True, "false": False}.get(value.lower(), to_number(value))
            text = f"{attribute.name} is not a text, so it cannot be compared with one in quotes."
            yield Mistake("wrong_type", text, literal, None if meant is None else nodes.Literal(meant))
        elif not isinstance(value, str) and all(isinstance(each, str) for each in values):
            text = f"{attribute.name} is a text, so what it is compared with needs quotes."
            yield Mistake("missing_quotes", text, literal, nodes.Literal(written(value)))

    def _known_names(self, scope: str) -> list[str]:
        return [*self._machine_names.values()] * (scope != "my") + self._job.keys() * (scope != "target")

    def _names(self, clause: Expr) -> Iterator[Mistake]:
        for node in free_references(clause.node):
            name, owner = node.name, "The job does not define" if node.scope == "my" else "No machine defines"
            if not self._is_undefined(node):
                yield from unquoted(node, self._job, self._slots[0]) if node.scope != "target" else ()
            elif not self._is_undefined(nodes.Reference(name)):
                other = nodes.Reference(name, "TARGET" if node.scope == "my" else "MY")
                text = f"{owner} {name}, but {'machines do' if node.scope == 'my' else 'the job does'}."
                yield Mistake("wrong_scope", text, node, other)
            elif meant := nearest(name, self._known_names(node.scope), 0.7):
                text = f"{owner} {name}. The nearest name is {meant}."
                yield Mistake("misspelt", text, node, nodes.Reference(meant, node.prefix))
            elif negation := _negation_of(node, clause):
                text = f"{owner} {name}, and the opposite of undefined is undefined."
                yield Mistake("undefined", text, negation, nodes.Binary("=!=", node, nodes.Literal(True)))
            else:
                fix = f"Leave that out, or have the machines that qualify list {name} in STARTD_ATTRS."
                yield Mistake("undefined", f"{owner} {name}.", node, fix="" if node.scope == "my" else fix)

    def _values(self, clause: Expr) -> Iterator[Mistake]:
        for operator, attribute, node in comparisons(clause):
            match node:
                case nodes.Literal(str(given)) if operator in _EQUALITIES:
                    texts = [each for each in self._values_of(attribute) if isinstance(each, str)]
                    if given not in texts and (meant := _meant(given, texts[:MOST_VALUES_COMPARED])):
                        text = f"The nearest {attribute.name} to {written(given)} is {written(meant)}."
                        yield Mistake("misspelt", text, node, nodes.Literal(meant))
                case nodes.Literal(int(amount) | float(amount)) if unit := unit_of(attribute.name):
                    if scaled := self._rescaled(clause, node, amount):
                        text = (
                            f"{attribute.name} counts {unit}, and {written(amount)} looks like another unit."
                        )
                        yield Mistake("wrong_unit", text, node, scaled)

    def _rescaled(self, clause: Expr, node: nodes.Node, amount: float) -> nodes.Node | None:
        """Only a number far from any machine's is taken for a wrong unit."""
        factors = (1024, 1024**2) if amount <= 512 else (1 / 1024, 1 / 1024**2) if amount >= 1e6 else ()
        scaled = (nodes.Literal(round(amount * factor)) for factor in factors if amount < 2**62)
        return next(
            (each for each in scaled if self._is_met(with_nodes(clause.node, {id(node): each}))), None
        )


def comparisons(clause: Expr) -> Iterator[tuple[str, nodes.Reference, nodes.Node]]:
    """The operator, an attribute, and what it is compared with, whichever comes first."""
    for node in clause.node.walk():
        if isinstance(node, nodes.Binary) and node.operator in _COMPARISONS:
            left, right = nodes.bare(node.left), nodes.bare(node.right)
            for attribute, other in ((left, right), (right, left)):
                if isinstance(attribute, nodes.Reference):
                    yield node.operator, attribute, other


def _negation_of(node: nodes.Node, clause: Expr) -> nodes.Node | None:
    negations = (
        each for each in clause.node.walk() if isinstance(each, nodes.Unary) and each.operator == "!"
    )
    return next((each for each in negations if nodes.bare(each.operand) is node), None)


def unquoted(node: nodes.Reference, job: ClassAd, slot: ClassAd) -> Iterator[Mistake]:
    """A job's attribute that was set to a word with no quotes."""
    match Expr.of(job.get(node.name)).node:
        case nodes.Reference(word, "") if word not in job and word not in slot:
            text = f"With no quotes, the {word} of +{node.name} = {word} is an attribute's name."
            yield Mistake("missing_quotes", text, node, fix=f'Write +{node.name} = "{word}"')


def wrong_calls(clause: Expr, my: ClassAd, now: float) -> Iterator[Mistake]:
    for node in clause.node.walk():
        if not isinstance(node, nodes.Call):
            continue
        if node.key not in FUNCTIONS:
            meant = nearest(node.name, (function.name for function in FUNCTIONS.values()), 0.7)
            call = nodes.Call(meant, node.arguments) if meant else None
            yield Mistake("unknown_function", f"There is no function {node.name}().", node, call)
        elif len(node.arguments) not in FUNCTIONS[node.key].arity:
            text = f"{node.name}() cannot take {counted(len(node.arguments), 'argument')}."
            yield Mistake("wrong_arguments", text, node)
        elif node.key in _PATTERN_FUNCTIONS:
            pattern = Expr(node.arguments[0]).evaluate(my, None, now)
            if isinstance(pattern, str) and (problem := pattern_error(pattern)):
                text = f"The pattern {written(pattern)} is invalid: {problem.partition(', at offset')[0]}."
                advice = " Any text is .* and not *" * ("*" in pattern)
                valid = nodes.Literal(_as_regular_expression(pattern))
                yield Mistake("invalid_pattern", text + advice, node.arguments[0], valid)


def _as_regular_expression(pattern: str) -> str:
    """Reads it as a shell's wildcards."""
    pieces = re.findall(r"\.?\*|\\?.", pattern.removeprefix("^").removesuffix("$"), re.DOTALL)
    wild = {"*": ".*", ".*": ".*", "?": ".", "-": "-"}
    return "".join(wild.get(piece) or re.escape(piece[-1]) for piece in pieces)


def _meant(given: str, values: list[str]) -> str | None:
    """A machine's short name stands for its full one."""
    full = (value for value in values if value.lower().startswith(given.lower() + "."))
    return next(full, None) or nearest(given, values)
