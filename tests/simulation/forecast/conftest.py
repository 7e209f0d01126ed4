"""A folder with a small pool, in which to run `roost simulate`."""

import csv
import json
import textwrap
import time
from pathlib import Path

import pytest

from roost.tools.roost.commands.simulate import run

MONDAY, HOUR = "2027-03-01 00:00", 3600


class Workspace:
    def __init__(self, capsys):
        self.capsys = capsys

    def write(self, name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text) + "\n")
        return name

    def pool(self, settings="", folder="pool", cores=2):
        self.write(f"{folder}/pool.conf", f"TIMEZONE = UTC\n{settings}")
        self.write(f"{folder}/nodes/a.conf", f"NUM_CPUS = {cores}\nMEMORY = 4096")

    def job(self, text, name="job.sub"):
        return self.write(name, f"executable = absent\n+SimulatedRuntime = {HOUR}\n{text}")

    def printed(self, *arguments):
        assert run(["--config", "pool", "--start", MONDAY, *arguments]) == 0
        out, self.warnings = self.capsys.readouterr()
        return out

    def figures(self, *arguments):
        figures = json.loads(self.printed("--json", "--trace", "trace.csv", *arguments))
        self.starts = list(csv.DictReader(Path("trace.csv").read_text().splitlines()))
        assert figures["jobs"] == figures["completed"] + figures["unfinished"] + figures["never_ran"]
        return figures


@pytest.fixture
def workspace(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TZ", "UTC")
    workspace = Workspace(capsys)
    workspace.pool()
    yield workspace
    monkeypatch.undo()
    time.tzset()
