"""The table of URL schemes, which says what moves each of a job's URLs."""

import re
from collections.abc import Mapping
from enum import Enum, auto
from types import MappingProxyType
from typing import NamedTuple

from roost.jobs.file_transfer import scheme_of


class BuiltIn(Enum):
    FILE = auto()
    HTTP = auto()
    S3 = auto()


BUILT_IN = {
    "file": BuiltIn.FILE,
    "http": BuiltIn.HTTP,
    "https": BuiltIn.HTTP,
    "s3": BuiltIn.S3,
    "gs": BuiltIn.S3,
}
PELICAN_SCHEMES = ("osdf", "pelican", "stash")


class Plugin(NamedTuple):
    """A program that moves URLs. Protocol 1 takes one file at a time, and 2 and 4 take a list."""

    path: str
    protocol: int = 2


class MappedFolder(NamedTuple):
    """A local folder that stands in for all URLs with a prefix."""

    prefix: str
    folder: str

    def covers(self, url: str) -> bool:
        return re.match(rf"{re.escape(self.prefix.rstrip('/'))}(/|\?|$)", url) is not None


Handler = BuiltIn | Plugin | MappedFolder


class UrlSchemes(NamedTuple):
    """What a node can transfer."""

    handlers: Mapping[str, BuiltIn | Plugin] = MappingProxyType({})
    mapped: tuple[MappedFolder, ...] = ()
    plugin_timeout_s: float | None = None
    enabled: bool = True
    """If not, a job's own plug-ins are not run either."""

    @property
    def names(self) -> list[str]:
        return sorted({*self.handlers, *(scheme_of(folder.prefix) for folder in self.mapped)})

    def with_plugins(self, plugins: Mapping[str, Plugin]) -> "UrlSchemes":
        return self._replace(handlers={**self.handlers, **plugins})

    def handler(self, url: str) -> Handler:
        """The longest mapped prefix, or else the scheme's handler. Raises LookupError for neither."""
        if folders := [folder for folder in self.mapped if folder.covers(url)]:
            return max(folders, key=lambda folder: len(folder.prefix))
        scheme = scheme_of(url)
        if handler := self.handlers.get(scheme):
            return handler
        if prefixes := [folder.prefix for folder in self.mapped if scheme_of(folder.prefix) == scheme]:
            raise LookupError(f"FILETRANSFER_URL_MAP has only {', '.join(prefixes)}")
        why = (
            f"the node's schemes are {', '.join(self.names)}. For another, name a plug-in in "
            "transfer_plugins or FILETRANSFER_PLUGINS, or map the URL to a folder with FILETRANSFER_URL_MAP"
        )
        raise LookupError(why if self.enabled else "ENABLE_URL_TRANSFERS is false")
