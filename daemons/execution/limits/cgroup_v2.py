"""Limits by cgroup v2. See the kernel's admin-guide/cgroup-v2."""

import errno
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from copy import copy

from roost.base.cgroups import Cgroup
from roost.protocol.messages.claims import ProcessExit

from ..usage import Usage
from . import cgroups
from .cgroups import DAEMONS_CGROUP, read, read_counters, write
from .device_filter import deny_devices
from .entry import LimitEntry
from .interface import MIB, Breach, JobGroup, Limiter, Limits

NAME = "cgroup-v2"
REQUIRED = ("memory", "pids")
WEIGHT_PER_CPU, MAX_WEIGHT = 100, 10_000
DAEMONS_WEIGHT = 1000
_MOVE_ROUNDS = 10
_RESOURCES = {"memory": "memory", "cpu": "cpu", "pids": "processes"}


class CgroupV2(Limiter):
    knows_members = True

    def __init__(self, own: list[Cgroup], name: str, total: Limits, state_dir: str) -> None:
        """Raises OSError if the controllers are missing or not ours to use."""
        paths = [cgroup.path.removesuffix(f"/{DAEMONS_CGROUP}") for cgroup in own if cgroup.version == 2]
        parent = next((path for path in paths if os.access(path, os.W_OK)), None)
        available = read(parent, "cgroup.controllers").split() if parent else []
        if parent is None or not set(REQUIRED) <= set(available):
            raise OSError(f"no writable cgroup has {' and '.join(REQUIRED)}")
        self.means = {resource: NAME for each, resource in _RESOURCES.items() if each in available}
        self._folder = f"{parent}/{name}"
        self._controllers = " ".join(f"+{each}" for each in _RESOURCES if each in available)
        cgroups.record(state_dir, [self._folder])
        with cgroups.locked(parent):
            os.mkdir(self._folder)
            _delegate(parent, self._controllers)
        self._configure(total)
        with suppress(OSError):  # It takes rights that a delegated cgroup does not give.
            deny_devices(self._folder, ())
            self.means = {**self.means, "gpus": NAME}

    def apply(self, limits: Limits, name: str) -> JobGroup:
        os.mkdir(folder := f"{self._folder}/{name}")
        with ExitStack() as undo:
            undo.callback(cgroups.remove, [folder])
            _set_limits(folder, limits)
            write(folder, "memory.oom.group", 1)
            if limits.hidden_devices and "gpus" in self.means:
                deny_devices(folder, limits.hidden_devices)
            undo.pop_all()
        return _Group(folder, limits)

    def subdivide(self, total: Limits, name: str) -> Limiter:
        part = copy(self)
        part._folder = f"{self._folder}/{name}"
        os.makedirs(part._folder, exist_ok=True)
        part._configure(total)
        return part

    def _configure(self, total: Limits) -> None:
        write(self._folder, "cgroup.subtree_control", self._controllers)
        _set_limits(self._folder, total)


def _delegate(parent: str, controllers: str) -> None:
    """Give a cgroup's children these controllers. Unless it is the root, its processes must leave first."""
    leaf = f"{parent}/{DAEMONS_CGROUP}"
    for rounds_left in reversed(range(_MOVE_ROUNDS)):  # One that has not moved yet may fork.
        if read(parent, "cgroup.type"):
            os.makedirs(leaf, exist_ok=True)
            cgroups.move_members(parent, leaf)
        try:
            write(parent, "cgroup.subtree_control", controllers)
            break
        except OSError as error:
            if error.errno != errno.EBUSY or not rounds_left:
                raise
    cgroups.write_if_present(leaf, "cpu.weight", DAEMONS_WEIGHT)


def _set_limits(folder: str, limits: Limits) -> None:
    if limits.memory_mib is not None:
        write(folder, "memory.max", limits.memory_mib * MIB)
        if not limits.may_swap:
            cgroups.write_if_present(folder, "memory.swap.max", 0)
    write(folder, "pids.max", limits.processes)
    cgroups.write_if_present(folder, "cpu.weight", min(limits.cpus * WEIGHT_PER_CPU, MAX_WEIGHT))


class _Group(JobGroup):
    limits: Limits
    knows_members = True

    def __init__(self, folder: str, limits: Limits) -> None:
        self.limits = limits
        self.entry = LimitEntry(limits.oom_score_adj, ((folder, "cgroup.procs"),))
        self._folder = folder

    def members(self, tagged: list[int]) -> list[int]:
        return cgroups.members(self._folder)

    def measure(self, usage: Usage, tagged: list[int], now_s: float) -> None:
        stat, cpu = read_counters(self._folder, "memory.stat"), read_counters(self._folder, "cpu.stat")
        used = stat["anon"] + stat["shmem"]
        peak = read(self._folder, "memory.peak")  # From Linux 5.19 on.
        if self.limits.counts_cache:
            used = int(peak or read(self._folder, "memory.current"))
        ceiling_kib = int(peak) // 1024 if peak else (self.limits.memory_mib or 0) * 1024 or None
        usage.record(cpu["user_usec"] / 1e6, cpu["system_usec"] / 1e6, used // 1024, ceiling_kib, now_s)

    def breach(self, usage: Usage, ended: ProcessExit | None) -> Breach | None:
        events = read_counters(self._folder, "memory.events")
        if events["oom_kill"]:
            return Breach.MEMORY if events["oom"] else Breach.MACHINE_MEMORY
        return Breach.PROCESSES if cgroups.hit_process_limit(self._folder, self.limits.processes) else None

    def freeze(self, frozen: bool, list_tagged: Callable[[], list[int]]) -> int:
        write(self._folder, "cgroup.freeze", int(frozen))
        return len(self.members([]))

    def kill(self, tagged: list[int]) -> None:
        cgroups.kill_members(self._folder)

    def remove(self) -> bool:
        return cgroups.remove([self._folder])
