"""With no shared store, large files cross the broker."""

import os
import random
import signal

import pytest

SUBMIT = """
    executable = job.sh
    should_transfer_files = YES
    transfer_input_files = large, many
    transfer_output_files = copy, many
    output_directory = out.$(Process)
    log = job.log
    queue {count}
"""


@pytest.fixture
def apart(start_pool):
    pool = start_pool("SHARED_FILE_STORE = false\nHEARTBEAT_INTERVAL = 0.5")
    pool.write("job.sh", "#!/bin/sh\n{ cat large; echo more; } >copy\n")
    for number in range(300):
        pool.write(f"many/{number}", f"{number}\n" * 100)
    return pool


def run(pool, megabytes, count, meanwhile=lambda: None):
    data = random.Random(1).randbytes(megabytes << 20)
    (pool.work / "large").write_bytes(data)
    pool.submit(SUBMIT.format(count=count))
    meanwhile()
    pool.run("condor_wait", "job.log", timeout=60)
    for proc in range(count):
        assert (pool.work / f"out.{proc}/copy").read_bytes() == data + b"more\n"
        assert pool.read(f"out.{proc}/many/299") == "299\n" * 100
    assert pool.read("job.log").count("Job terminated.") == count


def test_each_store_gets_one_copy_and_lets_go_of_it(apart):
    run(apart, megabytes=5, count=3)
    stores = list(apart.dir.glob("files/*/*/cache"))
    assert len(stores) == 2
    for store in stores:
        assert sum(blob.stat().st_size >= 5 << 20 for blob in store.iterdir()) == 2
    apart.wait_for(lambda: not list(apart.dir.glob("files/*/*/held-by-*/*")), "every blob to be let go")


@pytest.mark.parametrize(
    ("victim", "receiver"), [("broker", "node"), ("schedd", "node"), ("schedd", "schedd")]
)
def test_a_transfer_survives_a_killed_daemon(apart, victim, receiver):
    pids = apart.pids()

    def is_receiving():
        in_cache = list(apart.dir.glob("files/node*/*/cache/*"))
        partial = list(apart.dir.glob(f"files/{receiver}*/*/held-by-*/incoming.*"))
        return partial and (receiver == "node" or in_cache)

    def kill_midway():
        apart.wait_for(is_receiving, "a transfer", longest_pause=0.005)
        os.kill(pids[victim], signal.SIGKILL)

    run(apart, megabytes=100, count=1, meanwhile=kill_midway)


def test_a_job_runs_again_if_its_node_has_lost_the_outputs(apart):
    """As after a reboot, the startd comes back with its unreported result but an empty store."""
    pids, go = apart.pids(), apart.work / "go"
    apart.write(
        "job.sh", f"#!/bin/sh\necho >>{go}.runs; until [ -e {go} ]; do sleep 0.02; done; seq 50000 >made\n"
    )
    apart.submit("executable = job.sh\nshould_transfer_files = YES\nlog = job.log\nqueue")
    apart.wait_for(lambda: "Job executing" in apart.read("job.log"), "the job to start")
    os.kill(pids["schedd"], signal.SIGSTOP)
    try:
        go.touch()
        apart.wait_for(lambda: list(apart.dir.glob("spool/startd*/results/*")), "the result to be kept")
        for blob in apart.dir.glob("files/node*/*/*/*"):
            blob.unlink()
        apart.kill(next(name for name in pids if name.startswith("startd")))
    finally:
        os.kill(pids["schedd"], signal.SIGCONT)
    apart.run("condor_wait", "job.log")
    assert (apart.read("go.runs"), apart.read("made")[-6:]) == ("\n\n", "50000\n")
