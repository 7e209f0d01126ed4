"""Macro expansion. A text is parsed once into a `Template`, which can be expanded many times.

What only looks like a macro stays as it is: `$A`, `${A}`, an unclosed `$(A`, and `$$(A)`, which is for the
schedd to fill in when the job has a machine. Every expansion is bounded in depth, work and size.
"""

import os
import re
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import NamedTuple

from .functions import WORKING_FOLDER, Function, Lookup, MacroError, find_function

MAX_DEPTH = 100
MAX_WRITTEN_DEPTH = 20
MAX_SUBSTITUTIONS = 100_000
MAX_EXPANDED_CHARS = 16 * 2**20

_OPENING = re.compile(r"\$(\$?\w*)(\(?)")
# As in HTCondor, a default holds only the characters of a name, a few others, and whatever is in parentheses.
_REFERENCE = re.compile(r"([\w./]*)(?::((?:[\w./$ ,\\:]|\([^)]*\))*+))?\)", re.ASCII)

_environment = ContextVar[Mapping[str, str]]("environment", default=os.environ)


@contextmanager
def using_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Have $ENV() read these variables, and none of the process's own."""
    token = _environment.set(variables)
    try:
        yield
    finally:
        _environment.reset(token)


class MacroReads(NamedTuple):
    """The macros that a text depends on. `volatile` means that it may differ even when they do not."""

    names: frozenset[str]
    volatile: bool


class _Expansion:
    """One expansion under way, and what it has used of the limits."""

    __slots__ = ("depth", "lookup", "substitutions")

    def __init__(self, lookup: Lookup) -> None:
        self.lookup = lookup
        self.depth = 0
        self.substitutions = 0

    def value(self, name: str) -> str | None:
        text = self.lookup(name)
        return self.rescan(text, name) if text and "$" in text else text

    def rescan(self, text: str, name: str) -> str:
        if self.depth >= MAX_DEPTH:
            raise MacroError(f"$({name.upper()}) refers to itself, or macros nest over {MAX_DEPTH} deep.")
        return self.join(template(text).parts)

    def join(self, parts: "tuple[_Part, ...]") -> str:
        self.substitutions += len(parts)
        if self.substitutions > MAX_SUBSTITUTIONS:
            raise MacroError(f"expanding this takes more than {MAX_SUBSTITUTIONS:,} substitutions.")
        pieces, size = [], 0
        self.depth += 1
        for part in parts:
            piece = part if isinstance(part, str) else part.expand(self)
            size += len(piece)
            if size > MAX_EXPANDED_CHARS:
                raise MacroError(f"this expands to more than {MAX_EXPANDED_CHARS:,} characters.")
            pieces.append(piece)
        self.depth -= 1
        return "".join(pieces)


class _Reference:
    """$(NAME) or $(NAME:default)."""

    __slots__ = ("inner", "name")

    def __init__(self, name: str, default: "tuple[_Part, ...]") -> None:
        self.name = name
        self.inner = default

    def expand(self, expansion: _Expansion) -> str:
        text = expansion.lookup(self.name)
        if not text:
            return expansion.join(self.inner) if self.inner else ""
        return expansion.rescan(text, self.name) if "$" in text else text


class _Environment:
    """$ENV(NAME) or $ENV(NAME:default)."""

    __slots__ = ("inner", "variable")

    def __init__(self, variable: str, default: "tuple[_Part, ...]") -> None:
        self.variable = variable
        self.inner = default

    def expand(self, expansion: _Expansion) -> str:
        text = _environment.get().get(self.variable)
        return expansion.join(self.inner) if text is None else expansion.rescan(text, self.variable)


class _Computed:
    """$(LIMIT_$(KIND)): what it refers to is known only once the inside is expanded."""

    __slots__ = ("inner", "prefix")

    def __init__(self, prefix: str, body: "tuple[_Part, ...]") -> None:
        self.prefix = prefix
        self.inner = body

    def expand(self, expansion: _Expansion) -> str:
        body = expansion.join(self.inner)
        text = f"${self.prefix}({body})"
        return expansion.rescan(text, body) if _REFERENCE.fullmatch(body + ")") else text


class _Call:
    """$FUNCTION(arguments)."""

    __slots__ = ("function", "inner", "name")

    def __init__(self, name: str, function: Function, body: "tuple[_Part, ...]") -> None:
        self.function = function
        self.inner = body
        self.name = name

    def expand(self, expansion: _Expansion) -> str:
        return self.function(expansion.join(self.inner), expansion.value)


_Part = str | _Reference | _Environment | _Computed | _Call


class Template:
    """A parsed text. `constant` is the whole result if there is nothing to expand, and else None."""

    __slots__ = ("constant", "parts")

    def __init__(self, parts: tuple[_Part, ...]) -> None:
        self.parts = parts
        texts = [part for part in parts if isinstance(part, str)]
        self.constant = "".join(texts) if len(texts) == len(parts) else None

    def expand(self, lookup: Lookup) -> str:
        """The text with every macro replaced. `lookup` gives unexpanded values. Raises MacroError."""
        return _Expansion(lookup).join(self.parts) if self.constant is None else self.constant

    def reads(self, lookup: Lookup) -> MacroReads:
        """Every name, defined or not, that expanding this may look up, directly or through other macros."""
        names: set[str] = set()
        volatile = False
        pending = list(self.parts)
        while pending:
            part = pending.pop()
            if isinstance(part, str):
                continue
            pending += part.inner
            found, unforeseeable = _direct_reads(part)
            volatile |= unforeseeable
            for name in found - names:
                names.add(name)
                pending += template(lookup(name) or "").parts
        return MacroReads(frozenset(names), volatile)

    def bind(self, lookup: Lookup, varying: Container[str]) -> "Template":
        """This template with everything expanded now that does not depend on the `varying` macros."""
        parts: list[_Part] = []
        for part in self.parts:
            alone = Template((part,))
            names, volatile = alone.reads(lookup)
            fixed = not volatile and not any(name in varying for name in names)
            parts.append(alone.expand(lookup) if fixed else part)
        return Template(tuple(parts))


def _direct_reads(part: _Part) -> tuple[set[str], bool]:
    if isinstance(part, _Reference):
        return {part.name}, False
    if isinstance(part, _Call):
        body = Template(part.inner).constant
        if body is None:
            return set(), True
        names = {argument.strip().lower() for argument in body.split(",")}
        if part.name.startswith("F") and "f" in part.name[1:].lower():
            names.add(WORKING_FOLDER)
        return names, part.name.startswith("RANDOM_")
    return set(), isinstance(part, _Computed)


@lru_cache(maxsize=4096)
def template(text: str) -> Template:
    return Template(_parse(text, 0))


def expand(text: str, lookup: Lookup) -> str:
    return template(text).expand(lookup) if "$" in text else text


def expand_self(text: str, names: Container[str], lookup: Lookup) -> str:
    """Replace only the references to `names`, by their unexpanded values: `A = $(A) more`."""
    pieces, done = [], 0
    for opening in _OPENING.finditer(text):
        prefix = opening[1]
        if opening.start() < done or not opening[2] or (prefix and prefix[0] != "F"):
            continue
        reference = _REFERENCE.match(text, opening.end())
        if reference is None or (name := reference[1].lower()) not in names:
            continue
        if prefix:
            value = expand(text[opening.start() : reference.end()], lookup)
        else:
            value = lookup(name) or reference[2] or ""
        pieces += [text[done : opening.start()], value]
        done = reference.end()
    if sum(map(len, pieces)) > MAX_EXPANDED_CHARS:
        raise MacroError(f"this expands to more than {MAX_EXPANDED_CHARS:,} characters.")
    return "".join(pieces) + text[done:]


def _parse(text: str, depth: int) -> tuple[_Part, ...]:
    if depth > MAX_WRITTEN_DEPTH:
        raise MacroError(f"macros are written over {MAX_WRITTEN_DEPTH} deep inside each other.")
    parts: list[_Part] = []
    closings = _closings(text)
    done = 0
    for opening in _OPENING.finditer(text):
        if opening.start() < done or (end := closings.get(opening.end())) is None or not opening[2]:
            continue
        if (part := _parse_macro(opening[1], text[opening.end() : end], depth + 1)) is not None:
            parts += [text[done : opening.start()], part]
            done = end + 1
    parts.append(text[done:])
    return tuple(part for part in parts if part)


def _closings(text: str) -> dict[int, int]:
    """For the position after each opening parenthesis, that of the one which closes it."""
    closings, opened = {}, []
    if "$" in text:
        for index, character in enumerate(text):
            if character == "(":
                opened.append(index + 1)
            elif character == ")" and opened:
                closings[opened.pop()] = index
    return closings


def _parse_macro(prefix: str, body: str, depth: int) -> _Part | None:
    if prefix not in ("", "ENV"):
        function = find_function(prefix)
        return None if function is None else _Call(prefix, function, _parse(body, depth))
    if reference := _REFERENCE.fullmatch(body + ")"):
        name, default = reference.groups()
        if prefix:
            return _Environment(name, _parse("UNDEFINED" if default is None else default, depth))
        name = name.lower()
        return "$" if name == "dollar" else _Reference(name, _parse(default or "", depth))
    return _Computed(prefix, _parse(body, depth)) if "$" in body else None
