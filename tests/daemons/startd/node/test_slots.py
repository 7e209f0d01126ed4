import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from startd_harness import StartdHarness, node_config

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.classads.formats import read_ads
from roost.daemons.startd.core import Startd
from roost.daemons.startd.effects import CronPublished, MachineFacts, MachineMeasured
from roost.protocol.addresses import COLLECTOR
from roost.protocol.core import NEVER, Connected, Lost, Reconfigured
from roost.protocol.messages.claims import ReleaseClaim

LAYOUTS = {
    "one partitionable slot by default": ("", ["Partitionable 4 4096 1048576"]),
    "a static slot for each core": ("use FEATURE: StaticSlots", ["Static 1 1024 262144"] * 4),
    "reserves": (
        "RESERVED_MEMORY = 96\nRESERVED_DISK = 24\nMAX_NUM_CPUS = 3",
        ["Partitionable 3 4000 1024000"],
    ),
    "equal parts leave the remainder unused": ("NUM_SLOTS = 3", ["Partitionable 1 1365 349525"] * 3),
    "a bare fraction": ("SLOT_TYPE_1 = 1/2\nNUM_SLOTS_TYPE_1 = 2", ["Static 2 2048 524288"] * 2),
    "what is not named is shared out": (
        "SLOT_TYPE_1 = cpus=2, ram = 25%\nNUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_2 = disk=1/8\nNUM_SLOTS_TYPE_2 = 2",
        ["Static 2 1024 786432", "Static 1 1536 131072", "Static 1 1536 131072"],
    ),
    "units, and a default share": (
        "SLOT_TYPE_3 = 25%, Memory=1.5 GB, swap=1/4\nNUM_SLOTS_TYPE_3 = 1\nSLOT_TYPE_3_PARTITIONABLE = true",
        ["Partitionable 1 1536 262144"],
    ),
}


@pytest.mark.parametrize(("text", "slots"), LAYOUTS.values(), ids=LAYOUTS)
def test_layout(text, slots):
    node = StartdHarness(text)
    shown = [node.shows(name[:-2], "SlotType", "Cpus", "Memory", "Disk") for name in node.advertised]
    assert shown == slots


MISTAKES = {
    "NUM_SLOTS_TYPE_1 = 5": "need 5 of Cpus, and the node has 4",
    "SLOT_TYPE_1 = memory=3000\nNUM_SLOTS_TYPE_1 = 2": "need 6000 of Memory",
    "SLOT_TYPE_1 = cpus=lots\nNUM_SLOTS_TYPE_1 = 1": "lots is no amount of Cpus",
    "SLOT_TYPE_1 = 1/0\nNUM_SLOTS_TYPE_1 = 1": "is not valid",
    "SLOT_TYPE_1 = gpus=1\nNUM_SLOTS_TYPE_1 = 1": "no resource called gpus",
    "NUM_SLOTS = 1000000000": "at most 100000 slots",
    "RESERVED_MEMORY = 4096": "leaves no memory",
    "MACHINE_RESOURCE_Memory = 3": "cannot be the name",
    "START = (": "START = ( is not valid",
}


@pytest.mark.parametrize(("text", "problem"), MISTAKES.items())
def test_a_mistake_is_refused_with_its_line(text, problem):
    with pytest.raises(UserError, match=r"<text>\D+[67]") as caught:
        Startd(node_config(text))
    assert problem in str(caught.value)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text("cpumdisk=,/%. 0124GB", max_size=20), st.integers(1, 4))
def test_a_slot_type_is_refused_or_fits_the_node(spec, count):
    try:
        node = StartdHarness(f"SLOT_TYPE_1 = {spec}\nNUM_SLOTS_TYPE_1 = {count}")
    except UserError:
        return
    for name, total in (("Cpus", 4), ("Memory", 4096), ("Disk", 1048576)):
        assert sum(ad[name] for ad in node.advertised.values()) <= total


def test_a_dynamic_slot_is_split_off_and_merged_back():
    node = StartdHarness("MACHINE_RESOURCE_Dongles = 2")
    first = node.claim(RequestCpus=2, RequestMemory=200, RequestDongles=2)
    node.claim()
    assert node.shows("slot1_1", "Cpus", "Memory", "Disk", "Dongles", "State") == "2 256 1024 2 Claimed"
    assert node.shows("slot1", "Cpus", "Memory", "Dongles", "State") == "1 3712 0 Unclaimed"
    assert "Dongles" in node.refusal(RequestDongles=1)
    node.order(ReleaseClaim(first))
    assert node.adverts[-1].gone == ["slot1_1@n"]
    node.run(RequestDongles=1)
    assert sorted(node.advertised) == ["slot1@n", "slot1_1@n", "slot1_2@n"]


def test_each_device_goes_to_one_job_that_accepts_it():
    (inventory,) = read_ads(
        'DetectedGPUs = "GPU-a, GPU-b"\nGPU_a = [Capability = 6]\nGPU_b = [Capability = 8]'
    )
    node = StartdHarness(facts=MachineFacts(inventories={"GPUs": inventory}))
    choosy = {"RequestGPUs": 1, "RequireGPUs": b"Capability > 7"}
    claim = node.claim(**choosy)
    assert "GPUs" in node.refusal(**choosy)
    node.claim(RequestGPUs=1)
    assert [node.shows(f"slot1_{n}", "AssignedGPUs") for n in (1, 2)] == ["GPU-b", "GPU-a"]
    node.order(ReleaseClaim(claim))
    node.claim(**choosy)


def test_static_slots_share_out_the_devices_that_are_online():
    node = StartdHarness(
        "MACHINE_RESOURCE_Cams = a b c\nOFFLINE_MACHINE_RESOURCE_Cams = b\nNUM_SLOTS_TYPE_1 = 2"
    )
    assert [node.shows(f"slot{n}", "Cams", "AssignedCams") for n in (1, 2)] == ["1 a", "1 c"]


def test_a_remark_after_a_resource_adds_no_devices():
    node = StartdHarness("MACHINE_RESOURCE_Seats = 4   # counted\nMACHINE_RESOURCE_Cams = a, b # real or not")
    assert node.shows("slot1", "Seats", "Cams", "AssignedCams") == "4 2 a,b"


def test_settings_become_attributes_of_the_node_or_of_one_slot():
    node = StartdHarness(
        'use FEATURE: StaticSlots\nOPSYS = WINDOWS\nRoom = "a"\nSLOT2_Room = "b"\n'
        "STARTD_ATTRS = Room, Unset\nSLOT3_START = false"
    )
    assert node.shows("slot1", "OpSys", "Room", "Unset", "Start") == "WINDOWS a undefined true"
    assert node.shows("slot2", "Room") == "b"
    assert "Start" in node.refusal("slot3")


def test_an_attribute_that_is_no_expression_is_left_out_with_a_warning():
    config = node_config("Room = B 12\nSTARTD_ATTRS = Room")
    Startd(config)
    (warning,) = config.warnings
    assert "Room = B 12 is left out" in warning


def test_a_program_cannot_change_what_a_slot_is():
    node = StartdHarness()
    for slot_ids in ((), (1,)):
        node.step(CronPublished("a", ClassAd({"Cpus": 99, "State": 1, "TimeZone": "Nowhere"}), slot_ids))
        node.step(CronPublished("a", ClassAd({"Heat": 1}), slot_ids))
    assert node.shows("slot1", "Cpus", "State", "TimeZone") == "4 Unclaimed UTC"


def test_slots_can_read_each_other():
    node = StartdHarness(
        'NUM_SLOTS_TYPE_1 = 2\nSTARTD_SLOT_ATTRS = State\nSTART = SlotID == 1 || slot1_State != "Claimed"'
    )
    claim = node.claim("slot1")
    assert "Start" in node.refusal("slot2")
    node.order(ReleaseClaim(claim))
    node.claim("slot2")


def test_a_programs_output_replaces_its_last():
    node = StartdHarness("NUM_SLOTS_TYPE_1 = 2\nHealthy = false\nSTARTD_ATTRS = Healthy")
    node.step(
        CronPublished("a", ClassAd({"Healthy": True, "Heat": 3})),
        CronPublished("b", ClassAd({"Fan": 1}), (2,)),
    )
    assert node.shows("slot1", "Healthy", "Heat", "Fan") == "true 3 undefined"
    assert node.shows("slot2", "Fan") == "1"
    node.step(CronPublished("a", ClassAd({"Heat": 4})), CronPublished("b", ClassAd()))
    assert node.shows("slot2", "Healthy", "Heat", "Fan") == "false 4 undefined"


def test_load_that_is_not_the_jobs_falls_on_free_slots_first():
    node = StartdHarness("use FEATURE: StaticSlots")
    node.run()
    node.used(CpusUsage=1.0)
    node.step(MachineMeasured(2.5, 7, 9))
    assert [node.shows(f"slot{n}", "LoadAvg") for n in (1, 2, 3, 4)] == ["1.0", "1.0", "0.5", "0.0"]
    assert node.shows("slot1", "TotalLoadAvg", "CondorLoadAvg", "KeyboardIdle") == "2.5 1.0 7"


def test_fixed_readings_prevail():
    node = StartdHarness("LOAD_AVG = 9\nKEYBOARD_IDLE = 3")
    node.step(MachineMeasured(0.5, 100, 100))
    assert node.shows("slot1", "LoadAvg", "TotalLoadAvg", "KeyboardIdle") == "9.0 9.0 3"


def test_an_idle_node_is_silent_and_sets_no_timer():
    node = StartdHarness("START = ClockMin > 600")
    node.step(MachineMeasured(0.0, 10, 10))
    node.adverts.clear()
    node.wait(5)
    node.step(MachineMeasured(0.02, 15, 15))
    assert (node.adverts, node.core.wake_at) == ([], NEVER)


def test_free_disk_is_advertised_when_it_has_moved_by_a_hundredth():
    node = StartdHarness()
    for free_kib, shown in [(800, "1000 800"), (795, "1000 800"), (780, "1000 780")]:
        node.step(MachineMeasured(0.0, 10, 10, 1000, free_kib))
        assert node.shows("slot1", "ExecuteDiskSize", "ExecuteDiskFree") == shown


def test_a_new_collector_session_gets_every_ad():
    node = StartdHarness()
    node.step(Lost(COLLECTOR))
    claim = node.claim()
    node.step(Connected(COLLECTOR))
    advert = node.adverts[-1]
    assert (advert.shared["TimeZone"], sorted(advert.ads)) == ("UTC", ["slot1@n", "slot1_1@n"])
    assert advert.settled == [claim]


def test_new_policy_applies_at_once_and_new_slots_once_the_node_is_empty():
    node = StartdHarness()
    claim = node.claim()
    node.step(Reconfigured(node_config("START = false\nNUM_SLOTS_TYPE_1 = 2")))
    assert node.shows("slot1", "Start", "SlotType") == "false Partitionable"
    node.order(ReleaseClaim(claim))
    assert [node.shows(name[:-2], "Cpus", "State") for name in node.advertised] == ["2 Unclaimed"] * 2


def test_a_node_shows_its_old_resources_until_its_slots_change():
    node = StartdHarness("MACHINE_RESOURCE_GPUs = a b")
    claim = node.claim()
    node.step(Reconfigured(node_config("MEMORY = 8192")))
    assert node.shows("slot1", "TotalMemory", "TotalGPUs", "GPUs_a") == '4096 2 [ Id = "a" ]'
    second = node.claim(RequestGPUs=1)
    assert node.shows("slot1_2", "AssignedGPUs") == "a"
    node.order(ReleaseClaim(claim), ReleaseClaim(second))
    assert node.shows("slot1", "TotalMemory", "Memory", "TotalGPUs") == "8192 8192 undefined"


def test_a_slot_that_waits_to_change_does_not_take_another_types_policy():
    types = "SLOT_TYPE_1_START = 1\nSLOT_TYPE_2_START = 2\n"
    node = StartdHarness(f"{types}NUM_SLOTS_TYPE_1 = 2\nNUM_SLOTS_TYPE_2 = 1")
    node.claim()
    node.step(
        Reconfigured(node_config(f"{types}NUM_SLOTS_TYPE_1 = 1\nNUM_SLOTS_TYPE_2 = 1\nSLOT1_START = 3"))
    )
    assert [node.shows(f"slot{number}", "Start") for number in (1, 2, 3)] == ["3", "1", "2"]


UNSENDABLE = {
    "too deep": {"NiceUser": b"{" * 60 + b"Inner" + b"}" * 60, "Inner": b"{" * 41 + b"}" * 41},
    "too many members": {"NiceUser": b"split(Words)", "Words": "a " * 51_000},
    "too long with its escapes": {"NiceUser": b'strcat(Text, "\\377")', "Text": "\n" * 600_000},
}


@pytest.mark.parametrize("job", UNSENDABLE.values(), ids=UNSENDABLE)
def test_a_jobs_value_that_no_ad_can_carry_shows_as_an_error(job):
    node = StartdHarness()
    node.run(**job)
    assert node.shows("slot1_1", "NiceUser", "Activity") == "error Busy"
