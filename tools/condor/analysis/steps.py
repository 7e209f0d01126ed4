"""An expression as HTCondor's analysis prints it, and its table of conditions.

HTCondor numbers every operand of && and ||, and every result of one, in the order of evaluation. It lists
only the steps that tell something, which is why the numbers have gaps.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from roost.classads import ClassAd, Expr, is_true, nodes
from roost.classads.references import free_references

WIDTH = 76
MAX_UNFOLDING = 8
_UNITS = {"requestdisk": " (kb)", "disk": " (kb)", "requestmemory": " (mb)", "memory": " (mb)"}


def wrapped(expr: Expr) -> Iterator[str]:
    """An expression as indented lines, each of which ends at a && or a ||."""
    line, depth = "", 0
    for piece in expr.text(old=True).replace("&& ", "&&\0").replace("|| ", "||\0").split("\0"):
        if line and len(line) + 1 + len(piece) > WIDTH:
            yield line
            line = ""
        line += f" {piece}" if line else "  " * (2 + max(depth, 0)) + piece
        depth += piece.count("(") - piece.count(")")
    yield line


def definitions(ad: ClassAd, keys: Iterable[str], prefix: str = "", units: bool = True) -> list[str]:
    return [
        f"    {prefix}{ad.spelling(key)} = {Expr.of(ad[key]).text(old=True)}{_UNITS.get(key, '') * units}"
        for key in sorted(keys)
        if key in ad and key != "requirements"
    ]


@dataclass
class _Step:
    number: int
    text: str
    matched: int
    """A bit mask of the targets for which the step is true."""
    constant: bool = False
    shown: bool = True


class Steps:
    """The conditions of one ad's Requirements, against the ads of the other side."""

    def __init__(self, ad: ClassAd, targets: Sequence[ClassAd], now: float) -> None:
        self._ad, self._targets, self._now = ad, targets, now
        self._steps: list[_Step] = []
        self._whole = self._add(Expr.of(ad.get("Requirements", True)).node, 0)

    def lines(self, noun: str) -> Iterator[str]:
        yield f"{noun:>{15 if len(noun) > 5 else 14}}"
        yield "Step    Matched  Condition"
        yield "-----  --------  ---------"
        for step in [self._whole] if self._whole.constant else self._steps:
            if step is self._whole and step.constant:
                yield f"{f'[{step.number}]':<5} {'always' if step.matched else 'never':>9}  {step.text}"
            elif step.shown and not step.constant:
                yield f"{f'[{step.number}]':<5} {step.matched.bit_count():>9}  {step.text}"

    def _add(self, node: nodes.Node, depth: int) -> _Step:
        """Add the steps of a subexpression, and return the one that gives its value."""
        match node := nodes.bare(node):
            case nodes.Logical(operator, (first, *others)):
                result = self._add(first, depth)
                for other in others:
                    result = self._join(operator, result, self._add(other, depth))
                return result
            case nodes.Reference(name, "" | "my") if depth < MAX_UNFOLDING and self._is_condition(name):
                return self._add(Expr.of(self._ad[name]).node, depth + 1)
        expr, ad = Expr(node), self._ad
        bits = ["01"[is_true(expr.evaluate(ad, target, self._now))] for target in self._targets]
        return self._append(expr.text(old=True), int("0" + "".join(bits), 2), self._is_constant(expr))

    def _is_condition(self, name: str) -> bool:
        return name in self._ad and (isinstance(self._ad[name], Expr) or name.lower() == "start")

    def _is_constant(self, expr: Expr) -> bool:
        references = free_references(expr.node)
        if expr.volatile or any(each.scope == "target" or each.name not in self._ad for each in references):
            return False
        return bool(self._targets) and not self._ad.reads(each.name for each in references).other

    def _append(self, text: str, matched: int, constant: bool) -> _Step:
        self._steps.append(_Step(len(self._steps), text, matched, constant))
        return self._steps[-1]

    def _join(self, operator: str, left: _Step, right: _Step) -> _Step:
        is_and = operator == "&&"
        matched = left.matched & right.matched if is_and else left.matched | right.matched
        right_number = len(self._steps) - 1
        joined = self._append(f"[{left.number}] {operator} [{right.number}]", matched, False)
        for side, other in ((left, right), (right, left)):
            if side.constant:
                joined.shown = False
                return other if bool(side.matched) == is_and else side
        joined.shown = matched not in (left.matched, right.matched)
        if joined.shown:
            return joined
        if is_and:
            if matched != right.matched:
                self._steps[right_number].shown = False
            return left if matched == left.matched else right
        kept, dropped = (right, left) if matched == right.matched else (left, right)
        dropped.shown = False
        return kept
