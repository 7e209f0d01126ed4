"""A cluster's last event says whether all of its jobs entered the queue, whichever job leaves last."""

import pytest
from schedds import Bench


def last_event(bench):
    assert bench.log[-1].startswith("036 ")
    return bench.log[-1]


def test_a_factory_is_complete_although_its_last_job_is_removed():
    bench = Bench()
    bench.submit(3, JobMaterializeLimit=1)
    for job in ("1.0", "1.1", "1.2"):
        bench.act("remove", job)
    assert "\tComplete" in last_event(bench)


@pytest.mark.parametrize("restart", [False, True])
def test_a_factory_is_incomplete_if_jobs_were_removed_before_they_entered(restart):
    bench = Bench()
    bench.submit(3, JobMaterializeLimit=1, LeaveJobInQueue=True)
    bench.act("remove", "1")
    if restart:
        bench.restart()
    bench.act("force_remove", "1.0")
    assert "\tIncomplete" in last_event(bench)
