"""Reading ads from text and files, and quoting strings."""

# ruff: noqa: A002  Parameters have the names that HTCondor gives them.

import re
from collections.abc import Iterator
from enum import IntEnum
from typing import IO
from weakref import WeakKeyDictionary

from roost.classads import ParseError, formats, nodes, parse, unparse

from .ads import ClassAd, parsing


class ParserType(IntEnum):
    Auto = -1
    Old = 0
    XML = 1
    JSON = 2
    New = 3
    FileAuto = 4


_STYLES = {ParserType.Old: "long", ParserType.XML: "xml", ParserType.JSON: "json", ParserType.New: "new"}
# The old syntax has no such comments, but HTCondor's bindings pass over one that has a line to itself.
_COMMENT_LINE = re.compile(r"^[ \t]*/\*(?:(?!\*/).)*\*/[ \t]*$\n?", re.MULTILINE)
_unread: WeakKeyDictionary[IO[str], Iterator[ClassAd]] = WeakKeyDictionary()


def parseAds(input: str | IO[str], parser: ParserType = ParserType.Auto) -> Iterator[ClassAd]:
    text = input if isinstance(input, str) else input.read()
    with parsing():
        ads = formats.read_ads(_COMMENT_LINE.sub("", text), _STYLES.get(parser))
    return map(ClassAd, ads)


def parseOne(input: str | IO[str], parser: ParserType = ParserType.Auto) -> ClassAd:
    """All the ads, merged into one."""
    merged = ClassAd()
    for ad in parseAds(input, parser):
        merged.ad.update(ad.ad)
    return merged


def parseNext(input: str | IO[str], parser: ParserType = ParserType.Auto) -> ClassAd | None:
    """A text's first ad, or a file's next. The file is read to its end, and its other ads are kept."""
    if isinstance(input, str):
        return next(parseAds(input, parser), None)
    if (ad := next(_unread.get(input, iter(())), None)) is None:
        _unread[input] = parseAds(input, parser)
        ad = next(_unread[input], None)
    return ad


def quote(input: str) -> str:
    return unparse(input)


def unquote(input: str) -> str:
    try:
        node = parse(input).node
    except ParseError:
        node = None
    if not (isinstance(node, nodes.Literal) and isinstance(node.value, str)):
        raise ValueError(f"{input} is not a ClassAd string in quotes")
    return node.value
