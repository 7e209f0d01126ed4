"""How long `roost simulate` takes to play four days of a busy pool."""

import json
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import Figure, Heading, Options, Rows, expect, output_of

CORES = 10
JOBS_FOR_EACH_CORE = 100
HOUR_S = 3600


def measure(options: Options) -> Rows:
    """roost simulate, with 100,000 one-hour jobs on 1,000 slots."""
    nodes = options.size(100)
    jobs = nodes * CORES * JOBS_FOR_EACH_CORE
    with TemporaryDirectory(prefix="roost-bench-") as name:
        folder = Path(name)
        (folder / "nodes").mkdir()
        (folder / "pool.conf").write_text(f"NUM_CPUS = {CORES}\nMEMORY = 65536\n")
        for number in range(nodes):
            (folder / "nodes" / f"node{number}.conf").touch()
        (folder / "job.sub").write_text(f"executable = job\n+SimulatedRuntime = {HOUR_S}\nqueue {jobs}\n")
        roost, started = str(Path(sys.executable).with_name("roost")), time.perf_counter()
        result = json.loads(output_of(roost, "simulate", "--config", ".", "--json", "job.sub", folder=folder))
        seconds = time.perf_counter() - started
    expect(
        (result["completed"], result["makespan_s"] // HOUR_S), (jobs, JOBS_FOR_EACH_CORE), "the simulation"
    )
    yield Heading("`roost simulate`", ["s"])
    yield Figure(f"{jobs:,} one-hour jobs on {nodes} nodes of {CORES} cores", [seconds], 60)
