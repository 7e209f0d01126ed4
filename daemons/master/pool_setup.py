"""A pool's DIR: its condor_config, its secrets and the embedded broker's address."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from roost.base.atomic_write import replace_file
from roost.base.errors import UserError
from roost.base.text import read_text
from roost.config import Config, pool_paths
from roost.config.folders import ConfigFolders
from roost.config.loading import CONFIG_FILE, default_path
from roost.config.predefined import default_pool_dir
from roost.config.settings import sharing

_GENERATED_HEADER = "# Written by `roost up`."
_FOLDER_SETTINGS = ("POOL_CONFIG_DIR = ", "SITE_CONFIG_DIR = ", "SITE_DATA_DIR = ")
_LOOPBACK = "127.0.0.1"
_SECRET_BYTES = 32


def selected_dir() -> str:
    """The DIR that CONDOR_CONFIG selects, unless that names a configuration which is not a Roost pool's."""
    path = os.path.abspath(default_path())
    folder, name = os.path.split(path)
    marks = (
        pool_paths.master_dir(folder),
        os.path.join(folder, "logins"),
    )  # A user who joined has no master.
    is_pool = any(map(os.path.isdir, marks)) or not os.path.exists(path)
    return folder if name == CONFIG_FILE and is_pool else default_pool_dir()


def config_path(pool_dir: str) -> str:
    return os.path.join(pool_dir, CONFIG_FILE)


def main_config(folders: ConfigFolders) -> str:
    """The text of condor_config for a pool that `folders` configure."""
    lines = [
        f"{_GENERATED_HEADER} Lines added at the end stay until it is given another --config.",
        "CONDOR_HOST = $(FULL_HOSTNAME)",
        "DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD",
        *_folder_lines(folders),
    ]
    if folders.site:
        lines += [
            "include ifexist : $(SITE_CONFIG_DIR)/pool.conf",
            "include ifexist : $(SITE_CONFIG_DIR)/nodes/$(NETWORK_HOSTNAME).conf",
        ]
    if folders.own:
        lines += [
            "NODE_CONFIG_DIR = $(POOL_CONFIG_DIR)/nodes",
            "include ifexist : $(POOL_CONFIG_DIR)/pool.conf",
        ]
    return "\n".join(lines) + "\n"


def is_configured_by(pool_dir: str, folders: ConfigFolders) -> bool:
    """Whether the pool has just these folders. With none given, it keeps any that it has."""
    lines = read_text(config_path(pool_dir)).splitlines() if any(folders) else []
    return [line for line in lines if line.startswith(_FOLDER_SETTINGS)] == _folder_lines(folders)


def _folder_lines(folders: ConfigFolders) -> list[str]:
    pairs = zip(_FOLDER_SETTINGS, folders, strict=True)
    return [start + folder.replace("$", "$(DOLLAR)") for start, folder in pairs if folder]


@contextmanager
def configured(pool_dir: str, folders: ConfigFolders) -> Iterator[None]:
    """Point condor_config at `folders`, if there are any, and put it back if the block fails."""
    path = config_path(pool_dir)
    old = read_text(path) if os.path.exists(path) else None
    if old is not None and is_configured_by(pool_dir, folders):
        yield
        return
    if old is not None and not old.startswith(_GENERATED_HEADER):
        raise UserError(
            f"{path} was not written by `roost up`, and --config or --like would replace it.",
            hint="Leave those out to use that file, or choose another --dir.",
        )
    replace_file(path, os.fsencode(main_config(folders)))
    try:
        yield
    except BaseException:
        if old is None:
            os.unlink(path)
        else:
            replace_file(path, old.encode())
        raise


def ensure_secret(config: Config, login: str) -> None:
    path = pool_paths.secret_path(config, login)
    if not os.path.exists(path) or os.path.getsize(path) == 0:
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        replace_file(path, f"{_new_secret(config, login)}\n".encode(), 0o600, durable=False)


def _new_secret(config: Config, login: str) -> str:
    if not config[sharing.MOSQUITTO_LISTEN]:
        return os.urandom(_SECRET_BYTES).hex()
    from ..broker.mosquitto.logins import Logins

    return Logins(config).issue(login)


def bind_broker(config: Config) -> socket.socket:
    """Listen on loopback, on the last port if it is free, and note the address for the daemons."""
    listener = None
    with suppress(OSError, ValueError, OverflowError, UserError):
        port = int(pool_paths.broker_url(config).rpartition(":")[2])
        listener = socket.create_server((_LOOPBACK, port), backlog=socket.SOMAXCONN)
    listener = listener or socket.create_server((_LOOPBACK, 0), backlog=socket.SOMAXCONN)
    path = pool_paths.broker_url_path(config)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    replace_file(path, f"mqtt://{_LOOPBACK}:{listener.getsockname()[1]}\n".encode(), durable=False)
    return listener
