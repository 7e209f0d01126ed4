"""Sources: those that GROW names, and those that `roost grow` has saved as files of settings."""

import os
import re
import sys

from msgspec import Struct

from roost.base.errors import UserError
from roost.base.spelling import nearest
from roost.base.text import read_text
from roost.config import Config, pool_paths
from roost.config.loading import ConfigReader
from roost.config.node_files import SUFFIX
from roost.config.settings import Setting, grow, pool
from roost.jobs.submit.values import MIB, to_size
from roost.jobs.times import DAY_S, read_span

from .engines import Engine, engine_names, invalid, read_engine, split_words

DEFAULT_MAX_NODES = 4
DEFAULT_MIB_PER_CPU = 2048
MIN_WALLTIME_S = 10
DEFAULT_WALLTIME_S = 3600
UNLIMITED_WALLTIME_S = 365 * DAY_S

_NAME = r"(?!(list|stop|engine)$)[a-z][a-z0-9]{0,31}"


class Source(Struct, frozen=True):
    """Where to borrow nodes, how many, and of what size."""

    name: str
    engine: Engine
    max_nodes: int = DEFAULT_MAX_NODES
    cpus: int = 1
    memory_mib: int = DEFAULT_MIB_PER_CPU
    gpus: int = 0
    walltime_s: int = DEFAULT_WALLTIME_S
    idle_s: int = 300
    options: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    python: str = sys.executable
    shares_files: bool = False
    node_settings: str = ""


def saved_dir(config: Config) -> str:
    return os.path.join(pool_paths.state_dir(config, pool_paths.PROVISIONER), "sources")


def saved_path(config: Config, name: str) -> str:
    return os.path.join(saved_dir(config), name + SUFFIX)


def saved_names(config: Config) -> list[str]:
    files = sorted(os.listdir(folder)) if os.path.isdir(folder := saved_dir(config)) else []
    return [file.removesuffix(SUFFIX) for file in files if file.endswith(SUFFIX) and file[0] != "."]


def configured_names(config: Config) -> list[str]:
    return [name.lower() for name in config[grow.GROW]]


def read_sources(config: Config) -> list[Source]:
    """Every source. The saved ones' settings are added to `config`. Raises UserError."""
    saved = saved_names(config)
    for name in saved:
        ConfigReader(config).read_source(saved_path(config, name), f"The source {name}")
    return [read_source(config, name) for name in dict.fromkeys([*configured_names(config), *saved])]


def check_name(name: str) -> None:
    if not re.fullmatch(_NAME, name):
        raise UserError(
            f"'{name}' cannot be the name of a source of nodes.",
            expected="a letter, then at most 31 letters and digits; not list, stop or engine",
        )


def read_source(config: Config, name: str) -> Source:
    check_name(name)
    _check_pool(config)
    engine, cpus, hosts = _engine(config, name), config[grow.CPUS.named(name)], config[grow.HOSTS.named(name)]
    options = split_words(config, grow.OPTIONS.named(name), config[grow.OPTIONS.named(name)])
    _check_destination(config, name, engine, hosts, options)
    max_nodes, shares_files = config[grow.MAX_NODES.named(name)], config[grow.SHARED_FILES.named(name)]
    if max_nodes is None:
        max_nodes = max(len(hosts), 1) if engine.uses("host") else DEFAULT_MAX_NODES
    return Source(
        name,
        engine,
        max_nodes,
        cpus,
        _memory_mib(config, grow.MEMORY.named(name)) or cpus * DEFAULT_MIB_PER_CPU,
        config[grow.GPUS.named(name)],
        _walltime_s(config, grow.WALLTIME.named(name), engine),
        _span_s(config, grow.IDLE.named(name), 1),
        options,
        hosts,
        config[grow.PYTHON.named(name)] or sys.executable,
        engine.name == "slurm" if shares_files is None else shares_files,
        _node_settings(config, grow.NODE_CONFIG.named(name)),
    )


def _check_pool(config: Config) -> None:
    daemons = {name.lower() for name in config[pool.DAEMON_LIST]}
    if config[pool.SHARED_POOL] or config[pool.BROKER_URL] or not daemons >= {"schedd", "collector"}:
        raise UserError(
            "Only a personal pool, with its own broker, collector and schedd, can borrow nodes.",
            hint="A borrowed node runs every job under your account. Start your own pool with `roost up`.",
        )


def _engine(config: Config, source: str) -> Engine:
    name, known = config[grow.ENGINE.named(source)].lower(), engine_names(config)
    if name not in known:
        meant = nearest(name, known)
        raise UserError(
            f"There is no engine named {name}.",
            expected=", ".join(known),
            hint=f"Did you mean {meant}?" if meant else f"To add it, set {grow.SUBMIT.named(name).name}.",
        )
    setting = grow.ENVIRONMENT.named(source)
    environment = split_words(config, setting, config[setting])
    for word in environment:
        if not re.match(r"\w+=", word):
            raise invalid(config, setting, f"'{word}' sets no variable", "NAME=VALUE")
    return read_engine(config, name, environment)


def _check_destination(
    config: Config, name: str, engine: Engine, hosts: tuple[str, ...], options: tuple[str, ...]
) -> None:
    setting = grow.HOSTS.named(name)
    if hosts and not engine.uses("host"):
        raise invalid(config, setting, f"the engine {engine.name} chooses the machines itself")
    if options and not engine.uses("options"):
        raise invalid(config, grow.OPTIONS.named(name), f"the engine {engine.name} takes no {{options}}")
    if engine.uses("host") and not (hosts or options):
        raise UserError(
            f"The source {name} has no machine to log in to.",
            hint=f"Give --host HOST, or set {setting.name}.",
        )
    if odd := [host for host in hosts if not re.fullmatch(r"\w[\w.@:%/\[\]-]*", host)]:
        raise invalid(config, setting, f"'{odd[0]}' is not a host", "HOST or USER@HOST")


def _memory_mib(config: Config, setting: Setting[str]) -> int | None:
    if not (text := config[setting]):
        return None
    if not (size := to_size(text, MIB)):
        raise invalid(config, setting, f"'{text}' is not a size", "MiB, or a size such as 16GB")
    return size


def _walltime_s(config: Config, setting: Setting[str], engine: Engine) -> int:
    if config[setting]:
        return _span_s(config, setting, MIN_WALLTIME_S)
    is_limited = engine.state or any(map(engine.uses, ("seconds", "minutes", "walltime")))
    return DEFAULT_WALLTIME_S if is_limited else UNLIMITED_WALLTIME_S


def _span_s(config: Config, setting: Setting[str], minimum_s: int) -> int:
    try:
        seconds = read_span(config[setting])
    except ValueError as error:
        raise invalid(config, setting, str(error)) from None
    if seconds < minimum_s:
        raise invalid(config, setting, f"it must be at least {minimum_s} s")
    return seconds


def _node_settings(config: Config, setting: Setting[str]) -> str:
    try:
        return read_text(path) if (path := config[setting]) else ""
    except OSError as error:
        raise invalid(config, setting, f"cannot read {error.filename}: {error.strerror}") from None
