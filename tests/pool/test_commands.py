"""The commands that look at and act on jobs, against a real pool."""

import json
import subprocess

import htcondor2
import pytest

WAITING = "executable = /bin/true\nrequirements = false\nlog = waiting.log\n"
SLEEPING = "executable = /bin/sleep\narguments = 300\n"
TOOLS = (
    "q status history wait rm hold release suspend continue vacate_job qedit prio tail watch_q userprio drain"
)


@pytest.fixture(scope="module")
def shared_pool(start_module_pool):
    return start_module_pool(
        nodes={"rack.example.org": "", "desk": 'OpSys = "WINDOWS"\nSTARTD_ATTRS = OpSys'}
    )


@pytest.fixture
def live(shared_pool):
    yield shared_pool
    shared_pool.run("condor_rm", "-all", check=False)
    shared_pool.wait_until_empty()


def failure(pool, *command):
    done = pool.run(*command, check=False)
    assert done.returncode == 1, done.stdout
    return done.stderr


def test_with_no_pool_the_commands_say_how_to_start_one(start_pool):
    stopped = start_pool()
    stopped.down()
    for command in (["condor_q"], ["condor_status"], ["condor_history"], ["condor_rm", "1"]):
        done = stopped.run(*command, check=False)
        assert (done.returncode, done.stdout) == (1, "")
        assert "roost up" in done.stderr


def test_help_and_version(live):
    for tool in TOOLS.split():
        assert live.out(f"condor_{tool}", "--help").startswith(f"Usage: condor_{tool} ")
    assert live.out("condor_version").startswith("$CondorVersion: 25.14.0 ")
    assert live.out("condor_q", "-version") == live.out("condor_version")


def test_the_queue_in_batches_and_as_ads(live):
    cluster = live.submit(WAITING + "batch_name = trees\n+Double = ProcId * 2\nqueue 4")
    live.run("condor_rm", f"{cluster}.0")
    live.run("condor_hold", f"{cluster}.3")
    live.wait_for(lambda: live.query(f"{cluster}.0", "JobStatus", tool="condor_history") == "3")
    _, _, row, _, total, _ = live.out("condor_q").splitlines()
    assert row.split()[1] == "trees"
    assert row.split()[-6:] == ["1", "_", "2", "1", "4", f"{cluster}.1-3"]
    assert total.startswith("Total for query: 3 jobs; 0 completed, 0 removed, 2 idle, 0 running, 1 held")
    assert live.out("condor_q", "-global", "-af", "Double + 1").split() == ["3", "5", "7"]
    assert [ad["ProcId"] for ad in json.loads(live.out("condor_q", "-json", "-limit", "2"))] == [1, 2]
    assert "Can't find address for schedd nowhere" in failure(live, "condor_q", "-name", "nowhere")


def test_actions_report_each_job(live):
    cluster = live.submit(WAITING + "queue 2")
    first = f"{cluster}.0"
    assert live.out("condor_hold", "-reason", "bad input", "-subcode", "7", first) == f"Job {first} held"
    assert live.query(first, "HoldReasonSubCode", "HoldReason").startswith("7 bad input")
    assert f"Job {first} already held" in failure(live, "condor_hold", first)
    assert "not running to be suspended" in failure(live, "condor_suspend", first)
    assert "Couldn't find/remove all jobs in cluster 999" in failure(live, "condor_rm", "999")
    assert "selects no jobs" in failure(live, "condor_rm", "-constraint", "")
    assert live.out("condor_release", cluster) == f"All jobs in cluster {cluster} have been released"
    done = live.run("condor_rm", first, "999.0")
    assert (done.stdout, done.stderr) == (f"Job {first} marked for removal\n", "Job 999.0 not found\n")
    assert live.out("condor_rm", "-const", "ProcId == 1") == (
        "All jobs matching constraint (ProcId == 1) have been marked for removal"
    )
    assert live.out("condor_wait", "waiting.log", cluster) == "All jobs done."


def test_edits(live):
    cluster = live.submit(WAITING + "queue 2")
    assert live.out("condor_qedit", cluster, "A", "-MaxHosts", 'B="x y"').splitlines() == [
        'Set attribute "A" for 2 matching jobs.',
        'Set attribute "B" for 2 matching jobs.',
    ]
    assert live.out("condor_qedit", "-dry-run", cluster, "A", "5").startswith("Can Set")
    assert "illegal value" in failure(live, "condor_qedit", cluster, "A", "5", "B", "x y")
    assert "Owner" in failure(live, "condor_qedit", cluster, "A", "5", "Owner", '"eve"')
    assert "for job 999.0" in failure(live, "condor_qedit", "999.0", "A", "5")
    live.run("condor_prio", "-p", "5", cluster)
    live.run("condor_prio", "-7", f"{cluster}.1")
    assert live.query(cluster, "A", "B", "JobPrio").splitlines() == ["-1 x y 5", "-1 x y -2"]


def test_a_running_job_and_its_log(live):
    cluster = live.submit(SLEEPING + "log = run.log\nqueue")
    job = f"{cluster}.0"
    live.wait_for(lambda: "Job executing" in live.read("run.log"))
    assert "rack.example.org" in live.out("condor_q", "-run")
    live.wait_for(lambda: live.out("condor_status", "-claimed", "-af", "Machine") == "rack.example.org")
    for tool, word, sign in (("suspend", "suspended", "010 ("), ("continue", "continued", "011 (")):
        assert live.out(f"condor_{tool}", job) == f"Job {job} {word}"
        live.wait_for(lambda sign=sign: sign in live.read("run.log"))
    assert live.out("condor_vacate_job", "-fast", job) == f"Job {job} fast-vacated"
    live.run("condor_wait", "-event-id:2", "1", "run.log")
    live.run("condor_rm", job)
    live.run("condor_wait", "run.log")
    codes = [int(event.type) for event in htcondor2.JobEventLog(str(live.work / "run.log")).events(0)]
    assert [code for code in codes if code not in (6, 40)][:6] == [0, 1, 10, 11, 4, 1]
    assert codes[-1] == 9


def test_tail_follows_a_job_to_its_end(live):
    live.write(
        "talk.sh", f"#!/bin/sh\necho one; echo oops >&2; until [ -e {live.work}/go ]; do sleep 0.05; done\n"
    )
    cluster = live.submit("executable = talk.sh\noutput = o\nerror = e\nshould_transfer_files = YES\nqueue")
    command = ["condor_tail", "-auto-retry", "-follow", str(cluster)]
    with subprocess.Popen(command, env=live.env, stdout=subprocess.PIPE, text=True) as tail:
        try:
            assert tail.stdout.readline() == "one\n"
            live.wait_for(lambda: live.out("condor_tail", "-stderr", "-maxbytes", "3", cluster) == "ps")
        finally:
            live.write("go", "")
        assert tail.wait() == 0
    assert "not found" in failure(live, "condor_tail", "999.0")


def test_watch_q_exits_on_its_condition(live):
    cluster = live.submit(
        "executable = /bin/true\nlog = watched.log\nhold = true\nbatch_name = oaks\nqueue 2"
    )
    command = ["condor_watch_q", "-clusters", str(cluster), "-interval", "0.05", "-exit", "all,done,4"]
    with subprocess.Popen(command, env=live.env, stdout=subprocess.PIPE, text=True) as watch:
        try:
            assert watch.stdout.readline().startswith("BATCH")
            assert watch.stdout.readline().startswith("oaks")
            live.run("condor_release", cluster)
            assert "Total: 2 jobs; 2 completed" in watch.communicate(timeout=30)[0]
        finally:
            watch.kill()
    assert watch.returncode == 4


def test_status_of_slots_and_daemons(live):
    assert live.out("condor_status", "desk", "-af", "Name", "OpSys") == "slot1@desk WINDOWS"
    assert live.out("condor_status", "-schedd", "-af", "MyType") == "Scheduler"
    assert {"desk", "rack.example.org"} <= set(live.out("condor_status", "-master", "-af", "Name").split())
    assert "unknown host nowhere" in failure(live, "condor_status", "nowhere")


def test_drain_and_cancel(live):
    def state():
        return live.out("condor_status", "desk", "-af", "State")

    assert "is not true of slot1@desk" in failure(live, "condor_drain", "-check", "Cpus > 99", "desk")
    live.run("condor_drain", "-reason", "new disk", "desk")
    live.wait_for(lambda: state() == "Drained")
    live.run("condor_drain", "-cancel", "desk")
    live.wait_for(lambda: state() == "Unclaimed")


def test_priority_factors(live):
    assert live.out("condor_userprio", "-setfactor", "ann@x", "25") == (
        "The priority factor of ann@x was set to 25.000000"
    )
    rows = [line.split() for line in live.out("condor_userprio", "-allusers", "-all").splitlines()]
    assert next(row for row in rows if row[0] == "ann@x")[1:4] == ["12.50", "0.50", "25.00"]
    assert "full name" in failure(live, "condor_userprio", "-setfactor", "ann", "25")
    live.run("condor_userprio", "-delete", "ann@x")
    assert "ann@x" not in live.out("condor_userprio", "-allusers")


def test_the_clock_is_in_the_pools_zone(start_pool):
    paris = start_pool("TIMEZONE = Europe/Paris")
    assert paris.out("roost", "clock", "set", "2040-03-01 10:30").startswith("2040-03-01 10:30:")
    assert paris.out("roost", "clock", "advance", "2h").startswith("2040-03-01 12:30:")
    paris.submit(WAITING + "queue")
    assert " 3/1  12:30 " in paris.out("condor_q")
    assert "The clock is as it was" in failure(paris, "roost", "clock", "set", "03/04/2040")
    assert paris.out("roost", "clock", "reset").endswith("), real time")
