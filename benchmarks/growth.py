"""Commands and API calls on a small input, a large one, and ten times that.

A time that grows more than tenfold between the last two columns is a fault.
"""

from collections.abc import Callable

from harness import SMALL_JOB, Bench, Heading, Options, Rows, running, side_by_side
from long_queue import ONE_THAT_RUNS, RUN_ONE, STUCK_JOB

NODES = 10
STATIC_SLOTS = """
NUM_CPUS = {0}
MEMORY = {0} * 1024
SLOT_TYPE_1 = cpus=1
SLOT_TYPE_1_PARTITIONABLE = false
NUM_SLOTS_TYPE_1 = {0}
"""

Times = dict[str, float]


def _table(unit: str, small: int, large: int, times_at: Callable[[int], Times]) -> Rows:
    sizes = (small, large, 10 * large)
    yield Heading(f"Seconds, with this many {unit}", [f"{size:,}" for size in sizes])
    yield from side_by_side(map(times_at, sizes))


def _time_all(bench: Bench, *commands: tuple[str, str, object]) -> Times:
    """For each: the command, what its output is piped through, and what that must print."""
    return {
        f"`{command}`": bench.time(f"{command} | {output_filter}", prints)
        for command, output_filter, prints in commands
    }


def of_commands(options: Options) -> Rows:
    """The commands on 20, 20,000 and 200,000 jobs."""

    def times_at(count: int) -> Times:
        with running(options) as bench:
            bench.write("job.sub", f"{STUCK_JOB}queue {count}\n")
            total = "awk '/ jobs; / { print $(NF - 13); exit }'"
            in_log = "{{ cat >/dev/null; grep -c '^{} ' stuck.log; }}".format
            return _time_all(
                bench,
                ("roost check job.sub", "grep -c -m1 Absent", 1),
                ("condor_submit job.sub", "grep -o '^[0-9]* job'", f"{count} job"),
                ("condor_q", total, count),
                ("condor_q -nobatch", "grep -c ' true '", count),
                ("condor_q -af Sample", "wc -l", count),
                ("condor_q -constraint 'Sample == 7' -af ProcId", "cat", 7),
                ("condor_q -long", "grep -c '^Sample = '", count),
                ("condor_q -json", "grep -c '\"Sample\":'", count),
                ("roost why 1", "grep -c -m1 Absent", 1),
                ("condor_qedit 1 Note 5", "grep -o '[0-9]* matching'", f"{count} matching"),
                ("condor_prio -p 3 1", in_log("033"), count),
                ("condor_hold 1", in_log("012"), count),
                ("condor_release 1", in_log("013"), count),
                ("condor_rm 1", "grep -c 'marked for removal'", 1),
                ("condor_wait stuck.log", "cat", "All jobs done."),
                ("condor_history 1 -af Note", "grep -c 5", count),
                ("condor_history", "grep -c ' X '", count),
            )

    return _table("jobs", 20, options.size(20_000), times_at)


def of_clusters(options: Options) -> Rows:
    """The commands on 10, 500 and 5,000 jobs, each a cluster and an autocluster of its own."""

    def times_at(count: int) -> Times:
        def submit_all() -> int:
            texts = (f"{STUCK_JOB}requirements = TARGET.Absent > {n}\nqueue" for n in range(count))
            return sum(bench.pool.submit(text, folder=bench.work).size for text in texts)

        with running(options) as bench:
            bench.write("run.sub", ONE_THAT_RUNS)
            return {
                "`submit()` of each in turn": bench.time_call(submit_all, count, "submit()"),
                "Submit one more that can run, and wait for it": bench.time(RUN_ONE, "hi"),
            } | _time_all(
                bench,
                ("condor_q", "grep -c ' ID: '", count),
                ("condor_q -json", "grep -c '\"Sample\":'", count),
                ("condor_q -analyze", "grep -c -m1 .", 1),
                ("condor_hold -all", "{ cat >/dev/null; grep -c '^012 ' stuck.log; }", count),
                ("condor_rm -all", "grep -c 'marked for removal'", 1),
                ("condor_history", "grep -c ' X '", count),
            )

    return _table("clusters", 10, options.size(500), times_at)


def of_api(options: Options) -> Rows:
    """The Python API on 10, 5,000 and 50,000 jobs."""

    def times_at(count: int) -> Times:
        with running(options) as bench:
            pool, items = bench.pool, [{"Name": f"n{number}"} for number in range(count)]
            calls: dict[str, Callable[[], int]] = {
                "submit(items=...)": lambda: pool.submit(STUCK_JOB, items=items, folder=bench.work).size,
                "query()": lambda: len(pool.query()),
                "query(attributes=...)": lambda: len(pool.query(attributes=["Sample"])),
                "edit()": lambda: len(pool.edit(1, {"Note": 5})),
                "hold()": lambda: len(pool.hold(1)),
                "release()": lambda: len(pool.release(1)),
                "remove()": lambda: len(pool.remove(1)),
                "wait()": lambda: len(pool.wait(1)),
                "history()": lambda: len(pool.history()),
            }
            return {f"`{name}`": bench.time_call(call, count, name) for name, call in calls.items()}

    return _table("jobs", 10, options.size(5000), times_at)


def of_slots(options: Options) -> Rows:
    """The commands on 10, 1,000 and 10,000 slots."""

    def times_at(count: int) -> Times:
        hosts = {f"node{number}": "" for number in range(NODES)}
        with running(options, STATIC_SLOTS.format(count // NODES), hosts) as bench:
            bench.write("job.sub", f"{STUCK_JOB}queue\n")
            bench.output("condor_status -long >dump")
            return _time_all(
                bench,
                ("condor_status", "grep -c ^slot", count),
                ("condor_status -af Name", "wc -l", count),
                ("condor_status -constraint 'SlotID == 1' -af Name", "wc -l", NODES),
                ("condor_status -long", "grep -c '^SlotID = '", count),
                ("condor_status -json", "grep -c '\"SlotID\":'", count),
                ("roost check job.sub --machines dump", "grep -c -m1 Absent", 1),
                ("condor_submit job.sub", "grep -o '^[0-9]* job'", "1 job"),
                ("condor_q", "grep -c 'ID: 1 '", 1),
                ("roost why 1.0", "grep -c -m1 Absent", 1),
                ("condor_q -better-analyze 1.0", "grep -c -m1 Absent", 1),
            )

    return _table("slots", NODES, NODES * options.size(100), times_at)


def of_dags(options: Options) -> Rows:
    """DAGs of 10, 2,000 and 20,000 nodes."""

    def times_at(count: int) -> Times:
        with running(options) as bench:
            bench.write("node.sub", f"executable = /bin/true\n{SMALL_JOB}queue\n")
            names = [f"n{number}" for number in range(count)]
            first, second = " ".join(names[: count // 2]), " ".join(names[count // 2 :])
            nodes = "".join(f"JOB {name} node.sub NOOP\n" for name in names)
            bench.write("w.dag", f"{nodes}PARENT {first} CHILD {second}\n")
            check = "condor_submit_dag -no_submit w.dag >/dev/null; ls *.condor.sub"
            run = "{ condor_submit_dag -force w.dag; condor_wait w.dag.dagman.log; } >/dev/null"
            return {
                "`condor_submit_dag -no_submit`": bench.time(check, "w.dag.condor.sub"),
                "Run them as NOOP, each of one half before all of the other": bench.time(
                    f"{run}; condor_history 1 -af DAG_NodesDone", count
                ),
            }

    return _table("nodes in a DAG", 10, options.size(2000), times_at)
