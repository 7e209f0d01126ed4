"""Version 1's ClassAd and ExprTree. An expression has operators, and remembers the ad that it came from."""

# ruff: noqa: A002  Parameters have the names that HTCondor gives them.

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from enum import IntEnum
from typing import Any

from roost import classads
from roost.classads import Expr, nodes

from .. import classad2
from ..classad2.flattening import grouped
from .errors import ClassAdEvaluationError, ClassAdParseError, ClassAdValueError, raising


class Value(IntEnum):
    Error = 1
    Undefined = 2

    def __str__(self) -> str:
        return self.name

    def __bool__(self) -> bool:
        if self is Value.Error:
            raise ClassAdEvaluationError("Unable to evaluate expression.")
        return False


def _operator(symbol: str, reflected: bool = False) -> Callable[["ExprTree", object], Any]:
    def apply(self: "ExprTree", other: object) -> "ExprTree":
        left, right = (grouped(node_of(each)) for each in ((other, self) if reflected else (self, other)))
        is_logical = symbol in ("&&", "||")
        node = nodes.Logical(symbol, (left, right)) if is_logical else nodes.Binary(symbol, left, right)
        return ExprTree(Expr(node), self._scope)

    return apply


class ExprTree(classad2.ExprTree):
    __slots__ = ("_scope",)

    def __init__(self, expr: "str | classad2.ExprTree | Expr", scope: classad2.ClassAd | None = None) -> None:
        with raising(ClassAdParseError):
            super().__init__(expr)
        self._scope = scope

    def simplify(
        self, scope: classad2.ClassAd | None = None, target: classad2.ClassAd | None = None
    ) -> "ExprTree":
        return ExprTree(super().simplify(self._scope if scope is None else scope, target))

    def eval(self, scope: classad2.ClassAd | None = None, target: classad2.ClassAd | None = None) -> Any:
        return to_version1(super().eval(scope, target), self._scope if scope is None else scope)

    def sameAs(self, expr: "ExprTree") -> bool:
        return self.expr == expr.expr

    def __bool__(self) -> bool:
        return bool(self.eval())

    def __int__(self) -> int:
        return self._number(int)  # type: ignore[return-value]

    def __float__(self) -> float:
        return self._number(float)

    def __getitem__(self, index: int) -> Any:
        if not isinstance(value := self.eval(), list | str):
            raise ClassAdValueError("ClassAd expression is unsubscriptable.")
        return value[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return ExprTree, (self.expr,)

    def _get(self, index: object) -> "ExprTree":
        """The expression `self[index]`, unevaluated. Version 1 documents it under this name."""
        return ExprTree(Expr(nodes.Subscript(grouped(self.expr.node), node_of(index))), self._scope)

    def _number(self, kind: type[int] | type[float]) -> float:
        value = self.eval()
        try:
            return kind(str(value) if isinstance(value, Value) else value)
        except (TypeError, ValueError):
            raise ClassAdValueError("Unable to convert expression to numeric type.") from None

    __hash__ = classad2.ExprTree.__hash__
    and_, or_, is_, isnt_ = map(_operator, ("&&", "||", "=?=", "=!="))
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = map(_operator, ("==", "!=", "<", "<=", ">", ">="))
    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", reflected=True)
    __mod__, __rmod__ = _operator("%"), _operator("%", reflected=True)
    __and__, __rand__ = _operator("&"), _operator("&", reflected=True)
    __or__, __ror__ = _operator("|"), _operator("|", reflected=True)
    __xor__, __rxor__ = _operator("^"), _operator("^", reflected=True)
    __lshift__, __rlshift__ = _operator("<<"), _operator("<<", reflected=True)
    __rshift__, __rrshift__ = _operator(">>"), _operator(">>", reflected=True)


class ClassAd(classad2.ClassAd):
    __slots__ = ()

    def __init__(self, input: str | Mapping[str, Any] | classads.ClassAd | None = None) -> None:
        with raising(ClassAdParseError if isinstance(input, str) else ClassAdValueError):
            super().__init__(input)

    def __getitem__(self, key: str) -> Any:
        return to_version1(super().__getitem__(key), self)

    def __setitem__(self, key: str, value: Any) -> None:
        with raising(ClassAdValueError):
            super().__setitem__(key, _to_version2(value))

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and key in self.ad

    def __str__(self) -> str:
        from roost.classads.printer import PrettyPrinter

        return PrettyPrinter().text(Expr.of(self.ad).node)

    def __reduce__(self) -> tuple[Any, ...]:
        return ClassAd, (self.ad.flattened(),)

    def lookup(self, attr: str) -> ExprTree:
        return ExprTree(super().lookup(attr), self)

    def flatten(self, expr: object) -> Any:
        return to_version1(super().flatten(ExprTree(Expr(node_of(expr)))))


def node_of(value: object) -> nodes.Node:
    """The tree of an expression, or of a Python value as a literal."""
    return ClassAd({"value": value}).lookup("value").expr.node


def to_version1(value: Any, scope: classad2.ClassAd | None = None) -> Any:
    """A value of an attribute as version 1 gives it: a nested ad is a dict, and a time has no zone."""
    match value:
        case classad2.Value():
            return Value(value)
        case classad2.ExprTree():
            return ExprTree(value, scope)
        case classad2.ClassAd():
            return dict(ClassAd(value.ad))
        case list():
            return [to_version1(member, scope) for member in value]
        case datetime():
            return value.replace(tzinfo=None)
    return value


def _to_version2(value: Any) -> Any:
    match value:
        case Value():
            return classad2.Value(value)
        case dict():
            return {name: _to_version2(member) for name, member in value.items()}
        case list() | tuple() | set():
            return list(map(_to_version2, value))
        case datetime(tzinfo=None):
            return value.replace(tzinfo=UTC)
    return value
