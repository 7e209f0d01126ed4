"""A configuration folder, read exactly as `roost up` would read it."""

from tempfile import TemporaryDirectory

from roost.base.errors import UserError
from roost.client.admin.configured_slots import folder_config, node_configs
from roost.config import Config, load
from roost.config.checks import ignored_settings
from roost.config.machine_dumps import write_nodes
from roost.config.node_files import machines_dir
from roost.config.settings import Setting, grow, policy, pool, startd
from roost.config.values import DEFAULT
from roost.daemons.master import pool_setup

from ..pool import PoolConfigs


def read_pool_configs(folder: str | None, machines: str | None, tick_s: float) -> PoolConfigs:
    """Read each daemon's configuration from `folder`, with nodes like those in the dump `machines`.

    Policy that reads the time is evaluated each `tick_s`, unless the folder sets its own intervals.
    """
    with TemporaryDirectory() as empty, folder_config(folder or empty) as config:
        if machines:
            write_nodes(machines, machines_dir(config[pool.LOCAL_DIR]))
            config.define(pool.DAEMON_LIST.name, "STARTD", DEFAULT)
        path, nodes = pool_setup.config_path(config[pool.LOCAL_DIR]), node_configs(config)
        collector, negotiator, schedd = (load(path, name) for name in ("COLLECTOR", "NEGOTIATOR", "SCHEDD"))
    if not nodes:
        raise UserError(
            f"{config.where(pool.DAEMON_LIST.name)}: DAEMON_LIST has no STARTD, so the pool has no nodes.",
            hint="Save its nodes with `condor_status -long > machines.txt`, and add --machines machines.txt.",
        )
    _set_default(schedd, policy.PERIODIC_EXPR_INTERVAL, tick_s)
    for node in nodes:
        _set_default(node, startd.POLLING_INTERVAL, tick_s)
    return PoolConfigs(collector, negotiator, schedd, nodes)


def warnings_of(configs: PoolConfigs) -> list[str]:
    """Warn of settings that Roost ignores, or that a simulation cannot apply."""
    found = [
        warning
        for config in (configs.schedd, *configs.nodes)
        for warning in ignored_settings.warnings(config)
    ]
    if configs.schedd[grow.GROW]:
        found.append(f"{configs.schedd.where('GROW')}: a simulation borrows no nodes, so GROW adds none.")
    for node in configs.nodes:
        programs = [
            startd.STARTD_CRON_JOBLIST,
            *map(_inventory, node.members(startd.MACHINE_RESOURCE_INVENTORY)),
        ]
        found += (
            f"{node.where(row.name)}: a simulation runs no programs, so {row.name} adds nothing to the slots."
            for row in programs
            if row in node
        )
    return list(dict.fromkeys(found))


def _inventory(resource: str) -> Setting[str]:
    return startd.MACHINE_RESOURCE_INVENTORY.named(resource)


def _set_default(config: Config, setting: Setting[float], value: float) -> None:
    if setting not in config:
        config.define(setting.name, str(value), DEFAULT)
