"""`roost report` over a million jobs, whose totals are written straight into the store."""

import os
import time
from contextlib import closing

from harness import Bench, Heading, Options, Rows, running, side_by_side

from roost.config import pool_paths
from roost.daemons.schedd.main import NAME, STORE_FILE
from roost.daemons.schedd.storage.job_usage import JobUsage, UsageKey
from roost.daemons.schedd.storage.records import Commit
from roost.daemons.schedd.storage.store import QueueStore
from roost.protocol.messages.usage import HOUR_S, PERIOD_S, Totals

GAP_S = 30
"""Between two jobs' ends, so that a million take a year."""
USERS, NODES = 20, 10
ONE_JOB = Totals(1, 0, 0, 1, 60, 600, 600, 0, 540.5, 1, 2048, 900, 1, 1024, 80.5, 60, 900, 80.5, 0.9)


def measure(options: Options) -> Rows:
    """roost report with a million jobs, in clusters of a thousand and of one."""
    jobs, columns = options.size(1_000_000), []
    for cluster_size in (1000, 1):
        with running(options) as bench:
            write_totals(bench, jobs, cluster_size)
            columns.append(
                {
                    f"`roost report {arguments}`": bench.time(
                        f"roost report {arguments} --csv | wc -l", lines, 1
                    )
                    for arguments, lines in (
                        ("--by node", NODES + 1),
                        ("--by queue --since 30d", 2),
                        ("1", 2),
                    )
                }
            )
    yield Heading(f"Seconds, with {jobs:,} jobs in clusters of", ["1,000", "1"])
    yield from side_by_side(columns)


def write_totals(bench: Bench, jobs: int, cluster_size: int) -> None:
    path = os.path.join(pool_paths.state_dir(bench.master.config(), NAME), STORE_FILE)
    start = int(time.time()) - jobs * GAP_S

    def usage_of(number: int) -> JobUsage:
        ended, cluster = start + number * GAP_S, 1 + number // cluster_size
        user, node = f"user{cluster % USERS}", f"node{number % NODES}"
        key = UsageKey(ended // PERIOD_S * PERIOD_S, cluster, 0, user, "", "", f"ID: {cluster}", "fit", node)
        return JobUsage([(key, ONE_JOB)], [(ended // HOUR_S * HOUR_S, user, ONE_JOB.core_s, 0)])

    bench.master.stop()
    with closing(QueueStore(path, max_history=1)) as store:
        store.commit(Commit(usage=list(map(usage_of, range(jobs)))))
    bench.master.start()
