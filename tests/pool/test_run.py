"""`roost run`, in the checkout and installed outside it."""

import os
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import psutil
import pytest
from pools import is_alive

ROOT = Path(__file__).parents[2]
TRUE = "executable = /bin/true\n"


@pytest.fixture
def desk(start_pool):
    """A folder to work in, with no pool. Whatever is left in its TMPDIR fails the test."""
    place = start_pool(up=False)
    with tempfile.TemporaryDirectory() as folder:
        place.env["TMPDIR"] = folder
        yield place
        assert os.listdir(folder) == []


def test_an_example_finds_its_node(desk):
    shutil.copytree(ROOT / "examples/find-the-node", desk.work, dirs_exist_ok=True)
    shown = desk.out("roost", "run", "solve.sub", "--config", ".")
    assert shown.splitlines()[-1].startswith("All 6 jobs succeeded")
    assert desk.read("solve.8.out") == "8 squared is 64, solved on cedar\n"


ENDS = {
    "failed": (TRUE + "queue\nexecutable = /bin/false\nqueue", "1 succeeded, 1 failed.", "with exit 1"),
    "no machine": (
        TRUE + "request_cpus = $(n)\nqueue n in 1, 999",
        "1 succeeded, 1 can never run.",
        "999 cores",
    ),
    "held": (TRUE + "should_transfer_files = YES\ninput = gone\nqueue", "1 can never run.", "gone does not"),
}


@pytest.mark.parametrize(("text", "tally", "reason"), ENDS.values(), ids=ENDS)
def test_it_ends_with_the_reason(desk, text, tally, reason):
    desk.write("job.sub", text)
    done = desk.run("roost", "run", "job.sub", check=False)
    assert done.returncode == 1
    assert tally in done.stdout
    assert reason in done.stdout


def test_it_waits_for_a_release(desk):
    desk.write("job.sub", TRUE + "hold = true\nperiodic_release = time() > QDate + 1\nqueue")
    assert "The job succeeded" in desk.out("roost", "run", "job.sub")


def test_a_stuck_dag_goes_on_from_its_rescue_file(desk):
    desk.write("a.sub", TRUE + "queue")
    desk.write("b.sub", TRUE + "request_cpus = 999\nqueue")
    desk.write("work", "JOB A a.sub\nJOB B b.sub\nPARENT A CHILD B\n")
    stuck = desk.run("roost", "run", "work", check=False)
    assert (stuck.returncode, "Node B, job 3.0 (idle): It asks for 999" in stuck.stdout) == (1, True)
    desk.write("b.sub", TRUE + "queue")
    again = desk.out("roost", "run", "work")
    assert "All 2 nodes succeeded" in again
    assert "Node A" not in again


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_nothing_behind(desk, number):
    desk.write("job.sh", "#!/bin/sh\necho $$ > pid\nexec sleep 60\n")
    desk.write("job.sub", "executable = job.sh\nshould_transfer_files = NO\nlog = job.log\nqueue")
    with subprocess.Popen(
        ["roost", "run", "job.sub"],
        cwd=desk.work,
        env=desk.env,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as running:
        job = psutil.Process(int(desk.wait_for(lambda: desk.read("pid"))))
        family = [job, *(parent for parent in job.parents()[:2])]
        running.send_signal(number)
    assert running.returncode == 128 + number
    assert not any(is_alive(process.pid) for process in family)
    assert "Job was aborted" in desk.read("job.log")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_an_example_when_installed_elsewhere(desk, tmp_path, source):
    copy, target = tmp_path / "copy", tmp_path / "venv"
    junk = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "tests")
    shutil.copytree(ROOT, copy, ignore=junk)
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    if source == "git":
        author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        for words in (["init"], ["add", "."], [*author, "commit", "-m", "Copy"]):
            desk.run("git", *words, cwd=copy)
    origin = f"git+file://{copy}" if source == "git" else copy
    desk.run(*pip, "wheel", "--no-deps", "--no-build-isolation", origin, timeout=100)
    shutil.rmtree(copy)
    venv.create(target)
    desk.run(*pip, "--python", target / "bin/python", "install", "--no-deps", *desk.work.glob("*.whl"))
    # A folder named in a .pth file lends its packages, and its own .pth files stay unread.
    (packages,) = target.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    where = desk.out(target / "bin/python", "-c", "import roost.tools; print(roost.tools.__file__)")
    assert where.startswith(str(packages))
    shutil.copy(ROOT / "examples/hello/hello.sub", desk.work)
    desk.run(target / "bin/roost", "run", "hello.sub", env={"PATH": os.defpath})
    assert desk.read("hello.2.out") == "Hello from job 2\n"
    assert "fits 3 of 3 machines" in desk.out(target / "bin/roost", "check", "hello.sub", "--like", "ospool")
