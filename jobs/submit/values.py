"""The values that submit commands take, read from their text."""

import re
from functools import lru_cache

from roost.classads import ClassAd, Expr, nodes, parse

WireValue = bool | int | float | str | bytes
"""An attribute's value as a WireAd holds it: bytes are the text of an expression."""

KIB = 2**10
MIB = 2**20
_MAX_DIGITS = 18
_UNITS = {"k": KIB, "m": MIB, "g": 2**30, "t": 2**40}
_SIZE = re.compile(r"\s*([-+]?\d{1,15})?(?:\.(\d*))?\s*(?:([kmgt])b?)?\s*", re.IGNORECASE | re.ASCII)
_LOGIN = r"://[^\s/,:]*:[^\s/]*@"


def to_wire(text: str) -> WireValue:
    """An expression in the old syntax. Raises ParseError.

    What differs from job to job is nearly always a number or a plain string, which need no parser.
    """
    if text.isdecimal() and text.isascii() and len(text) <= _MAX_DIGITS and text[0] != "0":
        return int(text)
    if text[:1] == '"' and text.find('"', 1) == len(text) - 1 and "\\" not in text:
        return text[1:-1]
    return _parsed(text)


@lru_cache(maxsize=1024)
def _parsed(text: str) -> WireValue:
    value: WireValue = ClassAd({"value": parse(text, old=True)}).to_wire()["value"]
    return value


def text_of(value: WireValue) -> str:
    """A value as part of a larger expression, in the new syntax."""
    return (value if isinstance(value, bytes) else Expr.of(value).wire).decode()


def operand(value: WireValue, operator: str) -> str:
    """As `text_of`, in parentheses if it binds more loosely than `operator`, which is && or ||."""
    text = text_of(value)
    node = parse(text).node
    is_loose = isinstance(node, nodes.Conditional) or (
        operator == "&&" and isinstance(node, nodes.Logical) and node.operator == "||"
    )
    return f"({text})" if is_loose else text


def to_size(text: str, unit: int) -> int | None:
    """`1.5 GB` in a unit of so many bytes, rounded up, or None. A bare number is in `unit` already."""
    found = _SIZE.fullmatch(text)
    if found is None or not (found[1] or found[2]):
        return None
    # HTCondor reads three decimals and no more.
    thousandths = int(found[1] or 0) * 1000 + int((found[2] or "")[:3].ljust(3, "0"))
    size = -(-thousandths * (_UNITS[found[3].lower()] if found[3] else unit) // (1000 * unit))
    return max(size, 0) if size < 2**63 else None


def unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def split_paths(text: str) -> list[str]:
    """A list of files. Only commas separate them, as a name may hold blanks."""
    return [path for item in text.split(",") if (path := item.strip())]


def with_escaped_logins(paths: str) -> str:
    """A list of files in which no comma in a URL's password reads as a separator."""
    return re.sub(_LOGIN, lambda login: login[0].replace(",", "%2C"), paths) if "@" in paths else paths


def without_logins(text: str) -> str:
    return re.sub(_LOGIN, "://", text)


def url_scheme(path: str) -> str | None:
    found = re.match(r"(?:[^:/]*\+)?([A-Za-z][A-Za-z0-9.-]*)://", path) if "://" in path else None
    return found[1].lower() if found else None


def full_path(folder: str, path: str) -> str:
    """Join paths as HTCondor does: `.` and `..` stay, since a folder may be a symbolic link."""
    joined = path if path.startswith("/") else f"{folder}/{path}"
    return re.sub("//+", "/", joined) if "//" in joined else joined
