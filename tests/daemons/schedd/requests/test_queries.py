"""Querying the queue and the history, a page at a time."""

import pytest
from schedd_harness import ADA, BOB, EVERYTHING, JOB, ScheddHarness, ids_in, job_id

from roost.daemons.schedd.requests import queries
from roost.daemons.schedd.storage import history_columns
from roost.protocol.messages import requests


def test_pages_join_up(monkeypatch):
    monkeypatch.setattr(queries, "PAGE_JOBS", 2)
    harness = ScheddHarness()
    harness.submit(3, Twice="=ProcId * Two", Two=2)
    harness.submit(4, Twice=0)
    request, seen = requests.QueryJobs(requests.Selection(constraint="ProcId != 1"), ["Twice"]), []
    while not seen or request.after:
        page = harness.ask(request)
        seen += [(c.id, proc["ProcId"], "Two" in c.shared) for c in page.clusters for proc in c.procs]
        request.after = page.more_after
    assert seen == [(1, 0, True), (1, 2, True), (2, 0, False), (2, 2, False), (2, 3, False)]


def test_the_history_keeps_the_latest():
    harness = ScheddHarness("MAX_HISTORY_JOBS = 3")
    for cluster in "123":
        harness.submit(2)
        harness.act("remove", cluster)
    assert ids_on(harness.ask(requests.QueryHistory(EVERYTHING, []))) == ["3.1", "3.0", "2.1"]


def ids_on(page):
    return [f"{cluster.id}.{job['ProcId']}" for cluster in page.clusters for job in cluster.procs]


@pytest.mark.parametrize("forwards", [True, False])
def test_history_pages_have_each_named_job_once_in_the_order_of_leaving(forwards):
    harness = ScheddHarness()
    for user in (ADA, BOB, BOB):
        harness.submit(2, user)
    for job in ("2.1", "1.1", "3.0", "3.1", "1.0", "2.0"):
        harness.act("remove", job, ADA if job[0] == "1" else BOB)
    named = requests.Selection([job_id("1.0"), job_id("2"), job_id("3.1")], ["ada"])
    request, seen = requests.QueryHistory(named, [], 2, forwards), []
    while not seen or request.after:
        page = harness.ask(request)
        seen += ids_on(page)
        request.after = page.more_after
    assert (seen if forwards else seen[::-1]) == ["2.1", "1.1", "3.1", "1.0", "2.0"]


@pytest.mark.parametrize(
    ("constraint", "clusters"),
    [
        ("ClusterId == 2", "2"),
        ("ProcId == 0 && (MY.clusterid =?= 3 || ClusterId == 1)", "13"),
        ("ClusterId == 1 || ProcId == 0", "123"),
        ("!(ClusterId == 1)", "23"),
        ("ClusterId == 2.0", "2"),
        ("ClusterId == 1 && ClusterId == 2", ""),
        ("ClusterId == 99999999999", ""),
    ],
)
def test_a_constraint_that_names_clusters_selects_as_any_other(constraint, clusters):
    harness, selection = ScheddHarness(), requests.Selection(constraint=constraint)
    for _ in range(3):
        harness.submit()
    wanted = [f"{cluster}.0" for cluster in clusters]
    assert ids_on(harness.ask(requests.QueryJobs(selection, []))) == wanted
    harness.ask(requests.Act("remove", EVERYTHING))
    assert ids_on(harness.ask(requests.QueryHistory(selection, [], forwards=True))) == wanted


def test_large_ads_are_spread_over_pages(monkeypatch):
    monkeypatch.setattr(queries, "PAGE_BYTES", 15_000)
    harness = ScheddHarness()
    for _ in range(3):
        harness.submit(Note="x" * 10_000)
    assert harness.ask(requests.QueryJobs(EVERYTHING)).more_after == job_id("2.0")
    assert harness.ask(requests.Summarize(EVERYTHING, ["Note"])).more_after == job_id("2.0")
    harness.ask(requests.Act("remove", EVERYTHING))
    assert [cluster.id for cluster in harness.ask(requests.QueryHistory(EVERYTHING)).clusters] == [3, 2]


@pytest.mark.parametrize(
    "constraint",
    [
        "Size == 2",
        "Size =?= 2.0",
        "Size is undefined",
        "SIZE > ProcId && Shared == 7",
        "Doubled == 4",
        "Formula == 3",
        'eval("Size") == 2',
        'Note == "size"',
        "CurrentTime - QDate >= 0 && Flag",
        "false",
    ],
)
@pytest.mark.parametrize("spelling", ["Size", "size"])
def test_a_constraint_finds_in_the_history_what_it_found_in_the_queue(monkeypatch, constraint, spelling):
    monkeypatch.setattr(history_columns, "BLOCK_SIZE", 5)
    monkeypatch.setattr(queries, "HISTORY_PAGE_SPAN", 4)
    harness, selection = ScheddHarness(), requests.Selection(constraint=constraint)
    own = [
        {"Size": 2},
        {spelling: 2.0},
        {},
        {"Size": b"1 + 1"},
        {"Note": "size"},
        {"Flag": True},
        {"Size": 9},
    ]
    for shared in ({"Shared": 7, "Doubled": b"2 * Size"}, {"Size": 2, "Formula": b"ProcId + 1"}):
        harness.ask(
            requests.Submit(
                [requests.ClusterAds(harness.ask(requests.NewClusters()).first, JOB | shared, own)]
            )
        )
    expected, found = ids_in(harness.ask(requests.QueryJobs(selection, []))), []
    harness.ask(requests.Act("remove", EVERYTHING))
    page = requests.HistoryPage([], 0, 0)
    while page.more_after is not None:
        found += ids_in(
            page := harness.ask(requests.QueryHistory(selection, [], forwards=True, after=page.more_after))
        )
    assert found == expected
    assert bool(found) == (constraint != "false")


def test_a_costly_constraint_ends_a_page_of_the_history_early(monkeypatch):
    monkeypatch.setattr(queries, "PAGE_COST", 30)
    harness = ScheddHarness()
    harness.submit(100)
    harness.act("remove", "1")
    assert harness.ask(requests.QueryHistory(requests.Selection(constraint="ProcId < 0"))).more_after > 80
