"""The usage totals: what each job adds, and that they outlast the history."""

import pytest
from schedd_harness import BOB, EPOCH, RETRY, ScheddHarness

from roost.daemons.schedd.storage import usage_tables
from roost.protocol.messages.claims import StartRun
from roost.protocol.messages.requests import QueryHistory, Selection
from roost.protocol.messages.usage import QueryUsage, QueryUsageOverTime, Totals


def totals_by(harness, dimension, **filters):
    return {name: totals for (name,), totals in harness.ask(QueryUsage([dimension], **filters)).rows}


def run_for(harness, seconds, code=0, node="a", **usage):
    run = harness.start(node)
    harness.time += seconds
    harness.exit(run, code, node, usage=usage)
    harness.wait(1)


def test_totals_outlast_the_history_and_a_restart():
    harness = ScheddHarness("MAX_HISTORY_JOBS = 1")
    harness.submit(RequestCpus=2, RequestGPUs=1, RequestMemory=1000, RequestDisk=2048)
    harness.wait(30)
    run_for(harness, 100, 3, MemoryUsage=250, DiskUsage=1024, RemoteUserCpu=101.0)
    harness.submit(user=BOB)
    harness.act("remove", "2", BOB)
    harness.restart()

    assert [ads.id for ads in harness.ask(QueryHistory(Selection())).clusters] == [2]
    assert totals_by(harness, "user") == {
        "ada": Totals(1, 1, 0, 1, 30, 100, 200, 100, 101, 1, 1000, 250, 1, 2, 1, 30, 250, 1, 1.0),
        "bob": Totals(jobs=1, removed=1),
    }


def test_a_result_that_stays_in_the_queue_counts_at_once_and_only_once():
    harness = ScheddHarness()
    harness.submit(LeaveJobInQueue="=JobStatus == 4")
    run_for(harness, 10)
    before = totals_by(harness, "batch")
    harness.act("remove")
    assert totals_by(harness, "batch") == before
    assert (before["ID: 1"].jobs, before["ID: 1"].removed) == (1, 0)


def test_each_node_and_each_hour_gets_the_time_that_was_spent_there():
    harness = ScheddHarness()
    harness.submit(RequestCpus=2, JobLeaseDuration=10**6, **RETRY)
    run = harness.start("a")
    harness.time += 5400
    harness.evict(run)
    harness.connect("a")
    assert harness.take(StartRun)
    harness.connect("a")
    run_for(harness, 600, node="b")

    by_node = totals_by(harness, "node")
    assert {node: (each.jobs, round(each.core_s)) for node, each in by_node.items()} == {
        "a": (0, 10_800),
        "b": (1, 1200),
    }
    over_time = harness.ask(QueryUsageOverTime())
    assert [(step.start - EPOCH, step.user, round(step.core_s)) for step in over_time.steps] == [
        (0, "ada", 7200),
        (3600, "ada", 4800),
    ]


@pytest.mark.parametrize(
    ("filters", "batches"),
    [
        ({}, {"ID: 1": 1, "flow": 3, "ID: 4": 1}),
        ({"clusters": [1, 4]}, {"ID: 1": 1, "ID: 4": 1}),
        ({"clusters": [2]}, {"flow": 3}),
        ({"clusters": [3]}, {"flow": 2}),
        ({"clusters": [0, 2**63 - 1]}, {}),
        ({"users": ["bob"]}, {"ID: 4": 1}),
        ({"users": ["' OR 1 --"]}, {}),
        ({"since": EPOCH + 1000}, {"ID: 4": 1}),
        ({"since": 2**63 - 1}, {}),
    ],
)
def test_filters(filters, batches):
    harness = ScheddHarness()
    harness.submit(IsNoopJob=True)
    harness.submit(IsNoopJob=True, JobBatchName="flow")
    harness.submit(2, IsNoopJob=True, JobBatchName="flow", DAGManJobId=2)
    harness.wait(1000)
    harness.submit(user=BOB, IsNoopJob=True)
    assert {name: each.jobs for name, each in totals_by(harness, "batch", **filters).items()} == batches


def test_pages_cover_every_row_once(monkeypatch):
    monkeypatch.setattr(usage_tables, "PAGE_ROWS", 2)
    harness = ScheddHarness()
    for gap_s in (0, 0, 0, 900, 900, 0, 5000, 900):
        harness.wait(gap_s)
        harness.submit(IsNoopJob=True)
    since, counts = 0, []
    while since is not None:
        page = harness.ask(QueryUsage([], since=since))
        since = page.more_since
        counts += [totals.jobs for _, totals in page.rows]
    assert counts == [3, 3, 2]


def test_absurd_figures_and_computed_names_are_left_out():
    harness = ScheddHarness()
    harness.submit(RequestGPUs=1e300, RequestCpus=-4, Environment="KEY=secret", JobBatchName="=Environment")
    run_for(harness, 10)
    ((batch, totals),) = totals_by(harness, "batch").items()
    assert (batch, totals.core_s, totals.gpu_s) == ("ID: 1", 10, 0)
