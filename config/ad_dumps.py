"""Files that hold what a tool such as `condor_status -long` printed."""

from roost.base.errors import UserError
from roost.base.text import read_text
from roost.classads import ClassAd, ParseError
from roost.classads.formats import read_ads

MAX_DUMP_CHARS = 2**30


def read_dump(path: str, style: str | None = None) -> list[ClassAd]:
    try:
        return read_ads(read_text(path, MAX_DUMP_CHARS), style)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except ParseError as error:
        raise UserError(f"{path}: {error}", expected="ads, as -long, -json or -xml prints them") from None
