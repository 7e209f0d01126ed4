"""Start times, cron schedules and back-off."""

import pytest
from schedd_harness import EPOCH, RETRY, ScheddHarness


@pytest.mark.parametrize("code", [0, 1])
def test_a_quick_cron_job_keeps_to_its_schedule(code):
    harness = ScheddHarness()
    harness.submit(CronMinute="*", OnExitRemove=False)
    harness.wait(1)
    for minute in range(25):
        harness.wait(60)
        assert (harness.demand(), harness.job().get("AvoidedMachines")) == (1, None), minute
        harness.exit(harness.start(), code)


def test_a_failed_job_stays_off_its_node_for_longer_each_time():
    harness = ScheddHarness()
    harness.submit(**RETRY)
    delays = []
    for _ in range(4):
        harness.exit(harness.start(), 1)
        failed_at = harness.time
        assert (harness.job()["AvoidedMachines"], harness.demand()) == ("a", 1)
        while "AvoidedMachines" in harness.job():
            harness.wait(0.1)
        delays.append(harness.time - failed_at)
    assert delays == pytest.approx([0.2, 0.4, 0.8, 1.6], abs=0.11)
    assert harness.job()["FailedMachines"] == "a"


@pytest.mark.parametrize("attribute", ["StartAfter", "DeferralTime"])
def test_a_timed_job_is_offered_at_its_time(attribute):
    harness = ScheddHarness()
    harness.submit(**{attribute: EPOCH + 100})
    harness.wait(99)
    assert harness.demand() == 0
    harness.wait(2)
    assert harness.demand() == 1
