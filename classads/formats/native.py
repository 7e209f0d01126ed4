"""Ads in the two ClassAd syntaxes."""

import functools
import re
from collections.abc import Callable
from math import copysign
from typing import Any

from ..ad import ClassAd, is_name, shared_key
from ..errors import ParseError, excerpt
from ..expr import Expr, Stored, parse, stored
from ..printer import NEW, OLD, Printer
from ..values import fold

# What condor_q, condor_status and history files put between ads.
_BANNERS = ("--", "***")
_FIELDS_REMEMBERED = 1024

Render = Callable[[str, Any], str]
Fields = Callable[[ClassAd, Render], list[str]]


def sorted_items(ad: ClassAd) -> list[tuple[str, Any]]:
    return sorted(ad.items(), key=lambda item: item[0].lower())


def field_texts(ad: ClassAd, render: Render) -> list[str]:
    """The rendered text of each attribute, in order. Texts are cached, as most recur from ad to ad."""
    return _texts(sorted_items(ad), render)


class Neighbours:
    """`field_texts` for a series of ads that do not change, which reuses the texts of a shared parent."""

    def __init__(self) -> None:
        self._parent: ClassAd | None = None
        self._names: list[str] = []
        self._places: list[int] = []
        """The indexes of the previous ad's own attributes among the texts."""
        self._values: list[Stored] = []
        self._texts: list[str] = []

    def field_texts(self, ad: ClassAd, render: Render) -> list[str]:
        if ad.parent is None:
            return field_texts(ad, render)
        names = list(ad.own_names())
        if ad.parent is not self._parent or names != self._names:
            items = sorted_items(ad)
            places = {fold(name): place for place, (name, _) in enumerate(items)}
            self._parent, self._names, self._texts = ad.parent, names, _texts(items, render)
            self._places = [places[key] for key in ad.attrs]
        else:
            for place, name, old, value in zip(
                self._places, names, self._values, ad.attrs.values(), strict=True
            ):
                # 1, 1.0 and true are equal, and so are 0.0 and -0.0, but their texts differ.
                if value is not old and not (type(value) is type(old) is not float and value == old):
                    self._texts[place] = render(name, value)
        self._values = list(ad.attrs.values())
        return self._texts.copy()


def _texts(items: list[tuple[str, Any]], render: Render) -> list[str]:
    recall = _remembered(render)
    # As keys, 0.0 and -0.0 are equal.
    return [recall(name, value, type(value) is float and copysign(1, value)) for name, value in items]


@functools.cache
def _remembered(render: Render) -> Callable[[str, Any, float], str]:
    return functools.lru_cache(_FIELDS_REMEMBERED, typed=True)(lambda name, value, _: render(name, value))


def _definition(value: Stored, printer: Printer) -> str:
    return printer.text(value.node) if isinstance(value, Expr) else printer.scalar(value)


def _long_field(name: str, value: Stored) -> str:
    return f"{name} = {_definition(value, OLD)}\n"


def _new_field(name: str, value: Stored) -> str:
    return f"{NEW.name(name)} = {_definition(value, NEW)}"


def format_long(ad: ClassAd, fields: Fields = field_texts) -> str:
    """A line of `Name = definition` for each attribute."""
    return "".join(fields(ad, _long_field))


def format_new(ad: ClassAd) -> str:
    return f"[ {'; '.join(field_texts(ad, _new_field))} ]"


def read_new(text: str) -> list[ClassAd]:
    from ..parser import parse_records

    return [ClassAd({name: Expr(node) for name, node in record.fields}) for record in parse_records(text)]


class _Lines(dict[str, tuple[str, Stored]]):
    """(key, definition) by the text of a line. Most lines of a dump repeat, and are parsed only once."""

    def __missing__(self, line: str) -> tuple[str, Stored]:
        name, value = _assignment(line)
        key = shared_key(name)
        if key is None:
            raise KeyError(line)
        self[line] = pair = (key, value)
        return pair


def read_long(text: str) -> list[ClassAd]:
    """Blank lines and banners separate ads, and a line that starts with # is a comment."""
    text = text.replace("\r\n", "\n")
    known = _Lines()
    ads = []
    start = 0
    for block in text.split("\n\n"):
        try:
            ad = ClassAd()
            ad.attrs = dict(map(known.__getitem__, block.strip("\n").split("\n")))
            ads.append(ad)
        except (KeyError, ParseError):
            ads += _read_untidy(text, start, block, known)
        start += len(block) + 2
    return ads


def _read_untidy(text: str, start: int, block: str, known: _Lines) -> list[ClassAd]:
    """Read, line by line, a block that holds more than assignments to names in their usual spelling."""
    ads = [ClassAd()]
    for line in block.split("\n"):
        try:
            key, value = known[line]
            ads[-1].attrs[key] = value
        except KeyError:
            ads[-1].update(dict([_assignment(line)]))
        except ParseError as error:
            if not line.strip() or line.startswith(_BANNERS):
                ads.append(ClassAd())
            elif not line.lstrip().startswith("#"):
                raise ParseError(error.reason, text, start + error.position) from None
        start += len(line) + 1
    return [ad for ad in ads if ad]


_is_plain_real = re.compile(r"-?\d+\.\d+", re.ASCII).fullmatch


def _assignment(line: str) -> tuple[str, Stored]:
    name, equals, definition = line.partition("=")
    name, text = name.strip(), definition.strip()
    if not equals or not is_name(name):
        raise ParseError(f"expected Name = value, found {excerpt(line)}")
    # The lines that differ from ad to ad are nearly all plain values, which need no parser.
    if text.isascii():
        if text.isdigit() and len(text) < 19 and text[0] != "0":
            return name, int(text)
        if text[:1] == '"' and text.find('"', 1) == len(text) - 1 and "\0" not in text:
            return name, text[1:-1]
        if _is_plain_real(text):
            return name, float(text)
    try:
        return name, stored(parse(text, old=True))
    except ParseError as error:
        indent = len(line) - len(definition.lstrip())
        raise ParseError(f"{name}: {error.reason}", line, indent + error.position) from None
