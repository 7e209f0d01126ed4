"""The slots that a configuration would give, with no pool running. The startd's own core makes them."""

import os
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.config import Config, load
from roost.config.folders import AnyPath, ConfigFolders
from roost.config.node_files import nodes_of
from roost.config.settings import pool
from roost.config.settings.startd import STARTD_CRON_JOBLIST
from roost.protocol.core import Now


@contextmanager
def folder_config(folder: AnyPath | None, like: AnyPath | None = None) -> Iterator[Config]:
    """The configuration that `roost up --config FOLDER --like SITE` would have."""
    import tempfile

    from roost.base.atomic_write import replace_file
    from roost.daemons.master import pool_setup

    folders = ConfigFolders.find(folder, like)
    with tempfile.TemporaryDirectory(prefix="roost-") as pool_dir:
        replace_file(
            pool_setup.config_path(pool_dir), os.fsencode(pool_setup.main_config(folders)), durable=False
        )
        yield load(pool_setup.config_path(pool_dir))


def slots_of(config: Config, now: float) -> list[ClassAd]:
    return [slot for node_config in node_configs(config) for slot in _node_slots(node_config, now)]


def node_configs(config: Config, skipped: Container[object] = ()) -> list[Config]:
    """The configuration as each node reads it, except for the hosts in `skipped`."""
    nodes = nodes_of(config) if "startd" in map(str.lower, config[pool.DAEMON_LIST]) else []
    return [load(config.sources[0], "STARTD", node=node) for node in nodes if node.host not in skipped]


def has_startd_cron(config: Config) -> bool:
    """Whether any node runs STARTD_CRON programs, which add to its ads once it is up."""
    return any(node_config[STARTD_CRON_JOBLIST] for node_config in node_configs(config))


def absent_nodes(config: Config, present: Sequence[ClassAd], now: float) -> dict[str, list[ClassAd]]:
    """The slots of each node that this machine's master should run and the collector does not list."""
    advertised = {slot.lookup("machine") for slot in present}
    try:
        return {
            node_config[pool.FULL_HOSTNAME]: _node_slots(node_config, now)
            for node_config in node_configs(config, advertised)
        }
    except (UserError, OSError):  # The nodes' files may be closed to this user.
        return {}


def _node_slots(node_config: Config, now: float) -> list[ClassAd]:
    from roost.daemons.startd.core import Startd
    from roost.daemons.startd.node.hardware import gather_facts

    startd = Startd(node_config, gather_facts(node_config))
    startd.step([], Now(now, 0.0))
    return [slot.ad for slot in startd.node.configured]
