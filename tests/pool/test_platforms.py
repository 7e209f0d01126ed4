"""Pools on other Pythons and systems, in shared or deleted folders, and under a site's limits."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from pools import is_alive

import roost.base
from roost.config import pool_paths

CONDA = "import os, signal\nvars(os).pop('pidfd_open', 0)\nvars(signal).pop('pidfd_send_signal', 0)"
DETACHING = "#!/bin/sh\n{limit}\nsetsid sleep 600 &\necho $! > {folder}/child\n{rest}\n"


def customize(pool, code):
    """Have every Python of the pool run this first."""
    pool.env["PYTHONPATH"] = str(pool.write("site/sitecustomize.py", code).parent)


def submit_detaching_job(pool, limit="", rest=""):
    """Gives the pid of a child that has left the job's session."""
    pool.write("job.sh", DETACHING.format(limit=limit, folder=pool.work, rest=rest))
    pool.submit("executable = job.sh\nqueue")
    return int(pool.wait_for(lambda: pool.read("child"), "the job's child"))


def test_a_python_without_pidfd_functions_runs_and_stops_a_pool(start_pool):
    pool = start_pool(up=False)
    customize(pool, CONDA)
    pool.write("true.sub", "executable = /bin/true\nqueue\n")
    assert "succeeded" in pool.out("roost", "run", "true.sub")
    pool.up()
    pids = pool.pids().values()
    pool.down()
    assert not any(map(is_alive, pids))


NOT_IN_CONDA = (
    r"(?<!`)\b(os\.(pidfd_open|P_PIDFD|memfd_create|copy_file_range|RWF_\w+)|signal\.pidfd_send_signal"
    r"|fcntl\.F_\w+_SEALS|mmap\.MADV_FREE|select\.EPOLLEXCLUSIVE|socket\.TCP_NOTSENT_LOWAT)\b"
)
"""conda-forge builds Python against glibc 2.17, which lacks these. A name in backquotes is only prose."""


def test_the_source_uses_nothing_that_condas_python_lacks():
    root = Path(roost.base.__file__).parent.parent
    packages = [marker.parent for marker in root.glob("*/__init__.py")]
    sources = [path for package in packages for path in package.rglob("*.py")]
    assert len(sources) > 100
    assert [path for path in sources if re.search(NOT_IN_CONDA, path.read_text())] == []


MACOS = """
    import os, sys, sysconfig, time, urllib.request
    sysconfig.get_config_vars()
    sys.platform = "darwin"
    del os.O_PATH, os.sched_getaffinity, time.CLOCK_BOOTTIME
"""
OLD_KERNEL = "from roost.daemons.common import pidfds\npidfds._SYS_PIDFD_OPEN = 100_000"
STARTING = [["roost", "up"], ["roost", "up", "--foreground"], ["roost", "run", "true.sub"]]
STARTING += [["roost", "init", "--dir", "shared", "--name", "localhost"]]
ASKING = [["roost", "down"], ["roost", "status"], ["condor_q"], ["condor_submit", "true.sub"]]
ASKING += [["condor_q", "-name", "other"]]
ASKING += [["roost", "join", "invitation"]]


@pytest.mark.parametrize(
    ("system", "commands"), [(MACOS, STARTING + ASKING), (OLD_KERNEL, STARTING)], ids=["macOS", "old kernel"]
)
def test_an_unsupported_system_is_named_before_anything_starts(start_pool, system, commands):
    pool = start_pool(up=False)
    pool.write("true.sub", "executable = /bin/true\nqueue\n")
    (config := pool.work / "condor_config").touch()
    pool.env["CONDOR_CONFIG"] = str(config)
    customize(pool, system)
    for command in commands:
        done = pool.run(*command, check=False)
        assert (done.returncode, "needs Linux 5.3 or later" in done.stderr) == (1, True), command
    assert not list(pool.work.parent.rglob("master"))
    assert pool.out("classad_eval", "-quiet", "", "1 + 1").endswith("2")
    assert int(pool.out("condor_config_val", "DETECTED_CPUS")) > 0
    del pool.env["PYTHONPATH"]


def test_a_master_that_fails_after_starting_daemons_leaves_none(start_pool):
    pool = start_pool(up=False)
    customize(pool, "from roost.daemons.master.supervisor import Supervisor\ndel Supervisor._report")
    assert pool.up(check=False).returncode == 1
    assert "started" in (pool.dir / "log/master.log").read_text()
    pool.wait_for(lambda: not pool.pids(), "the master to exit")


def test_an_unusable_execute_folder_is_named_without_a_traceback(start_pool):
    pool = start_pool("EXECUTE = /proc/none", up=False)
    errors = pool.up(check=False).stderr
    assert "Set EXECUTE" in errors
    assert "Traceback" not in errors
    assert not pool.pids()


@pytest.mark.parametrize("has_master", [True, False])
def test_daemons_and_jobs_end_when_the_folder_is_deleted(pool, has_master):
    pids = [submit_detaching_job(pool, rest="sleep 600"), *pool.pids().values()]
    if not has_master:
        pool.kill("master")
    shutil.rmtree(pool.dir)
    try:
        pool.wait_for(lambda: not any(map(is_alive, pids)), "every process to end")
    finally:
        for pid in filter(is_alive, pids):
            os.kill(pid, signal.SIGKILL)
    assert not pool.dir.exists()


def move_to_another_host(pool):
    """Rewrite the pid files as another machine would have written them."""
    for name in pool_paths.pid_file_names(str(pool.dir)):
        path = pool_paths.pid_path(str(pool.dir), name)
        record = pool_paths.read_pid_file(path)._replace(nodename="login2", boot_id="another")
        Path(path).write_text("\n".join(record))


def test_commands_name_the_host_that_runs_the_pool(pool):
    pids, records = pool.pids(), {path: path.read_text() for path in pool.dir.glob("master/*.pid")}
    move_to_another_host(pool)
    (pool.dir / "run").rename(pool.dir / "hidden")  # Another host's sockets take no connections.
    try:
        for command in ("roost up", "roost down", "roost status", "condor_q"):
            done = pool.run(*command.split(), check=False)
            assert (done.returncode, "is running on login2" in done.stderr) == (1, True), command
    finally:
        (pool.dir / "hidden").rename(pool.dir / "run")
        for path, text in records.items():
            path.write_text(text)
    assert pool.pids() == pids


def test_commands_in_another_container_name_the_host(pool):
    container = ["unshare", "--pid", "--fork", "--mount-proc"]
    if subprocess.run([*container, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a pid namespace")
    for verb in ("up", "down", "status"):
        assert f"running on {os.uname().nodename}" in pool.run(*container, "roost", verb, check=False).stderr


def test_a_pool_that_ended_on_another_host_starts_here(pool):
    pool.down()
    move_to_another_host(pool)
    assert "The pool is up" in pool.up().stdout


@pytest.mark.parametrize(
    ("site", "job"), [("--locks=1024", ""), ("--locks=1024 --rss=4000000000", ""), ("", "prlimit -p $$ -x9")]
)
def test_a_detached_child_ends_with_its_job_under_finite_limits(start_pool, site, job):
    pool = start_pool(up=False)
    pool.run("prlimit", *site.split(), "roost", "up", "--config", pool.folder)
    child = submit_detaching_job(pool, job, rest="until [ $(ps -o sid= -p $!) = $! ]; do :; done")
    pool.wait_until_empty()
    assert not is_alive(child)


def test_up_refuses_limits_that_leave_no_room_for_a_tag(start_pool):
    pool = start_pool(up=False)
    done = pool.run("prlimit", "--locks=9", "--rss=4000000000", "--rttime=9", "roost", "up", check=False)
    assert (done.returncode, "`ulimit -x`" in done.stderr) == (1, True)
