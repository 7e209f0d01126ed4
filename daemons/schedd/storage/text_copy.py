"""A copy of a history in HTCondor's text format, for programs that read such files. It is not synced."""

import os
from typing import NamedTuple

import structlog

from roost.base.rotation import rotate
from roost.classads import ClassAd
from roost.classads.formats.native import format_long
from roost.jobs.privacy import public_ad

log = structlog.get_logger()


class TextCopy(NamedTuple):
    """A file of ads, each followed by a banner. `suffixes` name its rotated files, newest first."""

    path: str
    max_bytes: int
    suffixes: list[str]
    is_shared: bool

    def append(self, ad: ClassAd, banner: str) -> None:
        text = f"{format_long(public_ad(ad) if self.is_shared else ad).rstrip()}\n*** {banner}\n"
        data = text.encode(errors="surrogateescape")
        try:
            if os.path.exists(self.path) and os.path.getsize(self.path) + len(data) > self.max_bytes:
                rotate(self.path, self.suffixes)
            # A personal pool's copy has the jobs' environments.
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
            with open(os.open(self.path, flags, 0o644 if self.is_shared else 0o600), "wb") as file:
                file.write(data)
        except OSError as error:
            log.warning("cannot write a history's copy", path=self.path, problem=error.strerror)


def numbered_suffixes(count: int) -> list[str]:
    return [f".{number}" for number in range(1, count + 1)]
