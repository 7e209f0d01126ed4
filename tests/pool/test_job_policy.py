"""Job policy through the real commands. The reasons and codes are HTCondor's."""

import re

import pytest

from roost.jobs.status import Status

SETTINGS = """
PERIODIC_EXPR_INTERVAL = 1
Flavour = "mint"
STARTD_ATTRS = Flavour
Site = "lab"
SUBMIT_ATTRS = Site
SEAT_LIMIT = 1
SYSTEM_PERIODIC_HOLD_NAMES = Marked
SYSTEM_PERIODIC_HOLD_Marked = Mark == "hold" && NumHolds =?= undefined
SYSTEM_PERIODIC_HOLD_Marked_SUBCODE = 7
SYSTEM_PERIODIC_RELEASE = Mark == "release"
SYSTEM_PERIODIC_REMOVE = Mark == "remove"
WANT_HOLD = TARGET.Needs > MY.Memory
WANT_HOLD_SUBCODE = 102
PREEMPT = TARGET.Needs > MY.Memory
JOB_TRANSFORM_NAMES = Lanes
JOB_TRANSFORM_Lanes @=end
    REQUIREMENTS Size > 1
    EVALMACRO twice Size * 2
    SET Lane "lane $(twice)"
    RENAME /^Secret(.*)/ Old\\1
@end
SUBMIT_REQUIREMENT_NAMES = Small Even
SUBMIT_REQUIREMENT_Small = Size =!= 9
SUBMIT_REQUIREMENT_Small_REASON = strcat("not size ", Size)
SUBMIT_REQUIREMENT_Even = Size =!= 3
SUBMIT_REQUIREMENT_Even_IS_WARNING = true
"""
SLEEPER = "executable = /bin/sleep\narguments = 600\n"
UNMATCHED = SLEEPER + "requirements = false\n"
HOLD = ("HoldReasonCode", "HoldReasonSubCode", "HoldReason")


@pytest.fixture(scope="module")
def site(start_module_pool):
    return start_module_pool(SETTINGS)


@pytest.fixture
def pool(site):
    yield site
    site.run("condor_rm", "-all", check=False)


def ended(pool, job, *attributes):
    return pool.wait_for(lambda: pool.query(job, *attributes, tool="condor_history"), f"job {job} to end")


def events(pool, job):
    return " ".join(re.findall(r"(?m)^(00[1459]|01[23]) ", pool.read(f"{job}.log")))


def submit(pool, text):
    return pool.submit(f"log = $(Cluster).log\n{text}\nqueue")


@pytest.mark.parametrize(("universe", "status", "last"), [("vanilla", "3", "009"), ("local", "4", "005")])
def test_periodic_remove_gets_a_last_look_at_a_short_job(pool, universe, status, last):
    policy = "periodic_remove = ExitCode =?= 1\non_exit_remove = false"
    job = submit(pool, f"universe = {universe}\nexecutable = /bin/false\n{policy}")
    assert ended(pool, job, "JobStatus") == status
    pool.run("condor_wait", f"{job}.log")
    assert events(pool, job) == f"001 {last}"


HOLDS = {
    "on_exit_hold": (
        "executable = /bin/false\non_exit_hold = ExitCode != 0\non_exit_hold_subcode = 40 + ExitCode",
        "3 41 The job attribute OnExitHold expression 'ExitCode != 0' evaluated to TRUE",
    ),
    "periodic_hold": (
        SLEEPER + 'periodic_hold = JobStatus == 2\nperiodic_hold_reason = strcat("status ", JobStatus)',
        "3 0 status 2",
    ),
    "RemoteWallClockTime": (
        SLEEPER + 'periodic_hold = RemoteWallClockTime >= 1\nperiodic_hold_reason = "slow"',
        "3 0 slow",
    ),
    "allowed_job_duration": (
        SLEEPER + "allowed_job_duration = 1",
        "46 0 The job exceeded allowed job duration of 00:01",
    ),
    "allowed_execute_duration": (
        SLEEPER + "allowed_execute_duration = 1",
        "47 0 The job exceeded allowed execute duration of 00:01",
    ),
    "$$()": ("executable = /bin/echo\narguments = $$(Missing)", "0 0 Cannot expand $$ expression (Missing)."),
}


@pytest.mark.parametrize(("text", "expected"), HOLDS.values(), ids=HOLDS)
def test_a_hold_has_its_code_and_reason(pool, text, expected):
    job = submit(pool, text)
    pool.wait_for_status(job, Status.HELD)
    assert pool.query(job, *HOLD) == expected


def test_policy_releases_its_own_hold_but_not_the_users(pool):
    by_user = submit(pool, UNMATCHED + "periodic_release = true")
    pool.run("condor_hold", by_user)
    job = submit(pool, "executable = /bin/true\non_exit_hold = NumJobStarts < 2\nperiodic_release = true")
    assert ended(pool, job, "JobStatus", "NumHolds") == "4 1"
    assert events(pool, job) == "001 012 013 001 005"
    assert pool.query(by_user, "JobStatus", "HoldReasonCode") == "5 1"


def test_a_running_job_is_vacated_and_then_removed(pool):
    job = submit(pool, SLEEPER + "periodic_vacate = NumJobStarts == 1\nperiodic_remove = NumJobStarts == 2")
    reason = "The job attribute PeriodicRemove expression 'NumJobStarts == 2' evaluated to TRUE"
    assert ended(pool, job, "JobStatus", "RemoveReason") == f"3 {reason}"
    assert events(pool, job).startswith("001 004 001")


def test_the_administrators_rules_act_on_any_job(pool):
    job = submit(pool, UNMATCHED + 'MY.Mark = "hold"')
    pool.wait_for_status(job, Status.HELD)
    assert pool.query(job, *HOLD).startswith("26 7 The system macro SYSTEM_PERIODIC_HOLD expression 'Mark ==")
    pool.run("condor_qedit", job, "Mark", '"release"')
    pool.wait_for_status(job, Status.IDLE)
    pool.run("condor_qedit", job, "Mark", '"remove"')
    assert "SYSTEM_PERIODIC_REMOVE" in ended(pool, job, "RemoveReason")


@pytest.mark.parametrize(
    ("text", "starts"),
    [("max_retries = 2", 3), ("max_retries = 2\nretry_until = 1", 1), ("success_exit_code = 1", 1)],
)
def test_retries(pool, text, starts):
    job = submit(pool, f"executable = /bin/false\n{text}")
    assert ended(pool, job, "JobStatus", "ExitCode", "NumJobStarts") == f"4 1 {starts}"


def test_a_job_that_outgrows_its_memory_runs_again_with_more(pool):
    pool.write("grow.sh", '#!/bin/sh\ngrep -qx "Memory = 512" "$_CONDOR_MACHINE_AD" || exec sleep 600')
    job = submit(
        pool, "executable = grow.sh\nrequest_memory = 128\nretry_request_memory = 512\nMY.Needs = 300"
    )
    assert ended(pool, job, "JobStatus", "RequestMemory", "NumHolds") == "4 512 undefined"


def test_a_completed_job_stays_while_it_asks_to(pool):
    job = submit(pool, "executable = /bin/true\nleave_in_queue = Seen =!= true")
    pool.wait_for_status(job, Status.COMPLETED)
    pool.run("condor_qedit", job, "Seen", "true")
    assert ended(pool, job, "JobStatus") == "4"


def test_values_from_the_machine_are_expanded_and_recorded(pool):
    job = submit(
        pool,
        """
        executable = /bin/echo
        arguments = $$(Flavour) $$(Missing:none) $$([TARGET.Cpus + 1])
        output = matched.out
        job_machine_attrs = Flavour
        job_machine_attrs_history_length = 3
        on_exit_remove = NumJobStarts == 2
        """,
    )
    kept = (
        "MATCH_Flavour",
        "MachineAttrFlavour0",
        "MachineAttrFlavour1",
        "MachineAttrCpus0",
        "MATCH_EXP_Args",
    )
    assert ended(pool, job, *kept) == "mint mint mint 1 mint none 2"
    assert pool.read("matched.out") == "mint none 2\n"


def test_each_job_of_a_cluster_meets_the_transforms_and_requirements(pool):
    pool.write("sized.sub", UNMATCHED + "MY.SecretKey = 5\nMY.Size = $(size)\n")
    refused = pool.run("condor_submit", "sized.sub", "-queue", "size in 1, 9", check=False)
    assert (refused.returncode, "not size 9" in refused.stderr) == (1, True)
    accepted = pool.run("condor_submit", "sized.sub", "-queue", "size in 1, 3")
    assert "Submit requirement Even not met." in accepted.stderr
    assert pool.out(
        "condor_q", "-constraint", "Size > 0", "-af", "Lane", "SecretKey", "OldKey"
    ).splitlines() == [
        "undefined 5 undefined",
        "lane 6 undefined 5",
    ]


def test_every_job_gets_the_submit_attrs(pool):
    assert pool.query(submit(pool, UNMATCHED), "Site") == "lab"


def test_under_a_concurrency_limit_jobs_run_one_by_one_in_order_of_priority(pool):
    text = "executable = /bin/true\nconcurrency_limits = seat\nlog = seats.log\npriority = $(p)"
    pool.submit(text + "\nqueue p in 1, 9, 5")
    pool.run("condor_wait", "seats.log")
    steps = re.findall(r"(?m)^00([15]) \(\d+\.00(\d)", pool.read("seats.log"))
    assert steps == [(step, proc) for proc in "120" for step in "15"]


@pytest.mark.parametrize("limit", ["max_materialize", "max_idle"])
def test_a_cluster_enters_the_queue_a_few_jobs_at_a_time(pool, limit):
    cluster = pool.submit(f"{UNMATCHED}{limit} = 2\nqueue 5")
    pool.wait_for(lambda: pool.query(cluster, "ProcId").split() == ["0", "1"], "the first two")
    pool.run("condor_rm", f"{cluster}.0")
    pool.wait_for(lambda: pool.query(cluster, "ProcId").split() == ["1", "2"], "the third")


def test_a_job_is_stopped_with_its_kill_sig(pool):
    pool.write(
        "trap.sh", '#!/bin/sh\ntrap \'echo caught >"$1"; exit\' USR1\necho ready >"$1"\nsleep 600 & wait'
    )
    job = submit(pool, f"executable = trap.sh\narguments = {pool.work}/trap.txt\nkill_sig = SIGUSR1")
    pool.wait_for(lambda: pool.read("trap.txt") == "ready\n", "the trap to be set")
    pool.run("condor_hold", job)
    pool.wait_for(lambda: pool.read("trap.txt") == "caught\n", "the signal")


def test_a_deferred_job_waits_and_one_that_missed_its_time_is_held(pool):
    deferred = SLEEPER + "deferral_time = QDate + $(delay)\ndeferral_window = 600\nqueue delay in 3600, 7200"
    cluster = pool.submit(deferred)
    pool.run("roost", "clock", "advance", "1h")
    pool.wait_for_status(f"{cluster}.0", Status.RUNNING)
    assert pool.query(f"{cluster}.1", "JobStatus") == "1"
    pool.run("roost", "clock", "advance", "2h")
    pool.wait_for_status(f"{cluster}.1", Status.HELD)
    assert pool.query(f"{cluster}.1", "HoldReasonCode") == "20"


def test_a_cron_job_runs_at_each_of_its_times(pool):
    pool.run("roost", "clock", "set", "2027-03-01 10:30")
    schedule = "cron_minute = 0\ncron_hour = */6\ncron_window = 60\non_exit_remove = false"
    job = submit(pool, f"executable = /bin/true\n{schedule}")
    for runs, moment in enumerate(("12:00", "18:00"), 1):
        pool.run("roost", "clock", "set", f"2027-03-01 {moment}")
        pool.wait_for(lambda runs=runs: pool.query(job, "JobStatus", "NumJobStarts") == f"1 {runs}", moment)
    assert pool.query(job, 'formatTime(DeferralTime, "%d %H:%M")') == "02 00:00"


def test_a_user_who_is_denied_can_look_but_not_submit(start_pool):
    pool = start_pool("DENY_WRITE = $(USERNAME)@*")
    refused = pool.run("roost", "submit", "--", "true", check=False)
    assert (refused.returncode, "DENY_WRITE has" in refused.stderr) == (1, True)
    assert pool.out("condor_q", "-af", "ClusterId") == ""
