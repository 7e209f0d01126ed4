"""if, elif, else and endif, and the simple conditions that they take."""

import re
from collections.abc import Callable

from roost.base.version import HTCONDOR_VERSION

from ..literals import literal_boolean
from .functions import MacroError
from .table import MacroTable

MAX_IF_DEPTH = 62

_NUMBER = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_EXPECTED = "true, false, a number, `defined NAME` or `version >= X.Y.Z`, after an optional !"


class Branches:
    """The open `if` statements of one file."""

    __slots__ = ("_open", "_table", "_template_exists", "enabled")

    def __init__(self, table: MacroTable, template_exists: Callable[[str], bool]) -> None:
        self._table = table
        self._template_exists = template_exists
        self._open: list[_If] = []
        self.enabled = True

    @property
    def unclosed_line(self) -> int | None:
        return self._open[-1].line if self._open else None

    def follow(self, keyword: str, condition: str, line: int) -> None:
        if keyword == "if":
            if len(self._open) >= MAX_IF_DEPTH:
                raise MacroError(f"if statements nest over {MAX_IF_DEPTH} deep.")
            self._open.append(_If(line, self.enabled))
        elif not self._open:
            raise MacroError(f"{keyword} has no matching if.")
        current = self._open[-1]
        if keyword == "endif":
            self.enabled = self._open.pop().reached
            return
        if current.in_else:
            raise MacroError(f"{keyword} is not allowed after else.")
        current.in_else = keyword == "else"
        self.enabled = current.reached and not current.taken and (current.in_else or self._holds(condition))
        current.taken |= self.enabled

    def _holds(self, condition: str) -> bool:
        text = self._table.expand(condition).strip()
        negated = text.startswith("!")
        text = text.removeprefix("!").strip()
        truth = False if "$" in condition and not text else self._test(text)
        if truth is None:
            raise MacroError(
                f"{condition or 'nothing'} is not a valid if condition.",
                expected=_EXPECTED,
                hint="For anything more, set `TEST = expression` and write `if $INT(TEST)`.",
            )
        return truth != negated

    def _test(self, text: str) -> bool | None:
        word, *rest = text.split(None, 1) or [""]
        if word.lower() == "defined":
            return self._is_defined(rest[0]) if rest else False
        if word.lower().startswith("version"):
            return _compare_version(text[len("version") :])
        return _literal(text)

    def _is_defined(self, name: str) -> bool | None:
        if name.lower().startswith("use "):
            return self._template_exists(name[len("use ") :].strip())
        if _literal(name) is not None:
            return self._table.lookup(name.lower()) != ""
        return bool(self._table.lookup(name.lower())) if re.fullmatch(r"[\w./]+", name) else None


class _If:
    __slots__ = ("in_else", "line", "reached", "taken")

    def __init__(self, line: int, reached: bool) -> None:
        self.line = line
        self.reached = reached
        self.taken = self.in_else = False


def _literal(text: str) -> bool | None:
    if (word := literal_boolean(text)) is not None:
        return word
    return float(text) != 0 if re.fullmatch(_NUMBER, text) else None


def _compare_version(text: str) -> bool | None:
    match = re.match(r"\s*(!?)([<=>]?)(=?)\s*[vV]?(\d{1,9}(?:\.\d{1,9}){1,2})", text)
    if match is None or not any(match.group(1, 2)):
        return None
    negated, operator, or_equal, number = match.groups()
    theirs = tuple(map(int, number.split(".")))
    ours = HTCONDOR_VERSION[: len(theirs)]
    order = "<" if ours < theirs else ">" if ours > theirs else "="
    return (order == operator or (order == "=" and bool(or_equal))) != bool(negated)
