"""Files that hold what a tool such as `condor_status -long` printed."""

from collections.abc import Iterator
from contextlib import contextmanager

from roost.base.errors import UserError
from roost.base.text import read_blocks, read_text
from roost.classads import ClassAd, ParseError
from roost.classads.formats import read_ads, read_long, style_of

MAX_DUMP_CHARS = 2**30


def read_dump(path: str, style: str | None = None) -> list[ClassAd]:
    with _reading(path):
        return read_ads(read_text(path, MAX_DUMP_CHARS), style)


def stream_dump(path: str) -> Iterator[ClassAd]:
    """The ads of a file one by one. In the style of -long, the file may be of any size."""
    with _reading(path):
        text, style, lines_done = "", "", 0
        for block in read_blocks(path):
            if len(text := text + block) > MAX_DUMP_CHARS:
                raise UserError(f"{path} is too long for its style.", hint="Make it with -long.")
            if (style := style or style_of(text)) == "long":
                end = max(text.rfind("\n\n"), text.rfind("\n***")) + 1
                yield from _read_part(text[:end], lines_done)
                text, lines_done = text[end:], lines_done + text.count("\n", 0, end)
        yield from _read_part(text, lines_done) if style == "long" else read_ads(text, style)


def _read_part(text: str, lines_before: int) -> list[ClassAd]:
    try:
        return read_long(text)
    except ParseError as error:
        raise ParseError(error.reason, "\n" * lines_before + text, lines_before + error.position) from None


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except ParseError as error:
        raise UserError(f"{path}: {error}", expected="ads, as -long, -json or -xml prints them") from None
