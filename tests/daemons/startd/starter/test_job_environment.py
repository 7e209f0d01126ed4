import os

import pytest
from startd_harness import StartdHarness, node_config, only

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.classads.formats import read_ads
from roost.daemons.startd.effects import Execute
from roost.daemons.startd.node.hardware import gather_facts
from roost.daemons.startd.starter.job_environment import NodeEnvironment


def slot_environment(settings="", facts=None, **job):
    node = StartdHarness(settings, facts=facts)
    execute = only(Execute, node.send_run(node.claim(**job), **job))
    return NodeEnvironment(node_config(settings)).slot_environment(execute.slot)


GPUS = "MACHINE_RESOURCE_GPUs = CUDA0, CUDA1\n"
DEVICES = {
    "GPUs": (
        GPUS,
        {"RequestGPUs": 2},
        {"CUDA_VISIBLE_DEVICES": "0,1", "_CONDOR_AssignedGPUs": "CUDA0,CUDA1"},
    ),
    "none asked for": (GPUS, {}, {"CUDA_VISIBLE_DEVICES": "10000"}),
    "none there": ("", {}, {"CUDA_VISIBLE_DEVICES": None}),
    "own rules": (
        "MACHINE_RESOURCE_Cams = cam7\nENVIRONMENT_FOR_AssignedCams = CAM VIDEO=|cam|/dev/video|",
        {"RequestCams": 1},
        {"CAM": "cam7", "VIDEO": "/dev/video7"},
    ),
}


@pytest.mark.parametrize(("settings", "job", "expected"), DEVICES.values(), ids=DEVICES)
def test_a_job_is_told_its_devices(settings, job, expected):
    imposed = slot_environment(settings, **job).imposed
    assert {name: imposed.get(name) for name in expected} == expected


def test_each_job_ad_is_whole_although_the_clusters_part_is_cached():
    place, cluster = slot_environment(), ClassAd({"Cmd": "a", "Args": "shared"})
    for own in ({"ProcId": 0}, {"ProcId": 1}, {"ProcId": 2, "Args": "own"}, {"ProcId": 3}):
        job = ClassAd(own, cluster)
        text = place.ad_files(job)[".job.ad"].decode()
        assert (read_ads(text), text.count("Args")) == ([job], 1)


ACCOUNTS = {
    "the node's domain": ("", "n", ("ada", True, "")),
    "another domain": ("", "elsewhere", ("ada", False, "")),
    "the partitionable slot's": ("SLOT1_USER = bin", "n", ("ada", True, "bin")),
    "the dynamic slot's": ("SLOT1_USER = bin\nSLOT1_1_USER = daemon", "n", ("ada", True, "daemon")),
}


@pytest.mark.parametrize(("settings", "domain", "expected"), ACCOUNTS.values(), ids=ACCOUNTS)
def test_which_accounts_a_job_may_get(settings, domain, expected):
    job = ClassAd({"Owner": "ada", "User": f"ada@{domain}"})
    assert slot_environment("SHARED_POOL = true\n" + settings).account_request(job, 0.0)[:3] == expected


def test_a_personal_pool_isolates_nothing():
    assert slot_environment().isolation(ClassAd(), 0.0) is None


@pytest.mark.parametrize("line", ["MOUNT_UNDER_SCRATCH = strcat(", "DEDICATED_EXECUTE_ACCOUNT_REGEXP = ("])
def test_a_bad_isolation_setting_is_named(line):
    with pytest.raises(UserError, match=f"{line.split()[0]} is not valid"):
        NodeEnvironment(node_config(line))


def test_gpus_are_found_with_nvidia_smi(tmp_path, monkeypatch):
    program = tmp_path / "nvidia-smi"
    program.write_text(
        '#!/bin/sh\n[ "$1" ] || exec echo "| Driver Version: 535.1  CUDA Version: 12.2 |"\n'
        'echo "GPU-0123abcd-1111, Old card, 6.1, [N/A]"; echo "GPU-4567ef01-2222, New card, 8.6, 24000"\n'
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    place = slot_environment(
        facts=gather_facts(node_config()), RequestGPUs=1, RequireGPUs=b"GlobalMemoryMb > 9000"
    )
    assert (place.imposed["CUDA_VISIBLE_DEVICES"], place.slot["CUDAMaxSupportedVersion"]) == (
        "GPU-4567ef01",
        12020,
    )
    assert gather_facts(node_config("STARTD_DETECT_GPUS =")).inventories == {}


def test_an_inventory_command():
    facts = gather_facts(node_config("MACHINE_RESOURCE_INVENTORY_Seats = /bin/echo DetectedSeats = 3"))
    assert StartdHarness(facts=facts).shows("slot1", "Seats") == "3"
    with pytest.raises(UserError, match="MACHINE_RESOURCE_INVENTORY_Seats failed"):
        gather_facts(node_config("MACHINE_RESOURCE_INVENTORY_Seats = /bin/false"))
