"""A job's way through the schedd's core: claims, runs, leases and restarts."""

import pytest
from schedd_harness import EPOCH, ScheddHarness, fail_three_on_b, get_node_b_marked, job_id

from roost.classads import spent
from roost.config import Config
from roost.daemons.schedd import effects
from roost.daemons.schedd.claims.leases import KILL_MARGIN_S
from roost.daemons.schedd.eligibility.dependencies import MAX_TRACKING_UNITS
from roost.protocol.addresses import NEGOTIATOR
from roost.protocol.core import Hangup, Lost, Received, Reconfigured
from roost.protocol.messages import claims, matchmaking
from roost.protocol.messages.common import Bundle, Failure
from roost.protocol.messages.requests import Edit, Explain, Selection

RETRY = {"OnExitRemove": "=ExitCode == 0"}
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


STORIES = {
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


@pytest.mark.parametrize(("attributes", "steps", "status", "events"), STORIES.values(), ids=STORIES)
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


def test_waiting_for_spooled_files_is_not_counted_as_a_hold():
    harness = ScheddHarness()
    harness.submit(JobStatus=5, HoldReasonCode=16)
    assert "NumHolds" not in harness.job()


def test_outputs_that_cannot_be_saved_hold_the_job():
    harness = ScheddHarness()
    harness.submit()
    harness.exit(run := harness.start(), outputs=Bundle(b"x"))
    harness.step(effects.OutputsSaved(run, Failure("no room", 12, 28)))
    job = harness.job()
    assert [job[name] for name in ("JobStatus", "HoldReasonCode", "HoldReasonSubCode")] == [5, 12, 28]


def test_a_claim_gets_each_job_when_the_last_ones_outputs_are_saved():
    harness = ScheddHarness()
    harness.submit(40)
    runs = [harness.match()]
    for _ in range(40):
        (run,) = runs
        harness.exit(run, outputs=Bundle(b"x"))
        assert harness.take(claims.StartRun) == []
        harness.step(effects.OutputsSaved(run))
        runs = [start.run for start in harness.take(claims.StartRun)]
    assert (runs, harness.take(claims.ReleaseClaim)) == ([], [claims.ReleaseClaim("c1")])
    assert harness.events().count("005") == 40


EDITS = {
    "the job starts as edited": ({"Arguments": "new"}, ["new"]),
    "a job that now asks for something else gives the slot back": ({"Requirements": b"TARGET.HasR"}, []),
}


@pytest.mark.parametrize(("values", "started_with"), EDITS.values(), ids=EDITS)
def test_an_edit_between_the_match_and_the_start_is_honoured(values, started_with):
    harness = ScheddHarness()
    harness.submit(Arguments="old")
    harness.step(
        Received(
            NEGOTIATOR, matchmaking.Matches([matchmaking.Match("c", 1, "node.a/main", "s@a", "ada@desk")])
        )
    )
    harness.connect("a")
    harness.ask(Edit(Selection([job_id("1.0")]), values))
    harness.say("a", claims.ClaimGranted("c", {"Name": "s@a"}))
    assert [
        (start.shared | start.own)["Arguments"] for start in harness.take(claims.StartRun)
    ] == started_with
    assert len(harness.take(claims.ReleaseClaim)) == 1 - len(started_with)


def test_a_dead_node_keeps_only_the_job_that_it_ran():
    harness = ScheddHarness()
    harness.submit(9)
    harness.exit(harness.match())
    harness.step(Lost("node.a/main"))
    harness.wait(1)
    assert harness.demand() == 7


def test_a_claim_takes_no_job_once_the_window_has_closed():
    harness = ScheddHarness("TIMEZONE = UTC\nQUEUES = day\nQUEUE_day_DISPATCH_WINDOW = 00:00-08:01")
    harness.submit(40)
    harness.wait(59.9)
    harness.exit(harness.match())
    (last,) = harness.take(claims.StartRun)
    harness.wait(0.2)
    harness.exit(last.run)
    assert (harness.take(claims.StartRun), harness.demand()) == ([], 0)


@pytest.mark.parametrize("limit", ["QUEUES = day\nQUEUE_day_MAX_RUNNING = 1", "MAX_JOBS_RUNNING = 1"])
def test_a_limit_on_running_jobs_sends_its_room_and_no_request_again(limit):
    harness = ScheddHarness(limit)
    for priority in range(20):
        harness.submit(JobPrio=priority)
    harness.take(matchmaking.Demand)
    for _ in range(3):
        assert harness.demand() == 1
        run = harness.start()
        assert harness.demand() == 0
        harness.exit(run)
    told = [request for demand in harness.take(matchmaking.Demand) for request in demand.requests]
    assert {(request.id, request.ad) for request in told} == {(1, None), (2, None), (3, None)}


def test_a_match_past_a_queues_limit_is_handed_back_without_a_claim():
    harness = ScheddHarness("QUEUES = day\nQUEUE_day_MAX_RUNNING = 1")
    harness.submit(2)
    harness.start()
    late = matchmaking.Match("late", 1, "node.a/main", "slot1@a", "ada@desk")
    harness.sent.clear()
    harness.step(Received(NEGOTIATOR, matchmaking.Matches([late])))
    (demand,) = [action.message for action in harness.sent]
    assert (demand.closed, [request.count for request in demand.requests]) == (["late"], [1])


@pytest.mark.parametrize("code", [0, 1])
def test_a_quick_cron_job_keeps_to_its_schedule(code):
    harness = ScheddHarness()
    harness.submit(CronMinute="*", OnExitRemove=False)
    harness.wait(1)
    for minute in range(25):
        harness.wait(60)
        assert (harness.demand(), harness.job().get("AvoidedMachines")) == (1, None), minute
        harness.exit(harness.start(), code)


def test_a_job_that_moved_no_files_counts_no_bytes():
    harness = ScheddHarness()
    harness.submit()
    harness.exit(harness.start())
    assert (harness.job()["BytesSent"], harness.job()["BytesRecvd"]) == (0.0, 0.0)


def test_a_yielded_claim_takes_no_more_jobs():
    harness = ScheddHarness()
    harness.submit(2)
    run = harness.start()
    harness.step(Received(NEGOTIATOR, matchmaking.Yield(["c1"])))
    assert harness.take(claims.ReleaseClaim) == []
    harness.exit(run)
    assert (harness.take(claims.StartRun), harness.take(claims.ReleaseClaim)) == (
        [],
        [claims.ReleaseClaim("c1")],
    )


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


def test_a_node_is_believed_only_about_its_own_runs_and_their_use():
    harness = ScheddHarness()
    harness.submit()
    run = harness.start()
    harness.connect("b")
    harness.exit(run, node="b")
    harness.say("a", claims.RunUpdate(run, {"Owner": "root", "JobStatus": 4, "DiskUsage": 7}))
    job = harness.job()
    assert (job["JobStatus"], job["Owner"], job["DiskUsage"]) == (2, "ada", 7)


def test_a_failed_job_stays_off_its_node_for_longer_each_time():
    harness = ScheddHarness()
    harness.submit(**RETRY)
    delays = []
    for _ in range(4):
        harness.exit(harness.start(), 1)
        failed_at = harness.time
        assert (harness.job()["AvoidedMachines"], harness.demand()) == ("a", 1)
        while "AvoidedMachines" in harness.job():
            harness.wait(0.1)
        delays.append(harness.time - failed_at)
    assert delays == pytest.approx([0.2, 0.4, 0.8, 1.6], abs=0.11)
    assert harness.job()["FailedMachines"] == "a"


@pytest.mark.parametrize(("code_elsewhere", "avoided"), [(0, "b"), (1, None)])
def test_a_failing_node_waits_for_the_verdict_of_the_others(code_elsewhere, avoided):
    harness = ScheddHarness()
    harness.submit(20)
    elsewhere = harness.start("a")
    fail_three_on_b(harness)
    assert harness.job("1.19")["AvoidedMachines"] == "b"
    harness.exit(elsewhere, code_elsewhere)
    assert harness.job("1.19").get("AvoidedMachines") == avoided
    harness.wait(121)
    assert "AvoidedMachines" not in harness.job("1.19")


def test_policy_waits_for_all_that_a_returning_node_has_to_tell():
    harness = ScheddHarness()
    harness.submit(AllowedJobDuration=5)
    run = harness.start()
    harness.time = 10
    restart(harness, run)
    assert harness.take(claims.StopRun) == []
    harness.wait(1.5)
    assert len(harness.take(claims.StopRun)) == 1


def test_a_node_stays_avoided_across_a_restart():
    harness = ScheddHarness()
    get_node_b_marked(harness)
    harness.restart()
    assert harness.job("1.99")["AvoidedMachines"] == "b"
    harness.wait(121)
    assert "AvoidedMachines" not in harness.job("1.99")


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


def test_events_that_a_crash_may_have_cut_off_are_written_again():
    harness = ScheddHarness()
    harness.submit()
    run = harness.start()
    harness.writes_logs = False
    harness.exit(run)
    harness.writes_logs = True
    harness.restart()
    appends = [
        action.appends["/w/log"] for action in harness.actions if isinstance(action, effects.WriteLogs)
    ]
    assert [append.events[-1][:3] for append in appends if append.uncertain] == ["005"]
    harness.wait(1)
    harness.restart()
    assert harness.events() == "000 001 005"


@pytest.mark.parametrize("restarts", [False, True])
def test_events_that_a_full_disk_refused_come_later_and_in_order(restarts):
    harness = ScheddHarness()
    harness.submit()
    run = harness.match()
    harness.log_problem = "No space left on device"
    harness.say("a", claims.RunStarted(run, harness.now.pool))
    harness.wait(30)
    harness.exit(run)
    if restarts:
        harness.restart()
    harness.log_problem = ""
    harness.wait(30)
    assert harness.events() == "000 001 005"
    assert harness.store.load().batches == []


def test_a_released_job_says_which_node_it_waits_for():
    harness = ScheddHarness()
    harness.submit()
    run = harness.start()
    for step in (cut_off, hold, release):
        step(harness, run)
    (wait,) = harness.ask(Explain(job_id("1.0"))).waits
    assert "is on a, which is silent" in wait.text


def test_a_start_that_a_restarted_schedd_missed_is_told_by_the_end():
    harness = ScheddHarness()
    harness.submit()
    run = harness.match()
    harness.restart()
    harness.connect("a", run)
    exited = claims.ProcessExit(0)
    harness.say("a", claims.RunEnded(run, claims.Ending.EXITED, EPOCH + 1, exit=exited, started_at=EPOCH))
    assert (harness.events(), harness.job()["NumJobStarts"]) == ("000 001 005", 1)


def test_a_node_is_sent_a_clusters_ad_again_only_when_that_has_changed():
    settings = "FULL_HOSTNAME = desk\nQUEUES = q\nQUEUE_q_NICE = "
    harness = ScheddHarness(f"{settings}5")
    harness.submit(3, BatchQueue="q")
    first, second = harness.place(), harness.place()
    harness.step(Reconfigured(Config.from_text(f"{settings}19", "SCHEDD")))
    harness.wait(1)
    assert (first.shared["QueueNice"], second.shared, harness.place().shared["QueueNice"]) == (5, None, 19)


def test_costly_dependencies_do_not_stall_a_restart():
    harness = ScheddHarness()
    harness.submit(50, DependsOn='=regexp("^(a+)+$", strcat("' + "a" * 40 + '", ProcId)) ? "" : ""')
    before = spent()
    harness.restart()
    assert spent() - before < 2 * MAX_TRACKING_UNITS


def pass_time(harness, seconds):
    for _ in range(seconds):
        harness.wait(1)
        harness.say("a")


def end_unheard(harness, run, ending=claims.Ending.EXITED, **fields):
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
    end_unheard(harness, run, outputs=Bundle(b"x", [], 1))
    pass_time(harness, 30)
    harness.step(effects.OutputsSaved(run, None))
    assert (harness.job()["JobStatus"], harness.job()["CompletionDate"]) == (4, EPOCH + 40)


def test_a_late_result_keeps_the_failure_that_its_node_found():
    harness = ScheddHarness()
    rule = "=JobStatus == 2 && MemoryUsage > RequestMemory"
    harness.submit(RequestMemory=128, RetryRequestMemory=1024, PeriodicHold=rule)
    outgrown = {"failure": Failure("memory", 34, 102), "usage": {"ResidentSetSize": 500_000}}
    end_unheard(harness, harness.start(), claims.Ending.EVICTED, **outgrown)
    assert (harness.job()["JobStatus"], harness.job()["RequestMemory"]) == (1, 1024)


def test_a_checkpoint_that_cannot_be_saved_does_not_hold_a_job_that_has_exited():
    harness = ScheddHarness()
    harness.submit()
    run = harness.start()
    end_unheard(harness, run, earlier=(claims.RunCheckpointed(run, Bundle(b"x")),))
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
