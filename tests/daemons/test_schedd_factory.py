"""A cluster's last event says whether all of its jobs entered the queue, whichever job leaves last."""

import pytest
from schedd_harness import ScheddHarness


def last_event(harness):
    assert harness.log[-1].startswith("036 ")
    return harness.log[-1]


def test_a_factory_is_complete_although_its_last_job_is_removed():
    harness = ScheddHarness()
    harness.submit(3, JobMaterializeLimit=1)
    for job in ("1.0", "1.1", "1.2"):
        harness.act("remove", job)
    assert "\tComplete" in last_event(harness)


@pytest.mark.parametrize("restart", [False, True])
def test_a_factory_is_incomplete_if_jobs_were_removed_before_they_entered(restart):
    harness = ScheddHarness()
    harness.submit(3, JobMaterializeLimit=1, LeaveJobInQueue=True)
    harness.act("remove", "1")
    if restart:
        harness.restart()
    harness.act("force_remove", "1.0")
    assert "\tIncomplete" in last_event(harness)
