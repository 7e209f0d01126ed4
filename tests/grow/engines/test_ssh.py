"""Borrowing nodes through a real sshd, as an ordinary user."""

import os
import signal

import engines
import psutil
import pytest
from growing_pools import SLEEPER, growing_pool
from prerequisites import need


@pytest.fixture(scope="module")
def laptop():
    need(engines.find("sshd") and engines.find("ssh"), "OpenSSH")
    with growing_pool() as pool, engines.sshd(pool.root / "sshd", pool.user) as ssh_config:
        yield pool, ssh_config
        pool.down()


@pytest.fixture
def pool(laptop):
    laptop[0].reset()
    return laptop[0]


@pytest.fixture
def grow(laptop, pool):
    return lambda *options: pool.grow("ssh", *options, "--", "-F", laptop[1])


def processes(pool, word):
    own = (
        each for each in psutil.process_iter(["username", "cmdline"]) if each.info["username"] == pool.user
    )
    return [each for each in own if word in " ".join(each.info["cmdline"] or ())]


def test_files_travel_through_the_tunnel_and_stop_leaves_nothing(pool, grow):
    grow("--host", "alder", "--host", "birch")
    pool.write("in", "x" * 300_000)
    copy = "executable = /bin/cp\narguments = in out\ntransfer_input_files = in\nqueue"
    pool.wait_for_status(pool.submit(SLEEPER + "queue"), 2)
    pool.submit(copy)
    pool.wait_for(lambda: pool.read("out") == pool.read("in"), "the copy")
    assert [each["host"] for each in pool.allocations()] == ["alder", "birch"]
    pool.grow("stop")
    assert (pool.machines(), processes(pool, "borrowed_node"), processes(pool, " 600")) == ([], [], [])


def test_the_job_of_a_killed_node_does_not_wait_out_its_lease(pool, grow):
    grow("--host", "alder")
    pool.wait_for_status(job := pool.submit(SLEEPER + "queue"), 2)
    (first,) = pool.wait_for(lambda: processes(pool, "sleep 600"), "the job's process")
    os.kill(first.ppid(), signal.SIGKILL)
    pool.wait_for(lambda: pool.query(job, "JobStatus", "NumJobStarts") == "2 2", "a second start")
    assert not first.is_running()
    pool.down()
    assert processes(pool, "borrowed_node") + processes(pool, "sleep 600") == []


def test_why_quotes_a_node_that_cannot_start(pool, grow):
    grow("--host", "alder", "--python", "/no such/python")
    pool.wait_for_why(pool.submit(SLEEPER + "queue"), "/no such/python: not found")
