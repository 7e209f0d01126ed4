"""The same short script on a throw-away Slurm of one node: as a job array, and through one allocation."""

import os
import shutil
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

from harness import SMALL_JOB, Bench, Figure, Heading, Options, Rows, Skipped, expect, running

CORES = 4
POLL_S = 1.0
POOL = "DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD\nGROW_HOST = 127.0.0.1\n"


def measure(options: Options) -> Rows:
    """Short jobs through one Slurm allocation, beside a Slurm job array."""
    sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
    engines, count = import_module("engines"), options.size(5000)
    if os.geteuid() or not (engines.find("slurmctld") and shutil.which("sbatch")):
        raise Skipped("it needs root and Slurm, which .ci/install-engines installs")
    with (
        tempfile.TemporaryDirectory(prefix="roost-slurm-") as folder,
        engines.slurm(
            Path(folder), CORES, "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0"
        ) as env,
        running(options, POOL) as bench,
    ):
        bench.write("job.sh", '#!/bin/sh\necho "${1:-$SLURM_ARRAY_TASK_ID}"\n')
        grown, array = (
            _through_roost(bench, env["SLURM_CONF"], count),
            _as_array(bench, env["SLURM_CONF"], count),
        )
    yield Heading(f"{count:,} short jobs on {CORES} cores of Slurm", ["s"])
    yield Figure("As a job array", [array])
    yield Figure("Through one allocation, with the wait for it", [grown], array / 10)


def _through_roost(bench: Bench, slurm_conf: str, count: int) -> float:
    job = f"executable = job.sh\narguments = $(Process)\noutput = roost.$(Process)\nlog = log\n{SMALL_JOB}"
    bench.write("job.sub", f"{job}queue {count}\n")
    started = time.time()
    bench.output(
        f"condor_submit job.sub; roost grow slurm --max-nodes 1 --cpus {CORES} --env SLURM_CONF={slurm_conf}"
    )
    bench.output("condor_wait log; roost grow stop")
    expect(
        bench.output("condor_history -af LastRemoteHost | cut -d@ -f2 | sort -u | wc -l"),
        "1",
        "The count of nodes",
    )
    return _last_output_at(bench, "roost", count) - started


def _as_array(bench: Bench, slurm_conf: str, count: int) -> float:
    started, export = time.time(), f"export SLURM_CONF={slurm_conf}"
    bench.output(f"{export}; sbatch --array=0-{count - 1} --mem=64M --output=array.%a job.sh")
    while bench.output(f"{export}; squeue --noheader"):
        time.sleep(POLL_S)
    return _last_output_at(bench, "array", count) - started


def _last_output_at(bench: Bench, stem: str, count: int) -> float:
    outputs = [bench.work / f"{stem}.{number}" for number in range(count)]
    expect([path.read_text() for path in outputs], [f"{n}\n" for n in range(count)], stem)
    return max(path.stat().st_ctime for path in outputs)
