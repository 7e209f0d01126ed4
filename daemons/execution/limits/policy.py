"""Which limits a daemon enforces, by what means, and how much each job gets."""

import os
from contextlib import suppress
from pathlib import Path

import structlog

from roost.base.cgroups import own_cgroups, process_limit
from roost.base.text import split_list
from roost.classads import ClassAd
from roost.config import Config, pool_paths
from roost.config.settings import limits as settings
from roost.config.settings import startd
from roost.jobs import attributes as attr

from ..process_tags import tag_prefix
from . import cgroups
from .cgroup_v1 import CgroupV1
from .cgroup_v2 import CgroupV2
from .gpu_devices import unassigned_gpus
from .interface import Limiter, Limits, Share
from .unprivileged import POLLING, Unprivileged

MAX_OOM_SCORE_ADJ = 1000
MIN_PROCESSES = 64
MIN_RESERVED_MIB = 512
MIN_UNSTATED_MEMORY_MIB = 128
"""For a job whose request is a guess from its program's size."""

log = structlog.get_logger()


def is_enforcing(config: Config) -> bool:
    policy = settings.CGROUP_MEMORY_LIMIT_POLICY
    is_asked_for = policy in config and config[policy] != "none" and settings.ENFORCE_JOB_LIMITS not in config
    return is_asked_for or config[settings.ENFORCE_JOB_LIMITS]


def reserved_memory_mib(config: Config) -> int:
    """If jobs could fill the whole machine within their limits, one would be killed for the daemons' sake."""
    if startd.RESERVED_MEMORY in config or startd.MEMORY in config or not is_enforcing(config):
        return config[startd.RESERVED_MEMORY]
    machine_mib = config[startd.MEMORY]
    return min(max(machine_mib // 20, MIN_RESERVED_MIB), machine_mib // 4)


def open_limiter(config: Config, state_dir: str, total: Limits) -> Limiter:
    """The best that the machine allows. `total` is for all of the daemon's jobs together."""
    if not is_enforcing(config):
        return Limiter()
    base = config[settings.BASE_CGROUP].strip("/").replace("/", ".")
    if base and (os.geteuid() == 0 or config[settings.CREATE_CGROUP_WITHOUT_ROOT]):
        # Daemons in different pid namespaces may have the same pid and cgroup.
        name, problems = cgroups.own_name(f"{base}.{tag_prefix(state_dir):x}"), []
        for kind in (CgroupV2, CgroupV1):
            try:
                return kind(own_cgroups(), name, total, state_dir)
            except OSError as error:
                cgroups.remove_recorded(state_dir)
                problems.append(f"{kind.__name__}: {error}")
        log.info("limits jobs without cgroups", problem="; ".join(problems))
    return Unprivileged(total)


def publish_limits(config: Config, state_dir: str, limiter: Limiter, has_sandboxes: bool) -> str:
    """Tell `roost status` what is enforced. Returns it, as "memory=cgroup-v2,disk=polling" or "none"."""
    means = {**limiter.means, "disk": POLLING} if limiter.means and has_sandboxes else limiter.means
    is_wanted = {
        "memory": config[settings.CGROUP_MEMORY_LIMIT_POLICY] != "none",
        "gpus": config[settings.STARTER_HIDE_GPU_DEVICES],
        "disk": config[settings.STARTD_ENFORCE_DISK_LIMITS],
    }
    text = ",".join(f"{name}={how}" for name, how in means.items() if is_wanted.get(name, True))
    with suppress(OSError):  # A full disk must not stop the daemon.
        path = Path(pool_paths.limits_path(config, os.path.basename(state_dir)))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o644)
    return text or "none"


class SlotLimits:
    """The limits of a startd's jobs. Together they get half of the machine's pids."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._machine_mib = int(config.text("DETECTED_MEMORY") or config[startd.MEMORY])
        self.total = Limits(None, config[startd.NUM_CPUS], _machine_processes() // 2)

    def of_job(self, job: ClassAd, slot: ClassAd, now: float) -> Limits:
        config, cpus = self._config, max(int(slot["Cpus"]), 1)
        memory_mib = int(slot["Memory"])
        if not isinstance(job.get(attr.REQUEST_MEMORY), int):
            memory_mib = max(memory_mib, MIN_UNSTATED_MEMORY_MIB)
        custom = config[settings.CGROUP_HARD_MEMORY_LIMIT_EXPR]
        if custom and config[settings.CGROUP_MEMORY_LIMIT_POLICY] == "custom":
            value = custom.evaluate(slot, job, now)
            memory_mib = int(value) if isinstance(value, int | float) and 1 <= value < 2**40 else memory_mib
        share = max(self.total.processes // self.total.cpus, MIN_PROCESSES)
        # The kernel adds this part of its memory, in thousandths, to a process's size and kills the largest.
        # So it picks the one that is furthest beyond its limit, and any job before a daemon.
        score = max(MAX_OOM_SCORE_ADJ - MAX_OOM_SCORE_ADJ * memory_mib // self._machine_mib, 2)
        limits = _limits(
            config, memory_mib, cpus, cpus * min(config[settings.MAX_PROCESSES_PER_CPU], share), score
        )
        return _hide_gpus(config, limits, slot.string("AssignedGPUs", now, ""))


class LocalLimits:
    """The limits of a schedd's local and scheduler jobs, which have no slot.

    Together they weigh as one core and get a quarter of the machine's pids. Nothing reserves their memory, so
    they are the first that the kernel kills when the machine has none left.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self.total = _limits(config, config[settings.LOCAL_UNIVERSE_MEMORY], 1, _machine_processes() // 4, 0)

    def of_user(self, uid: int) -> Share:
        """Half of the total, so that one user's many jobs leave room for the others'."""
        memory_mib = self.total.memory_mib and self.total.memory_mib // 2
        return Share(
            f"user_{uid}", self.total._replace(memory_mib=memory_mib, processes=self.total.processes // 2)
        )

    def of_job(self, job: ClassAd) -> Limits:
        config = self._config
        # Less than its user's share, so that a job which grows alone meets its own limit and is held for it.
        memory_mib = config[settings.LOCAL_UNIVERSE_MEMORY] * 2 // 5
        if isinstance(request := job.get(attr.REQUEST_MEMORY), int):
            memory_mib = min(memory_mib, max(request, MIN_UNSTATED_MEMORY_MIB))
        processes = min(config[settings.MAX_PROCESSES_PER_CPU], max(self.total.processes // 4, MIN_PROCESSES))
        limits = _limits(config, memory_mib, 1, processes, MAX_OOM_SCORE_ADJ)
        return _hide_gpus(config, limits, "")


def _limits(config: Config, memory_mib: int, cpus: int, processes: int, oom_score_adj: int) -> Limits:
    return Limits(
        None if config[settings.CGROUP_MEMORY_LIMIT_POLICY] == "none" else memory_mib,
        cpus,
        processes,
        oom_score_adj,
        may_swap=not config[settings.DISABLE_SWAP_FOR_JOB],
        counts_cache=not config[settings.CGROUP_IGNORE_CACHE_MEMORY],
    )


def _hide_gpus(config: Config, limits: Limits, assigned: str) -> Limits:
    if not config[settings.STARTER_HIDE_GPU_DEVICES]:
        return limits
    return limits._replace(hidden_devices=unassigned_gpus(split_list(assigned)))


def _machine_processes() -> int:
    """How many processes and threads the kernel and the daemon's own cgroups allow."""
    kernel = min(int(Path("/proc/sys/kernel", name).read_text()) for name in ("pid_max", "threads-max"))
    return min(kernel, process_limit(own_cgroups()) or kernel)
