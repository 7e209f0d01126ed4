"""Finding a few jobs in a long history, which is written straight into the store from one real record."""

import os
from contextlib import closing

from harness import Bench, Heading, Options, Rows, running, side_by_side
from msgspec.structs import replace

from roost.config import pool_paths
from roost.daemons.schedd.main import NAME, STORE_FILE
from roost.daemons.schedd.storage.records import Commit, HistoryTransfer
from roost.daemons.schedd.storage.store import QueueStore
from roost.protocol.messages.common import JobId
from roost.protocol.messages.requests import Selection

REPEATS = 5
CLUSTER_SIZE = 10_000
FIRST_COPY = 1000
OLD_OWNER = "ada"
"""Has only the oldest of the copies."""
CONSTRAINTS = (
    "ExitCode == 7",
    'Owner == "bob" && JobStatus == 4 && ExitCode != 0',
    "RequestMemory > 4096",
    "CompletionDate > time() - 3600",
    "CompletionDate - JobStartDate > 86400",
    'Args == "sample"',
    'regexp("^--seed [0-9]", Args)',
    'regexp("[xy]$", Args)',
)
"""None holds for any record. In a cluster, no two jobs have the same dates or arguments."""


def measure(options: Options) -> Rows:
    """condor_history with ten records and with a million."""
    clusters = options.size(100)
    with running(options, "MAX_HISTORY_JOBS = 100000000") as bench:
        bench.pool.remove(bench.pool.submit({"executable": "/bin/true", "hold": "true"}))
        copy_record(bench, OLD_OWNER, range(FIRST_COPY, FIRST_COPY + 1), 10)
        short = _lookups(bench)
        copy_record(bench, "bob", range(FIRST_COPY + 1, FIRST_COPY + 1 + clusters), CLUSTER_SIZE)
        long = _lookups(bench)
    yield Heading("Seconds, with a history of", ["10 jobs", f"{clusters * CLUSTER_SIZE:,}"])
    yield from side_by_side([short, long])


def _lookups(bench: Bench) -> dict[str, float]:
    def timed(arguments: str, lines: int, repeats: int = REPEATS) -> float:
        return bench.time(f"condor_history {arguments} -af ProcId | wc -l", lines, repeats)

    return {
        "`condor_history -limit 10`": timed("-limit 10", 10),
        "`condor_history JOB`, for the oldest": timed(f"{FIRST_COPY}.3", 1),
        "`condor_history CLUSTER`, for the oldest": timed(f"{FIRST_COPY}", 10),
        "`condor_history OWNER`, who has the 10 oldest": timed(OLD_OWNER, 10),
        "`condor_history -constraint 'ClusterId == N'`": timed(
            f"-constraint 'ClusterId == {FIRST_COPY}'", 10
        ),
    } | {f"`-constraint '{text}'`": timed(f"-constraint '{text}'", 0, repeats=3) for text in CONSTRAINTS}


def _own_values(proc: int) -> dict[str, object]:
    started = 1_600_000_000 + 7 * proc
    return {
        "ProcId": proc,
        "Args": f"--sample {proc}",
        "ExitCode": proc % 3,
        "JobStartDate": started,
        "CompletionDate": started + proc % 5,
    }


def copy_record(bench: Bench, owner: str, clusters: range, size: int) -> None:
    path = os.path.join(pool_paths.state_dir(bench.master.config(), NAME), STORE_FILE)
    bench.master.stop()
    with closing(QueueStore(path, max_history=10**8)) as store:
        (real,) = store.entries(Selection([JobId(1, 0)]), None, forwards=True)
        jobs = [replace(real.job, ad=real.job.ad | _own_values(proc)) for proc in range(size)]
        for number in clusters:
            shared = real.cluster.ad | {"ClusterId": number, "Owner": owner}
            cluster = replace(real.cluster, owner=owner, size=size, ad=shared)
            departures = [
                HistoryTransfer(JobId(number, proc), owner, False, job) for proc, job in enumerate(jobs)
            ]
            store.commit(Commit(clusters=[(number, cluster)], departures=departures))
    bench.master.start()
