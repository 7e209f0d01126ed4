"""The folders that configure a personal pool: a site's, from --like, and the user's own, from --config."""

import os
from typing import NamedTuple, Self

from roost.base.errors import UserError

SITES_DIR = os.path.join(os.path.dirname(__file__), "sites")
_LAYOUT = "a folder with pool.conf, nodes/HOST.conf or both"

AnyPath = str | os.PathLike[str]


class ConfigFolders(NamedTuple):
    """Absolute paths, each empty if it was not given. The user's own folder is read last, and so wins."""

    own: str = ""
    site: str = ""
    data: str = ""
    """With a site, the user's working folder. It holds what stands in for the site's storage."""

    @classmethod
    def find(cls, config: AnyPath | None, like: AnyPath | None = None) -> Self:
        """The folders that --config and --like name. Raises UserError if one is not there."""
        own = "" if config is None else os.path.abspath(config)
        if own and not os.path.isdir(own):
            raise UserError(f"{own} is not a folder.", expected=_LAYOUT)
        return cls(own) if like is None else cls(own, _site_folder(like), os.getcwd())


def site_names() -> list[str]:
    """The sites that come with Roost."""
    return sorted(name for name in os.listdir(SITES_DIR) if _is_site(os.path.join(SITES_DIR, name)))


def _site_folder(like: AnyPath) -> str:
    if isinstance(like, str) and like.lower() in site_names():
        return os.path.join(SITES_DIR, like.lower())
    if not _is_site(like):
        raise UserError(
            f"There is no site {os.fspath(like)}.", expected=f"{', '.join(site_names())}, or {_LAYOUT}"
        )
    return os.path.abspath(like)


def _is_site(folder: AnyPath) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in ("pool.conf", "nodes"))
