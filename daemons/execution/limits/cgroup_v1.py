"""Limits by cgroup v1, which also serves a hybrid machine. See the kernel's admin-guide/cgroup-v1."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from copy import copy

from roost.base.cgroups import Cgroup
from roost.protocol.messages.claims import ProcessExit

from ..usage import Usage
from . import cgroups
from .cgroups import read, read_counters, write
from .entry import LimitEntry
from .interface import MIB, Breach, JobGroup, Limiter, Limits

NAME = "cgroup-v1"
REQUIRED = ("memory", "pids", "freezer", "cpuacct")
SHARES_PER_CPU, MAX_SHARES = 1024, 2**18
_RESOURCES = {"memory": "memory", "cpu": "cpu", "pids": "processes", "devices": "gpus"}


class OomCounter:
    """Counts how often a cgroup or one of its ancestors ran out of memory."""

    def __init__(self, folder: str) -> None:
        self._count = 0
        with ExitStack() as undo, open(f"{folder}/memory.oom_control", "rb") as control:
            self._events = os.eventfd(0, os.EFD_NONBLOCK | os.EFD_CLOEXEC)
            undo.callback(self.close)
            write(folder, "cgroup.event_control", f"{self._events} {control.fileno()}")
            undo.pop_all()

    def count(self) -> int:
        with suppress(BlockingIOError):
            self._count += os.eventfd_read(self._events)
        return self._count

    def close(self) -> None:
        os.close(self._events)


class CgroupV1(Limiter):
    knows_members = True

    def __init__(self, own: list[Cgroup], name: str, total: Limits, state_dir: str) -> None:
        """Raises OSError if the controllers are missing or not ours to use."""
        self._folders = {
            controller: f"{cgroup.path}/{name}"
            for cgroup in own
            for controller in cgroup.controllers & {*REQUIRED, *_RESOURCES}
            if os.access(cgroup.path, os.W_OK)
        }
        if missing := [controller for controller in REQUIRED if controller not in self._folders]:
            raise OSError(f"no writable hierarchy has {', '.join(missing)}")
        cgroups.record(state_dir, set(self._folders.values()))
        self._create(total)
        self.means = {resource: NAME for each, resource in _RESOURCES.items() if each in self._folders}

    def apply(self, limits: Limits, name: str) -> JobGroup:
        folders = {controller: f"{folder}/{name}" for controller, folder in self._folders.items()}
        if not limits.hidden_devices:
            folders.pop("devices", None)
        with ExitStack() as undo:
            undo.callback(cgroups.remove, set(folders.values()))
            for folder in set(folders.values()):
                os.mkdir(folder)
            _set_limits(folders, limits)
            group = _Group(folders, limits, self._outer_ooms)
            undo.pop_all()
        return group

    def subdivide(self, total: Limits, name: str) -> Limiter:
        part = copy(self)
        part._folders = {controller: f"{folder}/{name}" for controller, folder in self._folders.items()}
        part._create(total)
        return part

    def _create(self, total: Limits) -> None:
        for folder in set(self._folders.values()):
            os.makedirs(folder, exist_ok=True)
        write(self._folders["memory"], "memory.use_hierarchy", 1)
        _set_limits(self._folders, total)
        self._outer_ooms = OomCounter(self._folders["memory"])


def _set_limits(folders: Mapping[str, str], limits: Limits) -> None:
    if limits.memory_mib is not None:
        write(folders["memory"], "memory.limit_in_bytes", limits.memory_mib * MIB)
        if not limits.may_swap:
            write(folders["memory"], "memory.swappiness", 0)  # For a kernel that does not account for swap.
            cgroups.write_if_present(
                folders["memory"], "memory.memsw.limit_in_bytes", limits.memory_mib * MIB
            )
    write(folders["pids"], "pids.max", limits.processes)
    if "cpu" in folders:
        write(folders["cpu"], "cpu.shares", min(limits.cpus * SHARES_PER_CPU, MAX_SHARES))
    if "devices" in folders:
        for major, minor in limits.hidden_devices:
            write(folders["devices"], "devices.deny", f"c {major}:{minor} rwm")


class _Group(JobGroup):
    limits: Limits
    knows_members = True

    def __init__(self, folders: Mapping[str, str], limits: Limits, outer_ooms: OomCounter) -> None:
        self.limits = limits
        # A forked child has one thread, and moving a thread spares the kernel a machine-wide lock.
        self.entry = LimitEntry(limits.oom_score_adj, tuple((each, "tasks") for each in {*folders.values()}))
        self._folders = folders
        self._outer_ooms, self._outer_ooms_before = outer_ooms, outer_ooms.count()
        self._ooms = OomCounter(folders["memory"])

    def members(self, tagged: list[int]) -> list[int]:
        return cgroups.members(self._folders["pids"])

    def measure(self, usage: Usage, tagged: list[int], now_s: float) -> None:
        memory, cpu = self._folders["memory"], self._folders["cpuacct"]
        stat = read_counters(memory, "memory.stat")
        peak = int(read(memory, "memory.max_usage_in_bytes"))
        used = peak if self.limits.counts_cache else stat["total_rss"] + stat["total_shmem"]
        # The total is exact, and its division is sampled at the kernel's ticks.
        total_s, ticks = int(read(cpu, "cpuacct.usage")) / 1e9, read_counters(cpu, "cpuacct.stat")
        system_s = total_s * ticks["system"] / (ticks["user"] + ticks["system"] or 1)
        usage.record(total_s - system_s, system_s, used // 1024, peak // 1024, now_s)

    def breach(self, usage: Usage, ended: ProcessExit | None) -> Breach | None:
        if read_counters(self._folders["memory"], "memory.oom_control")["oom_kill"]:
            # The kernel tells the outer cgroup first, so this order never blames the job wrongly.
            own_ooms = self._ooms.count() - (self._outer_ooms.count() - self._outer_ooms_before)
            return Breach.MEMORY if own_ooms > 0 else Breach.MACHINE_MEMORY
        is_hit = cgroups.hit_process_limit(self._folders["pids"], self.limits.processes)
        return Breach.PROCESSES if is_hit else None

    def freeze(self, frozen: bool, list_tagged: Callable[[], list[int]]) -> int:
        write(self._folders["freezer"], "freezer.state", "FROZEN" if frozen else "THAWED")
        return len(self.members([]))

    def kill(self, tagged: list[int]) -> None:
        cgroups.kill_members(self._folders["pids"])
        write(self._folders["freezer"], "freezer.state", "THAWED")

    def remove(self) -> bool:
        if is_gone := cgroups.remove(set(self._folders.values())):
            self._ooms.close()
        return is_gone
