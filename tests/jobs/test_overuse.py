import pytest

from roost.classads import ClassAd, parse
from roost.jobs.overuse import overuse

FOLLOWS_USAGE = parse("ifthenelse(MemoryUsage =!= undefined, MemoryUsage, 1)")
CASES = [
    ({"MemoryUsage": 300, "RequestMemory": 100}, "used 300 MB of memory, and requested 100 MB"),
    ({"MemoryUsage": 100, "RequestMemory": 100}, None),
    ({"MemoryUsage": 4000, "RequestMemory": 4000}, None),
    ({"MemoryUsage": 300, "RequestMemory": FOLLOWS_USAGE}, None),
    ({"MemoryUsage": 3000, "RequestMemory": FOLLOWS_USAGE}, "used 3,000 MB of memory, and requested none"),
    ({"MemoryUsage": 300, "RequestMemory": 100, "JobUniverse": 12}, None),
    ({"DiskUsage": 5120, "RequestDisk": 1024}, "used 5 MB of disk, and requested 1 MB"),
    ({"DiskUsage": 5120, "RequestDisk": parse("DiskUsage")}, None),
    ({"RemoteUserCpu": 40, "ActivationDuration": 9, "RequestCpus": 1}, "used 4.0 cores, and requested 1"),
    ({"RemoteUserCpu": 9.9, "ActivationDuration": 9, "RequestCpus": 1}, None),
    ({"RemoteUserCpu": 0.2, "CpusUsage": 2.0, "RequestCpus": 1}, None),
]


@pytest.mark.parametrize(("attributes", "text"), CASES)
def test_use_beyond_a_request_is_found(attributes, text):
    assert [each.text for each in overuse(ClassAd(attributes), 0)] == ([text] if text else [])
