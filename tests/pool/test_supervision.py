"""What the master does when processes die, and when it is told to reconfigure or restart them."""

import os
import signal

import pytest
from pools import is_alive

DETACHING_JOB = """
    #!/bin/sh
    setsid env -i sleep 600 &
    echo $$ $! > "$1"
    exec sleep 600
"""


def run_one_job(pool):
    pool.submit("executable = /bin/true\ntransfer_executable = false\nqueue")
    pool.wait_until_empty()


def wait_for_successor(pool, daemon, pid):
    pool.wait_for(lambda: pool.pids().get(daemon, pid) != pid, f"a new {daemon}")


def test_each_daemon_comes_back(start_pool):
    pool = start_pool("HEARTBEAT_INTERVAL = 0.2", nodes={"ash": ""})
    for daemon in ["broker", "collector", "negotiator", "schedd", "startd.ash"]:
        wait_for_successor(pool, daemon, pool.kill(daemon))
    run_one_job(pool)


def start_detaching_job(pool):
    pool.write("job.sh", DETACHING_JOB)
    pool.submit(f"executable = job.sh\narguments = {pool.work}/pids\nqueue")
    return [int(pid) for pid in pool.wait_for(lambda: pool.read("pids").split(), "the job to start")]


@pytest.mark.parametrize("adopted", [False, True])
def test_what_a_dead_startd_left_is_killed(start_pool, adopted):
    pool = start_pool(nodes={"ash": ""})
    pids = start_detaching_job(pool)
    if adopted:
        pool.kill("master")
        pool.up()
    pool.run("roost", "node", "kill", "ash")
    assert [is_alive(pid) for pid in pids] == [False, False]
    assert "startd.ash" not in pool.pids()


def test_why_names_the_node_that_a_cluster_or_a_dag_has_lost(start_pool):
    pool = start_pool("HEARTBEAT_INTERVAL = 0.2", nodes={"ash": "NUM_CPUS = 3"})
    sleeper = "executable = /bin/sleep\narguments = 600\n"
    pool.submit(sleeper + "queue 2")
    pool.write("flow.dag", f"JOB a {{\n{sleeper}}}\n")
    pool.run("condor_submit_dag", "flow.dag")
    pool.wait_for(lambda: pool.query(3, "NumJobStarts") == "1", "the DAG's node to start")
    pool.run("roost", "node", "kill", "ash")
    for cluster, jobs in {1: "Job 1.0 and 1 more like it", 2: "Job 3.0"}.items():
        said = f"{jobs}: The pool does not hear from ash"
        pool.wait_for(lambda: said in pool.out("roost", "why", cluster), said)  # noqa: B023


def test_daemons_outlive_their_master_and_are_adopted(start_pool):
    pool = start_pool("HEARTBEAT_INTERVAL = 0.2")
    pool.kill("master")
    survivors = pool.pids()
    assert "master is gone" in pool.run("roost", "status").stderr
    pool.up()
    assert pool.pids().items() > survivors.items()
    wait_for_successor(pool, "broker", pool.kill("broker"))
    run_one_job(pool)


def test_down_needs_neither_master_nor_startd(start_pool):
    pool = start_pool(nodes={"ash": ""})
    pids = [*pool.pids().values(), *start_detaching_job(pool)]
    pool.kill("master")
    pool.kill("startd.ash")
    pool.down()
    assert not any(map(is_alive, pids))


def test_a_frozen_daemon_does_not_hold_up_down(pool):
    os.kill(pid := pool.pids()["negotiator"], signal.SIGSTOP)
    pool.down()
    assert not is_alive(pid)


def test_a_daemon_that_cannot_start_fails_up(start_pool):
    pool = start_pool(up=False)
    (pool.dir / "spool").mkdir(parents=True)
    (pool.dir / "spool" / "schedd").write_text("a file where its folder should be")
    refused = pool.up(check=False)
    assert (refused.returncode, "schedd" in refused.stderr, pool.pids()) == (1, True, {})


def test_reconfig_applies_good_settings_and_keeps_out_bad_ones(start_pool):
    pool = start_pool(nodes={"ash": "Shelf = 1\nSTARTD_ATTRS = Shelf"})

    def wait_for_shelf(value):
        pool.wait_for(lambda: pool.out("condor_status", "-af", "Shelf") == value, f"Shelf = {value}")

    pool.configure(nodes={"ash": "Shelf = 2\nSTARTD_ATTRS = Shelf"})
    assert pool.out("condor_reconfig") == 'Sent "Reconfig" command to local master'
    wait_for_shelf("2")
    pool.configure(nodes={"ash": "Shelf = 3\nSTARTD_ATTRS = Shelf\nSTART = ("})
    for command in ("condor_reconfig", "condor_restart"):
        assert "ash.conf:3" in pool.run(command, check=False).stderr
    wait_for_successor(pool, "startd.ash", pool.kill("startd.ash"))
    run_one_job(pool)
    wait_for_shelf("2")


def test_restart_replaces_only_what_it_is_asked_to(start_pool):
    pool = start_pool(nodes={"ash": ""})

    def replaced_by(*arguments):
        before = pool.pids()
        pool.run("condor_restart", *arguments)
        return [name for name, pid in pool.pids().items() if pid != before[name]]

    assert replaced_by("-fast", "-daemon", "schedd") == ["schedd"]
    pool.configure(nodes={"ash": "NUM_CPUS = 9"})
    assert replaced_by() == ["collector", "negotiator", "schedd", "startd.ash"]
    assert pool.out("condor_status", "-af", "Cpus") == "9"
