import pytest
from negotiator_harness import MONDAY_NOON, ad

from roost.matching.clock import stamp_clock
from roost.matching.match import obstacle, rank, submitter_of
from roost.matching.resources import ResourceShare, portion, remainder, restored

GPUS = {
    "MachineResources": "Cpus Memory Disk Swap GPUs",
    "GPUs": 2,
    "AvailableGPUs": b"{Old, New}",
    "Old": b"[Capability = 5.0]",
    "New": b"[Capability = 8.0]",
}


def slot(**attributes):
    usual = {
        "Machine": "a",
        "Cpus": 4,
        "Memory": 1000,
        "Disk": 10**6,
        "Requirements": b"Start",
        "Start": True,
    }
    return ad(**usual | attributes)


OBSTACLES = {
    "nothing": ({"Requirements": b"Memory > 10"}, {}, None),
    "false": ({"Requirements": b"Memory < 10"}, {}, ("job", "Requirements")),
    "undefined": ({"Requirements": b"HasR"}, {}, ("job", "Requirements")),
    "a number is a truth": ({"Requirements": b"Cpus"}, {}, None),
    "queue": ({"QueueRequirements": b"Cpus > 4"}, {}, ("job", "QueueRequirements")),
    "avoided": ({"AvoidedMachines": "b, a"}, {}, ("job", "AvoidedMachines")),
    "a longer name is avoided": ({"AvoidedMachines": "ab"}, {}, None),
    "failed is no obstacle": ({"FailedMachines": "a"}, {}, None),
    "start": ({"Team": "x"}, {"Start": b'Team == "y"'}, ("slot", "Start")),
    "draining": ({}, {"Requirements": False}, ("slot", "Requirements")),
    "cores": ({"RequestCpus": 5}, {}, ("resource", "Cpus")),
    "no job takes no core": ({"RequestCpus": 0}, {"Cpus": 0}, ("resource", "Cpus")),
    "a request reads the slot": ({"RequestMemory": b"TARGET.Memory + 1"}, {}, ("resource", "Memory")),
    "a request that is no number": ({"RequestDisk": "lots"}, {}, ("resource", "Disk")),
    "custom": ({"RequestGpus": 3}, GPUS, ("resource", "GPUs")),
    "a suitable device": ({"RequestGPUs": 1, "RequireGPUs": b"Capability > 6"}, GPUS, None),
    "too few suitable": ({"RequestGPUs": 2, "RequireGPUs": b"Capability > 6"}, GPUS, ("resource", "GPUs")),
}


@pytest.mark.parametrize(("job", "machine", "expected"), OBSTACLES.values(), ids=OBSTACLES)
def test_obstacle(job, machine, expected):
    assert obstacle(ad(**job), slot(**machine), 0) == expected


PORTIONS = {
    "the least": ({}, {}, (1, 128, 1024)),
    "rounded up": ({"RequestCpus": 1.5, "RequestMemory": 200, "RequestDisk": 3000}, {}, (2, 256, 3072)),
    "as asked when rounding would not fit": ({"RequestMemory": 999, "RequestDisk": 5}, {}, (1, 999, 5)),
    "never more than there is": ({"RequestMemory": b"error"}, {}, (1, 1000, 1)),
    "the node's own rule": (
        {"RequestMemory": 200},
        {"ModifyRequestMemory": b"quantize(RequestMemory, {500})"},
        (1, 500, 1024),
    ),
}


@pytest.mark.parametrize(("job", "machine", "expected"), PORTIONS.values(), ids=PORTIONS)
def test_portion(job, machine, expected):
    amounts = dict(zip(("Cpus", "Memory", "Disk"), expected, strict=True))
    assert portion(ad(**job), slot(**machine), 0) == ResourceShare(amounts, {})


def test_a_chosen_device_leaves_the_slot_and_returns():
    job, whole = ad(RequestGPUs=1, RequireGPUs=b"Capability > 6"), slot(**GPUS)
    taken = portion(job, whole, 0)
    assert taken.devices == {"GPUs": [1]}
    left = remainder(whole, taken, 0)
    assert obstacle(job, left, 0) == ("resource", "GPUs")
    assert obstacle(ad(RequestGPUs=1), left, 0) is None
    assert restored(left, [ad(**taken.amounts, AvailableGPUs=b"{New}")], 0) == whole


@pytest.mark.parametrize(("value", "expected"), [(b"Cpus", 4), (True, 1), ("x", 0), (b'real("NaN")', 0)])
def test_rank(value, expected):
    assert rank(ad(Rank=value), slot(), 0) == expected


def test_an_infinite_rank_is_the_highest_that_can_be_stored():
    assert 1e308 < rank(ad(Rank=b'real("INF")'), slot(), 0) < float("inf")


def test_the_accounting_group_is_charged_in_place_of_the_owner():
    assert submitter_of(ad(Owner="ada"), "lab", 0) == "ada@lab"
    assert submitter_of(ad(Owner="ada", AccountingGroup="optics.batch"), "lab", 0) == "optics.batch@lab"


@pytest.mark.parametrize(
    ("zone", "expected"), [("UTC", (720, 1)), ("Asia/Kolkata", (1050, 1)), ("Pacific/Auckland", (60, 2))]
)
def test_the_clock_is_the_zones(zone, expected):
    stamp_clock(machine := ad(TimeZone=zone), MONDAY_NOON)
    assert (machine["ClockMin"], machine["ClockDay"]) == expected


@pytest.mark.parametrize("zone", ["Mars/Olympus", "Europe", "../UTC"])
def test_an_unknown_zone_is_an_error(zone):
    with pytest.raises(ValueError, match="no time zone"):
        stamp_clock(ad(TimeZone=zone), 0)
