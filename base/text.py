"""Reading users' text files, which may have a BOM, CRLF, or characters pasted from mail and web pages."""

import os
import re
from collections.abc import Iterator, Sequence

from .errors import UserError

MAX_FILE_CHARS = 64 * 2**20
BLOCK_CHARS = 2**20

_ODD_SPACES = "\u00a0\u202f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_INVISIBLE = "\u00ad\u200b\u2060\ufeff"
# A quoted string is the user's own text, and so is an apostrophe or a dash within a word.
_TYPOGRAPHY = (
    r'"[^"]*"|(?<=\w)[\u2019\u2013\u2014]\w|(?P<odd>[\u2018\u2019\u201c-\u201e]|[\u2013\u2014\u2212](?=\w))'
)
_PLAIN = dict(zip("\u2018\u2019\u201c\u201d\u201e\u2013\u2014\u2212", '\'\'"""---', strict=True))


def read_text(path: str | os.PathLike[str], limit: int = MAX_FILE_CHARS) -> str:
    """A file's tidied text. Bytes that are not UTF-8 become U+FFFD, for `check_characters` to refuse.

    The path "-" is standard input.
    """
    blocks, size = [], 0
    for block in read_blocks(path):  # One read would set memory aside for the whole limit.
        if (size := size + len(block)) > limit:
            raise UserError(f"{path} is longer than the limit of {limit:,} characters.")
        blocks.append(block)
    return "".join(blocks)


def read_blocks(path: str | os.PathLike[str]) -> Iterator[str]:
    """The text that `read_text` gives, a part at a time."""
    with open(os.dup(0) if path == "-" else path, encoding="utf-8-sig", errors="replace") as file:
        while block := file.read(BLOCK_CHARS):
            if "\0" in block:
                hint = "If it is UTF-16 (Unicode), save it as UTF-8."
                raise UserError(f"{path} is not UTF-8 text.", hint=hint)
            yield tidy(block)


def tidy(text: str) -> str:
    """The text with plain line ends and spaces, and without invisible characters."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.isascii():
        return text
    return text.translate(str.maketrans(_ODD_SPACES, " " * len(_ODD_SPACES), _INVISIBLE))


def check_characters(line: str, where: object) -> None:
    """Refuse undecodable bytes, and typographic quotes or dashes where syntax may be meant."""
    if line.isascii():
        return
    if "\ufffd" in line:
        raise UserError(f"{where}: this line is not UTF-8 text: {line}", hint="Save the file as UTF-8.")
    for match in re.finditer(_TYPOGRAPHY, line):
        if odd := match["odd"]:
            raise UserError(
                f"{where}: this line has the typographic character {odd} (U+{ord(odd):04X}): {line}",
                hint=f"Type {_PLAIN[odd]} in its place. To keep it, put it between plain double quotes.",
            )


def printable(text: str) -> str:
    """Escape what is not UTF-8: a file's name or a ClassAd string may be any bytes, but a message may not."""
    return text if text.isascii() else text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def split_list(text: str) -> list[str]:
    """The items of a list that commas or white space separate."""
    return text.replace(",", " ").split()


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> Iterator[str]:
    """The lines of a table. The first `left` columns are aligned left, and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join([*map(str.ljust, row[:left], widths), *map(str.rjust, row[left:], widths[left:])])
