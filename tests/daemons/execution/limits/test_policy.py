import os
import stat

import pytest
from prerequisites import need

from roost.classads import ClassAd
from roost.config import load
from roost.daemons.execution.limits.gpu_devices import unassigned_gpus
from roost.daemons.execution.limits.policy import LocalLimits, SlotLimits, is_enforcing, reserved_memory_mib


@pytest.fixture
def config(tmp_path):
    def make(text):
        (path := tmp_path / "condor_config").write_text(text + "\n")
        return load(str(path))

    return make


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", False),
        ("SHARED_POOL = true", True),
        ("SHARED_POOL = true\nENFORCE_JOB_LIMITS = false", False),
        ("ENFORCE_JOB_LIMITS = true", True),
        ("CGROUP_MEMORY_LIMIT_POLICY = hard", True),
        ("CGROUP_MEMORY_LIMIT_POLICY = none", False),
        ("CGROUP_MEMORY_LIMIT_POLICY = hard\nENFORCE_JOB_LIMITS = false", False),
    ],
)
def test_whether_limits_are_enforced(config, settings, expected):
    assert is_enforcing(config(settings)) is expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", 256),
        ("CGROUP_MEMORY_LIMIT_POLICY = none", None),
        (
            "CGROUP_MEMORY_LIMIT_POLICY = custom\nCGROUP_HARD_MEMORY_LIMIT_EXPR = Memory + RequestMemory",
            456,
        ),
        ("CGROUP_MEMORY_LIMIT_POLICY = custom\nCGROUP_HARD_MEMORY_LIMIT_EXPR = NoSuchThing", 256),
    ],
)
def test_a_jobs_memory_limit(config, settings, expected):
    job, slot = ClassAd({"RequestMemory": 200}), ClassAd({"Memory": 256, "Cpus": 1})
    assert SlotLimits(config(settings)).of_job(job, slot, 0.0).memory_mib == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("DETECTED_MEMORY = 1024", 256),
        ("DETECTED_MEMORY = 4096", 512),
        ("DETECTED_MEMORY = 100000", 5000),
        ("MEMORY = 4096", 0),
        ("RESERVED_MEMORY = 0", 0),
        ("ENFORCE_JOB_LIMITS = false", 0),
    ],
)
def test_memory_is_kept_back_for_the_daemons(config, settings, expected):
    assert reserved_memory_mib(config(f"SHARED_POOL = true\n{settings}")) == expected


@pytest.mark.parametrize(
    ("job", "expected"),
    [({}, 800), ({"RequestMemory": 1}, 128), ({"RequestMemory": 300}, 300), ({"RequestMemory": 9000}, 800)],
)
def test_a_local_jobs_memory_limit_is_below_its_users(config, job, expected):
    limits = LocalLimits(config("LOCAL_UNIVERSE_MEMORY = 2000"))
    assert limits.of_job(ClassAd(job)).memory_mib == expected < limits.of_user(1).total.memory_mib


@pytest.mark.parametrize(
    ("assigned", "hidden"),
    [([], [0, 1]), (["GPU-aaaa"], [0]), (["GPU-aaaa", "GPU-bbbb"], []), (["CUDA0"], []), (["MIG-cccc"], [])],
)
def test_which_gpus_are_hidden(tmp_path, assigned, hidden):
    need(os.geteuid() == 0, "root, to make device files")
    (tmp_path / "dev").mkdir()
    os.mknod(tmp_path / "dev/nvidiactl", stat.S_IFCHR, os.makedev(195, 255))
    for minor, uuid in enumerate(["GPU-bbbb-1", "GPU-aaaa-2"]):
        os.mknod(tmp_path / f"dev/nvidia{minor}", stat.S_IFCHR, os.makedev(195, minor))
        (folder := tmp_path / f"proc/driver/nvidia/gpus/0000:0{minor}:00.0").mkdir(parents=True)
        (folder / "information").write_text(
            f"Model: \t\t Tesla T4\nGPU UUID: \t {uuid}\nDevice Minor: \t {minor}\n"
        )
    assert unassigned_gpus(assigned, str(tmp_path)) == tuple((195, minor) for minor in hidden)
