"""How a long queue affects the schedd's memory, its restart, and commands about other jobs."""

import time

from harness import SMALL_JOB, Bench, Figure, Heading, Options, Rows, expect, running, side_by_side

REPEATS = 9
STUCK_JOB = f"""\
executable = /bin/true
arguments = $(Process)
output = out.$(Process)
log = stuck.log
+Sample = $(Process)
requirements = TARGET.Absent
{SMALL_JOB}"""
"""A job that matches no node."""
ONE_THAT_RUNS = f"executable = /bin/echo\narguments = hi\noutput = hi\nlog = log\n{SMALL_JOB}queue"
RUN_ONE = "rm -f log hi; condor_submit run.sub >/dev/null; condor_wait log >/dev/null; cat hi"


def measure(options: Options) -> Rows:
    """Memory, a restart and one job's commands, with 200,000 jobs queued."""
    count = options.size(200_000)
    with running(options) as bench:
        bench.write("one.sub", f"{STUCK_JOB}queue\n")
        bench.write("many.sub", f"{STUCK_JOB}queue {count}\n")
        bench.write("run.sub", ONE_THAT_RUNS)
        empty, before = _single_job_commands(bench), bench.resident()["schedd"]
        cluster = bench.output("condor_submit -terse many.sub").partition(".")[0]
        full = _single_job_commands(bench)
        submitted = bench.resident()["schedd"]
        started = time.perf_counter()
        bench.output("condor_restart -daemon schedd; condor_q 1.0")
        restart_s = time.perf_counter() - started
        _single_job_commands(bench)
        restarted = bench.resident()["schedd"]
        expect(bench.output(f"condor_q {cluster} -af ProcId | wc -l"), str(count), "the restarted schedd")
    yield Heading(f"{count:,} queued jobs")
    yield Figure("Bytes of the schedd's memory for each", [(submitted - before) / count], 1024)
    yield Figure("The same after a restart", [(restarted - before) / count], 1024)
    yield Figure("Seconds to restart the schedd and get an answer", [restart_s], 5)
    yield Heading("Seconds, with a queue of", ["10 jobs", f"{count:,}"])
    yield from side_by_side([empty, full])


def _single_job_commands(bench: Bench) -> dict[str, float]:
    return {
        "`condor_submit` of one job": bench.time(
            "condor_submit -terse one.sub 2>/dev/null | wc -l", 1, REPEATS
        ),
        "`condor_q JOB`": bench.time("condor_q 1.0 | grep -c '^Total for query: 1 '", 1, REPEATS),
        "`condor_q JOB -af`": bench.time("condor_q 1.0 -af JobStatus", 1, REPEATS),
        "`condor_q -constraint 'ClusterId == N'`": bench.time(
            "condor_q -constraint 'ClusterId == 1' -af JobStatus", 1, REPEATS
        ),
        "Submit one job, and wait for its output": bench.time(RUN_ONE, "hi", REPEATS),
    }
