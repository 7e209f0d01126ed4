"""What the configuration tells a master to run, read and checked before anything is changed."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple, Protocol, cast

from roost.base.errors import UserError
from roost.config import Config, load, pool_paths
from roost.config.broker_url import broker_endpoints
from roost.config.checks import ignored_settings, security
from roost.config.node_files import NodeFile, nodes_of
from roost.config.settings import Setting, pool, section, sharing
from roost.config.timezone import zone_of
from roost.protocol.addresses import Role, login

from ..execution.process_tags import tag_limits
from . import pool_setup, preload
from .pidfiles import title

_DAEMONS = ("collector", "negotiator", "schedd", "startd")
_IMPLIED = ("master", "broker", "shared_port")


class DaemonModule(Protocol):
    def check(self, config: Config) -> None: ...

    def main(self, load: Callable[[], Config]) -> None: ...


class DaemonSpec(NamedTuple):
    """How to start one daemon. `config` is the last that passed its check."""

    name: str
    config: Config
    node: NodeFile | None = None

    @property
    def host(self) -> str:
        return self.config[pool.FULL_HOSTNAME]

    @property
    def title(self) -> str:
        return title(self.name, self.host)

    @property
    def login(self) -> str:
        if self.name == "schedd":
            return login(Role.SCHEDD, self.config[pool.SCHEDD_NAME])
        return login(Role.NODE, self.host) if self.name == "startd" else self.name

    @property
    def is_mosquitto(self) -> bool:
        return self.name == "broker" and bool(self.config[sharing.MOSQUITTO_LISTEN])

    @property
    def module(self) -> DaemonModule:
        return cast(DaemonModule, import_module(f"..{self.name}.main", __package__))


class MasterPlan(NamedTuple):
    """The master's own configuration, and the daemons that it is to run."""

    config: Config
    specs: list[DaemonSpec]


def read_plan(pool_dir: str) -> MasterPlan:
    """Read every daemon's configuration, without importing any daemon."""
    path = pool_setup.config_path(pool_dir)
    config = load(path, "MASTER")
    _check_pool(config, pool_dir)
    wanted = {name.lower() for name in config[pool.DAEMON_LIST]}
    specs = [DaemonSpec("broker", load(path, "BROKER"))] if has_broker(config) else []
    for name in _DAEMONS:
        if name in wanted:
            nodes = nodes_of(config) if name == "startd" else [None]
            specs += [DaemonSpec(name, load(path, name.upper(), node=node), node) for node in nodes]
    if pool_paths.has_provisioner(config):
        specs.append(DaemonSpec(pool_paths.PROVISIONER, load(path, pool_paths.PROVISIONER)))
    if not specs:
        raise UserError(
            f"{path} names a pool on other machines, and no daemon to run on this one.",
            hint="Tools reach that pool as it is. For a pool of your own, choose another --dir.",
        )
    return MasterPlan(config, specs)


def has_broker(config: Config) -> bool:
    """Whether the master runs a broker: the embedded one, or Mosquitto."""
    return bool(config[sharing.MOSQUITTO_LISTEN]) or not config[pool.BROKER_URL]


def check_plan(plan: MasterPlan) -> list[str]:
    """Import the daemons and have each check its settings. Returns the warnings."""
    warnings = ignored_settings.warnings(plan.config)
    for spec in plan.specs:
        _check_shared_settings(spec.config)
        if spec.name == "broker":
            _check_broker(spec)
            continue
        spec.module.check(spec.config)
        if spec.name in ("schedd", "startd"):
            tag_limits()
        if plan.specs[0].name != "broker":
            pool_paths.broker_secret(spec.config, spec.login)
        has_own_file = spec.node and spec.node.path
        warnings += ignored_settings.warnings(spec.config) if has_own_file else spec.config.warnings
    for name in plan.config[pool.DAEMON_LIST]:
        if name.lower() not in _DAEMONS + _IMPLIED:
            warnings.append(f"{plan.config.where('DAEMON_LIST')}: Roost has no daemon {name} to start.")
    return list(dict.fromkeys(warnings))


def _check_broker(spec: DaemonSpec) -> None:
    if spec.is_mosquitto:
        from ..broker.mosquitto import main as mosquitto

        mosquitto.check(spec.config)
    else:
        preload.load_broker()


def _check_pool(config: Config, pool_dir: str) -> None:
    _check_shared_settings(config)
    if os.path.realpath(config[pool.LOCAL_DIR]) != os.path.realpath(pool_dir):
        raise _invalid(config, pool.LOCAL_DIR, f"{pool_dir}, since `roost up --dir` sets it")
    for setting, option in ((pool.POOL_CONFIG_DIR, "--config FOLDER"), (pool.SITE_CONFIG_DIR, "--like SITE")):
        if (folder := config[setting]) and not os.path.isdir(folder):
            raise UserError(
                f"The pool's configuration was in {folder}, which is no longer there.",
                hint=f"Name another folder with `roost up {option}`.",
            )


def _check_shared_settings(config: Config) -> None:
    for setting in section("pool").values():
        if "<" not in setting.name:
            config[setting]
    if config[pool.BROKER_URL]:
        broker_endpoints(config)
    zone_of(config)
    security.check(config)


def _invalid(config: Config, setting: Setting[str], expected: str) -> UserError:
    return UserError(
        f"{config.where(setting.name)}: {setting.name} = {config[setting]} is not valid.", expected=expected
    )
