"""Repairs of common mistakes in a job's clause: wrong calls, missing quotes and misspelt names."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice

from roost.base.spelling import nearest
from roost.classads import ClassAd, Expr, is_true, nodes
from roost.classads.references import BUILT_IN_NAMES, free_references
from roost.config.literals import to_number

from ...feasibility import Feasibility
from ..expression_checks import Mistake, comparisons, is_set_later, unquoted, values_of, wrong_calls
from ..wording import written
from .clause_guesses import guesses

MAX_REPAIRS = 8
MAX_GUESSES = 16


class ClauseRepairer:
    """Rewrites a clause as it was probably meant, given the attributes that the pool's slots have."""

    def __init__(self, feasibility: Feasibility) -> None:
        self._feasibility = feasibility
        self._job, self._slots, self._now = feasibility.job, feasibility.slots, feasibility.now

    def repair(self, clause: Expr) -> tuple[Expr, list[Mistake]]:
        """The repaired clause and its mistakes. Uncertain repairs are tried only while no slot meets it."""
        found: dict[str, Mistake] = {}
        sure: list[Callable[[Expr], Iterator[Mistake]]] = [self._calls, self._quotes, self._names]
        for finder in (*sure, self.shadowed, self._guesses):
            for _ in range(MAX_REPAIRS):
                if finder not in sure and self._is_met(clause):
                    break
                mistake = next((each for each in finder(clause) if each.text not in found), None)
                if mistake is None:
                    break
                found[mistake.text], clause = mistake, mistake.applied_to(clause)
        return clause, list(found.values())

    def shadowed(self, clause: Expr) -> Iterator[Mistake]:
        """Unscoped names that read the job's attribute, where the machine's was probably meant."""
        references = free_references(clause.node)
        for node in references:
            is_compared_with_machines = any(r.key == node.key and r.scope == "target" for r in references)
            if not node.scope and node.name in self._job and node.key in self._machine_names:
                text = f"{node.name} is the job's own attribute here, which hides the machine's."
                if not is_compared_with_machines:
                    yield Mistake("shadowed", text, node, nodes.Reference(node.name, "TARGET"))

    @cached_property
    def _machine_names(self) -> dict[str, str]:
        """The spelling of every slot attribute, by its lower-case name."""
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

    def _calls(self, clause: Expr) -> Iterator[Mistake]:
        return wrong_calls(clause, self._job, self._now)

    def _quotes(self, clause: Expr) -> Iterator[Mistake]:
        for _, _, attribute, value in comparisons(clause):
            match value:
                case nodes.Reference(word, "") if self._is_undefined(value) and not is_set_later(word):
                    yield from self._bare_word(attribute, value)
                case nodes.Select() if re.fullmatch(r"[\w.]+", word := written(Expr(value))):
                    if not values_of(value, self._feasibility):
                        text = f"With no quotes, {word} is not a text."
                        yield Mistake("missing_quotes", text, value, nodes.Literal(word))
                case nodes.Literal():
                    yield from self._wrong_type(attribute, value)

    def _bare_word(self, attribute: nodes.Reference, node: nodes.Reference) -> Iterator[Mistake]:
        word, values = node.name, values_of(attribute, self._feasibility)
        texts = [each.lower() for each in values if isinstance(each, str)]
        if word.lower() in texts or (texts and not nearest(word, self._known_names(""))):
            text = f"With no quotes, {word} is an attribute's name, and nothing defines it."
            yield Mistake("missing_quotes", text, node, nodes.Literal(word))
        elif values and (truth := _truth(word)) is not None:
            yield Mistake(
                "wrong_type", f"{word} is no value: there are true and false.", node, nodes.Literal(truth)
            )

    def _wrong_type(self, attribute: nodes.Reference, literal: nodes.Literal) -> Iterator[Mistake]:
        value, values = literal.value, values_of(attribute, self._feasibility)
        if not values or not isinstance(value, str | int | float):
            return
        if isinstance(value, str) and not any(isinstance(each, str) for each in values):
            meant = to_number(value) if (truth := _truth(value)) is None else truth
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
            elif node.scope != "target" and is_set_later(name):
                fix = f"Give it a value for the first run, as in ({name} ?: VALUE)"
                yield Mistake("undefined", f"The job has no {name} until it has run.", node, fix=fix)
            elif meant := nearest(name, self._known_names(node.scope)):
                text = f"{owner} {name}. The nearest name is {meant}."
                yield Mistake("misspelt", text, node, nodes.Reference(meant, node.prefix))
            elif negation := _negation_of(node, clause):
                text = f"{owner} {name}, and the opposite of undefined is undefined."
                yield Mistake("undefined", text, negation, nodes.Binary("=!=", node, nodes.Literal(True)))
            else:
                fix = f"Leave that out, or have the machines that qualify list {name} in STARTD_ATTRS."
                yield Mistake("undefined", f"{owner} {name}.", node, fix="" if node.scope == "my" else fix)

    def _guesses(self, clause: Expr) -> Iterator[Mistake]:
        tried = islice(guesses(clause, self._feasibility), MAX_GUESSES)
        return (guess for guess in tried if self._is_met(guess.applied_to(clause)))


def _truth(word: str) -> bool | None:
    return {"true": True, "yes": True, "false": False, "no": False}.get(word.lower())


def _negation_of(node: nodes.Node, clause: Expr) -> nodes.Node | None:
    negations = (
        each for each in clause.node.walk() if isinstance(each, nodes.Unary) and each.operator == "!"
    )
    return next((each for each in negations if nodes.bare(each.operand) is node), None)
