"""The dashboard's queries, uncached, over a million ended jobs and a large DAG."""

from harness import Bench, Heading, Options, Rows, running, side_by_side
from long_history import CLUSTER_SIZE, copy_record
from long_report import write_totals

from roost.client.pool import Pool
from roost.dashboard import dags, jobs, users
from roost.dashboard.metrics import MetricsReader
from roost.dashboard.snapshot import SnapshotReader


def measure(options: Options) -> Rows:
    """The dashboard and its metrics with a million jobs, and a DAG of 5,000 nodes."""
    clusters, width = options.size(100), options.size(2_500)
    with running(options, "MAX_HISTORY_JOBS = 100000000") as bench, Pool(bench.master.config()) as pool:
        bench.pool.remove(bench.pool.submit({"executable": "/bin/true", "hold": "true"}))
        pool.new_clusters(clusters)  # The copies take these ids, so that the DAG's is later.
        copy_record(bench, "bob", range(2, 2 + clusters), CLUSTER_SIZE)
        write_totals(bench, clusters * CLUSTER_SIZE, 1)
        _run_dag(bench, width)
        (dagman,) = pool.history(limit=1)
        seconds = _queries(bench, pool, dagman["ClusterId"], 2 * width)
    yield Heading(f"Seconds, with {clusters * CLUSTER_SIZE:,} ended jobs", ["Uncached"])
    yield from side_by_side([seconds])


def _run_dag(bench: Bench, width: int) -> None:
    """Only one node has a job. It fails, so that explaining the DAG needs the history."""
    pairs = (f"JOB fit{n} x NOOP\nJOB plot{n} x NOOP\nPARENT fit{n} CHILD plot{n}\n" for n in range(width))
    bench.write("flow.dag", "".join(pairs) + "JOB bad {\nexecutable = /bin/false\n}\n")
    bench.output("condor_submit_dag flow.dag && condor_wait flow.dag.dagman.log")


def _queries(bench: Bench, pool: Pool, dag: int, done: int) -> dict[str, float]:
    snapshots, metrics = SnapshotReader(), MetricsReader()

    def drawn() -> object:
        view = dags.dag_view(pool, dag)
        return view and view.drawing and sum(box.counts.get("done", 0) for box in view.drawing.boxes)

    queries = {
        "The overview, at first": (lambda: snapshots.read(pool).has_older_runs, True),
        "The overview, again": (lambda: snapshots.read(pool).has_older_runs, True),
        "Usage over a year": (lambda: bool(users.usage_chart(pool, 365).series), True),
        "A failed DAG's page": (
            lambda: jobs.batch_page(pool, snapshots.batches, dag).why["status"],
            "failed",
        ),
        f"Its drawing, of {done + 1:,} nodes": (drawn, done),
        "`/metrics`, at first": (lambda: b"roost_jobs_ended" in metrics.read(pool).body, True),
        "`/metrics`, again": (lambda: b"roost_jobs_ended" in metrics.read(pool).body, True),
    }
    return {name: bench.time_call(call, gives, name) for name, (call, gives) in queries.items()}
