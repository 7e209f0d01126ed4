"""Mistakes that any ClassAd expression can have, whether in a job's requirements, its policy or a START."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from roost.base.spelling import nearest
from roost.base.wording import counted
from roost.classads import ClassAd, Expr, Value, nodes
from roost.classads.functions import FUNCTIONS
from roost.classads.patterns import pattern_error
from roost.classads.references import BUILT_IN_NAMES
from roost.classads.rewrite import with_nodes
from roost.jobs import attributes as attr

from ..feasibility import Feasibility
from .wording import written

COUNTERS = (attr.NUM_JOB_STARTS, "NumShadowStarts", "NumJobCompletions", "JobRunCount", "NumJobMatches")
SET_LATER = (
    *COUNTERS,
    *(attr.Q_DATE, attr.JOB_STATUS, "LastJobStatus", attr.ENTERED_CURRENT_STATUS),
    *(attr.EXIT_CODE, attr.EXIT_SIGNAL, attr.EXIT_BY_SIGNAL, "ExitStatus", "CompletionDate"),
    *(attr.HOLD_REASON, attr.HOLD_REASON_CODE, attr.HOLD_REASON_SUBCODE, "NumHolds"),
    *("LastHoldReason", "LastHoldReasonCode", "LastHoldReasonSubCode"),
    *("JobStartDate", "JobLastStartDate", attr.JOB_CURRENT_START_DATE, "JobCurrentStartExecutingDate"),
    *(attr.REMOTE_HOST, "LastRemoteHost", "LastMatchTime", "LastVacateTime", "NumShadowExceptions"),
    *(attr.REMOTE_WALL_CLOCK_TIME, "LastRemoteWallClockTime"),
    *("RemoteUserCpu", "RemoteSysCpu", "CumulativeRemoteUserCpu", "CumulativeRemoteSysCpu", "CpusUsage"),
    *("MemoryUsage", "ResidentSetSize", "ResidentSetSize_RAW", "GPUsUsage", "GPUsMemoryUsage"),
)
"""The attributes that a job gains once it has been queued, or has run."""

_SET_LATER = re.compile("|".join((*SET_LATER, r"MachineAttr\w+\d+", r"LastMatchName\d+")), re.IGNORECASE)
_PATTERN_FUNCTIONS = {"regexp", "regexps", "regexpmember", "stringlist_regexpmember", "replace", "replaceall"}
_COMPARISONS = ("==", "=?=", "!=", "=!=", "<", "<=", ">", ">=")


class Mistake(NamedTuple):
    """A faulty node of an expression, with its replacement if one is known."""

    kind: str
    text: str
    node: nodes.Node
    replacement: nodes.Node | None = None
    fix: str = ""
    """What to do, if it is not to replace the node."""

    def applied_to(self, clause: Expr) -> Expr:
        return with_nodes(clause.node, {id(self.node): self.replacement}) if self.replacement else clause


class Comparison(NamedTuple):
    node: nodes.Node
    operator: str
    attribute: nodes.Reference
    other: nodes.Node


def comparisons(clause: Expr) -> Iterator[Comparison]:
    """Each comparison with an attribute on either side. member() counts as one for each list member."""
    for node in clause.node.walk():
        match node:
            case nodes.Binary(operator, left, right) if operator in _COMPARISONS:
                for attribute, other in (map(nodes.bare, pair) for pair in ((left, right), (right, left))):
                    if isinstance(attribute, nodes.Reference):
                        yield Comparison(node, operator, attribute, other)
            case nodes.Call("member", (nodes.Reference() as attribute, nodes.List(members))):
                yield from (Comparison(node, "member", attribute, member) for member in members)


def values_of(node: nodes.Node, feasibility: Feasibility) -> list[Value]:
    """The distinct strings, numbers and booleans that a node of the job's clause has on the slots."""
    expr = Expr(node)
    values = (expr.evaluate(feasibility.job, slot, feasibility.now) for slot in feasibility.slots)
    return list(dict.fromkeys(value for value in values if isinstance(value, str | int | float)))


def is_set_later(name: str) -> bool:
    return _SET_LATER.fullmatch(name) is not None


def unquoted(node: nodes.Reference, job: ClassAd, slot: ClassAd) -> Iterator[Mistake]:
    """A mistake if the job's attribute was set to a word without quotes."""
    match Expr.of(job.get(node.name)).node:
        case nodes.Reference(word, "") if not (word in job or word in slot):
            if is_set_later(word) or word.lower() in BUILT_IN_NAMES:
                return
            text = f"With no quotes, the {word} of +{node.name} = {word} is an attribute's name."
            yield Mistake("missing_quotes", text, node, fix=f'Write +{node.name} = "{word}"')


def wrong_calls(clause: Expr, my: ClassAd, now: float) -> Iterator[Mistake]:
    for node in clause.node.walk():
        if not isinstance(node, nodes.Call):
            continue
        if node.key not in FUNCTIONS:
            meant = nearest(node.name, (function.name for function in FUNCTIONS.values()))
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
                valid = nodes.Literal(as_regular_expression(pattern))
                yield Mistake("invalid_pattern", text + advice, node.arguments[0], valid)


def as_regular_expression(pattern: str) -> str:
    """Translate a pattern of shell wildcards."""
    pieces = re.findall(r"\.?\*|\\?.", pattern.removeprefix("^").removesuffix("$"), re.DOTALL)
    wild = {"*": ".*", ".*": ".*", "?": ".", "-": "-"}
    return "".join(wild.get(piece) or re.escape(piece[-1]) for piece in pieces)
