"""Each folder here is a user's story that also passes on HTCondor 23.9: run.sh exits 0 if the pool behaved.

A folder stands alone, so that it can be copied to any pool. Its pool.conf and nodes/ configure that pool.
"""

import os
import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import htcondor2
import pytest
from pools import LivePool

FOLDERS = {path.parent.name: path.parent for path in sorted(Path(__file__).parent.glob("*/run.sh"))}
AT_ONCE = 6
LIMIT_S = 90
LINES_SHOWN = 30
HEADER = re.compile(r"^(\d{3}) \((\d+)\.(-?\d+)\.\d+\) ", re.MULTILINE)
DETAILS = {
    "ReturnValue": r"Job terminated\.\n.*return value (\d+)",
    "HoldReason": r"Job was held\.\n\t(.*)",
    "HoldReasonCode": r"\n\tCode ([1-9]\d*) Subcode",
    "Reason": r"Job was (?:aborted|released)\.\n\t(.*)",
    "SlotName": r"\tSlotName: (.*)",
    "Size": r"Image size of job updated: (\d+)",
}
"""What scripts take from events, and where it stands in their text."""


def play(name, root):
    """Run a scenario on a pool of its own, and give the folder in which it ran."""
    pool, transcript = LivePool(root), root / "transcript"
    for folder in (pool.work, pool.folder):
        shutil.copytree(FOLDERS[name], folder, dirs_exist_ok=True)
    try:
        pool.up()
        with transcript.open("w") as out:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": out}
            script = subprocess.Popen(
                ["bash", "-eux", "run.sh"], cwd=pool.work, env=pool.env, start_new_session=True, **streams
            )
        try:
            script.wait(LIMIT_S)
        except subprocess.TimeoutExpired:
            os.killpg(script.pid, signal.SIGKILL)
        ending = "\n".join(transcript.read_text().splitlines()[-LINES_SHOWN:])
        assert script.wait() == 0, f"{ending}\n{pool.diagnosis()}"
    finally:
        pool.close()
    return pool.work


@pytest.fixture(scope="module")
def played(request, tmp_path_factory):
    """played(name) gives `play`'s result. Scenarios mostly wait, so the selected ones run side by side."""
    with ThreadPoolExecutor(AT_ONCE) as threads:

        @cache
        def started(name):
            return threads.submit(play, name, tmp_path_factory.mktemp("scenario"))

        for item in request.session.items:
            if item.path == request.path:
                started(item.callspec.params["name"])
        yield lambda name: started(name).result()
        threads.shutdown(cancel_futures=True)


@pytest.mark.parametrize("name", FOLDERS)
def test_it_passes_and_htcondor_reads_back_its_logs(played, name):
    logs = list(played(name).rglob("*.log"))
    assert logs
    for log in logs:
        written = [tuple(map(int, header)) for header in HEADER.findall(log.read_text())]
        events = list(htcondor2.JobEventLog(str(log)).events(0))
        assert [(int(event.type), event.cluster, event.proc) for event in events] == written != []
        for event, text in zip(events, log.read_text().split("\n...\n"), strict=False):
            for detail, pattern in DETAILS.items():
                if found := re.search(pattern, text):
                    assert str(event[detail]) == found[1], text
