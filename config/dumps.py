"""Files that hold what `condor_status -long` or `condor_history -long` printed."""

from ..classads import ClassAd, ParseError
from ..classads.formats import read_ads
from .errors import UserError
from .text import tidy

MAX_DUMP_CHARS = 2**30


def read_dump(path: str) -> list[ClassAd]:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(MAX_DUMP_CHARS + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    if len(text) > MAX_DUMP_CHARS:
        raise UserError(f"{path} is longer than the limit of {MAX_DUMP_CHARS:,} characters.")
    if "\0" in text:
        raise UserError(f"{path} is not UTF-8 text.", hint="If it is UTF-16 (Unicode), save it as UTF-8.")
    try:
        return read_ads(tidy(text))
    except ParseError as error:
        raise UserError(f"{path}: {error}", expected="ads, as -long, -json or -xml prints them") from None
