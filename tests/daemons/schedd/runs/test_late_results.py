"""Runs that started, ended or were lost while the schedd was disconnected."""

import pytest
from schedd_harness import EPOCH, ScheddHarness

from roost.daemons.schedd import effects
from roost.protocol.core import Lost
from roost.protocol.messages import claims
from roost.protocol.messages.common import Bundle, Failure


def test_policy_waits_for_all_that_a_returning_node_has_to_report():
    harness = ScheddHarness()
    harness.submit(AllowedJobDuration=5)
    run = harness.start()
    harness.time = 10
    harness.restart()
    harness.connect("a", run)
    assert harness.take(claims.StopRun) == []
    harness.wait(1.5)
    assert len(harness.take(claims.StopRun)) == 1


def test_a_start_that_a_restarted_schedd_missed_is_reported_with_the_end():
    harness = ScheddHarness()
    harness.submit()
    run = harness.match()
    harness.restart()
    harness.connect("a", run)
    exited = claims.ProcessExit(0)
    harness.say("a", claims.RunEnded(run, claims.Ending.EXITED, EPOCH + 1, exit=exited, started_at=EPOCH))
    assert (harness.events(), harness.job()["NumJobStarts"]) == ("000 001 005", 1)


def pass_time(harness, seconds):
    for _ in range(seconds):
        harness.wait(1)
        harness.say("a")


def end_while_disconnected(harness, run, ending=claims.Ending.EXITED, **fields):
    """The run ends now, and a restarted schedd hears of it five seconds later."""
    ended = claims.RunEnded(run, ending, harness.now.pool, exit=claims.ProcessExit(0), **fields)
    harness.restart()
    harness.wait(5)
    harness.connect("a", run)
    harness.say("a", ended)


def test_saving_a_late_result_does_not_count_against_the_job():
    harness = ScheddHarness()
    harness.submit(AllowedJobDuration=60)
    run = harness.start()
    pass_time(harness, 40)
    end_while_disconnected(harness, run, outputs=Bundle(b"x", [], 1))
    pass_time(harness, 30)
    harness.step(effects.OutputsSaved(run, None))
    assert (harness.job()["JobStatus"], harness.job()["CompletionDate"]) == (4, EPOCH + 40)


def test_a_late_result_keeps_the_failure_that_its_node_found():
    harness = ScheddHarness()
    rule = "=JobStatus == 2 && MemoryUsage > RequestMemory"
    harness.submit(RequestMemory=128, RetryRequestMemory=1024, PeriodicHold=rule)
    outgrown = {"failure": Failure("memory", 34, 102), "usage": {"ResidentSetSize": 500_000}}
    end_while_disconnected(harness, harness.start(), claims.Ending.EVICTED, **outgrown)
    assert (harness.job()["JobStatus"], harness.job()["RequestMemory"]) == (1, 1024)


def test_a_checkpoint_that_cannot_be_saved_does_not_hold_a_job_that_has_exited():
    harness = ScheddHarness()
    harness.submit()
    run = harness.start()
    end_while_disconnected(harness, run, earlier=(claims.RunCheckpointed(run, Bundle(b"x")),))
    harness.step(effects.StateSaved(run, Failure("The disk is full", 12, 28)))
    assert harness.job()["JobStatus"] == 4


@pytest.mark.parametrize("error_s", [-3600, 0, 3600])
def test_a_lost_run_is_timed_by_the_schedds_clock(error_s):
    harness = ScheddHarness()
    harness.submit()
    harness.say("a", claims.RunStarted(harness.match(), harness.now.pool + error_s))
    pass_time(harness, 100)
    harness.step(Lost("node.a/main"))
    harness.connect("a")
    assert harness.job()["RemoteWallClockTime"] == 100


def test_a_node_cannot_date_an_end_before_its_start():
    harness = ScheddHarness()
    harness.submit()
    run = harness.start()
    harness.restart()
    harness.connect("a", run)
    harness.say("a", claims.RunEnded(run, claims.Ending.EXITED, 5.0, exit=claims.ProcessExit(0)))
    assert harness.job()["CompletionDate"] == EPOCH
