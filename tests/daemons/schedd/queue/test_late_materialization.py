"""Late materialization: when jobs enter the queue, and what the cluster's last event says."""

import pytest
from schedd_harness import ScheddHarness, queued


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


def test_dormant_jobs_enter_in_turn_and_go_with_their_cluster():
    harness = ScheddHarness()
    harness.submit(5, JobMaterializeLimit=2)
    assert queued(harness) == ["1.0", "1.1"]
    harness.act("remove", "1.0")
    harness.restart()
    assert queued(harness) == ["1.1", "1.2"]
    harness.act("remove", "1")
    harness.restart()
    assert (queued(harness), harness.events()) == ([], "035 000 000 009 000 009 009 036")


def test_completed_jobs_that_stay_in_the_queue_do_not_count_against_max_idle():
    harness = ScheddHarness()
    harness.submit(3, JobMaterializeMaxIdle=1, LeaveJobInQueue=True, IsNoopJob=True)
    assert queued(harness) == ["1.0", "1.1", "1.2"]
