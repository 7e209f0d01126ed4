import pytest
from schedd_harness import BOB, EPOCH, RETRY, ScheddHarness

from roost.daemons.schedd import effects
from roost.protocol.messages import claims


def spawned(harness):
    return [action.run for action in harness.actions if isinstance(action, effects.SpawnLocal)]


def exit_locally(harness, run, code):
    ended = claims.RunEnded(run, claims.Ending.EXITED, harness.now.pool, exit=claims.ProcessExit(code))
    harness.step(effects.LocalReport(claims.RunStarted(run, harness.now.pool)), effects.LocalReport(ended))


@pytest.mark.parametrize("restarts", [0, 1])
def test_an_interrupted_job_waits_for_the_time_that_the_setting_gives(restarts):
    harness = ScheddHarness("SYSTEM_ON_VACATE_COOL_DOWN = NumJobStarts * 100")
    harness.submit()
    harness.evict(harness.start())
    for _ in range(restarts):
        harness.restart()
    assert [harness.job()[name] for name in ("NumJobCoolDowns", "JobCoolDownExpiration")] == [1, EPOCH + 100]
    harness.wait(90)
    assert harness.demand() == 0
    harness.move_clock(20)
    harness.wait(1)
    assert harness.demand() == 1


@pytest.mark.parametrize(("universe", "runs_after_a_minute"), [(7, 1), (12, 2)])
def test_only_a_failed_scheduler_job_cools_down(universe, runs_after_a_minute):
    harness = ScheddHarness("SCHEDULER_UNIVERSE_COOL_DOWN_DURATION = 300\nSYSTEM_ON_VACATE_COOL_DOWN = 900")
    harness.submit(JobUniverse=universe, **RETRY)
    exit_locally(harness, spawned(harness)[0], 1)
    harness.wait(60)
    assert len(spawned(harness)) == runs_after_a_minute
    harness.wait(250)
    assert len(spawned(harness)) == 2


def test_each_user_has_a_limit_on_running_scheduler_jobs():
    harness = ScheddHarness("MAX_RUNNING_SCHEDULER_JOBS_PER_OWNER = 1")
    harness.submit(2, JobUniverse=7)
    harness.submit(user=BOB, JobUniverse=7)
    harness.submit(2, JobUniverse=12)
    assert [run.cluster for run in spawned(harness)] == [1, 2, 3, 3]
    exit_locally(harness, spawned(harness)[0], 0)
    harness.wait(2)
    assert [(run.cluster, run.proc) for run in spawned(harness)[4:]] == [(1, 1)]
