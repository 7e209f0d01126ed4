"""Borrowing nodes from a real Slurm, as an ordinary user."""

import os
import shutil
import signal
from pathlib import Path

import engines
import pytest
from growing_pools import SLEEPER, growing_pool
from prerequisites import need

EXAMPLE = Path(__file__).parents[3] / "examples" / "slurm"


@pytest.fixture(scope="module")
def login_node():
    need(all(map(engines.find, ("slurmctld", "slurmd", "munged"))), "Slurm and munge")
    with growing_pool() as pool, engines.slurm(pool.root / "slurm") as env:
        pool.env |= env
        yield pool
        pool.down()


@pytest.fixture
def pool(login_node):
    login_node.reset()
    return login_node


def queued(pool, field="%j"):
    return pool.out("squeue", "--noheader", f"--format={field}").splitlines()


def test_the_example_runs_and_its_nodes_then_leave(pool):
    shutil.copytree(EXAMPLE, pool.work, dirs_exist_ok=True, copy_function=shutil.copy)
    shutil.chown(pool.work, pool.user)
    pool.grow("slurm", "--max-nodes", 2, "--cpus", 2, "--idle", "1s")
    pool.run("condor_submit_dag", "primes.dag")
    pool.run("condor_wait", "primes.dag.dagman.log")
    assert pool.read("total.txt") == "9592\n"
    pool.wait_for(lambda: not queued(pool) and not pool.allocations(), "the nodes to leave")
    assert "failure" not in pool.grow("list")
    assert pool.out("condor_status", "-absent", "-af", "Machine") == ""


def test_a_node_has_what_it_was_given_and_is_replaced_without_blame(pool):
    comment = "$(HOME); `id` {name} 'x'"
    pool.grow(
        "slurm", "--max-nodes", 1, "--cpus", 4, "--", "--cpus-per-task=2", "--time=10", f"--comment={comment}"
    )
    job = pool.submit(SLEEPER + "queue")
    pool.wait_for_status(job, 2)
    (first,) = pool.machines()
    assert queued(pool, "%j %C %k") == [f"{first} 2 {comment}"]
    assert set(pool.out("condor_status", "-af", "TotalCpus", "TotalMemory").splitlines()) == {"2.0 8192"}
    assert 300 < int(pool.out("condor_status", "-af", "AllocationLifetime").split()[0]) < 600

    login = pool.dir / "logins" / f"node.{first}"
    public = pool.out("scontrol", "show", "job", "--details") + pool.out("ps", "-eww", "e", "-u", pool.user)
    assert login.read_text() not in public
    pool.run("scancel", "--name", first)
    pool.wait_for(lambda: pool.query(job, "JobStatus", "NumJobStarts") == "2 2", "a second start")
    assert pool.query(job, "ExitSignal", "NumJobCompletions", "VacateReasonCode") == "undefined 0 1013"
    assert not login.exists()

    pool.down()
    assert queued(pool) == []
    assert pool.read("log").count("Job was evicted") == 2


def test_why_quotes_a_refusal_and_no_node_is_asked_for_in_vain(pool):
    pool.grow("slurm", "--", "--partition=nowhere")
    too_big, too_long = (
        pool.submit(f"{SLEEPER}{line}\nqueue") for line in ("request_cpus = 2", "+MaxRuntime = 7200")
    )
    assert "It asks for 2 cores" in pool.wait_for_why(too_big, "No node is requested from slurm")
    assert "Raise --walltime" in pool.wait_for_why(too_long, "No node is requested from slurm")
    assert "failure" not in pool.grow("list")
    pool.wait_for_why(pool.submit(SLEEPER + "queue"), "invalid partition specified: nowhere")


def test_a_queued_allocation_is_cancelled_when_the_work_is_gone(pool):
    pool.grow("slurm", "--", "--partition=closed")
    pool.wait_for_why(job := pool.submit(SLEEPER + "queue"), "PENDING")
    assert len(queued(pool)) == 1
    pool.run("condor_rm", job)
    pool.wait_for(lambda: not queued(pool), "the cancellation")


def test_a_crash_orphans_no_allocation(pool):
    def crash():
        for pid in pool.pids().values():
            os.kill(pid, signal.SIGKILL)
        pool.wait_for(lambda: not pool.pids(), "the pool to die")

    pool.grow("slurm")
    pool.wait_for_status(job := pool.submit(SLEEPER + "queue"), 2)
    before = pool.machines()
    crash()
    pool.up()
    pool.wait_for(lambda: "reconnected" in pool.read("log"), "the node to return")
    assert (queued(pool), pool.query(job, "NumJobStarts")) == (before, "1")
    crash()
    pool.down()
    pool.wait_for(lambda: not queued(pool), "the cancellation", timeout=20)
