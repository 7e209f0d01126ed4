"""Real processes under SIGKILL: every job ends once, with the right output, and nothing is left."""

import os
import random
import re
import signal
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from roost.jobs.events import ENDINGS, Code, LogReader

JOBS = 1000
DAEMONS = ["schedd", "startd.a", "startd.b", "collector", "negotiator", "broker", "master"]
QUICK = "HEARTBEAT_INTERVAL = 0.3\nMASTER_BACKOFF_CEILING = 0.1"
# A second copy of a job would find the first one's lock taken.
SCRIPT = """
    #!/bin/sh
    exec 9>"$2/locks/$1"
    flock -n 9 || echo "$1" >>"$2/doubles"
    sleep 0.02
    echo "$1 $(cat in.txt)"
    echo "$1" >"made.$1"
"""


def jobs_of(pool):
    """The processes, anywhere on this machine, whose working folder is one of the pool's sandboxes."""
    found = psutil.process_iter(["cwd"])
    return [process for process in found if (process.info["cwd"] or "").startswith(str(pool.dir / "execute"))]


def endings(pool):
    return [event for event in LogReader(str(pool.work / "all.log")).read() if event.code in ENDINGS]


@pytest.mark.timeout(300)
def test_a_thousand_jobs_while_daemons_are_killed(start_pool):
    pool, chance = start_pool(QUICK, {"a": "", "b": ""}), random.Random(8)
    (pool.work / "locks").mkdir()
    pool.write("in.txt", "payload")
    pool.write("job.sh", SCRIPT)
    pool.submit(f"""
        executable = job.sh
        arguments = $(Process) {pool.work}
        transfer_input_files = in.txt
        output = out.$(Process)
        log = all.log
        queue {JOBS}
    """)
    victims = DAEMONS * 3
    chance.shuffle(victims)
    for victim, progress in zip(victims, sorted(chance.sample(range(JOBS - 50), len(victims))), strict=True):
        pool.wait_for(lambda n=progress: pool.read("all.log").count("\n005 ") >= n, f"{progress} jobs", 60)
        pid = pool.wait_for(lambda name=victim: pool.pids().get(name), f"a {victim}")
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        if victim == "master":
            pool.wait_for(lambda: "master" not in pool.pids(), "the master to die")
            pool.up()
    pool.wait_until_empty(120)
    pool.wait_for(lambda: len(endings(pool)) >= JOBS, "the last events")

    ended = endings(pool)
    assert Counter(event.proc for event in ended) == dict.fromkeys(range(JOBS), 1)
    assert {(event.code, event.details["ReturnValue"]) for event in ended} == {(Code.JOB_TERMINATED, 0)}
    assert len(set(re.findall(r"^001 \S+", pool.read("all.log"), re.MULTILINE))) == JOBS
    assert pool.read("doubles") == ""
    for n in range(JOBS):
        assert (pool.read(f"out.{n}"), pool.read(f"made.{n}")) == (f"{n} payload\n", f"{n}\n")
    assert len(pool.out("condor_history", "-af", "ProcId").split()) == JOBS
    expected = {"locks", "in.txt", "job.sh", "job.sub", "all.log"}
    assert {
        path.name for path in pool.work.iterdir() if not path.name.startswith(("out.", "made."))
    } == expected
    pool.wait_for(lambda: not list(pool.dir.glob("execute/*/*")), "the sandboxes to go")
    assert jobs_of(pool) == []


@pytest.mark.parametrize("victim", ["schedd", "broker", "collector", "negotiator", "master"])
def test_a_running_job_is_not_restarted(start_pool, victim):
    pool = start_pool(QUICK)
    pool.write(
        "job.sh",
        f"#!/bin/sh\ncd {pool.work}\necho started >>starts\nuntil [ -e go ]; do sleep 0.05; done; echo done",
    )
    pool.submit("executable = job.sh\nshould_transfer_files = YES\noutput = out\nlog = all.log\nqueue")
    pool.wait_for(lambda: pool.read("starts"))
    old = pool.kill(victim)
    if victim == "master":
        pool.up()
    pool.wait_for(lambda: pool.pids().get(victim) not in (None, old), f"a new {victim}")
    pool.write("go", "")
    pool.run("condor_wait", "all.log")
    assert (pool.read("starts"), pool.read("out")) == ("started\n", "done\n")
