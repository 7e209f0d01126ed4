"""The ClassAd class: attributes by case-insensitive name, which hide those of an optional parent ad.

`attrs` maps lower-case names to plain values or Exprs. The first spelling of a name that the process
meets is kept once, for all ads, and an ad holds only the spellings in which it differs.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from roost.base.text import printable

from .errors import ParseError, excerpt
from .expr import Expr, Stored, parse, stored
from .limits import MAX_NAME
from .values import MAX_INTEGER, MIN_INTEGER, NUMBERS, UNDEFINED, Value, fold, truncate

WireAd = dict[str, Any]
T = TypeVar("T")

_MAX_SHARED_NAMES = 20_000
_key_of: dict[str, str] = {}
_spelling_of: dict[str, str] = {}


class _Folded(dict[str, str]):
    """The lower-case form of each name that has been looked up, whether or not any ad has it."""

    def __missing__(self, name: str) -> str:
        key = _key_of.get(name) or fold(name)
        if len(self) < _MAX_SHARED_NAMES and len(name) <= MAX_NAME:
            self[name] = key
        return key


_folded = _Folded()


def is_name(name: object) -> bool:
    """Whether an ad that is sent or read from a -long file may have an attribute of this name."""
    return type(name) is str and name.isascii() and name.isidentifier() and len(name) <= MAX_NAME


def shared_key(name: str) -> str | None:
    """The key of a name whose spelling all ads share, or None if an ad must remember this spelling itself."""
    key = _key_of.get(name)
    if (
        key is None
        and is_name(name)
        and len(_key_of) < _MAX_SHARED_NAMES
        and name.lower() not in _spelling_of
    ):
        key = _key_of[name] = name.lower()
        _spelling_of[key] = name
    return key


class Reads(NamedTuple):
    """The lower-case names on which some attributes depend, in their own ad and in the other one."""

    own: frozenset[str]
    other: frozenset[str]
    volatile: bool
    opaque: bool


class ClassAd:
    __slots__ = ("_spellings", "attrs", "parent")

    @property
    def outer(self) -> "ClassAd | None":
        """The ad in whose text this one is nested. Only an ad that an evaluation gave has one."""
        return None

    def __init__(
        self, mapping: "Mapping[str, Any] | ClassAd | None" = None, parent: "ClassAd | None" = None
    ) -> None:
        self.attrs: dict[str, Stored] = {}
        self.parent = parent
        self._spellings: dict[str, str] | None = None
        if mapping is not None:
            self.update(mapping)

    def lookup(self, key: str) -> Stored | None:
        """What this ad or its parent holds under a name that is already in lower case."""
        ad = self
        while key not in ad.attrs:
            if (parent := ad.parent) is None:
                return None
            ad = parent
        return ad.attrs[key]

    def get(self, name: str, default: Any = None) -> Any:
        value = self.lookup(_folded[name])
        return default if value is None else value

    def __getitem__(self, name: str) -> Any:
        value = self.lookup(_folded[name])
        if value is None:
            raise KeyError(name)
        return value

    def __contains__(self, name: str) -> bool:
        return self.lookup(_folded[name]) is not None

    def __setitem__(self, name: str, value: Any) -> None:
        kind = type(value)
        if not (
            (kind is int and MIN_INTEGER <= value <= MAX_INTEGER)
            or (kind is str and value.isascii())
            or kind is bool
            or kind is float
        ):
            value = stored(Expr.of(value))
        self.attrs[_key_of.get(name) or self._new_key(name)] = value

    def _new_key(self, name: str) -> str:
        """The key for a name whose spelling is not shared yet. An attribute keeps its first spelling."""
        key = shared_key(name)
        if key is None:
            key = fold(name)
            if key not in self.attrs:
                inherited = self.parent is not None and self.parent.lookup(key) is not None
                self._spell(key, self.parent.spelling(key) if self.parent is not None and inherited else name)
        return key

    def _spell(self, key: str, name: str) -> None:
        if self._spellings is None:
            self._spellings = {}
        self._spellings[key] = name

    def __delitem__(self, name: str) -> None:
        """Remove one of this ad's own attributes. A parent's attribute of that name becomes visible again."""
        if self.pop(name) is None:
            raise KeyError(name)

    def pop(self, name: str, default: Any = None) -> Any:
        key = _folded[name]
        if self._spellings:
            self._spellings.pop(key, None)
        return self.attrs.pop(key, default)

    def update(self, mapping: "Mapping[str, Any] | ClassAd") -> None:
        for name, value in mapping.items():
            self[name] = value

    def spelling(self, key: str) -> str:
        """How a lower-case name is written in this ad."""
        if self.parent is not None and key not in self.attrs:
            return self.parent.spelling(key)
        return (self._spellings and self._spellings.get(key)) or _spelling_of.get(key, key)

    def items(self) -> list[tuple[str, Any]]:
        """(spelled name, plain value or Expr) for each attribute, the parent's included."""
        ad = self if self.parent is None else self.flattened()
        return list(zip(ad.own_names(), ad.attrs.values(), strict=True))

    def own_names(self) -> Iterator[str]:
        """The spelled names of this ad's attributes, without the parent's."""
        if self._spellings:
            return map(self.spelling, self.attrs)
        return map(_spelling_of.get, self.attrs, self.attrs)

    def keys(self) -> list[str]:
        return list(self.flattened().own_names())

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self.attrs if self.parent is None else self.flattened().attrs)

    def __bool__(self) -> bool:
        return bool(self.attrs or self.parent)

    def __eq__(self, other: object) -> bool:
        """Equal ads hold the same attributes with the same types and definitions, their own or inherited."""
        if not isinstance(other, ClassAd):
            return NotImplemented
        mine, theirs = self.flattened().attrs, other.flattened().attrs
        return mine == theirs and all(type(value) is type(theirs[key]) for key, value in mine.items())

    def __str__(self) -> str:
        return str(Expr.of(self))

    def __repr__(self) -> str:
        return f"ClassAd({dict(self.items())!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return ClassAd, (dict(zip(self.own_names(), self.attrs.values(), strict=True)), self.parent)

    def copy(self) -> "ClassAd":
        """An ad with the same parent and its own copy of the rest."""
        ad = ClassAd(parent=self.parent)
        ad.attrs = self.attrs.copy()
        ad._spellings = self._spellings and self._spellings.copy()
        return ad

    def flattened(self) -> "ClassAd":
        """A copy that holds the inherited attributes itself and has no parent."""
        if self.parent is None:
            return self.copy()
        ad = self.parent.flattened()
        ad.attrs.update(self.attrs)
        if self._spellings:
            ad._spellings = self._spellings | (ad._spellings or {})
        return ad

    def project(self, names: Iterable[str]) -> "ClassAd":
        """A copy, with no parent, of those of the named attributes that exist."""
        ad = ClassAd()
        for name in names:
            key = _folded[name]
            if (value := self.lookup(key)) is not None:
                ad.attrs[key] = value
                if (spelling := self.spelling(key)) not in _key_of:
                    ad._spell(key, spelling)
        return ad

    def evaluate(self, name: str, now: float, target: "ClassAd | None" = None) -> Value:
        value = self.lookup(_folded[name])
        if value is None:
            return UNDEFINED
        return value.evaluate(self, target, now) if isinstance(value, Expr) else value

    def integer(self, name: str, now: float, default: T, target: "ClassAd | None" = None) -> int | T:
        """Evaluate to an integer. As in HTCondor, a finite real loses its fraction, and true is 1."""
        value = self.evaluate(name, now, target)
        if isinstance(value, int):
            return int(value)
        return truncate(value) if isinstance(value, float) and math.fabs(value) < MAX_INTEGER else default

    def real(self, name: str, now: float, default: T, target: "ClassAd | None" = None) -> float | T:
        """Evaluate to a finite real, so that no caller has to handle NaN or infinity."""
        value: Any = self.evaluate(name, now, target)
        return float(value) if type(value) in NUMBERS and math.isfinite(value) else default

    def boolean(self, name: str, now: float, default: T, target: "ClassAd | None" = None) -> bool | T:
        value = self.evaluate(name, now, target)
        return bool(value) if type(value) in NUMBERS else default

    def string(self, name: str, now: float, default: T, target: "ClassAd | None" = None) -> str | T:
        """Evaluate to text that can be sent and stored: bytes that are not UTF-8 are escaped."""
        value = self.evaluate(name, now, target)
        if not isinstance(value, str):
            return default
        return value if value.isascii() else printable(value)

    def raw_string(self, name: str, now: float) -> str:
        """Evaluate to a string with all its bytes as they are, or else to "". It is for a job's program."""
        value = self.evaluate(name, now)
        return value if isinstance(value, str) else ""

    def reads(self, names: Iterable[str]) -> Reads:
        """The names that evaluating these attributes can read. An unscoped one that this ad lacks counts for
        both ads.
        """
        own = set(map(fold, names))
        other: set[str] = set()
        volatile = opaque = False
        pending = list(own)
        while pending:
            expr = self.lookup(pending.pop())
            if not isinstance(expr, Expr):
                continue
            analysis = expr.analysis
            volatile |= analysis.volatile
            opaque |= analysis.opaque
            for scope, key in analysis.dependencies:
                if scope == "target" or (not scope and self.lookup(key) is None):
                    other.add(key)
                if scope != "target" and key not in own:
                    own.add(key)
                    pending.append(key)
        return Reads(frozenset(own), frozenset(other), volatile, opaque)

    def to_wire(self) -> WireAd:
        """This ad's own attributes, in the form that msgpack carries."""
        pairs = zip(self.own_names(), self.attrs.values(), strict=True)
        return {name: value.wire if type(value) is Expr else value for name, value in pairs}

    def own_wire(self, keys: Iterable[str]) -> WireAd:
        """As `to_wire`, for those of these lower-case names that this ad has itself."""
        attrs, spelled = self.attrs, self.spelling if self._spellings else _spelling_of.get
        return {
            spelled(key) or key: value.wire if type(value := attrs[key]) is Expr else value
            for key in keys
            if key in attrs
        }

    @staticmethod
    def from_wire(wire: WireAd, parent: "ClassAd | None" = None) -> "ClassAd":
        ad = ClassAd(None, parent)
        ad.attrs = ad._decoded(wire)
        return ad

    def update_wire(self, wire: WireAd) -> None:
        """Set all of these attributes, or raise ParseError and set none."""
        self.attrs.update(self._decoded(wire))

    def _decoded(self, wire: WireAd) -> dict[str, Stored]:
        attrs: dict[str, Stored] = {}
        for name, value in wire.items():
            key = _key_of.get(name) or self._new_key(_checked_name(name))
            kind = type(value)
            if kind is str or (kind is int and MIN_INTEGER <= value <= MAX_INTEGER) or kind in (bool, float):
                attrs[key] = value
            else:
                attrs[key] = _parsed(name, value)
        return attrs


def _checked_name(name: str) -> str:
    if not is_name(name):
        raise ParseError(f"{excerpt(str(name))} is not an attribute's name")
    return name


def _parsed(name: str, value: object) -> Stored:
    if not isinstance(value, bytes):
        raise ParseError(f"{name} is neither a string, a 64-bit number, a boolean nor an expression")
    try:
        return stored(parse(value))
    except ParseError as error:
        raise ParseError(f"{name}: {error.reason}", error.text, error.position) from None
