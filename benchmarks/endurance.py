"""Whether anything in a pool grows with the number of jobs that it has run.

The limits on the histories and the file store are lowered, so that the first round reaches them.
"""

from pathlib import Path

from harness import FOUR_SLOTS, SMALL_JOB, Bench, Heading, Options, Rows, expect, running, side_by_side

ROUNDS = 40
SHOWN = (1, 4, 10, 20, 30, 40)
SETTINGS = f"{FOUR_SLOTS}MAX_HISTORY_JOBS = 2000\nMAX_EPOCH_HISTORY_ADS = 8000\nMAX_FILE_STORE_MB = 5\n"
JOB = f"executable = /bin/true\ntransfer_executable = false\nlog = log\n{SMALL_JOB}"
LARGE_INPUTS = 10


def measure(options: Options) -> Rows:
    """Memory and disk over 200,000 jobs, 10,000 of them each in a cluster of its own."""
    each_round = options.size(5000)
    with running(options, SETTINGS) as bench:
        samples = [_round(bench, number, each_round) for number in range(ROUNDS)]
    yield Heading("MB, after this many jobs", [f"{rounds * each_round:,}" for rounds in SHOWN])
    yield from side_by_side(samples[rounds - 1] for rounds in SHOWN)


def _round(bench: Bench, number: int, count: int) -> dict[str, float]:
    """No two of the small clusters have the same requirements, so each is matched and claims a slot anew."""
    singles, fresh_inputs = count // 20, "transfer_input_files = input.$(Process)"
    bench.output(f"rm -f log; for n in `seq 0 {LARGE_INPUTS}`; do head -c 1M /dev/urandom >input.$n; done")
    bench.pool.submit(f"{JOB}{fresh_inputs}\nqueue {LARGE_INPUTS}", folder=bench.work)
    for single in range(singles):
        requirements = f"requirements = TARGET.Memory > -{number * count + single}"
        bench.pool.submit(f"{JOB}{requirements}\nqueue", folder=bench.work)
    bench.pool.submit(f"{JOB}queue {count - singles - LARGE_INPUTS}", folder=bench.work)
    ended = bench.output("condor_wait log >/dev/null; grep -c 'return value 0' log")
    expect(ended, str(count), "the count of jobs that ended well")
    sizes = {f"The {name}'s memory": size for name, size in bench.resident().items()} | {
        "The queue and the history, on disk": _bytes_in(bench, "spool"),
        "The logs": _bytes_in(bench, "log"),
        "The file store": _bytes_in(bench, "files"),
    }
    return {what: size / 1e6 for what, size in sizes.items()}


def _bytes_in(bench: Bench, folder: str) -> float:
    return float(bench.output(f"du -sb {Path(bench.pool.dir, folder)} 2>/dev/null | cut -f1"))
