"""Reading a configuration in HTCondor's order: the main file, local folders and files, the environment."""

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from roost.base.errors import UserError
from roost.base.text import split_list
from roost.classads.site import use_settings

from .literals import to_boolean
from .macros import Location, Reader
from .macros.functions import MacroError
from .macros.sources import is_command, read_source
from .predefined import default_pool_dir
from .settings import pool
from .values import Config

if TYPE_CHECKING:
    from .central_settings import CentralSetting
    from .node_files import NodeFile

CONFIG_FILE = "condor_config"
ENVIRONMENT = Location("<Environment>")
MAX_LOCAL_FILES = 10_000

_VARIABLE_PREFIX = "_CONDOR_"
_AUTO_USE = "auto_use_"


class ConfigReader(Reader):
    """The macro reader for configuration files. It adds `use` templates, and accepts no other statements."""

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.config = config
        self.warnings = config.warnings
        self.sources = config.sources

    def read(self, text: str, path: str) -> None:
        for line, where, _ in self.statements(text, path):
            name, colon, value = line.partition(":")
            if colon and len(name.split()) == 1:
                self.warnings.append(f"{where}: {name.strip()} is set with a colon. Write = in its place.")
                self.config.define(name.strip(), value.strip(), where)
            elif not line.startswith("["):
                raise UserError(f"{where}: this line sets nothing: {line}", expected="NAME = value")

    def read_source(self, source: str, named_at: object) -> None:
        try:
            text = read_source(source)
        except OSError as error:
            raise UserError(f"{named_at}: cannot read {source}: {error.strerror}.") from None
        except MacroError as error:
            raise error.at(named_at) from None
        self.sources.append(source)
        self.read(text, source)

    def read_local(self) -> None:
        """Read LOCAL_CONFIG_DIR, LOCAL_CONFIG_FILE, and LOCAL_CONFIG_DIR again if those changed it."""
        folders = self.config[pool.LOCAL_CONFIG_DIR]
        self._read_folders(folders)
        self._read_local_files()
        if (changed := self.config[pool.LOCAL_CONFIG_DIR]) != folders:
            self._read_folders(changed)

    def _read_folders(self, folders: tuple[str, ...]) -> None:
        where = self.config.where(pool.LOCAL_CONFIG_DIR.name)
        for folder in (self.locate(folder, where) for folder in folders):
            if os.path.isdir(folder):
                excluded = self._exclusion()
                for name in sorted(os.listdir(folder)):
                    path = os.path.join(folder, name)
                    if not (excluded and excluded.search(name)) and os.path.isfile(path):
                        self.read_source(path, where)

    def _exclusion(self) -> "re.Pattern[str] | None":
        setting = pool.LOCAL_CONFIG_DIR_EXCLUDE_REGEXP
        try:
            return re.compile(pattern) if (pattern := self.config[setting]) else None
        except re.error as error:
            raise UserError(f"{self.config.where(setting.name)}: {setting.name}: {error}.") from None

    def _read_local_files(self) -> None:
        """Read LOCAL_CONFIG_FILE. If a file changes that list, go on with the new list's unread files."""
        done: list[str] = []
        listed, pending = "", list[str]()
        while True:
            if (value := self.config[pool.LOCAL_CONFIG_FILE]) != listed:
                listed, where = value, self.config.where(pool.LOCAL_CONFIG_FILE.name)
                sources = [value] if is_command(value) else split_list(value)
                pending = [source for source in sources if source not in done]
            if not pending:
                return
            if len(done) >= MAX_LOCAL_FILES:
                raise UserError(f"{where}: there are more than {MAX_LOCAL_FILES:,} local files.")
            done.append(source := pending.pop(0))
            path = source if is_command(source) else self.locate(source, where)
            if is_command(path) or os.path.exists(path) or self.config[pool.REQUIRE_LOCAL_CONFIG_FILE]:
                self.read_source(path, where)

    def read_environment(self) -> None:
        for variable in os.environ:
            name = variable[len(_VARIABLE_PREFIX) :]
            if name and variable[: len(_VARIABLE_PREFIX)].upper() == _VARIABLE_PREFIX:
                self.config.define(name, os.environ[variable].strip(), ENVIRONMENT)

    def read_automatic_templates(self) -> None:
        """Apply each template whose AUTO_USE_<CATEGORY>_<NAME> is true."""
        for key in [key for key in self.config.definitions if key.startswith(_AUTO_USE)]:
            if to_boolean(self.config.text(key) or "false"):
                category, _, name = key.removeprefix(_AUTO_USE).partition("_")
                self.read(f"use {category} : {name}", str(self.config.where(key)))

    def locate(self, path: str, where: Location) -> str:
        """Look first beside the file that names the path, as a daemon's working folder is not the user's."""
        beside = os.path.join(os.path.dirname(where.path), path)
        return beside if os.path.exists(beside) else path

    def templates(self, category: str, names: str, where: Location) -> Iterator[tuple[str, str]]:
        from .templates import instantiate

        return instantiate(category, names, where)

    def template_exists(self, name: str) -> bool:
        from .templates import exists

        return exists(name)


def default_path() -> str:
    """The file that tools read: CONDOR_CONFIG, or else the default pool's."""
    return os.environ.get("CONDOR_CONFIG") or os.path.join(default_pool_dir(), CONFIG_FILE)


def _check_pool_exists(path: str) -> None:
    folder, name = os.path.split(os.path.abspath(path))
    if name == CONFIG_FILE and not os.path.exists(path):
        raise UserError(
            f"No Roost pool is running in {folder}: it has no {CONFIG_FILE}.",
            hint=f"Start one with `roost up --dir {folder}`, or select another pool with CONDOR_CONFIG.",
        )


def received_path(source: str, node: "NodeFile | None") -> str:
    """The file, beside the main one, in which a node keeps the central machine's settings for all nodes."""
    name = f"from-central.{node.host}.json" if node and node.path else "from-central.json"
    return os.path.join(os.path.dirname(source), name)


def load(
    path: str | os.PathLike[str] | None = None,
    subsystem: str = "TOOL",
    local_name: str | None = None,
    node: "NodeFile | None" = None,
    central: "list[CentralSetting] | None" = None,
) -> Config:
    """Read a configuration, as a node sees it if one is given. The default pool's file need not exist.

    A startd, and a tool beside it, also get the settings for all nodes: `central`, or those last received.
    """
    config = _read_files(Config(subsystem, local_name), path, node)
    if central is None and config.subsystem in ("STARTD", "TOOL") and config.sources:
        central = _received(received_path(config.sources[0], node))
    if central:
        from .central_settings import admit

        admitted = admit(config, central)
        config = Config(subsystem, local_name)
        for setting in admitted.first:
            setting.define_in(config)
        _read_files(config, path, node)
        for setting in admitted.last:
            if config.definition(setting.name) is None:
                setting.define_in(config)
        config.central = central
        config.warnings += admitted.warnings
    use_settings(config.text)
    return config


def _received(path: str) -> "list[CentralSetting]":
    if not os.path.exists(path):
        return []
    from .central_settings import read_received

    return read_received(path)


def _read_files(config: Config, path: str | os.PathLike[str] | None, node: "NodeFile | None") -> Config:
    config.node = node
    reader = ConfigReader(config)
    source = default_path() if path is None else os.fspath(path)
    if node and node.path:
        config.predefine("NETWORK_HOSTNAME", node.host)
    chosen = path is not None or os.environ.get("CONDOR_CONFIG")
    if source != "ONLY_ENV" and (chosen or os.path.exists(source)):
        if not is_command(source):
            _check_pool_exists(source)
            config.predefine("CONFIG_ROOT", os.path.dirname(os.path.abspath(source)))
        reader.read_source(source, "CONDOR_CONFIG" if path is None else "The configuration")
        reader.read_local()
    if node and node.path:
        reader.read_source(node.path, f"The node {node.host}")
    reader.read_environment()
    reader.read_automatic_templates()
    if node and node.path:
        config.define(pool.FULL_HOSTNAME.name, node.host, Location(node.path))
    return config
