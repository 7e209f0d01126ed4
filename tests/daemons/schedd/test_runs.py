"""A job's way through the schedd's core: claims, runs, leases and restarts."""

import pytest
from schedds import EPOCH, Bench, fail_three_on_b, get_node_b_marked, job_id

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


def hold(bench, run):
    bench.act("hold")


def release(bench, run):
    bench.act("release")


def remove(bench, run):
    bench.act("remove")


def vacate(bench, run):
    bench.act("vacate")


def succeed(bench, run):
    bench.exit(run, 0)


def fail(bench, run):
    bench.exit(run, 1)


def evict(bench, run):
    bench.evict(run)


def restart(bench, run):
    bench.restart()
    bench.connect("a", run)


def node_restarts(bench, run):
    bench.connect("a")


def cut_off(bench, run):
    bench.step(Lost("node.a/main"))


def two_seconds(bench, run):
    bench.wait(2.5)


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
    bench = Bench()
    bench.submit(**attributes)
    run = bench.start()
    for step in steps:
        step(bench, run)
    assert (bench.job()["JobStatus"], bench.events()) == (status, events)
    assert bench.demand() == (status == 1)


def test_outputs_are_saved_before_the_job_ends_and_the_node_is_released():
    bench = Bench()
    bench.submit()
    run = bench.start()
    bench.exit(run, outputs=Bundle(b"x"))
    assert (bench.job()["JobStatus"], bench.take(claims.ReleaseRun)) == (2, [])
    bench.step(effects.OutputsSaved(run))
    assert (bench.job()["JobStatus"], bench.take(claims.ReleaseRun)) == (4, [claims.ReleaseRun(run)])


@pytest.mark.parametrize(("code", "starts"), [(6, 1), (13, None)])
def test_a_program_that_cannot_be_started_counts_as_a_start_and_a_missing_input_does_not(code, starts):
    bench = Bench()
    bench.submit()
    bench.say("a", claims.RunEnded(bench.match(), claims.Ending.FAILED, EPOCH, failure=Failure("no", code)))
    assert (bench.job()["JobStatus"], bench.job().get("NumJobStarts")) == (5, starts)


@pytest.mark.parametrize(
    ("settings", "attributes"),
    [("", {"PeriodicRemove": "=JobStatus == 2"}), ("SYSTEM_PERIODIC_REMOVE = NumJobStarts > 0", {})],
)
def test_a_job_that_starts_and_exits_in_one_step_does_not_escape_removal(settings, attributes):
    bench = Bench(settings)
    bench.submit(**attributes)
    bench.exit(bench.match())
    assert (bench.job()["JobStatus"], bench.job()["ExitCode"], bench.events()) == (3, 0, "000 001 009")


@pytest.mark.parametrize("universe", [7, 12])
def test_jobs_beside_the_schedd_start_in_order_of_priority(universe):
    closed = "START_LOCAL_UNIVERSE = false\nSTART_SCHEDULER_UNIVERSE = false"
    bench = Bench(closed)
    bench.submit(300, JobUniverse=universe)
    for priority in (1, 3, 2, 3):
        bench.submit(JobUniverse=universe, JobPrio=priority)
    bench.ask(Edit(Selection([job_id("1.250")]), {"JobPrio": 2}))
    bench.step(Reconfigured(Config.from_text("FULL_HOSTNAME = desk", "SCHEDD")))
    started = [action.run[:2] for action in bench.actions if isinstance(action, effects.SpawnLocal)]
    assert started[:7] == [(3, 0), (5, 0), (1, 250), (4, 0), (2, 0), (1, 0), (1, 1)]


def test_each_checkpoint_is_logged_once_when_it_is_on_disk():
    bench = Bench()
    bench.submit()
    run = bench.start()
    bench.say("a", first := claims.RunCheckpointed(run, Bundle(b"x"), 1))
    assert bench.events() == "000 001"
    bench.step(effects.StateSaved(run))
    assert bench.events() == "000 001 040 040"
    restart(bench, run)
    bench.say("a", first)
    bench.step(effects.StateSaved(run))
    bench.say("a", claims.RunCheckpointed(run, Bundle(b"x"), 3))
    bench.step(effects.StateSaved(run))
    assert bench.events() == "000 001 040 040 022 023 040 040 040 040"


def test_what_an_evicted_job_saves_is_logged_as_a_transfer():
    bench = Bench()
    bench.submit()
    bench.say("a", claims.RunEnded(run := bench.start(), claims.Ending.EVICTED, EPOCH, state=Bundle(b"x")))
    bench.step(effects.StateSaved(run))
    assert bench.events() == "000 001 040 040 004"


def test_a_signal_is_named_in_the_exit_reason():
    bench = Bench()
    bench.submit()
    killed = claims.ProcessExit(11, by_signal=True)
    bench.say("a", claims.RunEnded(bench.start(), claims.Ending.EXITED, EPOCH, exit=killed))
    assert bench.job()["ExitReason"] == "died on signal 11 (Segmentation fault)"


def test_waiting_for_spooled_files_is_not_counted_as_a_hold():
    bench = Bench()
    bench.submit(JobStatus=5, HoldReasonCode=16)
    assert "NumHolds" not in bench.job()


def test_outputs_that_cannot_be_saved_hold_the_job():
    bench = Bench()
    bench.submit()
    bench.exit(run := bench.start(), outputs=Bundle(b"x"))
    bench.step(effects.OutputsSaved(run, Failure("no room", 12, 28)))
    job = bench.job()
    assert [job[name] for name in ("JobStatus", "HoldReasonCode", "HoldReasonSubCode")] == [5, 12, 28]


def test_a_claim_gets_each_job_when_the_last_ones_outputs_are_saved():
    bench = Bench()
    bench.submit(40)
    runs = [bench.match()]
    for _ in range(40):
        (run,) = runs
        bench.exit(run, outputs=Bundle(b"x"))
        assert bench.take(claims.StartRun) == []
        bench.step(effects.OutputsSaved(run))
        runs = [start.run for start in bench.take(claims.StartRun)]
    assert (runs, bench.take(claims.ReleaseClaim)) == ([], [claims.ReleaseClaim("c1")])
    assert bench.events().count("005") == 40


EDITS = {
    "the job starts as edited": ({"Arguments": "new"}, ["new"]),
    "a job that now asks for something else gives the slot back": ({"Requirements": b"TARGET.HasR"}, []),
}


@pytest.mark.parametrize(("values", "started_with"), EDITS.values(), ids=EDITS)
def test_an_edit_between_the_match_and_the_start_is_honoured(values, started_with):
    bench = Bench()
    bench.submit(Arguments="old")
    bench.step(
        Received(
            NEGOTIATOR, matchmaking.Matches([matchmaking.Match("c", 1, "node.a/main", "s@a", "ada@desk")])
        )
    )
    bench.connect("a")
    bench.ask(Edit(Selection([job_id("1.0")]), values))
    bench.say("a", claims.ClaimGranted("c", {"Name": "s@a"}))
    assert [(start.shared | start.own)["Arguments"] for start in bench.take(claims.StartRun)] == started_with
    assert len(bench.take(claims.ReleaseClaim)) == 1 - len(started_with)


def test_a_dead_node_keeps_only_the_job_that_it_ran():
    bench = Bench()
    bench.submit(9)
    bench.exit(bench.match())
    bench.step(Lost("node.a/main"))
    bench.wait(1)
    assert bench.demand() == 7


def test_a_claim_takes_no_job_once_the_window_has_closed():
    bench = Bench("TIMEZONE = UTC\nQUEUES = day\nQUEUE_day_DISPATCH_WINDOW = 00:00-08:01")
    bench.submit(40)
    bench.wait(59.9)
    bench.exit(bench.match())
    (last,) = bench.take(claims.StartRun)
    bench.wait(0.2)
    bench.exit(last.run)
    assert (bench.take(claims.StartRun), bench.demand()) == ([], 0)


@pytest.mark.parametrize("limit", ["QUEUES = day\nQUEUE_day_MAX_RUNNING = 1", "MAX_JOBS_RUNNING = 1"])
def test_a_limit_on_running_jobs_sends_its_room_and_no_request_again(limit):
    bench = Bench(limit)
    for priority in range(20):
        bench.submit(JobPrio=priority)
    bench.take(matchmaking.Demand)
    for _ in range(3):
        assert bench.demand() == 1
        run = bench.start()
        assert bench.demand() == 0
        bench.exit(run)
    told = [request for demand in bench.take(matchmaking.Demand) for request in demand.requests]
    assert {(request.id, request.ad) for request in told} == {(1, None), (2, None), (3, None)}


def test_a_match_past_a_queues_limit_is_handed_back_without_a_claim():
    bench = Bench("QUEUES = day\nQUEUE_day_MAX_RUNNING = 1")
    bench.submit(2)
    bench.start()
    late = matchmaking.Match("late", 1, "node.a/main", "slot1@a", "ada@desk")
    bench.sent.clear()
    bench.step(Received(NEGOTIATOR, matchmaking.Matches([late])))
    (demand,) = [action.message for action in bench.sent]
    assert (demand.closed, [request.count for request in demand.requests]) == (["late"], [1])


@pytest.mark.parametrize("code", [0, 1])
def test_a_quick_cron_job_keeps_to_its_schedule(code):
    bench = Bench()
    bench.submit(CronMinute="*", OnExitRemove=False)
    bench.wait(1)
    for minute in range(25):
        bench.wait(60)
        assert (bench.demand(), bench.job().get("AvoidedMachines")) == (1, None), minute
        bench.exit(bench.start(), code)


def test_a_job_that_moved_no_files_counts_no_bytes():
    bench = Bench()
    bench.submit()
    bench.exit(bench.start())
    assert (bench.job()["BytesSent"], bench.job()["BytesRecvd"]) == (0.0, 0.0)


def test_a_yielded_claim_takes_no_more_jobs():
    bench = Bench()
    bench.submit(2)
    run = bench.start()
    bench.step(Received(NEGOTIATOR, matchmaking.Yield(["c1"])))
    assert bench.take(claims.ReleaseClaim) == []
    bench.exit(run)
    assert (bench.take(claims.StartRun), bench.take(claims.ReleaseClaim)) == ([], [claims.ReleaseClaim("c1")])


@pytest.mark.parametrize("restarted_at", [None, 50])
def test_a_silent_node_keeps_its_job_for_a_whole_lease(restarted_at):
    bench = Bench()
    bench.submit(JobLeaseDuration=60)
    bench.start()
    bench.step(Lost("node.a/main"))
    if restarted_at:
        bench.wait(restarted_at)
        bench.restart()
    bench.wait(60)
    assert bench.job()["JobStatus"] == 2
    bench.wait(KILL_MARGIN_S)
    assert (bench.job()["JobStatus"], bench.demand()) == (1, 1)
    assert Hangup("node.a/main") in bench.actions


def test_a_run_that_was_given_up_is_killed_when_its_node_returns():
    bench = Bench()
    bench.submit(JobLeaseDuration=20)
    run = bench.start()
    bench.wait(30)
    bench.connect("a", run)
    assert bench.take(claims.StopRun) == [claims.StopRun(run, None)]


def test_a_node_is_believed_only_about_its_own_runs_and_their_use():
    bench = Bench()
    bench.submit()
    run = bench.start()
    bench.connect("b")
    bench.exit(run, node="b")
    bench.say("a", claims.RunUpdate(run, {"Owner": "root", "JobStatus": 4, "DiskUsage": 7}))
    job = bench.job()
    assert (job["JobStatus"], job["Owner"], job["DiskUsage"]) == (2, "ada", 7)


def test_a_failed_job_stays_off_its_node_for_longer_each_time():
    bench = Bench()
    bench.submit(**RETRY)
    delays = []
    for _ in range(4):
        bench.exit(bench.start(), 1)
        failed_at = bench.time
        assert (bench.job()["AvoidedMachines"], bench.demand()) == ("a", 1)
        while "AvoidedMachines" in bench.job():
            bench.wait(0.1)
        delays.append(bench.time - failed_at)
    assert delays == pytest.approx([0.2, 0.4, 0.8, 1.6], abs=0.11)
    assert bench.job()["FailedMachines"] == "a"


@pytest.mark.parametrize(("code_elsewhere", "avoided"), [(0, "b"), (1, None)])
def test_a_failing_node_waits_for_the_verdict_of_the_others(code_elsewhere, avoided):
    bench = Bench()
    bench.submit(20)
    elsewhere = bench.start("a")
    fail_three_on_b(bench)
    assert bench.job("1.19")["AvoidedMachines"] == "b"
    bench.exit(elsewhere, code_elsewhere)
    assert bench.job("1.19").get("AvoidedMachines") == avoided
    bench.wait(121)
    assert "AvoidedMachines" not in bench.job("1.19")


def test_policy_waits_for_all_that_a_returning_node_has_to_tell():
    bench = Bench()
    bench.submit(AllowedJobDuration=5)
    run = bench.start()
    bench.time = 10
    restart(bench, run)
    assert bench.take(claims.StopRun) == []
    bench.wait(1.5)
    assert len(bench.take(claims.StopRun)) == 1


def test_a_node_stays_avoided_across_a_restart():
    bench = Bench()
    get_node_b_marked(bench)
    bench.restart()
    assert bench.job("1.99")["AvoidedMachines"] == "b"
    bench.wait(121)
    assert "AvoidedMachines" not in bench.job("1.99")


def test_bytes_count_once_across_a_restart():
    bench = Bench()
    bench.submit()
    run = bench.match()
    for _ in range(2):
        bench.restart()
        bench.connect("a", run)
        bench.exit(run, outputs=Bundle(b"x", size=7))
    bench.step(effects.OutputsSaved(run))
    assert bench.job()["BytesSent"] == 7


def test_events_that_a_crash_may_have_cut_off_are_written_again():
    bench = Bench()
    bench.submit()
    run = bench.start()
    bench.writes_logs = False
    bench.exit(run)
    bench.writes_logs = True
    bench.restart()
    appends = [action.appends["/w/log"] for action in bench.actions if isinstance(action, effects.WriteLogs)]
    assert [append.events[-1][:3] for append in appends if append.uncertain] == ["005"]
    bench.wait(1)
    bench.restart()
    assert bench.events() == "000 001 005"


@pytest.mark.parametrize("restarts", [False, True])
def test_events_that_a_full_disk_refused_come_later_and_in_order(restarts):
    bench = Bench()
    bench.submit()
    run = bench.match()
    bench.log_problem = "No space left on device"
    bench.say("a", claims.RunStarted(run, bench.now.pool))
    bench.wait(30)
    bench.exit(run)
    if restarts:
        bench.restart()
    bench.log_problem = ""
    bench.wait(30)
    assert bench.events() == "000 001 005"
    assert bench.store.load().batches == []


def test_a_released_job_says_which_node_it_waits_for():
    bench = Bench()
    bench.submit()
    run = bench.start()
    for step in (cut_off, hold, release):
        step(bench, run)
    (wait,) = bench.ask(Explain(job_id("1.0"))).waits
    assert "is on a, which is silent" in wait.text


def test_a_start_that_a_restarted_schedd_missed_is_told_by_the_end():
    bench = Bench()
    bench.submit()
    run = bench.match()
    bench.restart()
    bench.connect("a", run)
    exited = claims.ProcessExit(0)
    bench.say("a", claims.RunEnded(run, claims.Ending.EXITED, EPOCH + 1, exit=exited, started_at=EPOCH))
    assert (bench.events(), bench.job()["NumJobStarts"]) == ("000 001 005", 1)


def test_a_node_is_sent_a_clusters_ad_again_only_when_that_has_changed():
    settings = "FULL_HOSTNAME = desk\nQUEUES = q\nQUEUE_q_NICE = "
    bench = Bench(f"{settings}5")
    bench.submit(3, BatchQueue="q")
    first, second = bench.place(), bench.place()
    bench.step(Reconfigured(Config.from_text(f"{settings}19", "SCHEDD")))
    bench.wait(1)
    assert (first.shared["QueueNice"], second.shared, bench.place().shared["QueueNice"]) == (5, None, 19)


def test_costly_dependencies_do_not_stall_a_restart():
    bench = Bench()
    bench.submit(50, DependsOn='=regexp("^(a+)+$", strcat("' + "a" * 40 + '", ProcId)) ? "" : ""')
    before = spent()
    bench.restart()
    assert spent() - before < 2 * MAX_TRACKING_UNITS


def pass_time(bench, seconds):
    for _ in range(seconds):
        bench.wait(1)
        bench.say("a")


def end_unheard(bench, run, ending=claims.Ending.EXITED, **fields):
    """The run ends now, and a restarted schedd hears of it five seconds later."""
    ended = claims.RunEnded(run, ending, bench.now.pool, exit=claims.ProcessExit(0), **fields)
    bench.restart()
    bench.wait(5)
    bench.connect("a", run)
    bench.say("a", ended)


def test_saving_a_late_result_does_not_count_against_the_job():
    bench = Bench()
    bench.submit(AllowedJobDuration=60)
    run = bench.start()
    pass_time(bench, 40)
    end_unheard(bench, run, outputs=Bundle(b"x", [], 1))
    pass_time(bench, 30)
    bench.step(effects.OutputsSaved(run, None))
    assert (bench.job()["JobStatus"], bench.job()["CompletionDate"]) == (4, EPOCH + 40)


def test_a_late_result_keeps_the_failure_that_its_node_found():
    bench = Bench()
    rule = "=JobStatus == 2 && MemoryUsage > RequestMemory"
    bench.submit(RequestMemory=128, RetryRequestMemory=1024, PeriodicHold=rule)
    outgrown = {"failure": Failure("memory", 34, 102), "usage": {"ResidentSetSize": 500_000}}
    end_unheard(bench, bench.start(), claims.Ending.EVICTED, **outgrown)
    assert (bench.job()["JobStatus"], bench.job()["RequestMemory"]) == (1, 1024)


def test_a_checkpoint_that_cannot_be_saved_does_not_hold_a_job_that_has_exited():
    bench = Bench()
    bench.submit()
    run = bench.start()
    end_unheard(bench, run, earlier=(claims.RunCheckpointed(run, Bundle(b"x")),))
    bench.step(effects.StateSaved(run, Failure("The disk is full", 12, 28)))
    assert bench.job()["JobStatus"] == 4


@pytest.mark.parametrize("error_s", [-3600, 0, 3600])
def test_a_lost_run_is_timed_by_the_schedds_clock(error_s):
    bench = Bench()
    bench.submit()
    bench.say("a", claims.RunStarted(bench.match(), bench.now.pool + error_s))
    pass_time(bench, 100)
    bench.step(Lost("node.a/main"))
    bench.connect("a")
    assert bench.job()["RemoteWallClockTime"] == 100


def test_a_node_cannot_date_an_end_before_its_start():
    bench = Bench()
    bench.submit()
    run = bench.start()
    bench.restart()
    bench.connect("a", run)
    bench.say("a", claims.RunEnded(run, claims.Ending.EXITED, 5.0, exit=claims.ProcessExit(0)))
    assert bench.job()["CompletionDate"] == EPOCH
