"""The control groups that this process is in, and the limits that they set. Nothing here changes one.

A cpuset needs no reading: the kernel keeps a process's affinity within it.
"""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

OWN_PROC_DIR = "/proc/self"


class Cgroup(NamedTuple):
    """A process's place in one hierarchy."""

    version: int
    controllers: frozenset[str]
    """The controllers of a version 1 hierarchy. Empty for version 2, where each folder lists its own."""
    mount_point: str
    path: str
    """The cgroup's folder, at or below `mount_point`."""

    def ancestry(self) -> Iterator[str]:
        """The cgroup's folder and each one above it, up to the mount point."""
        folder = self.path
        yield folder
        while folder != self.mount_point:
            yield (folder := os.path.dirname(folder))


class _Mount(NamedTuple):
    version: int
    options: frozenset[str]
    root: str
    """The cgroup that shows at the mount point. In a container it may be the container's own."""
    point: str


def own_cgroups(proc_dir: str = OWN_PROC_DIR) -> list[Cgroup]:
    """This process's cgroup in each hierarchy whose mount shows it."""
    mounts = sorted(_mounts(proc_dir), key=lambda mount: len(mount.root))
    found = []
    for line in _read(proc_dir, "cgroup").splitlines():
        _, names, path = line.split(":", 2)
        version, controllers = (1, frozenset(names.split(","))) if names else (2, frozenset[str]())
        if ".." in path.split("/"):  # It is outside this process's cgroup namespace.
            continue
        for mount in mounts:
            is_shown = f"{path}/".startswith(mount.root.rstrip("/") + "/")
            if mount.version == version and controllers <= mount.options and is_shown:
                folder = os.path.normpath(f"{mount.point}/{path.removeprefix(mount.root)}")
                found.append(Cgroup(version, controllers, mount.point, folder))
                break
    return found


def memory_limit_bytes(cgroups: list[Cgroup]) -> int | None:
    """The lowest memory limit of the cgroups and their ancestors. Version 1 shows none as a huge number."""
    limits = []
    for version, folder in _folders(cgroups, "memory"):
        if version == 2:
            # Above memory.high the kernel slows processes to a crawl.
            limits += [_read(folder, "memory.max"), _read(folder, "memory.high")]
        else:
            # The second also covers the ancestors that a container cannot see.
            limits.append(_read(folder, "memory.limit_in_bytes"))
            limits += re.findall(r"^hierarchical_memory_limit (\d+)", _read(folder, "memory.stat"), re.M)
    return min((int(limit) for limit in limits if limit.isdecimal()), default=None)


def cpu_limit(cgroups: list[Cgroup]) -> float | None:
    """The lowest CPU quota of the cgroups and their ancestors, in cores."""
    limits = []
    for version, folder in _folders(cgroups, "cpu"):
        if version == 2:
            quota, _, period = _read(folder, "cpu.max").partition(" ")
        else:
            quota, period = _read(folder, "cpu.cfs_quota_us"), _read(folder, "cpu.cfs_period_us")
        if quota.isdecimal() and period.isdecimal():
            limits.append(int(quota) / int(period))
    return min(limits, default=None)


def process_limit(cgroups: list[Cgroup]) -> int | None:
    """The tightest limit on processes and threads on the way to the root."""
    limits = (_read(folder, "pids.max") for _, folder in _folders(cgroups, "pids"))
    return min((int(limit) for limit in limits if limit.isdecimal()), default=None)


def _folders(cgroups: list[Cgroup], controller: str) -> Iterator[tuple[int, str]]:
    for cgroup in cgroups:
        if cgroup.version == 2 or controller in cgroup.controllers:
            yield from ((cgroup.version, folder) for folder in cgroup.ancestry())


def _mounts(proc_dir: str) -> list[_Mount]:
    """The cgroup mounts, from proc_pid_mountinfo(5). A later mount hides an earlier one at its point."""
    mounts = {}
    for line in _read(proc_dir, "mountinfo").split("\n"):
        before, _, after = line.partition(" - ")
        if after.startswith(("cgroup ", "cgroup2 ")):
            root, point = map(_unescape, before.split(" ")[3:5])
            version = 2 if after.startswith("cgroup2") else 1
            mounts[point] = _Mount(version, frozenset(after.rpartition(" ")[2].split(",")), root, point)
    return list(mounts.values())


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), field)


def _read(folder: str, name: str) -> str:
    """A cgroup file's text, or "" if it is missing, as it is where a controller is not enabled."""
    try:
        with open(os.path.join(folder, name), "rb") as file:
            return os.fsdecode(file.read()).strip()
    except OSError:
        return ""
