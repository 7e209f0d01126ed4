"""`roost restore`: unpack a backup into a new DIR, and fit it to its new place."""

import os
import shlex
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from roost.base.atomic_write import replace_file
from roost.base.errors import UserError
from roost.base.text import read_text
from roost.base.wording import listed
from roost.config import Config, load, pool_paths
from roost.config.broker_url import public_endpoint
from roost.config.settings import Setting, administration, pool, sharing
from roost.daemons.broker.mosquitto.main import check_machine
from roost.daemons.common import audit_log
from roost.daemons.master import pool_setup
from roost.transfer.folders import remove_tree
from roost.transfer.fsync import sync_tree

from ...pool import Pool
from ...transport.connection import Connection
from ...transport.remote import connect_through_broker
from ..certificates import served_certificate_end
from ..shared_pool.directory import make_daemons_dir
from . import archive
from .restored_queue import QueueChanges, prepare_queue

OLD_POOL_TIMEOUT_S = 3

_PLACES = (pool.SPOOL, pool.LOG, pool.LOGINS_DIR, pool.RUN, pool.EXECUTE, pool.FILE_STORE)


class Restored(NamedTuple):
    taken_at: float
    jobs: int
    held: bool
    """Whether the unfinished jobs are held, because the old pool still runs."""
    wait_s: float
    """How long the last of them waits for any old run of it to end."""
    warnings: list[str]


def restore(path: str, pool_dir: str, wait: bool = True) -> Restored:
    """Make `pool_dir` the pool that `path` holds, or leave it empty. The pool is not started."""
    if os.path.exists(pool_dir) and os.listdir(pool_dir):
        what = "holds a pool" if os.path.exists(pool_setup.config_path(pool_dir)) else "is not empty"
        raise UserError(
            f"{pool_dir} {what}.",
            outcome="Nothing was changed.",
            hint="Choose another --dir, or move it away.",
        )
    try:
        with archive.reading(path) as (manifest, file):
            _make_dir(pool_dir, manifest)
            missing = archive.extract(file, pool_dir)
        _check_settings_elsewhere(path, pool_dir)
        added = _fit_settings(pool_dir, manifest)
        config = load(config_path := pool_setup.config_path(pool_dir))
        held = _still_runs(manifest, config)
        if held and config[pool.BROKER_URL]:
            # The copy has the old pool's logins, so at the same broker it would displace the old daemons.
            added += _append(config_path, [f"{pool.BROKER_URL.name} =", f"{sharing.MOSQUITTO_LISTEN.name} ="])
            config = load(config_path)
        # A personal pool's jobs die with it. Other machines keep theirs for a lease.
        changes = QueueChanges(manifest.time, manifest.spool, held, wait and bool(config[pool.BROKER_URL]))
        jobs, wait_s = prepare_queue(config, changes, time.time())
    except BaseException:
        for entry in list(os.scandir(pool_dir)) if os.path.isdir(pool_dir) else ():
            (remove_tree if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)
        raise
    os.makedirs(pool_paths.master_dir(pool_dir))
    audit_log.record_command(config, "restore", file=os.path.abspath(path))
    sync_tree(pool_dir)
    warnings = [f"{config_path} now ends with: {line}" for line in added]
    warnings += (
        f"There is no account {name} here, so its files belong to root. Add it, and restore again."
        for name in missing
    )
    return Restored(manifest.time, jobs, held, wait_s, warnings)


def _make_dir(pool_dir: str, manifest: archive.Manifest) -> None:
    if manifest.broker_url:
        check_machine()
    if manifest.is_shared:
        make_daemons_dir(Path(pool_dir))
    else:
        os.makedirs(pool_dir, exist_ok=True)


def _check_settings_elsewhere(path: str, pool_dir: str) -> None:
    """Refuse a pool that would lack some of its settings. Nothing is written outside DIR."""
    copies = Path(pool_dir, archive.ELSEWHERE_FOLDER)
    originals = (f"/{copy.relative_to(copies)}" for copy in copies.rglob("*") if copy.is_file())
    if missing := sorted(name for name in originals if not os.path.exists(name)):
        members = (archive.ELSEWHERE_FOLDER + name for name in missing)
        command = ["tar", "-xf", os.path.abspath(path), "-C", "/", "--strip-components=1", *members]
        raise UserError(
            f"The pool had settings in {listed(missing)}, which this machine lacks.",
            outcome="Nothing was restored.",
            hint=f"Put back the backup's copies first: {shlex.join(command)}",
        )
    remove_tree(str(copies))


def _fit_settings(pool_dir: str, manifest: archive.Manifest) -> list[str]:
    """Point the settings at the restored files, and keep the pool's name, which queued jobs refer to.

    Returns the lines that it added.
    """
    path = pool_setup.config_path(pool_dir)
    lines = read_text(path).splitlines()
    if manifest.config_folder and not os.path.isdir(manifest.config_folder):
        start = f"{pool.POOL_CONFIG_DIR.name} = "
        moved = f"{start}$(CONFIG_ROOT)/{archive.CONFIG_FOLDER}"
        lines = [moved if line.startswith(start) else line for line in lines]
        replace_file(path, "\n".join([*lines, ""]).encode())
    config = load(path)
    root = os.path.realpath(pool_dir)
    added = [
        f"{setting.name} = {setting.default}"
        for setting in (pool.LOCAL_DIR, *_PLACES, administration.AUDIT_LOG)
        if setting in config
        and config[setting]
        and os.path.realpath(config[setting]) != _default(setting, root)
    ]
    if config[pool.FULL_HOSTNAME] != manifest.host:
        added.append(f"{pool.NETWORK_HOSTNAME.name} = {manifest.host}")
    return _append(path, added)


def _append(path: str, added: list[str]) -> list[str]:
    if added:
        lines = [*read_text(path).splitlines(), "# Added by `roost restore`.", *added, ""]
        replace_file(path, "\n".join(lines).encode())
    return added


def _default(setting: Setting[str], pool_dir: str) -> str:
    config = Config()
    config.predefine("CONFIG_ROOT", pool_dir)
    return config[setting]


def _still_runs(manifest: archive.Manifest, config: Config) -> bool:
    """Whether the pool that was backed up can be seen to run, by its locked files or by its broker."""
    with suppress(OSError):
        paths = (pool_paths.pid_path(manifest.dir, name) for name in pool_paths.pid_file_names(manifest.dir))
        if any(pool_paths.lock_holder(path) is not None for path in paths):
            return True
    if manifest.broker_url:
        with suppress(OSError):
            return served_certificate_end(config, public_endpoint(config)) > 0
    elif config[pool.BROKER_URL]:  # The broker is not the pool's, and outlives it.
        with suppress(OSError, UserError), _OldPool(config) as old:
            schedds = {schedd.get("Name") for schedd in old.ads("Scheduler", attributes=["Name"])}
            has_collector = "collector" in map(str.lower, config[pool.DAEMON_LIST])
            return has_collector or config[pool.SCHEDD_NAME] in schedds
    return False


class _OldPool(Pool):
    def connect(self, daemon: str) -> Connection:
        return connect_through_broker(self.config, daemon, "", OLD_POOL_TIMEOUT_S)
