"""Run short jobs on HyperQueue, in the working folder. The last line printed is the time that it began.

Usage: python with_hyperqueue.py PROGRAM COUNT SLOTS
"""

import sys
import time
from tempfile import TemporaryDirectory

from hyperqueue import Client, Job, LocalCluster  # type: ignore
from hyperqueue.cluster import WorkerConfig  # type: ignore


def run(client: Client, program: str, numbers: range) -> None:
    job = Job(default_workdir=".")
    for number in numbers:
        job.program([program, str(number)], stdout=f"out.{number}", stderr=None)
    client.wait_for_jobs([client.submit(job)])


def main(program: str, count: int, slots: int) -> None:
    with TemporaryDirectory() as home, LocalCluster(home, WorkerConfig(cores=slots)) as cluster:
        client = cluster.client()
        run(client, program, range(count, count + 1))  # Its worker is up once this is done.
        started = time.time()
        run(client, program, range(count))
    print(started)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
