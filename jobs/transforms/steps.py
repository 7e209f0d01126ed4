"""One command of the transform language, such as `SET Lane "fast"` or `COPY /^Request(.+)/ Asked\\1`."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from roost.classads import Expr, ParseError, parse
from roost.classads.ad import is_name
from roost.config.macros import MacroError

if TYPE_CHECKING:
    from re import Pattern

_USAGE = {
    "SET": "SET attribute expression",
    "DEFAULT": "DEFAULT attribute expression",
    "EVALSET": "EVALSET attribute expression",
    "EVALMACRO": "EVALMACRO macro expression",
    "COPY": "COPY attribute new-name, or COPY /pattern/ new-name",
    "RENAME": "RENAME attribute new-name, or RENAME /pattern/ new-name",
    "DELETE": "DELETE attribute, or DELETE /pattern/",
}
_OPERANDS = re.compile(
    r"(?:/(?P<pattern>.+?)/[imgU]*(?=\s|$)|(?P<name>[^\s,=]+))\s*[,=]?\s*(?P<rest>.*)", re.DOTALL
)


class TransformStep(NamedTuple):
    """A parsed transform command. It acts on `name`, or on the attributes that match `pattern`."""

    keyword: str
    name: str
    pattern: "Pattern[str] | None" = None
    value: Expr | None = None
    new_name: str = ""


def split_keyword(line: str) -> tuple[str, str]:
    """A line's keyword in upper case, and the rest. Raises MacroError if it is no command."""
    word, *rest = line.split(None, 1)
    if word.upper() not in (*_USAGE, "REQUIREMENTS", "NAME", "UNIVERSE", "TRANSFORM"):
        raise MacroError(f"{word} is not a transform command.", expected=", ".join((*_USAGE, "REQUIREMENTS")))
    return word.upper(), "".join(rest)


@lru_cache(maxsize=1024)
def read_step(keyword: str, operands: str) -> TransformStep:
    """Parse a command whose operands have had their macros expanded. Raises MacroError."""
    found = _OPERANDS.fullmatch(operands.strip())
    moves = keyword in ("COPY", "RENAME")
    if found is None or bool(found["rest"]) == (keyword == "DELETE"):
        raise _misuse(keyword, operands)
    name, pattern, rest = found.group("name", "pattern", "rest")
    if pattern and (moves or keyword == "DELETE"):
        return TransformStep(keyword, "", _compiled(pattern), new_name=rest)
    if not is_name(name) or (moves and not is_name(rest)):
        raise _misuse(keyword, operands)
    return (
        TransformStep(keyword, name, new_name=rest)
        if moves or not rest
        else TransformStep(keyword, name, value=expression(rest))
    )


def expression(text: str) -> Expr:
    try:
        return parse(text, old=True)
    except ParseError as error:
        raise MacroError(f"{text} is not an expression: {error.reason}.") from None


def _compiled(pattern: str) -> Any:
    import pcre2  # type: ignore[import-untyped]

    try:
        return pcre2.compile(pattern, pcre2.IGNORECASE, jit=False)
    except pcre2.PatternError as error:
        raise MacroError(f"/{pattern}/ is not a pattern: {error}.") from None


def _misuse(keyword: str, operands: str) -> MacroError:
    return MacroError(f"cannot read `{keyword} {operands}`.", expected=_USAGE[keyword])
