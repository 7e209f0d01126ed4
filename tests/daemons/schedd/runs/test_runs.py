"""A run's way through the schedd's core, from its start to its outcome."""

import pytest
from schedd_harness import EPOCH, RETRY, ScheddHarness, job_id

from roost.config import Config
from roost.daemons.schedd import effects
from roost.protocol.core import Lost, Reconfigured
from roost.protocol.messages import claims
from roost.protocol.messages.common import Bundle, Failure
from roost.protocol.messages.requests import Edit, Selection

REMOVED_IF_FAILED = {"PeriodicRemove": "=ExitCode == 1"}
LIMITED = {"AllowedJobDuration": 1}


def hold(harness, run):
    harness.act("hold")


def release(harness, run):
    harness.act("release")


def remove(harness, run):
    harness.act("remove")


def vacate(harness, run):
    harness.act("vacate")


def succeed(harness, run):
    harness.exit(run, 0)


def fail(harness, run):
    harness.exit(run, 1)


def evict(harness, run):
    harness.evict(run)


def restart(harness, run):
    harness.restart()
    harness.connect("a", run)


def node_restarts(harness, run):
    harness.connect("a")


def cut_off(harness, run):
    harness.step(Lost("node.a/main"))


def two_seconds(harness, run):
    harness.wait(2.5)


SCENARIOS = {
    "it exits": ({}, [succeed], 4, "000 001 005"),
    "a repeated result counts once": ({}, [succeed, fail], 4, "000 001 005"),
    "policy requeues it": (RETRY, [fail], 1, "000 001 004"),
    "policy holds it at its exit": ({"OnExitHold": True}, [succeed], 5, "000 001 012"),
    "a periodic rule removes it at its exit": (RETRY | REMOVED_IF_FAILED, [fail], 3, "000 001 009"),
    "or vacates it": ({"PeriodicVacate": "=ExitCode == 1"}, [fail], 1, "000 001 004"),
    "it is evicted": ({}, [evict], 1, "000 001 004"),
    "it is held": ({}, [hold, evict], 5, "000 001 004 012"),
    "a held job's result is not taken": ({}, [hold, succeed], 5, "000 001 004 012"),
    "nor is it after a release": ({}, [hold, release, succeed], 1, "000 001 004 012 013"),
    "nor after a restart": ({}, [hold, release, restart, succeed], 1, "000 001 004 012 013"),
    "a removed job waits for its run": ({}, [remove], 3, "000 001"),
    "a removed job ends with its run": ({}, [remove, evict], 3, "000 001 004 009"),
    "a removed job that exits is still aborted": ({}, [remove, succeed], 3, "000 001 004 009"),
    "policy does not judge a run that is cut off": (
        LIMITED,
        [cut_off, two_seconds, two_seconds],
        2,
        "000 001 022",
    ),
    "an exit beats a vacate": ({}, [vacate, succeed], 4, "000 001 005"),
    "it outlives the schedd": ({}, [restart, succeed], 4, "000 001 022 023 005"),
    "a restarted node requeues it at once": ({}, [node_restarts], 1, "000 001 024"),
    "the result of a lost run is not taken": ({}, [node_restarts, succeed], 1, "000 001 024"),
    "a policy hold waits for stdout": ({"PeriodicHold": "=NumJobStarts > 0"}, [], 2, "000 001"),
    "and follows the run's end": ({"PeriodicHold": "=NumJobStarts > 0"}, [evict], 5, "000 001 012"),
    "but not for ever": ({"PeriodicHold": "=NumJobStarts > 0"}, [two_seconds], 5, "000 001 012"),
}


@pytest.mark.parametrize(("attributes", "steps", "status", "events"), SCENARIOS.values(), ids=SCENARIOS)
def test_running_job(attributes, steps, status, events):
    harness = ScheddHarness()
    harness.submit(**attributes)
    run = harness.start()
    for step in steps:
        step(harness, run)
    assert (harness.job()["JobStatus"], harness.events()) == (status, events)
    assert harness.demand() == (status == 1)


def test_outputs_are_saved_before_the_job_ends_and_the_node_is_released():
    harness = ScheddHarness()
    harness.submit()
    run = harness.start()
    harness.exit(run, outputs=Bundle(b"x"))
    assert (harness.job()["JobStatus"], harness.take(claims.ReleaseRun)) == (2, [])
    harness.step(effects.OutputsSaved(run))
    assert (harness.job()["JobStatus"], harness.take(claims.ReleaseRun)) == (4, [claims.ReleaseRun(run)])


@pytest.mark.parametrize(("code", "starts"), [(6, 1), (13, None)])
def test_a_program_that_cannot_be_started_counts_as_a_start_and_a_missing_input_does_not(code, starts):
    harness = ScheddHarness()
    harness.submit()
    harness.say(
        "a", claims.RunEnded(harness.match(), claims.Ending.FAILED, EPOCH, failure=Failure("no", code))
    )
    assert (harness.job()["JobStatus"], harness.job().get("NumJobStarts")) == (5, starts)


@pytest.mark.parametrize(
    ("settings", "attributes"),
    [("", {"PeriodicRemove": "=JobStatus == 2"}), ("SYSTEM_PERIODIC_REMOVE = NumJobStarts > 0", {})],
)
def test_a_job_that_starts_and_exits_in_one_step_does_not_escape_removal(settings, attributes):
    harness = ScheddHarness(settings)
    harness.submit(**attributes)
    harness.exit(harness.match())
    assert (harness.job()["JobStatus"], harness.job()["ExitCode"], harness.events()) == (3, 0, "000 001 009")


@pytest.mark.parametrize("universe", [7, 12])
def test_jobs_beside_the_schedd_start_in_order_of_priority(universe):
    closed = "START_LOCAL_UNIVERSE = false\nSTART_SCHEDULER_UNIVERSE = false"
    harness = ScheddHarness(closed)
    harness.submit(300, JobUniverse=universe)
    for priority in (1, 3, 2, 3):
        harness.submit(JobUniverse=universe, JobPrio=priority)
    harness.ask(Edit(Selection([job_id("1.250")]), {"JobPrio": 2}))
    harness.step(Reconfigured(Config.from_text("FULL_HOSTNAME = desk", "SCHEDD")))
    started = [action.run[:2] for action in harness.actions if isinstance(action, effects.SpawnLocal)]
    assert started[:7] == [(3, 0), (5, 0), (1, 250), (4, 0), (2, 0), (1, 0), (1, 1)]


def test_each_checkpoint_is_logged_once_when_it_is_on_disk():
    harness = ScheddHarness()
    harness.submit()
    run = harness.start()
    harness.say("a", first := claims.RunCheckpointed(run, Bundle(b"x"), 1))
    assert harness.events() == "000 001"
    harness.step(effects.StateSaved(run))
    assert harness.events() == "000 001 040 040"
    restart(harness, run)
    harness.say("a", first)
    harness.step(effects.StateSaved(run))
    harness.say("a", claims.RunCheckpointed(run, Bundle(b"x"), 3))
    harness.step(effects.StateSaved(run))
    assert harness.events() == "000 001 040 040 022 023 040 040 040 040"


def test_what_an_evicted_job_saves_is_logged_as_a_transfer():
    harness = ScheddHarness()
    harness.submit()
    harness.say(
        "a", claims.RunEnded(run := harness.start(), claims.Ending.EVICTED, EPOCH, state=Bundle(b"x"))
    )
    harness.step(effects.StateSaved(run))
    assert harness.events() == "000 001 040 040 004"


def test_a_signal_is_named_in_the_exit_reason():
    harness = ScheddHarness()
    harness.submit()
    killed = claims.ProcessExit(11, by_signal=True)
    harness.say("a", claims.RunEnded(harness.start(), claims.Ending.EXITED, EPOCH, exit=killed))
    assert harness.job()["ExitReason"] == "died on signal 11 (Segmentation fault)"


def test_outputs_that_cannot_be_saved_hold_the_job():
    harness = ScheddHarness()
    harness.submit()
    harness.exit(run := harness.start(), outputs=Bundle(b"x"))
    harness.step(effects.OutputsSaved(run, Failure("no room", 12, 28)))
    job = harness.job()
    assert [job[name] for name in ("JobStatus", "HoldReasonCode", "HoldReasonSubCode")] == [5, 12, 28]


def test_a_job_that_moved_no_files_counts_no_bytes():
    harness = ScheddHarness()
    harness.submit()
    harness.exit(harness.start())
    assert (harness.job()["BytesSent"], harness.job()["BytesRecvd"]) == (0.0, 0.0)


def test_a_node_is_trusted_only_about_its_own_runs_and_their_use():
    harness = ScheddHarness()
    harness.submit()
    run = harness.start()
    harness.connect("b")
    harness.exit(run, node="b")
    harness.say("a", claims.RunUpdate(run, {"Owner": "root", "JobStatus": 4, "DiskUsage": 7}))
    job = harness.job()
    assert (job["JobStatus"], job["Owner"], job["DiskUsage"]) == (2, "ada", 7)


def test_bytes_count_once_across_a_restart():
    harness = ScheddHarness()
    harness.submit()
    run = harness.match()
    for _ in range(2):
        harness.restart()
        harness.connect("a", run)
        harness.exit(run, outputs=Bundle(b"x", size=7))
    harness.step(effects.OutputsSaved(run))
    assert harness.job()["BytesSent"] == 7
