"""What follows from a job's change: periodic policy, noop jobs and leaving the queue."""

from schedd_harness import ScheddHarness, queued


def test_rules_that_undo_each_other_act_once_an_interval():
    harness = ScheddHarness()
    harness.submit(PeriodicHold=True, PeriodicRelease=True)
    harness.wait(3.5)
    assert harness.events() == "000 012 013 012 013"


def test_a_job_that_stays_in_the_queue_has_one_terminal_event():
    harness = ScheddHarness()
    harness.submit(LeaveJobInQueue="=JobStatus == 4")
    harness.exit(harness.start())
    harness.restart()
    assert queued(harness) == ["1.0"]
    harness.act("remove")
    assert (queued(harness), harness.events()) == ([], "000 001 005")


def test_other_job_remove_requirements_removes_the_matching_jobs():
    harness = ScheddHarness()
    harness.submit(OtherJobRemoveRequirements="=DAGManJobId =?= 1")
    harness.submit(DAGManJobId=1)
    harness.submit(DAGManJobId=9)
    harness.act("remove")
    assert queued(harness) == ["3.0"]


def test_a_noop_job_completes_without_a_slot():
    harness = ScheddHarness()
    harness.submit(IsNoopJob=True, NoopJobExitCode=3)
    assert (harness.job()["ExitCode"], harness.events(), harness.demand()) == (3, "000 005", 0)
