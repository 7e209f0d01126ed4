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
RUNTIMES = {"30 to 90 minutes": "1800 + random(3600)", "exactly an hour": "3600"}
"""Equal jobs end together, a thousand to a step. Others cost each daemon steps of their own."""


def measure(options: Options) -> Rows:
    """roost simulate, with 100,000 jobs of about an hour on 1,000 slots."""
    nodes = options.size(100)
    yield Heading("`roost simulate`", ["s"])
    for length, runtime in RUNTIMES.items():
        title = f"{nodes * CORES * JOBS_FOR_EACH_CORE:,} jobs of {length} on {nodes} nodes of {CORES} cores"
        yield Figure(title, [_seconds(nodes, runtime)], 30)


def _seconds(nodes: int, runtime: str) -> float:
    jobs = nodes * CORES * JOBS_FOR_EACH_CORE
    with TemporaryDirectory(prefix="roost-bench-") as name:
        folder = Path(name)
        (folder / "nodes").mkdir()
        (folder / "pool.conf").write_text(f"NUM_CPUS = {CORES}\nMEMORY = 65536\n")
        for number in range(nodes):
            (folder / "nodes" / f"node{number}.conf").touch()
        (folder / "job.sub").write_text(f"executable = job\n+SimulatedRuntime = {runtime}\nqueue {jobs}\n")
        roost, started = str(Path(sys.executable).with_name("roost")), time.perf_counter()
        result = json.loads(output_of(roost, "simulate", "--config", ".", "--json", "job.sub", folder=folder))
        seconds = time.perf_counter() - started
    is_on_time = abs(result["makespan_s"] / HOUR_S - JOBS_FOR_EACH_CORE) < 5
    expect((result["completed"], is_on_time), (jobs, True), "the simulation")
    return seconds
