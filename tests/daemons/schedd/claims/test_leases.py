"""Job leases: when the runs on a silent node are given up."""

import pytest
from schedd_harness import ScheddHarness

from roost.daemons.schedd.claims.leases import KILL_MARGIN_S
from roost.protocol.core import Hangup, Lost
from roost.protocol.messages import claims


def test_a_dead_node_keeps_only_the_job_that_it_ran():
    harness = ScheddHarness()
    harness.submit(9)
    harness.exit(harness.match())
    harness.step(Lost("node.a/main"))
    harness.wait(1)
    assert harness.demand() == 7


@pytest.mark.parametrize("restarted_at", [None, 50])
def test_a_silent_node_keeps_its_job_for_a_whole_lease(restarted_at):
    harness = ScheddHarness()
    harness.submit(JobLeaseDuration=60)
    harness.start()
    harness.step(Lost("node.a/main"))
    if restarted_at:
        harness.wait(restarted_at)
        harness.restart()
    harness.wait(60)
    assert harness.job()["JobStatus"] == 2
    harness.wait(KILL_MARGIN_S)
    assert (harness.job()["JobStatus"], harness.demand()) == (1, 1)
    assert Hangup("node.a/main") in harness.actions


def test_a_run_that_was_given_up_is_killed_when_its_node_returns():
    harness = ScheddHarness()
    harness.submit(JobLeaseDuration=20)
    run = harness.start()
    harness.wait(30)
    harness.connect("a", run)
    assert harness.take(claims.StopRun) == [claims.StopRun(run, None)]
