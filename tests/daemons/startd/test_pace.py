"""A node of a large pool sends measurements seldom, and all else at once."""

from startd_harness import SCHEDD, StartdHarness, kinds

from roost.daemons.startd.effects import MachineMeasured
from roost.protocol.addresses import COLLECTOR
from roost.protocol.core import Dial, Heard

PACE_S = 20.0


def paced_node(**job):
    node = StartdHarness("NUM_CPUS = 4")
    node.step(Heard(COLLECTOR, 0.0, 0.0, PACE_S), Heard(SCHEDD, 0.0, 0.0, PACE_S))
    node.run(**job)
    node.wait(1)
    node.adverts.clear()
    return node


def test_the_schedd_gets_the_first_usage_at_once_and_then_the_latest():
    node = paced_node()
    assert kinds(node.used(ImageSize=1)) == ["RunUpdate"]
    assert node.used(ImageSize=2) + node.used(ImageSize=3) + node.wait(299) == []
    assert [update.usage for update in node.wait(2)] == [{"ImageSize": 3}]


def test_no_usage_follows_the_end_of_its_run():
    node = paced_node()
    node.used(ImageSize=1), node.used(ImageSize=2), node.ended()
    assert "RunUpdate" not in kinds(node.wait(400))


def test_measurements_reach_the_collector_together_when_their_turn_comes():
    node = paced_node()
    node.step(MachineMeasured(3.0, 5, 5)), node.used(ImageSize=7), node.wait(298)
    assert node.adverts == []
    node.wait(2)
    assert (len(node.adverts), node.shows("slot1_1", "TotalLoadAvg", "ImageSize")) == (1, "3.0 7")


def test_a_change_of_state_does_not_wait_and_takes_the_measurements_along():
    node = paced_node()
    node.step(MachineMeasured(3.0, 5, 5)), node.ended()
    assert node.shows("slot1_1", "Activity", "TotalLoadAvg") == "Idle 3.0"


def test_a_lease_shorter_than_the_pace_is_renewed_by_extra_heartbeats():
    node = paced_node(JobLeaseDuration=8)
    for _ in range(30):
        actions = node.wait(2)
        assert actions == [Dial(SCHEDD)]
        node.step(Heard(SCHEDD, node.elapsed_s, node.elapsed_s - 1, PACE_S))


def test_a_long_lease_needs_no_extra_heartbeats():
    assert paced_node().wait(2000) == []
