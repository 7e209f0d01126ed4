"""The node's URL schemes, from its settings and from what its plug-ins say of themselves."""

import os
from functools import lru_cache
from importlib.util import find_spec
from typing import NamedTuple

import structlog

from roost.base.errors import UserError
from roost.base.text import split_list
from roost.classads import ClassAd, ParseError
from roost.classads.formats import read_ads
from roost.config import Config
from roost.config.settings import transfer
from roost.jobs.file_transfer import is_url, parse_remaps
from roost.transfer.urls.schemes import BUILT_IN, BuiltIn, MappedFolder, Plugin, UrlSchemes

from .inventory import InventoryFailed, output_of

QUERY_TIMEOUT_S = 20

log = structlog.get_logger()


class NodeSchemes(NamedTuple):
    table: UrlSchemes
    attributes: dict[str, object]
    """What the node advertises of the table."""
    ignored: dict[str, str]
    """By path, why a plug-in is left out."""


def url_schemes(config: Config) -> tuple[UrlSchemes, dict[str, object]]:
    """The table and its attributes for a running startd, which logs the plug-ins that it leaves out."""
    table, attributes, ignored = find_schemes(config)
    for path, problem in ignored.items():
        log.warning("ignores a transfer plug-in", plugin=path, problem=problem)
    return table, attributes


def find_schemes(config: Config) -> NodeSchemes:
    """Raises UserError for a setting that is not valid."""
    if not config[transfer.ENABLE_URL_TRANSFERS]:
        return NodeSchemes(UrlSchemes(enabled=False), {"HasFileTransferPluginMethods": ""}, {})
    handlers: dict[str, BuiltIn | Plugin] = {name: how for name, how in BUILT_IN.items() if how != BuiltIn.S3}
    attributes: dict[str, object] = {"HasJobTransferPlugins": True}
    ignored: dict[str, str] = {}
    for path in config[transfer.FILETRANSFER_PLUGINS]:
        if os.path.isabs(path) and os.path.exists(path):
            plugins, ad, problem = _query(path, os.stat(path).st_ctime_ns)
            handlers |= plugins
            attributes |= ad.project(split_list(ad.string("StartdAttrs", 0, ""))).items()
            ignored |= {path: problem} if problem else {}
        elif path != config[transfer.STASH_PLUGIN]:
            ignored[path] = "no file has this absolute path"
    if config[transfer.SIGN_S3_URLS] and find_spec("obstore"):
        handlers |= {name: how for name, how in BUILT_IN.items() if how == BuiltIn.S3}
    table = UrlSchemes(handlers, mapped_folders(config), config[transfer.MAX_FILE_TRANSFER_PLUGIN_LIFETIME])
    return NodeSchemes(table, attributes | {"HasFileTransferPluginMethods": ",".join(table.names)}, ignored)


def mapped_folders(config: Config) -> tuple[MappedFolder, ...]:
    """Raises UserError if FILETRANSFER_URL_MAP is not valid."""
    setting = transfer.FILETRANSFER_URL_MAP
    mapped = tuple(MappedFolder(*pair) for pair in parse_remaps(config[setting]).items())
    is_whole = len(mapped) == len([entry for entry in config[setting].split(";") if entry.strip()])
    if not is_whole or not all(is_url(prefix) and os.path.isabs(folder) for prefix, folder in mapped):
        raise UserError(
            f"{config.where(setting.name)}: {setting.name} is not valid.",
            expected="distinct URL prefixes and absolute paths, as in: osdf:///ospool = /data; s3://b = /b",
        )
    return mapped


@lru_cache
def _query(path: str, _changed_ns: int) -> tuple[dict[str, Plugin], ClassAd, str]:
    """A plug-in's schemes and ad, or what is wrong with it. It is asked once for each version of its file."""
    from roost.transfer.urls.plugins import described

    try:
        ad, *_ = *read_ads(output_of([path, "-classad"], QUERY_TIMEOUT_S)), ClassAd()
        return described(path, ad), ad, ""
    except (InventoryFailed, ParseError, ValueError) as error:
        return {}, ClassAd(), str(error)
