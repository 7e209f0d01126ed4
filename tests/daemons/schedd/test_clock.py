"""Setting the pool's clock moves what users wrote in terms of time, and no time-out."""

import pytest
from schedd_harness import EPOCH, ScheddHarness, get_node_b_marked, queued

from roost.daemons.schedd import effects
from roost.protocol.core import Now
from roost.protocol.messages import claims

# EPOCH is at 08:00 UTC.
GATES = {
    "a window": ("TIMEZONE = UTC\nQUEUES = day\nQUEUE_day_DISPATCH_WINDOW = 08:00-17:00", {}),
    "start_after": ("", {"StartAfter": EPOCH}),
}


@pytest.mark.parametrize(("settings", "attributes"), GATES.values(), ids=GATES)
def test_a_job_waits_again_when_the_clock_goes_back_unannounced(monkeypatch, settings, attributes):
    harness = ScheddHarness(settings)
    harness.submit(**attributes)
    assert harness.demand() == 1
    monkeypatch.setattr(ScheddHarness, "now", Now(EPOCH - 30, 1.0))
    harness.step()
    assert harness.demand() == 0


def done(harness, kind):
    return [action for action in harness.actions if isinstance(action, kind)]


def local_vacate_time(harness):
    harness.submit(JobUniverse=12, JobMaxVacateTime=20)
    harness.act("remove")
    return 20, lambda: done(harness, effects.SignalLocal)[-1].signal is None


def wait_for_stdout(harness):
    harness.submit(PeriodicHold="=NumJobStarts > 0")
    harness.start()
    return 2, lambda: harness.job()["JobStatus"] == 5


def wait_for_the_start(harness):
    harness.submit(PeriodicHold="=JobStatus == 2")
    harness.match()
    return 2, lambda: bool(harness.take(claims.StopRun))


def back_off_from_a_machine(harness):
    harness.submit(OnExitRemove=False)
    harness.exit(harness.start())
    return 0.2, lambda: "AvoidedMachines" not in harness.job()


def back_off_of_a_local_job(harness):
    harness.submit(JobUniverse=12, OnExitRemove=False)
    run, now = done(harness, effects.SpawnLocal)[0].run, harness.now.pool
    ended = claims.RunEnded(run, claims.Ending.EXITED, now, exit=claims.ProcessExit(0), started_at=now)
    harness.step(effects.LocalReport(ended))
    return 0.2, lambda: len(done(harness, effects.SpawnLocal)) == 2


def bad_node_mark(harness):
    get_node_b_marked(harness)
    return 120, lambda: "AvoidedMachines" not in harness.job("1.99")


TIMEOUTS = [
    local_vacate_time,
    wait_for_stdout,
    wait_for_the_start,
    back_off_from_a_machine,
    back_off_of_a_local_job,
    bad_node_mark,
]


@pytest.mark.parametrize("jump_s", [-86_400, 86_400])
@pytest.mark.parametrize("begin", TIMEOUTS)
def test_a_timeout_keeps_its_length_when_the_clock_is_set(begin, jump_s):
    harness = ScheddHarness("PERIODIC_EXPR_INTERVAL = 1")
    length_s, is_over = begin(harness)
    harness.move_clock(jump_s)
    harness.wait(length_s - 0.1)
    assert not is_over()
    harness.wait(1.2)
    assert is_over()


def test_a_restart_after_the_clock_went_back_does_not_lengthen_a_mark():
    harness = ScheddHarness()
    length_s, is_over = bad_node_mark(harness)
    harness.clock_offset_s = -86_400
    harness.restart()
    assert not is_over()
    harness.wait(length_s + 1)
    assert is_over()


def move(harness, jump_s, how, run=None):
    if how == "announced":
        harness.move_clock(jump_s)
        return
    harness.clock_offset_s += jump_s
    harness.restart()
    if run:
        harness.connect("a", run)


MOVES = pytest.mark.parametrize("how", ["announced", "across a restart"])
JUMPS = pytest.mark.parametrize("jump_s", [-58 * 86_400, 58 * 86_400])


def keep_in_touch(harness, seconds):
    for _ in range(seconds):
        harness.wait(1)
        harness.say("a")


@MOVES
@JUMPS
@pytest.mark.parametrize("node_follows", [True, False])
def test_a_run_is_charged_only_the_time_that_passed(how, jump_s, node_follows):
    harness = ScheddHarness()
    harness.submit(AllowedJobDuration=60, AllowedExecuteDuration=60, PeriodicHold="=RemoteWallClockTime > 60")
    run = harness.start()
    keep_in_touch(harness, 10)
    move(harness, jump_s, how, run)
    keep_in_touch(harness, 10)
    at = harness.now.pool - (0 if node_follows else jump_s)
    harness.say("a", claims.RunEnded(run, claims.Ending.EXITED, at, exit=claims.ProcessExit(0)))
    job = harness.job()
    assert (job["JobStatus"], job["RemoteWallClockTime"], job["CumulativeSlotTime"]) == (4, 20, 20)


def test_a_move_that_only_the_node_has_seen_is_not_charged():
    harness = ScheddHarness()
    harness.submit()
    run = harness.start()
    keep_in_touch(harness, 10)
    at = harness.now.pool + 86_400
    harness.say("a", claims.RunEnded(run, claims.Ending.EXITED, at, exit=claims.ProcessExit(0)))
    assert harness.job()["RemoteWallClockTime"] == 10


@MOVES
@JUMPS
def test_a_time_limit_keeps_its_length(how, jump_s):
    harness = ScheddHarness()
    harness.submit(AllowedJobDuration=20)
    move(harness, jump_s, how, harness.start())
    keep_in_touch(harness, 18)
    assert not harness.take(claims.StopRun)
    keep_in_touch(harness, 4)
    assert harness.take(claims.StopRun)


def test_a_users_own_expression_sees_the_move():
    harness = ScheddHarness()
    harness.submit(PeriodicHold="=time() - JobCurrentStartDate > 3600")
    harness.start()
    harness.move_clock(7200)
    assert harness.take(claims.StopRun)


@MOVES
@JUMPS
def test_a_spooled_result_ages_only_by_the_time_that_passed(how, jump_s):
    harness = ScheddHarness()
    harness.submit(IsNoopJob=True, SUBMIT_Iwd="/w", LeaveJobInQueue="=time() - CompletionDate < 100")
    move(harness, jump_s, how)
    harness.wait(98)
    assert queued(harness) == ["1.0"]
    harness.wait(4)
    assert queued(harness) == []
