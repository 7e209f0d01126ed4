"""The fixtures, in pytest runs of their own."""

import json
import os
import signal
import subprocess
import sys
import textwrap
import time

import pytest
from pools import TIMEOUT_S, is_alive

PRELUDE = """
import json, os, subprocess, sys
from pathlib import Path
import pytest

def note(pool):
    listed = subprocess.check_output(["roost", "status", "--json"])
    with open(f"{os.path.basename(os.path.dirname(pool.dir))}.seen", "w") as file:
        json.dump({"dir": pool.dir, "pids": [process["pid"] for process in json.loads(listed)]}, file)
"""


@pytest.fixture
def suite(tmp_path):
    """Runs pytest on a text, with none of Roost's commands on PATH."""

    def run(text, *arguments, prelude=PRELUDE):
        (tmp_path / "test_it.py").write_text(prelude + textwrap.dedent(text))
        command = [sys.executable, "-m", "pytest", "--strict-markers", "-Werror::ResourceWarning", *arguments]
        environment = os.environ | {"PATH": os.defpath}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


def remains(folder):
    """Of the pools that `note` recorded."""
    pools = [json.loads(path.read_text()) for path in folder.glob("*.seen")]
    assert pools
    folders = [pool["dir"] for pool in pools if os.path.exists(os.path.dirname(pool["dir"]))]
    return folders + [pid for pool in pools for pid in pool["pids"] if is_alive(pid)]


def test_workers_get_pools_of_their_own_and_leave_nothing(suite, tmp_path):
    done = suite(
        """
        def machines():
            return subprocess.check_output(["condor_status", "-af", "Machine", "Cpus"], text=True).split()

        @pytest.mark.roost(nodes={"alder": {}, "birch": {"NUM_CPUS": 1}}, settings={"NUM_CPUS": 3})
        def test_marked(roost_pool):
            note(roost_pool)
            assert machines() == ["alder", "3", "birch", "1"]

        @pytest.mark.parametrize("roost_pool", [{"nodes": {"cedar": "NUM_CPUS = 5"}}], indirect=True)
        def test_parametrized(roost_pool):
            note(roost_pool)
            assert machines() == ["cedar", "5"]

        def test_afterwards():
            assert os.environ["PATH"] == os.defpath
        """,
        "-n2",
    )
    assert "3 passed" in done.stdout, done.stdout
    assert remains(tmp_path) == []


def test_a_failure_shows_the_queue_and_why_jobs_wait(suite):
    done = suite(
        """
        def test_first(roost_module_pool):
            roost_module_pool.wait(roost_module_pool.submit({"executable": "/bin/false"}))

        def test_second(roost_module_pool):
            roost_module_pool.submit({"executable": "/bin/true", "requirements": "HasMagic"})
            assert False

        @pytest.mark.roost(settings={"NUM_CPUS": "many"})
        def test_misconfigured(roost_pool):
            pass
        """
    )
    assert "1 failed, 1 passed, 1 error" in done.stdout
    assert "The Roost pool did not start" in done.stdout
    section = done.stdout.rpartition(" Roost pool -")[2]
    assert "2.0  true  idle" in section
    assert "HasMagic" in section
    assert "1.0  false  completed: exit code 1" in section


def test_a_failure_is_reported_though_the_pool_is_gone(suite):
    done = suite(
        """
        def test_closes(roost_pool):
            roost_pool.close()
            assert False
        """
    )
    assert "1 failed" in done.stdout, done.stdout


def test_a_killed_run_leaves_nothing(suite, tmp_path):
    done = suite(
        """
        def test_dies(roost_pool):
            note(roost_pool)
            os.mkfifo("started")
            script = f"echo $(DOLLAR)$(DOLLAR) > {os.getcwd()}/started; exec sleep 600"
            roost_pool.submit({"executable": "/bin/sh", "arguments": ["-c", script]})
            Path("job.pid").write_text(Path("started").read_text())
            os.kill(os.getpid(), 9)
        """
    )
    assert done.returncode == -signal.SIGKILL
    deadline = time.monotonic() + TIMEOUT_S
    while remains(tmp_path) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert remains(tmp_path) == []
    assert not is_alive(int((tmp_path / "job.pid").read_text()))


def test_a_run_that_asks_for_no_pool_loads_nothing(suite):
    done = suite(
        """
        def test_alone():
            loaded = {name for name in sys.modules if name.startswith("roost.")}
            assert loaded == {"roost.client", "roost.client.pytest_plugin"}
        """,
        prelude="import sys\n",
    )
    assert "1 passed" in done.stdout, done.stdout
