"""What a shared pool's accounts, isolation and limits cost a short job."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from harness import FOUR_SLOTS, SMALL_JOB, Figure, Heading, Options, Rows, Skipped, expect, output_of, running

REPEATS = 5
SUBMITTER = "nobody"


def measure(options: Options) -> Rows:
    """Short jobs in a shared pool beside a personal one. It needs root and Mosquitto."""
    if os.geteuid() != 0 or not shutil.which("mosquitto"):
        raise Skipped("it needs root and Mosquitto")
    count = options.size(500)
    yield Heading("Seconds to the last output, 4 at a time", [f"{count:,} jobs"])
    with (
        running(options) as bench,
        _shared_pool("ENFORCE_JOB_LIMITS = false") as unlimited,
        _shared_pool("") as usual,
    ):
        # The pools take turns, so that a change in the machine's load bears on all three.
        pools = [(bench.pool.environment(), None), (unlimited, SUBMITTER), (usual, SUBMITTER)]
        rounds = [[_seconds(*pool, count) for pool in pools] for _ in range(REPEATS)]
    personal_s, unlimited_s, usual_s = map(median, zip(*rounds, strict=True))
    yield Figure("A personal pool", [personal_s])
    yield Figure("A shared pool with `ENFORCE_JOB_LIMITS = false`", [unlimited_s])
    yield Figure("A shared pool", [usual_s], goal=2 * personal_s)


@contextmanager
def _shared_pool(settings: str) -> Iterator[dict[str, str]]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    with tempfile.TemporaryDirectory(prefix="roost-bench-") as folder:
        Path(folder, "pool.conf").write_text(f"{FOUR_SLOTS}{settings}\n")
        where = ("--name", "localhost", "--listen", "127.0.0.1", "--port", port)
        output_of("roost", "init", "--dir", folder, "--with-node", *where)
        try:
            yield {"CONDOR_CONFIG": f"{folder}/condor_config"}
        finally:
            output_of("roost", "down", "--dir", folder)


def _seconds(environment: dict[str, str], user: str | None, count: int) -> float:
    with tempfile.TemporaryDirectory(prefix="roost-bench-") as name:
        folder = Path(name)
        (folder / "job.sh").write_text("#!/bin/sh\necho $1\n")
        (folder / "job.sh").chmod(0o755)
        description = "executable = job.sh\narguments = $(Process)\noutput = out.$(Process)\nlog = log\n"
        (folder / "job.sub").write_text(f"{description}{SMALL_JOB}queue {count}\n")
        if user:
            shutil.chown(folder, user)
        started = time.time()
        for command in (["condor_submit", "job.sub"], ["condor_wait", "-wait", "900", "log"]):
            env = os.environ | environment
            subprocess.run(command, cwd=folder, env=env, user=user, check=True, stdout=subprocess.DEVNULL)
        outputs = [folder / f"out.{number}" for number in range(count)]
        expect([path.read_text() for path in outputs], [f"{n}\n" for n in range(count)], "the jobs")
        return max(path.stat().st_ctime for path in outputs) - started
