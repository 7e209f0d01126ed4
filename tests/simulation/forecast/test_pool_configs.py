"""A dump of a real pool's slots gives nodes with the same slots."""

import pytest

from roost.base.errors import UserError
from roost.classads.formats import format_ads
from roost.config.settings import pool, startd
from roost.daemons.startd.core import Startd
from roost.protocol.core import Now
from roost.simulation.forecast.pool_configs import read_pool_configs, warnings_of

DUMP = """\
MyType = "Machine"
Machine = "gpu.example.org"
Name = "slot1@gpu.example.org"
SlotID = 1
PartitionableSlot = true
MachineResources = "Cpus Memory Disk Swap GPUs"
Cpus = 6
TotalSlotCpus = 8
Memory = 1000
TotalSlotMemory = 32000
TotalSlotDisk = 5000000.0
TotalSlotGPUs = 2
AssignedGPUs = "GPU-a,GPU-b"
GPUs_GPU_a = [ Id = "GPU-a"; Capability = 8.0 ]
Arch = "aarch64"
Price = "$(FULL_HOSTNAME) costs $5"
Start = TARGET.RequestGPUs > 0
State = "Drained"
USER_JOB_WRAPPER = "/bin/evil"
STARTD_CRON_JOBLIST = evil
include = 1

Machine = "gpu.example.org"
Name = "slot1_1@gpu.example.org"
DynamicSlot = true
Cpus = 2
Memory = 31000

Machine = "desk"
SlotID = 2
Cpus = 1
Memory = 512
Room = 2
Start = false
RemoteOwner = "ada@desk"

Machine = "desk"
SlotID = 1
Cpus = 3
Memory = 2048
Room = 1
Start = true
"""


@pytest.fixture
def nodes(tmp_path):
    def read(dump=DUMP, settings=""):
        (tmp_path / "dump").write_text(dump, newline="")
        (tmp_path / "pool.conf").write_text(settings)
        configs = read_pool_configs(str(tmp_path), str(tmp_path / "dump"), 1)
        assert not warnings_of(configs)
        return configs.nodes

    return read


def slots(nodes):
    found = {}
    for config in nodes:
        (core := Startd(config)).step([], Now(0, 0))
        found |= {name: slot.ad for name, slot in core.node.slots.items()}
    return found


def values(ad, *names):
    return [ad.evaluate(name, 0) for name in names]


@pytest.mark.parametrize("dump", [DUMP, "\ufeff" + DUMP.replace("\n", "\r\n")], ids=["clean", "from Windows"])
def test_slots_are_whole_and_idle(nodes, dump):
    found = slots(nodes(dump))
    assert list(found) == ["slot1@desk", "slot2@desk", "slot1@gpu.example.org"]
    large = found["slot1@gpu.example.org"]
    assert values(large, "Cpus", "Memory", "Disk", "GPUs", "State") == [8, 32000, 5000000, 2, "Unclaimed"]
    assert values(large, "Arch", "Price") == ["aarch64", "$(FULL_HOSTNAME) costs $5"]
    assert large.evaluate("GPUs_GPU_a", 0)["Capability"] == 8.0
    assert values(found["slot1@desk"], "Cpus", "Room", "Start") == [3, 1, True]
    assert values(found["slot2@desk"], "Cpus", "Room", "Start") == [1, 2, False]
    assert "RemoteOwner" not in found["slot2@desk"]


def test_roosts_own_slots_come_back_the_same(nodes):
    first = slots(nodes())
    again = slots(nodes("".join(format_ads(first.values()))))
    names = ("Cpus", "Memory", "Disk", "GPUs", "Arch", "Room", "Start", "PartitionableSlot", "Price")
    assert [values(ad, *names) for ad in again.values()] == [values(ad, *names) for ad in first.values()]


@pytest.mark.parametrize(
    ("settings", "starts"),
    [
        ("START = true", [True, True]),
        ("START = $(START) || Room == 3", [True, False]),
        ("NUM_CPUS = 1", [True, False]),
    ],
)
def test_pool_conf_replaces_or_extends_policy_but_not_size(nodes, settings, starts):
    found = slots(nodes(settings=settings))
    assert [found[f"slot{n}@desk"].evaluate("Start", 0) for n in (1, 2)] == starts
    assert found["slot1@desk"]["Cpus"] == 3


def test_an_attribute_sets_no_setting(nodes):
    config = next(node for node in nodes() if node[pool.FULL_HOSTNAME] != "desk")
    assert not config[startd.USER_JOB_WRAPPER]
    assert not config[startd.STARTD_CRON_JOBLIST]


@pytest.mark.parametrize(
    ("dump", "words"),
    [
        ("", "no machine"),
        ("Name  OpSys  Arch\nslot1 LINUX X86_64", "expected Name = value"),
        ('Machine = "a"\nCpus = 1', "no Cpus or no Memory"),
        ('Machine = "../a"\nCpus = 1\nMemory = 1', "cannot be the name of a node"),
    ],
)
def test_a_bad_dump_is_refused(nodes, dump, words):
    with pytest.raises(UserError, match=words):
        nodes(dump)


def test_a_pool_with_no_startd_has_only_the_nodes_of_a_dump(nodes, tmp_path):
    assert len(nodes(settings="DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD")) == 2
    with pytest.raises(UserError, match=r"pool\.conf:1: DAEMON_LIST has no STARTD"):
        read_pool_configs(str(tmp_path), None, 1)
