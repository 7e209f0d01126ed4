import os
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.daemons.startd.node import gpus
from roost.daemons.startd.node.inventory import InventoryFailed
from roost.matching.resources import GPU_PROBLEM

TABLE = """WARNING: infoROM is corrupted at gpu 0000:01:00.0
GPU-aaaa0000-1, NVIDIA A100, 8.0, 40960, Disabled
GPU-aaaa1111-1, NVIDIA T4, 7.5, 15360, [N/A]
GPU-cccc0000-1, NVIDIA A100, 8.0, [Insufficient Permissions], Enabled
GPU-dddd0000-1, NVIDIA A100, 8.0, 40960, Enabled
"""
LISTING = """GPU 0: NVIDIA A100 (UUID: GPU-aaaa0000-1)
GPU 1: NVIDIA T4 (UUID: GPU-aaaa1111-1)
GPU 2: NVIDIA A100 (UUID: GPU-cccc0000-1)
  MIG 3g.20gb     Device  0: (UUID: MIG-eeee0000-1)
  MIG 1g.5gb      Device  1: (UUID: MIG-ffff0000-1)
GPU 3: NVIDIA A100 (UUID: GPU-dddd0000-1)
"""
BANNER = """| NVIDIA-SMI 615.71.09     KMD Version: 615.71.09     CUDA UMD Version: 13.4     |
|  2    1   0   0  |             107MiB / 20096MiB    | 42      0 |  3   0    2    0    0 |
|                  |                 0MiB / 32767MiB  |           |                       |
"""
WORKING = f"""case "$1" in
--query*) echo '{TABLE}';;
-L) echo '{LISTING}';;
*) echo '{BANNER}';;
esac"""
A, B, E, F = "GPU-aaaa0000", "GPU-aaaa1111", "MIG-eeee0000-1", "MIG-ffff0000-1"
NO_DRIVER = "echo 'NVIDIA-SMI has failed because it could not reach the driver.'; exit 9"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """install(script) puts a shell script on PATH as nvidia-smi."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(gpus, "_hung_until", 0.0)

    def write(script):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    return write


@pytest.mark.parametrize(
    ("visible", "offered"),
    [
        (None, [A, B, E, F]),
        ("1,0", [B, A]),
        (" 1, 0,", [B, A]),
        ("1gpu", [B]),
        ("0,-1,1", [A]),
        ("0,4,1", [A]),
        ("0,,1", [A]),
        ("2", [E, F]),
        ("3,1", [B]),
        ("GPU-aaaa1111-1,GPU-aaaa0", [B, A]),
        ("MIG-f", [F]),
        ("MIG-GPU-cccc0000-1/1/0", [E]),
        *((text, []) for text in ("", "-1", "NoDevFiles", "GPU-aaaa", "MIG-", "0,1,0", "0,GPU-aaaa0", "3")),
    ],
)
def test_only_visible_devices_are_offered(install, monkeypatch, visible, offered):
    install(WORKING)
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    inventory = gpus.gpu_inventory()
    assert (inventory["DetectedGPUs"], GPU_PROBLEM in inventory) == (",".join(offered), not offered)


def test_an_instance_has_its_own_memory_and_its_gpus_capability(install):
    install(WORKING)
    inventory = gpus.gpu_inventory()
    first, second = (inventory.evaluate(name.replace("-", "_"), 0) for name in (E, F))
    assert (first["DeviceName"], first["Capability"]) == ("NVIDIA A100 MIG 3g.20gb", 8.0)
    assert (first["GlobalMemoryMb"], second["GlobalMemoryMb"]) == (20096, 4768)
    assert inventory["CUDAMaxSupportedVersion"] == 13040


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        (NO_DRIVER, "exited with status 9: NVIDIA-SMI has failed because it could not reach the driver."),
        ("kill -SEGV $$", "was killed by signal 11"),
        (r"printf 'a, b\033\n\377'", 'printed no list of GPUs, but "a, b? \ufffd"'),
        ("true", 'printed no list of GPUs, but ""'),
    ],
)
def test_a_failure_is_reported(install, script, problem):
    install(script)
    assert gpus.gpu_inventory()[GPU_PROBLEM] == f"nvidia-smi {problem}"


def test_a_hang_is_reported_and_not_waited_for_twice(install, monkeypatch):
    monkeypatch.setattr(gpus, "NVIDIA_SMI_TIMEOUT_S", 0.1)
    for script in ("sleep 600", WORKING):
        install(script)
        assert gpus.gpu_inventory()[GPU_PROBLEM] == "nvidia-smi gave no answer within 0.1 seconds"


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(), st.text("0123,-+ GPUMIaef/"))
def test_any_text_gives_distinct_devices_or_a_clear_failure(noise, visible):
    with suppress(InventoryFailed):
        gpus.read_gpus(noise, noise, noise)
    devices = gpus.visible_devices(gpus.read_gpus(TABLE, LISTING, BANNER), visible)
    assert len(set(devices)) == len(devices)


PRINT_DEVICES = (
    "executable = /usr/bin/printenv\narguments = CUDA_VISIBLE_DEVICES\noutput = out\nlog = job.log\n"
)


@pytest.mark.parametrize(("visible", "gpus_asked", "seen"), [("MIG-f", 1, F), ("", 0, "10000")])
def test_a_job_sees_only_what_the_pool_was_given(install, start_pool, monkeypatch, visible, gpus_asked, seen):
    install(WORKING)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    pool = start_pool()
    assert pool.out("condor_status", "-af", "TotalGPUs") == str(gpus_asked)
    pool.submit(f"{PRINT_DEVICES}request_gpus = {gpus_asked}\nqueue")
    pool.run("condor_wait", "job.log")
    assert pool.read("out") == f"{seen}\n"


def test_the_log_and_why_tell_of_a_failure(install, start_pool):
    install(NO_DRIVER)
    pool = start_pool()
    with_gpu, without = (
        pool.submit(f"{PRINT_DEVICES}{ask}\nqueue") for ask in ("request_gpus = 1", "request_cpus = 99")
    )
    assert "nvidia-smi exited with status 9" in pool.logs()
    assert "nvidia-smi exited with status 9" in pool.out("roost", "why", with_gpu, check=False)
    assert "nvidia-smi" not in pool.out("roost", "why", without, check=False)
