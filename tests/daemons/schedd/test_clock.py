"""Setting the pool's clock moves what users wrote in terms of time, and no time-out."""

import pytest
from schedds import EPOCH, Bench, get_node_b_marked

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
    bench = Bench(settings)
    bench.submit(**attributes)
    assert bench.demand() == 1
    monkeypatch.setattr(Bench, "now", Now(EPOCH - 30, 1.0))
    bench.step()
    assert bench.demand() == 0


def done(bench, kind):
    return [action for action in bench.actions if isinstance(action, kind)]


def local_vacate_time(bench):
    bench.submit(JobUniverse=12, JobMaxVacateTime=20)
    bench.act("remove")
    return 20, lambda: done(bench, effects.SignalLocal)[-1].signal is None


def wait_for_stdout(bench):
    bench.submit(PeriodicHold="=NumJobStarts > 0")
    bench.start()
    return 2, lambda: bench.job()["JobStatus"] == 5


def wait_for_the_start(bench):
    bench.submit(PeriodicHold="=JobStatus == 2")
    bench.match()
    return 2, lambda: bool(bench.take(claims.StopRun))


def back_off_from_a_machine(bench):
    bench.submit(OnExitRemove=False)
    bench.exit(bench.start())
    return 0.2, lambda: "AvoidedMachines" not in bench.job()


def back_off_of_a_local_job(bench):
    bench.submit(JobUniverse=12, OnExitRemove=False)
    run, now = done(bench, effects.SpawnLocal)[0].run, bench.now.pool
    ended = claims.RunEnded(run, claims.Ending.EXITED, now, exit=claims.ProcessExit(0), started_at=now)
    bench.step(effects.LocalReport(ended))
    return 0.2, lambda: len(done(bench, effects.SpawnLocal)) == 2


def bad_node_mark(bench):
    get_node_b_marked(bench)
    return 120, lambda: "AvoidedMachines" not in bench.job("1.99")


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
    bench = Bench("PERIODIC_EXPR_INTERVAL = 1")
    length_s, is_over = begin(bench)
    bench.move_clock(jump_s)
    bench.wait(length_s - 0.1)
    assert not is_over()
    bench.wait(1.2)
    assert is_over()


def test_a_restart_after_the_clock_went_back_does_not_lengthen_a_mark():
    bench = Bench()
    length_s, is_over = bad_node_mark(bench)
    bench.clock_offset_s = -86_400
    bench.restart()
    assert not is_over()
    bench.wait(length_s + 1)
    assert is_over()
