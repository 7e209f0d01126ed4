"""An expression: an immutable tree, with its compiled form and its analysis made on first use.

Inside an evaluation a list is a `LazyList` or a tuple of values. `Expr.evaluate` turns both into lists.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from . import nodes
from .errors import ParseError
from .limits import MAX_COST, MAX_DEPTH, MAX_NESTING, MAX_TEXT, LimitError, charge, charge_text, meter
from .nodes import Node
from .values import (
    ERROR,
    MAX_INTEGER,
    MIN_INTEGER,
    NUMBERS,
    UNDEFINED,
    AbsTime,
    Exceptional,
    Plain,
    RelTime,
    Value,
    from_bytes,
    in_whole_seconds,
    to_bytes,
)

if TYPE_CHECKING:
    from .ad import ClassAd
    from .references import Analysis

# Compiled code: (my, target, now) -> value. Its ads are never None.
Code: TypeAlias = Callable[["ClassAd", "ClassAd", float], Any]


class _NoAd:
    """Stands in for an ad that is not there, so that compiled code need not test for None."""

    attrs: Mapping[str, Any] = {}
    parent = outer = None


NO_AD: Any = _NoAd()


class Expr:
    __slots__ = ("_analysis", "_code", "_cost", "_wire", "node")

    def __init__(self, node: Node) -> None:
        self.node = node
        self._cost = node.size
        self._code: Code | None = None
        self._wire: bytes | None = None
        self._analysis: Analysis | None = None

    @staticmethod
    def of(value: object) -> "Expr":
        """The expression for a Python value: a string is a string, a mapping an ad, and None undefined."""
        return value if isinstance(value, Expr) else Expr(to_node(value))

    def evaluate(self, my: "ClassAd | None", target: "ClassAd | None", now: float) -> Value:
        """The value at the pool's time `now`. It is ERROR if the evaluation goes past a limit."""
        meter.spent = start = meter.spent + self._cost
        meter.limit = start + MAX_COST
        try:
            value: Value = (self._code or self._compile())(
                NO_AD if my is None else my, NO_AD if target is None else target, now
            )
            return _forced(value, 0) if type(value) in LISTS else value
        except (LimitError, RecursionError, ParseError):
            return ERROR

    def simplify(self, my: "ClassAd | None", target: "ClassAd | None", now: float) -> "Expr":
        """The value as HTCondor's tools print it, with the members of a list left unevaluated."""
        meter.limit = meter.spent + MAX_COST
        try:
            value = self.follow(NO_AD if my is None else my, NO_AD if target is None else target, now)
            result = Expr.of(in_whole_seconds(value))
            if type(value) is tuple:
                nodes.charge_tree(result.node)
            return result
        except (LimitError, RecursionError, ParseError):
            return Expr.of(ERROR)

    def follow(self, my: "ClassAd", target: "ClassAd", now: float) -> Any:
        """Evaluate as part of an evaluation in progress, within that evaluation's work limit."""
        meter.spent += self._cost
        if meter.spent > meter.limit or meter.depth >= MAX_DEPTH:
            raise LimitError
        meter.depth += 1
        try:
            return (self._code or self._compile())(my, target, now)
        finally:
            meter.depth -= 1

    def _compile(self) -> Code:
        from .compiler import compile_node

        self._code = compile_node(self.node)
        return self._code

    @property
    def analysis(self) -> "Analysis":
        if self._analysis is None:
            from .references import analyse

            self._analysis = analyse(self.node)
        return self._analysis

    @property
    def references(self) -> frozenset[tuple[str, str]]:
        """(scope, lower-case name) for each attribute named, where the scope is "my", "target" or ""."""
        return self.analysis.references

    @property
    def volatile(self) -> bool:
        """Whether the value can change while the ads do not: it reads the time or draws a number."""
        return self.analysis.volatile

    @property
    def opaque(self) -> bool:
        """Whether it can read attributes that `references` does not list."""
        return self.analysis.opaque

    @property
    def reads_any(self) -> bool:
        """Whether it can read any attribute of a whole ad, as eval() and `MY[name]` can."""
        return self.analysis.reads_any

    def clauses(self) -> list["Expr"]:
        """The terms that `&&` joins at the top, however they are grouped, without their parentheses."""
        node = nodes.bare(self.node)
        if isinstance(node, nodes.Logical) and node.operator == "&&":
            return [clause for term in node.terms for clause in Expr(term).clauses()]
        return [self if node is self.node else Expr(node)]

    def text(self, old: bool = False) -> str:
        """The expression as HTCondor prints it. The old syntax, of -long and -af, has shorter reals."""
        from .printer import NEW, OLD

        return (OLD if old else NEW).text(self.node)

    @property
    def wire(self) -> bytes:
        """Text in the new syntax that parses back to an equal expression."""
        if self._wire is None:
            from .printer import EXACT

            self._wire = EXACT.text(self.node).encode()
        return self._wire

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"Expr({self.wire.decode()!r})"

    def __eq__(self, other: object) -> bool:
        return self is other or (type(other) is Expr and self.wire == other.wire)

    def __hash__(self) -> int:
        return hash(self._wire or self.wire)

    def __reduce__(self) -> tuple[Any, ...]:
        return parse, (self.wire.decode(),)


Stored: TypeAlias = Plain | Expr  # what an ad holds under a name


def stored(expr: Expr) -> Stored:
    """A plain literal as its value. A string that is not UTF-8 stays an Expr, whose wire form has escapes."""
    node = expr.node
    if type(node) is not nodes.Literal:
        return expr
    value: Any = node.value
    return value if type(value) in NUMBERS or (type(value) is str and is_utf8(value)) else expr


def is_utf8(text: str) -> bool:
    return text.isascii() or len(text.encode(errors="ignore").decode()) == len(text)


class LazyList:
    """A list of unevaluated members. Each is evaluated on every use, in the scope of the list."""

    __slots__ = ("members", "my", "node", "now", "target")

    def __init__(
        self, node: nodes.List, members: tuple[Stored, ...], my: "ClassAd", target: "ClassAd", now: float
    ) -> None:
        self.node = node
        self.members = members
        self.my = my
        self.target = target
        self.now = now

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, index: int) -> Any:
        member = self.members[index]
        return member.follow(self.my, self.target, self.now) if type(member) is Expr else member

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self.members)))


LISTS = frozenset({tuple, LazyList})


def _forced(value: Any, depth: int) -> Any:
    if type(value) is str:
        charge_text(len(value))
    if type(value) not in LISTS:
        return value
    if depth > MAX_NESTING:
        raise LimitError
    charge(len(value))
    return [_forced(member, depth + 1) for member in value]


def to_node(value: Any, depth: int = 1) -> Node:
    """The tree for a value. It refuses a value that is nested too deep to be parsed again."""
    if isinstance(value, Expr | LazyList):
        node = value.node
    elif depth > MAX_NESTING:
        raise ParseError(f"the value is nested more than {MAX_NESTING} deep")
    elif isinstance(value, list | tuple):
        node = nodes.List(tuple([to_node(member, depth + 1) for member in value]))
    elif hasattr(value, "items"):
        node = nodes.Record(tuple([(name, to_node(member, depth + 1)) for name, member in value.items()]))
    else:
        return nodes.Literal(_scalar(value))
    if node.height > MAX_NESTING:
        raise ParseError(f"the value is nested more than {MAX_NESTING} deep")
    return node


def _scalar(value: object) -> Plain | Exceptional | AbsTime | RelTime:
    """The value in its exact type, so that an enum's member or a float's subclass is stored plainly."""
    if isinstance(value, bool | Exceptional | AbsTime | RelTime):
        return value
    if isinstance(value, int):
        if not MIN_INTEGER <= value <= MAX_INTEGER:
            raise ParseError("an integer must fit in 64 bits")
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, str):
        return from_bytes(to_bytes(value))
    if value is None:
        return UNDEFINED
    raise TypeError(f"a ClassAd cannot hold a {type(value).__name__}")


class _Cache:
    """Parsed expressions by their text. It is bounded by characters, because trees grow with those."""

    CAPACITY = 400_000
    ENTRY_COST = 20

    def __init__(self) -> None:
        self.entries: dict[tuple[str | bytes, bool], Expr] = {}
        self.used = 0

    def add(self, source: str | bytes, old: bool) -> Expr:
        from .parser import parse_tree

        text = source if isinstance(source, str) else from_bytes(source)
        expr = Expr(parse_tree(text, old))
        # Escapes and spaces make the wire form longer, and whoever receives it must be able to parse it.
        if len(text) > MAX_TEXT // 16 and len(expr.wire) > MAX_TEXT:
            raise ParseError(f"the expression is longer than {MAX_TEXT:,} characters when written in full")
        if self.used > self.CAPACITY:
            self.entries.clear()
            self.used = 0
        self.entries[source, old] = expr
        self.used += len(text) + self.ENTRY_COST
        return expr


_cache = _Cache()


def parse(text: str | bytes, old: bool = False) -> Expr:
    """Parse one expression, or raise ParseError. In the old syntax, `\\"` is the only escape in a string."""
    return _cache.entries.get((text, old)) or _cache.add(text, old)


def portable(value: Value) -> "Value | Expr":
    """An evaluation's result, to keep in an ad that is sent or stored. ERROR if it could not be read back.

    A result can be deeper or longer than any expression that the parser takes.
    """
    if type(value) in NUMBERS or value is UNDEFINED or (type(value) is str and is_utf8(value)):
        return value
    meter.limit = meter.spent + MAX_COST
    try:
        expr = Expr.of(value)
        nodes.charge_tree(expr.node)
        return parse(expr.wire)
    except (LimitError, ParseError):
        return ERROR


def unparse(value: object, old: bool = False) -> str:
    """A value or an Expr as text that `parse` reads. A string gets its quotes."""
    return Expr.of(value).text(old)
