import os
import subprocess
import sys

import pytest
from prerequisites import need

from roost.base.cgroups import cpu_limit, memory_limit_bytes, own_cgroups
from roost.config import Config
from roost.config.settings import startd

V2 = "30 1 0:26 {root} {top} rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
V1 = (
    "31 1 0:27 {root} {top}/cpuset rw - cgroup cgroup rw,cpuset\n"
    "32 1 0:28 {root} {top}/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
    "33 1 0:29 {root} {top}/memory rw - cgroup cgroup rw,memory\n"
    "34 1 0:30 / {top}/unified rw - cgroup2 cgroup2 rw\n"
)
IN_V1 = "3:cpuset:/\n2:cpu,cpuacct:/a/b\n1:memory:/a/b\n0::/"
CASES = {
    "no cgroups": ("", "/", "", {}, (None, None)),
    "v2, unlimited": (V2, "/", "0::/a", {"a/memory.max": "max", "a/cpu.max": "max 100000"}, (None, None)),
    "v2, the tightest above": (
        V2,
        "/",
        "0::/a/b:c/d",
        {"a/memory.max": 100, "a/b:c/memory.max": 200, "a/cpu.max": "400 100", "a/b:c/cpu.max": "250 100"},
        (100, 2.5),
    ),
    "v2, memory.high": (V2, "/", "0::/a", {"a/memory.max": 200, "a/memory.high": 150}, (150, None)),
    "v2, in a namespace": (V2, "/", "0::/", {"memory.max": 100, "cpu.max": "50 100"}, (100, 0.5)),
    "v2, outside the namespace": (V2, "/", "0::/../a", {"memory.max": 100}, (None, None)),
    "v2, a mount of another cgroup": (V2, "/a", "0::/ab", {"memory.max": 100}, (None, None)),
    "v1, the tightest above": (
        V1,
        "/",
        IN_V1,
        {
            "memory/a/memory.limit_in_bytes": 100,
            "memory/a/b/memory.limit_in_bytes": 9223372036854771712,
            "cpu/a/cpu.cfs_quota_us": 300,
            "cpu/a/cpu.cfs_period_us": 100,
            "cpu/a/b/cpu.cfs_quota_us": -1,
            "cpu/a/b/cpu.cfs_period_us": 100,
        },
        (100, 3),
    ),
    "v1, a container's mount hides what is above": (
        V1,
        "/a/b",
        IN_V1,
        {"memory/memory.limit_in_bytes": 200, "memory/memory.stat": "rss 1\nhierarchical_memory_limit 100"},
        (100, None),
    ),
}


def cgroups_of(tmp_path, mounts, root, membership, files):
    top = tmp_path / "c group"
    for name, value in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(f"{value}\n")
    (tmp_path / "mountinfo").write_text(mounts.format(root=root, top=str(top).replace(" ", r"\040")))
    (tmp_path / "cgroup").write_text(membership)
    return own_cgroups(str(tmp_path))


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_limits(tmp_path, case):
    cgroups = cgroups_of(tmp_path, *case[:-1])
    assert (memory_limit_bytes(cgroups), cpu_limit(cgroups)) == case[-1]


@pytest.mark.parametrize(("quota", "cpus"), [(50, 1), (250, 2), (9900, 8)])
def test_a_node_offers_no_more_than_its_limits(tmp_path, monkeypatch, quota, cpus):
    cgroups = cgroups_of(tmp_path, V2, "/", "0::/", {"memory.max": 300 << 20, "cpu.max": f"{quota} 100"})
    monkeypatch.setattr("roost.base.cgroups.own_cgroups", lambda: cgroups)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    for name in ("OMP_THREAD_LIMIT", "SLURM_CPUS_ON_NODE"):
        monkeypatch.delenv(name, raising=False)
    config = Config.from_text("")
    assert (config[startd.NUM_CPUS], config[startd.MEMORY]) == (cpus, 300)


def test_a_node_offers_only_the_cores_of_its_affinity():
    need(len(allowed := os.sched_getaffinity(0)) > 1, "two cores")
    script = (
        f"import os; os.sched_setaffinity(0, [{min(allowed)}]); from roost.config import Config; "
        "print(Config.from_text('').expand('$(DETECTED_CPUS_LIMIT)'))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "1\n"
