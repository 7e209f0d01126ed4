"""A configuration folder, read exactly as `roost up` would read it."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from ...config import Config, advice, load
from ...config.errors import UserError
from ...config.machines import write_nodes
from ...config.nodes import machines_dir, nodes_of
from ...config.settings import Setting, policy, startd
from ...config.values import DEFAULT
from ...daemons.master import home
from ..world import Blueprint


def read_blueprint(folder: str | None, machines: str | None, tick_s: float) -> Blueprint:
    """Policy that reads the time is evaluated each `tick_s`, unless the folder sets its own intervals."""
    if folder is not None and not os.path.isdir(folder):
        raise UserError(
            f"{folder} is not a folder.", expected="a folder with pool.conf, nodes/HOST.conf or both"
        )
    with TemporaryDirectory() as pool_dir:
        path = Path(home.config_path(pool_dir))
        path.write_text(home.main_config(folder and os.path.abspath(folder)), encoding="utf-8")
        if machines:
            write_nodes(machines, machines_dir(pool_dir))
        schedd = load(path, "SCHEDD")
        nodes = [load(path, "STARTD", node=node) for node in nodes_of(schedd)]
        blueprint = Blueprint(load(path, "COLLECTOR"), load(path, "NEGOTIATOR"), schedd, nodes)
    _set_default(schedd, policy.PERIODIC_EXPR_INTERVAL, tick_s)
    for node in nodes:
        _set_default(node, startd.POLLING_INTERVAL, tick_s)
    return blueprint


def warnings_of(blueprint: Blueprint) -> list[str]:
    found = [
        warning for config in (blueprint.schedd, *blueprint.nodes) for warning in advice.warnings(config)
    ]
    for node in blueprint.nodes:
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
