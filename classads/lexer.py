"""The ClassAd tokenizer. A token is its own text, and the empty token is the end.

The two syntaxes differ only in strings: the new one has C's escapes, the old one only `\\"`.
Whatever cannot start a token takes the rest of the text with it, which keeps scanning linear.
"""

import functools
import itertools
import re

from .values import from_bytes, to_bytes

_SKIPPED = r"\s*(?:(?://[^\n]*|/\*.*?\*/)\s*)*"
_WORD = r"[A-Za-z_]\w*"
_NUMBER = r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_PUNCTUATION = r"=[?!]=|[=!<>]=|>>>?|<<|&&|\|\||\?\s*:|/(?!\*)|[-+*%~^&|<>=!?:;,.(){}\[\]]"
_NEW_QUOTED = r'"[^"\\]*(?:\\.[^"\\]*)*"'
# At the end of a line, \" is a backslash and the closing quote: "C:\".
_OLD_QUOTED = r'"[^"]*(?:(?<=\\)"(?=[^\n])[^"]*)*(?:(?<!\\)"|"(?![^\n]))'

ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}


@functools.cache
def _scanner(old: bool) -> re.Pattern[str]:
    string = _OLD_QUOTED if old else _NEW_QUOTED
    token = "|".join((_WORD, _NUMBER, _PUNCTUATION, string, string.replace('"', "'")))
    return re.compile(f"{_SKIPPED}(?:({token}|\\Z)|(.+))", re.ASCII | re.DOTALL)


UNREADABLE = "\0"


def tokenize(text: str, old: bool, most: int | None = None) -> list[str]:
    """At most `most` tokens, and then the end. Text that is no token becomes UNREADABLE."""
    found = itertools.islice(_scanner(old).finditer(text), most)
    return [*(UNREADABLE if match.lastindex == 2 else match[1] for match in found), ""]


def position(text: str, old: bool, index: int) -> int:
    """The offset of the token with that index. Only errors need it, so tokens do not store it."""
    for match in itertools.islice(_scanner(old).finditer(text), index, None):
        return match.start(match.lastindex or 0)
    return len(text)


def _unescape(match: re.Match[bytes]) -> bytes:
    if match[1]:
        return bytes([int(match[1], 8)])
    letter = match[2].decode("latin-1")
    return ESCAPES.get(letter, letter).encode("latin-1")


def unquote(token: str, old: bool) -> str:
    quote, body = token[0], token[1:-1]
    if "\\" not in body:
        return body
    if old:
        return body.replace("\\" + quote, quote)
    return from_bytes(re.sub(rb"(?s)\\(?:([0-3][0-7]{2}|[0-7]{1,2})|(.))", _unescape, to_bytes(body)))
