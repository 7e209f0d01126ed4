"""Queues, start times and dependencies through the real commands. The clock is set, never waited for."""

import getpass
import grp
import json
import os

import pytest

from roost.jobs.status import Status

USER, GROUP = getpass.getuser(), grp.getgrgid(os.getgid()).gr_name
SETTINGS = f"""
TIMEZONE = Europe/Paris
QUEUES = day, night, office, calm, narrow, urgent, short, long, any, banned, guests, members, remote, nearby
QUEUES = $(QUEUES), instant
QUEUE_night_DISPATCH_WINDOW = Mon-Fri 18:00-08:00, Sat-Sun
QUEUE_night_CLOSED_DATES = 2027-03-06
QUEUE_night_OPEN_DATES = *-03-09
QUEUE_office_RUN_WINDOW = 09:00-11:00
QUEUE_office_MAX_RUNTIME = 3h
QUEUE_calm_MAX_LOAD = 50
QUEUE_calm_NICE = 19
QUEUE_narrow_MAX_RUNNING = 1
QUEUE_narrow_MACHINES = Machine == "busy"
QUEUE_urgent_PRIORITY = 10
QUEUE_any_ROUTE_TO = guests, short, long
QUEUE_short_MAX_RUNTIME = 10m
QUEUE_instant_MAX_RUNTIME = 1
QUEUE_long_DIRECT = false
QUEUE_banned_DENY_USERS = {USER}
QUEUE_guests_ALLOW_USERS = guest
QUEUE_members_ALLOW_USERS = @{GROUP}
QUEUE_members_ALLOW_HOSTS = $(FULL_HOSTNAME)
QUEUE_remote_ALLOW_HOSTS = *.example.org
QUEUE_nearby_DENY_HOSTS = localhost
"""
NODES = {"busy": "LOAD_AVG = 99", "quiet": "LOAD_AVG = 0"}
SLEEPER = "executable = /bin/sleep\narguments = 600\ntransfer_executable = false\n"


@pytest.fixture(scope="module")
def site(start_module_pool):
    return start_module_pool(SETTINGS, NODES)


@pytest.fixture
def pool(site):
    """Monday 1 March 2027, 10:30."""
    set_clock(site, "03-01 10:30")
    yield site
    site.run("condor_rm", "-all", check=False)


def set_clock(pool, moment):
    pool.run("roost", "clock", "set", f"2027-{moment}")


def submit(pool, *options, command=("sleep", "600")):
    return pool.out("roost", "submit", *options, "--", *command)


def assert_waits(pool, job):
    """A later job has had its turn, so this one was passed over."""
    submit(pool, "--wait", command=["true"])
    assert pool.query(job, "JobStatus", "NumJobStarts") == "1 0"


def listed(pool, name):
    return next(queue for queue in json.loads(pool.out("roost", "queues", "--json")) if queue["name"] == name)


def test_a_job_starts_at_its_time(pool):
    job = submit(pool, "--at", "16:00")
    later = pool.submit(SLEEPER + "start_after = tomorrow 9am\nqueue")
    assert_waits(pool, job)
    pool.run("roost", "clock", "advance", "5h30m")
    pool.wait_for_status(job, Status.RUNNING)
    assert pool.query(later, "JobStatus", "BatchQueue") == "1 day"
    assert pool.out("roost", "clock").startswith("2027-03-01 16:00")
    set_clock(pool, "03-02 09:00")
    pool.wait_for_status(later, Status.RUNNING)
    assert pool.out("roost", "clock", "reset").endswith("), real time")


def test_jobs_wait_for_others(pool):
    failing = submit(pool, "--at", "11:00", command=["false"])
    text = SLEEPER + "depends_on = $(when):" + failing + "\nqueue when in afterok, afternotok"
    cluster = pool.submit(text)
    regardless = submit(pool, "--after", f"afterany:{failing}")
    assert_waits(pool, regardless)
    set_clock(pool, "03-01 11:00")
    pool.wait_for_status(regardless, Status.RUNNING)
    pool.wait_for_status(f"{cluster}.1", Status.RUNNING)
    pool.wait_for_status(f"{cluster}.0", Status.HELD)
    assert f"afterok:{failing}" in pool.query(f"{cluster}.0", "HoldReason")


def test_a_dispatch_window_holds_back_only_starts(pool):
    job = pool.submit(SLEEPER + "batch_queue = Night\nqueue")
    assert_waits(pool, job)
    row = next(line for line in pool.out("roost", "queues").splitlines() if line.startswith("night"))
    assert " ".join(row.split()) == "night closed 1 0 0 0 opens Mon 2027-03-01 18:00 CET"
    set_clock(pool, "03-01 18:00")
    pool.wait_for_status(job, Status.RUNNING)
    set_clock(pool, "03-02 08:00")
    assert_waits(pool, submit(pool, "--queue", "night"))
    assert pool.query(job, "JobStatus", "BatchQueue") == "2 night"


def test_holidays_override_the_window(pool):
    set_clock(pool, "03-06 12:00")
    job = submit(pool, "--queue", "night")
    assert_waits(pool, job)
    set_clock(pool, "03-09 12:00")
    pool.wait_for_status(job, Status.RUNNING)


def test_a_run_window_suspends_and_continues_without_using_up_the_time_limit(pool):
    job = submit(pool, "--queue", "office")
    pool.wait_for_status(job, Status.RUNNING)
    set_clock(pool, "03-01 11:00")
    pool.wait_for_status(job, Status.SUSPENDED)
    set_clock(pool, "03-02 09:00")
    pool.wait_for_status(job, Status.RUNNING)
    set_clock(pool, "03-02 11:00")
    pool.wait_for_status(job, Status.SUSPENDED)
    assert pool.query(job, "NumJobStarts", "TotalSuspensions") == "1 2"


def test_a_job_is_held_at_the_time_limit(pool):
    job = submit(pool, "--queue", "short")
    pool.wait_for_status(job, Status.RUNNING)
    pool.run("roost", "clock", "advance", "10m")
    pool.run("condor_qedit", job, "Touched", "true")  # Has its policy evaluated.
    assert pool.query(job, "JobStatus") == "2"
    job = submit(pool, "--queue", "instant")
    pool.wait_for_status(job, Status.HELD)
    assert "QUEUE_instant_MAX_RUNTIME" in pool.query(job, "HoldReason")


def test_jobs_run_nicely_and_only_under_the_load_limit(pool):
    on_busy = pool.submit(SLEEPER + 'batch_queue = calm\nrequirements = Machine == "busy"\nqueue')
    job = submit(pool, "--queue", "calm", "--wait", command=["nice"])
    assert pool.read(f"roost-{job}.out") == "19\n"
    assert pool.query(job, "LastRemoteHost", tool="condor_history").endswith("@quiet")
    assert_waits(pool, on_busy)


def test_one_job_at_a_time_on_the_queues_machines(pool):
    cluster = pool.submit(SLEEPER + 'batch_queue = narrow\nrank = Machine == "quiet"\nqueue 2')
    pool.wait_for_status(f"{cluster}.0", Status.RUNNING)
    assert_waits(pool, f"{cluster}.1")
    pool.run("condor_rm", f"{cluster}.0")
    pool.wait_for_status(f"{cluster}.1", Status.RUNNING)
    assert pool.query(f"{cluster}.1", "RemoteHost").endswith("@busy")


def test_the_queue_with_the_higher_priority_goes_first(pool):
    whole_node = SLEEPER + 'request_cpus = 4\nrequirements = Machine == "quiet"\nstart_after = 11:00\n'
    ordinary = pool.submit(whole_node + "priority = 99\nqueue")
    urgent = pool.submit(whole_node + "batch_queue = urgent\nqueue")
    set_clock(pool, "03-01 11:00")
    pool.wait_for_status(urgent, Status.RUNNING)
    assert pool.query(ordinary, "JobStatus") == "1"


def test_each_job_is_routed_to_the_first_queue_that_admits_it(pool):
    text = SLEEPER + "hold = true\nbatch_queue = any\nallowed_job_duration = $(span)\nqueue span in 60, 6000"
    assert pool.query(pool.submit(text), "BatchQueue", "QueueMaxRuntime") == "short 600\nlong undefined"


@pytest.mark.parametrize(
    ("queue", "rule"),
    [
        ("banned", "QUEUE_banned_DENY_USERS"),
        ("guests", "QUEUE_guests_ALLOW_USERS"),
        ("remote", "QUEUE_remote_ALLOW_HOSTS"),
        ("nearby", "QUEUE_nearby_DENY_HOSTS"),
        ("long", "QUEUE_long_DIRECT"),
        ("dusk", "no queue named"),
    ],
)
def test_a_refusal_names_the_rule_and_an_edit_meets_it_too(site, queue, rule):
    refused = site.run("roost", "submit", "--queue", queue, "--", "true", check=False)
    assert (refused.returncode, rule in refused.stderr) == (1, True), refused.stderr
    job = site.submit(SLEEPER + "hold = true\nbatch_queue = members\nqueue")
    edited = site.run("condor_qedit", job, "BatchQueue", f'"{queue}"', check=False)
    assert (edited.returncode, rule in edited.stderr) == (1, True), edited.stderr
    assert site.query(job, "BatchQueue") == "members"


def test_a_queues_limits_cannot_be_set_or_edited_away(pool):
    job = submit(pool, "--queue", "short")
    pool.wait_for_status(job, Status.RUNNING)
    for name, value in {
        "QueueMaxRuntime": 10**6,
        "JobCurrentStartDate": 2 * 10**9,
        "UncommittedSuspensionTime": 10**6,
        "BatchQueue": '"day"',
    }.items():
        assert pool.run("condor_qedit", job, name, value, check=False).returncode == 1, name
    pool.write("forged.sub", SLEEPER + "queue\nMY.QueuePriority = 99\nqueue")
    assert "QueuePriority is set by the schedd" in pool.run("condor_submit", "forged.sub", check=False).stderr


def test_a_job_that_is_moved_takes_on_the_new_queues_limits(pool):
    job = pool.submit(SLEEPER + "hold = true\nbatch_queue = short\nqueue")
    pool.run("condor_qedit", job, "BatchQueue", '"calm"')
    assert pool.query(job, "BatchQueue", "QueueNice", "QueueMaxRuntime") == "calm 19 undefined"


def test_a_paused_queue_starts_nothing_even_after_a_restart(pool):
    assert "paused" in pool.out("roost", "queues", "pause", "urgent")
    job = submit(pool, "--queue", "urgent")
    pool.kill("schedd")
    assert_waits(pool, job)
    assert (listed(pool, "urgent")["state"], listed(pool, "urgent")["idle"]) == ("paused", 1)
    pool.run("roost", "queues", "resume", "URGENT")
    pool.wait_for_status(job, Status.RUNNING)
    assert "dusk" in pool.run("roost", "queues", "pause", "dusk", check=False).stderr


def test_a_mistake_stops_a_start_and_leaves_a_running_pool_as_it_was(start_pool):
    mistaken = "QUEUES = day, night\nQUEUE_night_RUN_WINDOW = 18:00-25:00"
    pool = start_pool(mistaken, up=False)
    refused = pool.up(check=False)
    assert (refused.returncode, "pool.conf:4: QUEUE_night_RUN_WINDOW" in refused.stderr) == (1, True)
    pool.configure("QUEUES = day\nQUEUE_day_MAX_RUNNING = 0")
    pool.up()
    job = submit(pool)
    pool.configure(mistaken)
    refused = pool.run("condor_reconfig", check=False)
    assert (refused.returncode, "pool.conf:4" in refused.stderr) == (1, True)
    assert [queue["name"] for queue in json.loads(pool.out("roost", "queues", "--json"))] == ["day"]
    pool.configure("QUEUES = day\nQUEUE_day_NICE = 5")
    pool.run("condor_reconfig")
    pool.wait_for_status(job, Status.RUNNING)
    assert pool.query(job, "QueueNice") == "5"
