"""The schedd's core as users meet it: submitting, acting, editing, asking and waiting."""

import pytest
from schedd_harness import ADA, BOB, EPOCH, JOB, ScheddHarness, ad, job_id

from roost.daemons.schedd.requests import queries
from roost.daemons.schedd.requests.admission import MAX_AD_BYTES
from roost.daemons.schedd.storage import store
from roost.protocol.core import Received
from roost.protocol.messages import claims
from roost.protocol.messages import requests as ask
from roost.protocol.messages.common import Refusal

SHARED = "SHARED_POOL = true\nQUEUE_SUPER_USERS = admin"
EVERYTHING = ask.Selection()


def ids_in(page):
    return [f"{cluster.id}.{proc['ProcId']}" for cluster in page.clusters for proc in cluster.procs]


def queued(harness):
    return ids_in(harness.ask(ask.QueryJobs(EVERYTHING, [])))


def test_a_repeated_submit_makes_one_cluster_even_across_a_restart():
    harness = ScheddHarness()
    request = ask.Submit([ask.ClusterAds(harness.ask(ask.NewClusters()).first, JOB, [{}])])
    assert harness.ask(request) == ask.Submitted()
    harness.act("remove")
    harness.restart()
    assert harness.ask(request) == ask.Submitted()
    assert (queued(harness), harness.ask(ask.NewClusters()).first) == ([], 2)


REFUSED = {
    "another owner": ({"Owner": "bob"}, "Owner"),
    "a running job": ({"JobStatus": 2}, "JobStatus"),
    "another universe": ({"JobUniverse": 9}, "universe"),
    "a queue's attribute": ({"QueueNice": 0}, "QueueNice"),
    "too large an ad": ({"Note": "x" * MAX_AD_BYTES}, "Its largest attribute is Note"),
    "a broken expression": ({"Rank": b"1 +"}, "Rank"),
    "an unknown dependency": ({"DependsOn": "afterok:1.7"}, "afterok:1.7"),
    "a dependency on itself": ({"DependsOn": "afterok:1"}, "afterok:1"),
}


@pytest.mark.parametrize(("second_job", "named"), REFUSED.values(), ids=REFUSED)
def test_one_bad_job_refuses_the_whole_submission(second_job, named):
    harness = ScheddHarness()
    answer = harness.ask(
        ask.Submit([ask.ClusterAds(harness.ask(ask.NewClusters()).first, JOB, [{}, second_job])])
    )
    assert named in answer.problem
    assert (queued(harness), harness.log) == ([], [])


def test_a_cluster_id_serves_only_the_user_who_got_it():
    harness = ScheddHarness(SHARED)
    cluster = harness.ask(ask.NewClusters()).first
    assert isinstance(harness.ask(ask.Submit([ask.ClusterAds(cluster, JOB, [{}])]), BOB), Refusal)


def test_the_answer_to_a_submit_waits_for_its_events():
    harness = ScheddHarness()
    request = ask.Submit([ask.ClusterAds(harness.ask(ask.NewClusters()).first, JOB, [{}])])
    harness.writes_logs = False
    harness.step(Received(ADA, request))
    assert harness.take(ask.Submitted) == []


@pytest.mark.parametrize(
    ("user", "action", "job", "outcome"),
    [
        (ADA, "hold", "1.0", None),
        ("user.admin@desk/1", "remove", "1.0", None),
        (BOB, "remove", "1.0", "denied"),
        (ADA, "release", "1.0", "wrong_status"),
        (ADA, "force_remove", "1.0", "wrong_status"),
        (ADA, "vacate", "1.0", "wrong_status"),
        (ADA, "remove", "1.1", "not_found"),
        (ADA, "remove", "2", "not_found"),
    ],
)
def test_acting_on_an_idle_job(user, action, job, outcome):
    harness = ScheddHarness(SHARED)
    harness.submit()
    expected = ask.Acted([], [(job_id(job), outcome)]) if outcome else ask.Acted([job_id(job)], [])
    assert harness.act(action, job, user) == expected
    assert harness.demand() == bool(outcome)


@pytest.mark.parametrize("name", ["Owner", "procid", "JobStatus", "QueueMaxRuntime", "JobCurrentStartDate"])
def test_what_may_not_be_edited(name):
    harness = ScheddHarness()
    harness.submit()
    assert name.lower() in harness.ask(ask.Edit(EVERYTHING, {name: 1})).problem.lower()


def test_jobs_share_a_request_unless_something_that_matters_differs():
    harness = ScheddHarness()
    for _ in range(2):
        harness.submit(3, Requirements="=TARGET.Memory > Need", Need=1)
    harness.ask(ask.Edit(ask.Selection([job_id("1.0")]), {"Note": 5}))
    harness.ask(ask.Edit(ask.Selection([job_id("1.1")]), {"Need": 5}))
    harness.wait(1)
    assert sorted(harness.wanted.values()) == [1, 5]


def test_pages_join_up(monkeypatch):
    monkeypatch.setattr(queries, "PAGE_JOBS", 2)
    harness = ScheddHarness()
    harness.submit(3, Twice="=ProcId * Two", Two=2)
    harness.submit(4, Twice=0)
    request, seen = ask.QueryJobs(ask.Selection(constraint="ProcId != 1"), ["Twice"]), []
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
    assert ids_on(harness.ask(ask.QueryHistory(EVERYTHING, []))) == ["3.1", "3.0", "2.1"]


def ids_on(page):
    return [f"{cluster.id}.{job['ProcId']}" for cluster in page.clusters for job in cluster.procs]


@pytest.mark.parametrize("forwards", [True, False])
def test_history_pages_have_each_named_job_once_in_the_order_of_leaving(forwards):
    harness = ScheddHarness()
    for user in (ADA, BOB, BOB):
        harness.submit(2, user)
    for job in ("2.1", "1.1", "3.0", "3.1", "1.0", "2.0"):
        harness.act("remove", job, ADA if job[0] == "1" else BOB)
    named = ask.Selection([job_id("1.0"), job_id("2"), job_id("3.1")], ["ada"])
    request, seen = ask.QueryHistory(named, [], 2, forwards), []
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
    harness, selection = ScheddHarness(), ask.Selection(constraint=constraint)
    for _ in range(3):
        harness.submit()
    wanted = [f"{cluster}.0" for cluster in clusters]
    assert ids_on(harness.ask(ask.QueryJobs(selection, []))) == wanted
    harness.ask(ask.Act("remove", EVERYTHING))
    assert ids_on(harness.ask(ask.QueryHistory(selection, [], forwards=True))) == wanted


@pytest.mark.parametrize("attribute", ["StartAfter", "DeferralTime"])
def test_a_timed_job_is_offered_at_its_time(attribute):
    harness = ScheddHarness()
    harness.submit(**{attribute: EPOCH + 100})
    harness.wait(99)
    assert harness.demand() == 0
    harness.wait(2)
    assert harness.demand() == 1


@pytest.mark.parametrize(
    ("condition", "codes", "met"),
    [
        ("afterok:1", (0, 0), True),
        ("afterok:1", (0, 1), False),
        ("afterok:1.0", (0, 1), True),
        ("afterany:1", (1, 1), True),
        ("afternotok:1", (0, 1), True),
        ("afternotok:1", (0, 0), False),
    ],
)
@pytest.mark.parametrize("submitted_late", [False, True])
def test_dependencies(condition, codes, met, submitted_late):
    harness = ScheddHarness()
    harness.submit(2)
    runs = [harness.start(), harness.start()]
    if not submitted_late:
        harness.submit(DependsOn=condition)
        assert harness.demand() == 0
    for run, code in zip(runs, codes, strict=True):
        harness.exit(run, code)
    if submitted_late:
        harness.submit(DependsOn=condition)
    may_start = bool(harness.take(claims.StartRun) or harness.demand())
    assert (may_start, harness.job("2.0").get("HoldReasonCode")) == ((True, None) if met else (False, 200))


def held(harness):
    harness.submit(DependsOn="afterok:1", JobStatus=5)


def dormant(harness):
    cluster = harness.ask(ask.NewClusters()).first
    shared = JOB | {"JobMaterializeLimit": 1, "JobStatus": 5}
    harness.ask(ask.Submit([ask.ClusterAds(cluster, shared, [{}, {"DependsOn": "afterok:1"}])]))


def edited(harness):
    harness.submit(JobStatus=5)
    harness.ask(ask.Edit(ask.Selection([job_id("2")]), {"DependsOn": "afterok:1"}))


def computed(harness):
    harness.submit(DependsOn='=strcat("afterok:", 1)', JobStatus=5)


@pytest.mark.parametrize("submit_dependent", [held, dormant, edited, computed])
@pytest.mark.parametrize(("first_code", "hold_code"), [(0, None), (1, 200)])
@pytest.mark.parametrize("restarts", [False, True])
def test_a_dependency_outlasts_the_history_of_its_target(submit_dependent, first_code, hold_code, restarts):
    harness = ScheddHarness("MAX_HISTORY_JOBS = 1")
    harness.submit(2)
    first, second = harness.start(), harness.start()
    harness.exit(first, first_code)
    submit_dependent(harness)
    harness.exit(second)
    harness.submit()
    harness.act("remove", "3")
    assert harness.ask(ask.QueryHistory(ask.Selection([job_id("1")]))).clusters == []
    if restarts:
        harness.restart()
    if submit_dependent is dormant:
        harness.act("remove", "2.0")
    harness.act("release", "2")
    assert harness.job(*queued(harness)).get("HoldReasonCode") == hold_code
    harness.act("remove", "2")
    assert harness.store.load().awaited == []


def test_edits_cannot_grow_an_ad_past_its_limit():
    harness = ScheddHarness()
    harness.submit(First="x" * (MAX_AD_BYTES // 2))
    answer = harness.ask(ask.Edit(EVERYTHING, {"Second": "x" * (MAX_AD_BYTES // 2 + 1)}))
    assert "Its largest attribute is Second" in answer.problem
    assert "Second" not in harness.job()


def test_large_ads_are_spread_over_pages(monkeypatch):
    monkeypatch.setattr(queries, "PAGE_BYTES", 15_000)
    harness = ScheddHarness()
    for _ in range(3):
        harness.submit(Note="x" * 10_000)
    assert harness.ask(ask.QueryJobs(EVERYTHING)).more_after == job_id("2.0")
    assert harness.ask(ask.Summarize(EVERYTHING, ["Note"])).more_after == job_id("2.0")
    harness.ask(ask.Act("remove", EVERYTHING))
    assert [cluster.id for cluster in harness.ask(ask.QueryHistory(EVERYTHING)).clusters] == [3, 2]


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
    monkeypatch.setattr(store, "PREFILTER_BATCH_SIZE", 5)
    monkeypatch.setattr(queries, "HISTORY_PAGE_SPAN", 4)
    harness, selection = ScheddHarness(), ask.Selection(constraint=constraint)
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
        harness.ask(ask.Submit([ask.ClusterAds(harness.ask(ask.NewClusters()).first, JOB | shared, own)]))
    expected, found = ids_in(harness.ask(ask.QueryJobs(selection, []))), []
    harness.ask(ask.Act("remove", EVERYTHING))
    page = ask.HistoryPage([], 0, 0)
    while page.more_after is not None:
        found += ids_in(
            page := harness.ask(ask.QueryHistory(selection, [], forwards=True, after=page.more_after))
        )
    assert found == expected
    assert bool(found) == (constraint != "false")


def test_a_costly_constraint_ends_a_page_of_the_history_early(monkeypatch):
    monkeypatch.setattr(queries, "PAGE_COST", 30)
    harness = ScheddHarness()
    harness.submit(100)
    harness.act("remove", "1")
    assert harness.ask(ask.QueryHistory(ask.Selection(constraint="ProcId < 0"))).more_after > 80


def test_dormant_jobs_enter_in_turn_and_go_with_their_cluster():
    harness = ScheddHarness()
    harness.submit(5, JobMaterializeLimit=2)
    assert queued(harness) == ["1.0", "1.1"]
    harness.act("remove", "1.0")
    harness.restart()
    assert queued(harness) == ["1.1", "1.2"]
    harness.act("remove", "1")
    harness.restart()
    assert (queued(harness), harness.events()) == ([], "035 000 000 009 000 009 009 036")


def test_rules_that_undo_each_other_act_once_an_interval():
    harness = ScheddHarness()
    harness.submit(PeriodicHold=True, PeriodicRelease=True)
    harness.wait(3.5)
    assert harness.events() == "000 012 013 012 013"


def test_a_job_that_stays_in_the_queue_has_one_terminal_event():
    harness = ScheddHarness()
    harness.submit(LeaveJobInQueue="=JobStatus == 4")
    harness.exit(harness.start())
    harness.restart()
    assert queued(harness) == ["1.0"]
    harness.act("remove")
    assert (queued(harness), harness.events()) == ([], "000 001 005")


def test_only_the_owner_sees_the_end_of_stderr():
    harness = ScheddHarness(SHARED)
    harness.submit()
    harness.exit(harness.start(), 1, stderr_tail="secret")
    tails = [harness.ask(ask.Explain(job_id("1.0")), user).attempts[0].stderr_tail for user in (ADA, BOB)]
    assert tails == ["secret", ""]


def test_removing_a_leader_removes_its_followers():
    harness = ScheddHarness()
    harness.submit(OtherJobRemoveRequirements="=DAGManJobId =?= 1")
    harness.submit(DAGManJobId=1)
    harness.submit(DAGManJobId=9)
    harness.act("remove")
    assert queued(harness) == ["3.0"]


def test_an_edit_cannot_bring_a_job_into_a_queue_that_refuses_its_owner():
    harness = ScheddHarness("QUEUES = open, shut\nDEFAULT_QUEUE = open\nQUEUE_shut_DENY_USERS = ada")
    harness.submit()
    answer = harness.ask(ask.Edit(EVERYTHING, ad({"BatchQueue": "shut"}).to_wire()))
    assert "QUEUE_shut_DENY_USERS" in answer.problem
    assert harness.job()["BatchQueue"] == "open"


def test_a_noop_job_completes_without_a_slot():
    harness = ScheddHarness()
    harness.submit(IsNoopJob=True, NoopJobExitCode=3)
    assert (harness.job()["ExitCode"], harness.events(), harness.demand()) == (3, "000 005", 0)


def test_a_users_hold_replaces_one_that_policy_could_release():
    harness = ScheddHarness()
    harness.submit(JobStatus=5, HoldReasonCode=15)
    assert harness.act("hold").changed == [job_id("1.0")]
    assert harness.act("hold").unchanged == [(job_id("1.0"), "already_done")]
    assert harness.job()["HoldReasonCode"] == 1


def test_completed_jobs_that_stay_in_the_queue_do_not_count_against_max_idle():
    harness = ScheddHarness()
    harness.submit(3, JobMaterializeMaxIdle=1, LeaveJobInQueue=True, IsNoopJob=True)
    assert queued(harness) == ["1.0", "1.1", "1.2"]
