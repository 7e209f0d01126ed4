"""The node's URL schemes, from its settings and from what its plug-ins say of themselves."""

import os
from functools import lru_cache
from importlib.util import find_spec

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


def url_schemes(config: Config) -> tuple[UrlSchemes, dict[str, object]]:
    """The table, and the attributes that advertise it. A plug-in that does not answer is left out."""
    if not config[transfer.ENABLE_URL_TRANSFERS]:
        return UrlSchemes(enabled=False), {"HasFileTransferPluginMethods": ""}
    handlers: dict[str, BuiltIn | Plugin] = {name: how for name, how in BUILT_IN.items() if how != BuiltIn.S3}
    attributes: dict[str, object] = {"HasJobTransferPlugins": True}
    for path in config[transfer.FILETRANSFER_PLUGINS]:
        if os.path.isabs(path) and os.path.exists(path):
            plugins, ad = _query(path, os.stat(path).st_ctime_ns)
            handlers |= plugins
            attributes |= ad.project(split_list(ad.string("StartdAttrs", 0, ""))).items()
        elif path != config[transfer.STASH_PLUGIN]:
            log.warning("ignores a transfer plug-in", plugin=path, problem="no file has this absolute path")
    if config[transfer.SIGN_S3_URLS] and find_spec("obstore"):
        handlers |= {name: how for name, how in BUILT_IN.items() if how == BuiltIn.S3}
    schemes = UrlSchemes(handlers, mapped_folders(config), config[transfer.MAX_FILE_TRANSFER_PLUGIN_LIFETIME])
    return schemes, attributes | {"HasFileTransferPluginMethods": ",".join(schemes.names)}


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
def _query(path: str, _changed_ns: int) -> tuple[dict[str, Plugin], ClassAd]:
    """Ask a plug-in for its schemes, once for each version of its file."""
    from roost.transfer.urls.plugins import described

    try:
        ad, *_ = *read_ads(output_of([path, "-classad"], QUERY_TIMEOUT_S)), ClassAd()
        return described(path, ad), ad
    except (InventoryFailed, ParseError, ValueError) as error:
        log.warning("ignores a transfer plug-in", plugin=path, problem=str(error))
        return {}, ClassAd()
