"""Real pools for tests: real processes, a real broker, and the installed commands."""

import json
import os
import signal
import subprocess
import sysconfig
import textwrap
import time
from contextlib import suppress
from pathlib import Path

import psutil

SMALL_NODE = "NUM_CPUS = 4\nMEMORY = 4096\n"
TIMEOUT_S = 30
LOG_LINES_SHOWN = 25


class LivePool:
    """A real pool for one test.

    `work` is the scratch folder in which commands run, `folder` the configuration, and `dir` the DIR.
    """

    def __init__(self, root: Path):
        self.work, self.folder, self.dir = root / "work", root / "conf", root / "pool"
        self.work.mkdir(parents=True)
        self.folder.mkdir()
        inherited = {name: value for name, value in os.environ.items() if "CONDOR_" not in name.upper()}
        self.env = inherited | {
            "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
            "CONDOR_CONFIG": str(self.dir / "condor_config"),
            "XDG_STATE_HOME": str(root / "state"),
        }

    def configure(self, settings="", nodes=None):
        """Write pool.conf, after a small default size for nodes, and a file for each of {host: text}."""
        (self.folder / "pool.conf").write_text(SMALL_NODE + textwrap.dedent(settings) + "\n")
        for host, text in (nodes or {}).items():
            (self.folder / "nodes").mkdir(exist_ok=True)
            (self.folder / "nodes" / f"{host}.conf").write_text(textwrap.dedent(text) + "\n")

    def up(self, check=True):
        return self.run("roost", "up", "--dir", self.dir, "--config", self.folder, check=check)

    def down(self):
        return self.run("roost", "down", "--dir", self.dir)

    def write(self, name, text):
        """Write a file in the scratch folder, dedented. One that starts with #! is made executable."""
        path, text = self.work / name, textwrap.dedent(text).lstrip("\n")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)
        return path

    def read(self, name):
        """A file of the scratch folder, or "" while it does not exist."""
        path = self.work / name
        return path.read_text() if path.exists() else ""

    def run(self, *command, check=True, env=None, timeout=TIMEOUT_S, **options):
        """Run a command on this pool. Unless `check` is false, a failure fails the test."""
        words = list(map(str, command))
        options = {"cwd": self.work, "env": self.env | (env or {})} | options
        try:
            done = subprocess.run(words, capture_output=True, text=True, timeout=timeout, **options)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"{words} took over {timeout} s\n{self.diagnosis()}") from None
        if check and done.returncode:
            raise AssertionError(f"{words} gave {done.returncode}\n{done.stdout}{done.stderr}\n{self.logs()}")
        assert "Traceback (most recent call last)" not in done.stderr, done.stderr
        return done

    def out(self, *command, **options):
        return self.run(*command, **options).stdout.strip()

    def submit(self, text, *arguments):
        """Submit a description, and give its cluster's id."""
        path = self.write("job.sub", text + "\n")
        return int(self.out("condor_submit", "-terse", path.name, *arguments).split(".")[0])

    def query(self, job, *attributes, tool="condor_q"):
        """What -af prints of a job or cluster, such as "2 slot1@a"."""
        return self.out(tool, job, "-af", *attributes)

    def wait_for(self, condition, what="a condition", timeout=TIMEOUT_S, longest_pause=0.25):
        """Poll until `condition()` is true, and give its value."""
        deadline, pause = time.monotonic() + timeout, 0.01
        while not (value := condition()):
            if time.monotonic() > deadline:
                raise AssertionError(f"gave up waiting for {what}\n{self.diagnosis()}")
            time.sleep(pause)
            pause = min(pause * 1.5, longest_pause)
        return value

    def wait_for_status(self, job, status):
        """Until the job, or every job of the cluster, is queued with this JobStatus."""
        self.wait_for(lambda: set(self.query(job, "JobStatus").split()) == {str(status)}, f"{job}: {status}")

    def wait_until_empty(self, timeout=TIMEOUT_S):
        self.wait_for(lambda: not self.out("condor_q", "-af", "ClusterId"), "an empty queue", timeout)

    def pids(self):
        """By "schedd", "master" and so on; a node's is under "startd.HOST"."""
        listed = json.loads(self.out("roost", "status", "--json", check=False))
        return {p["name"] + (f".{p['host']}" if p["name"] == "startd" else ""): p["pid"] for p in listed}

    def kill(self, daemon):
        """SIGKILL a daemon, named as in `pids`, and give its pid."""
        pid = self.pids()[daemon]
        os.kill(pid, signal.SIGKILL)
        self.wait_for(lambda: not is_alive(pid), f"the {daemon} to die")
        return pid

    def logs(self):
        parts = []
        for path in sorted(self.dir.glob("log/*.log")):
            parts += [f"--- {path.name}", *path.read_text(errors="replace").splitlines()[-LOG_LINES_SHOWN:]]
        return "\n".join(parts)

    def diagnosis(self):
        attributes = ["ClusterId", "ProcId", "JobStatus", "RemoteHost", "HoldReason"]
        queue = "no answer"
        with suppress(subprocess.TimeoutExpired):
            command = ["condor_q", "-limit", "20", "-af:h", *attributes]
            done = subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=5)
            queue = done.stdout + done.stderr
        return f"--- the queue\n{queue}\n{self.logs()}"

    def close(self):
        """Stop the pool, and fail if that leaves any of its processes, which are then killed."""
        family = []
        for pid in self.pids().values():
            with suppress(psutil.NoSuchProcess):
                family += [process := psutil.Process(pid), *process.children(recursive=True)]
        try:
            self.down()
        finally:
            left = [process for process in set(family) if process.is_running() and is_alive(process.pid)]
            for process in left:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        assert not left, f"`roost down` left {left}\n{self.logs()}"


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
