"""The settings that a daemon reads only when it starts.

A reconfigured daemon keeps its old values of these, so that none is half applied, and the master names them
in a warning until the daemon restarts.
"""

from collections.abc import Iterable

from roost.config import Config
from roost.config.settings import Setting, containers, grow, limits, pool, sharing, startd

_EVERY_DAEMON = (pool.BROKER_URL, pool.LOG, pool.LOGINS_DIR, pool.RUN, pool.SHARED_POOL)
_BROKER_CLIENTS = (
    *_EVERY_DAEMON,
    pool.BROKER_CA_FILE,
    pool.FULL_HOSTNAME,
    pool.HEARTBEAT_INTERVAL,
    pool.SPOOL,
    sharing.BROKER_NETWORK_IS_PRIVATE,
)
_JOB_FILES = (
    pool.EXECUTE,
    pool.FILE_STORE,
    pool.MAX_FILE_STORE_MB,
    pool.SHARED_FILE_STORE,
    pool.UID_REGISTRY,
)
_JOB_LIMITS = (
    limits.BASE_CGROUP,
    limits.CGROUP_MEMORY_LIMIT_POLICY,
    limits.CREATE_CGROUP_WITHOUT_ROOT,
    limits.ENFORCE_JOB_LIMITS,
    limits.STARTER_HIDE_GPU_DEVICES,
)
_RUNTIMES = (
    containers.CONTAINER_SHARED_FS,
    containers.DOCKER,
    containers.DOCKER_IMAGE_CACHE_SIZE,
    containers.DOCKER_NETWORKS,
    containers.DOCKER_TRUST_LOCAL_IMAGES,
    containers.MAX_IMAGE_CACHE_MB,
    containers.SINGULARITY,
)

READ_AT_START: dict[str, tuple[Setting[object], ...]] = {
    "broker": (*_EVERY_DAEMON, sharing.BROKER_PUBLIC_URL, sharing.MOSQUITTO_LISTEN),
    "collector": _BROKER_CLIENTS,
    "negotiator": _BROKER_CLIENTS,
    "provisioner": (*_BROKER_CLIENTS, grow.GROW_HOST, grow.GROW_PORT, pool.SCHEDD_NAME),
    "schedd": (*_BROKER_CLIENTS, *_JOB_FILES, *_JOB_LIMITS, limits.LOCAL_UNIVERSE_MEMORY, pool.SCHEDD_NAME),
    "startd": (
        *_BROKER_CLIENTS,
        *_RUNTIMES,
        *_JOB_FILES,
        *_JOB_LIMITS,
        limits.STARTD_ENFORCE_DISK_LIMITS,
        startd.MACHINE_RESOURCE_INVENTORY,
        startd.STARTD_DETECT_GPUS,
    ),
}


def changed(daemon: str, old: Config, new: Config) -> list[str]:
    """The names of the read-at-start settings of this kind of daemon that differ."""
    settings: list[Setting[object]] = []
    for row in READ_AT_START[daemon]:
        if "<" in row.name:
            settings += map(row.named, sorted({*old.members(row), *new.members(row)}))
        else:
            settings.append(row)
    return [setting.name for setting in settings if old[setting] != new[setting]]


def keep_old_values(daemon: str, old: Config, new: Config) -> None:
    for name in changed(daemon, old, new):
        value = (old.text(name) or "").replace("$", "$(DOLLAR)")
        new.define(f"{new.subsystem}.{name}", value, old.where(name))


def warnings(running: Iterable[tuple[str, Config, Config]]) -> list[str]:
    """A warning for each changed setting, given each daemon's kind, first configuration and latest one."""
    stale: dict[str, dict[str, None]] = {}
    for daemon, old, new in running:
        for name in changed(daemon, old, new):
            stale.setdefault(name, {})[daemon] = None
    return [
        f"{name} has changed, but is read only at start, by the {', '.join(daemons)}. To apply it, run "
        + ("`roost down` and `roost up`." if "broker" in daemons else "condor_restart.")
        for name, daemons in stale.items()
    ]
