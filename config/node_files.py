"""The nodes that one master runs: a startd for each file HOST.conf, or else one for the machine itself."""

import os
import re
from typing import NamedTuple

from roost.base.errors import UserError

from .settings import pool
from .values import Config

SUFFIX = ".conf"
_HOST = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}"


class NodeFile(NamedTuple):
    """A node's host name and its own configuration file. The machine's own node has no file."""

    host: str
    path: str | None = None


def nodes_of(config: Config) -> list[NodeFile]:
    """The nodes of --machines and of the configuration, or the site's. Then those of `roost node add`."""
    files = _files_in(machines_dir(config[pool.LOCAL_DIR])) | _files_in(config[pool.NODE_CONFIG_DIR])
    nodes = files or _site_nodes(config) or {config[pool.FULL_HOSTNAME]: None}
    added = _files_in(added_nodes_dir(config))
    return [NodeFile(host, path) for host, path in (nodes | added).items()]


def _site_nodes(config: Config) -> dict[str, str | None]:
    """condor_config reads their files, ahead of the user's pool.conf, so none is left to read last."""
    site = config[pool.SITE_CONFIG_DIR]
    return dict.fromkeys(_files_in(os.path.join(site, "nodes")) if site else (), os.devnull)


def machines_dir(pool_dir: str) -> str:
    return os.path.join(pool_dir, "machines")


def added_nodes_dir(config: Config) -> str:
    return os.path.join(config[pool.LOCAL_DIR], "added-nodes")


def check_host(host: str, where: str = "") -> None:
    """Refuse a host name that is unsafe in file names, topics or slot names."""
    if not re.fullmatch(_HOST, host):
        raise UserError(
            f"{where + ': ' if where else ''}'{host}' cannot be the name of a node.",
            expected="letters, digits, dots, dashes and underscores, at most 200",
        )


def _files_in(folder: str) -> dict[str, str | None]:
    files: dict[str, str | None] = {}
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        if name.lower().endswith(SUFFIX) and not name.startswith("."):
            host, path = name[: -len(SUFFIX)], os.path.join(folder, name)
            check_host(host, path)
            files[host] = path
    return files
