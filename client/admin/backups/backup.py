"""`roost backup`: what goes into the archive."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from glob import escape, glob

from roost.base.errors import UserError
from roost.base.version import VERSION
from roost.config import Config, pool_paths
from roost.config.settings import administration, pool, sharing
from roost.daemons.common import audit_log
from roost.daemons.master import pidfiles
from roost.daemons.schedd.main import STORE_FILE
from roost.daemons.schedd.storage import backup_view
from roost.protocol.messages.administration import CloseBackupView, OpenBackupView
from roost.protocol.messages.common import Done

from ...pool import Pool
from ..personal_pool import PersonalPool
from . import archive

_IN_DIR = ("condor_config", "*.conf", "nodes", "added-nodes", "machines", "authority.crt", "broker", "uids")
_IN_CONFIG_FOLDER = ("*.conf", "nodes")


def back_up(master: PersonalPool, path: str) -> list[str]:
    """Write the pool, running or not, to `path`. Returns warnings."""
    config = master.config()
    if not {"schedd", "collector"}.intersection(map(str.lower, config[pool.DAEMON_LIST])):
        raise UserError(
            f"{master.dir} holds no queue and no central manager, so there is nothing to back up.",
            hint="Run this on the central machine. A node is replaced with a new invitation.",
        )
    if os.geteuid() not in (0, os.stat(master.dir).st_uid):
        raise UserError(f"The pool in {master.dir} belongs to another user.", hint="Run this with sudo.")
    # The new file is renamed into place, which would destroy a device or a link such as /dev/stdout.
    is_special = os.path.islink(path) or (os.path.exists(path) and not os.path.isfile(path))
    if is_special or not os.path.isdir(os.path.dirname(os.path.abspath(path))):
        raise UserError(
            f"Cannot write a backup to {path}.",
            expected="the name of a plain file, in a folder that exists, and not a link, pipe or device",
        )
    settings = _settings_files(master.dir, config)
    with archive.writing(path, _manifest(master.dir, config)) as file:
        for name, source in sorted((settings | _state_files(config)).items()):
            archive.add(file, os.path.realpath(source), name)
        with _view(master, config):
            view = backup_view.view_folder(config)
            for name in backup_view.VIEWED:
                archive.add(file, os.path.join(view, name), f"spool/{name}")
            incomplete = backup_view.incomplete_jobs(config)
    audit_log.record_command(config, "backup", file=os.path.abspath(path))
    return [f"Job {job} has spooled files that lie too deep to be in the backup." for job in incomplete]


def _manifest(pool_dir: str, config: Config) -> archive.Manifest:
    return archive.Manifest(
        format=archive.FORMAT,
        version=VERSION,
        time=time.time(),
        host=config[pool.FULL_HOSTNAME],
        dir=pool_dir,
        spool=config[pool.SPOOL],
        config_folder=config[pool.POOL_CONFIG_DIR],
        is_shared=config[pool.SHARED_POOL],
        broker_url=config[sharing.BROKER_PUBLIC_URL] if config[sharing.MOSQUITTO_LISTEN] else "",
    )


def _settings_files(pool_dir: str, config: Config) -> dict[str, str]:
    """The files of DIR, of the configuration's folder and from elsewhere, by name in the archive."""
    files: dict[str, str] = {}
    others = set(filter(os.path.isfile, [*config.sources, config[administration.ALL_NODES_CONFIG_FILE]]))
    for folder, prefix, patterns in (
        (pool_dir, "", _IN_DIR),
        (config[pool.POOL_CONFIG_DIR], archive.CONFIG_FOLDER, _IN_CONFIG_FOLDER),
    ):
        if folder:
            inside = {source for source in others if os.path.abspath(source).startswith(folder + os.sep)}
            others -= inside
            found = inside.union(*(glob(os.path.join(escape(folder), pattern)) for pattern in patterns))
            files |= {os.path.join(prefix, os.path.relpath(source, folder)): source for source in found}
    return files | {archive.ELSEWHERE_FOLDER + os.path.abspath(source): source for source in others}


def _state_files(config: Config) -> dict[str, str]:
    """Each of these is replaced whole or only grows, so it can be copied at any moment."""
    files = {f"spool/{name}": pool_paths.state_dir(config, name) for name in ("collector", "negotiator")}
    files["logins"] = config[pool.LOGINS_DIR]
    newest = config[administration.AUDIT_LOG]
    return files | {f"log/audit.log{path.removeprefix(newest)}": path for path in audit_log.paths(config)}


@contextmanager
def _view(master: PersonalPool, config: Config) -> Iterator[None]:
    """Have the schedd's files stand still in the view's folder. Raises UserError if they did not."""
    if not any(process.name == "schedd" for process in master.processes()):
        os.makedirs(config[pool.SPOOL], exist_ok=True)
        backup_view.link_view(config)
        try:
            yield
        finally:
            backup_view.remove_view(config)
        if pidfiles.find(master.dir, "schedd"):
            raise UserError("The schedd started during the backup.", hint="Run it again.")
        return
    with Pool(config) as client:
        client.call("schedd", OpenBackupView(), Done)
        try:
            # The write-ahead log now takes the commits that come after the view.
            os.unlink(os.path.join(backup_view.view_folder(config), "schedd", f"{STORE_FILE}-wal"))
            yield
        finally:
            backup_view.remove_view(config)
        client.call("schedd", CloseBackupView(), Done)
