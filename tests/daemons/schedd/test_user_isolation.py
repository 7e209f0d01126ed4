"""What one user submits or asks must not stop the schedd, or starve another user."""

import pytest
from schedd_harness import ADA, BOB, EVERYTHING, JOB, ScheddHarness

from roost.daemons.schedd import effects
from roost.daemons.schedd.claims import demand
from roost.daemons.schedd.queue import reconciler
from roost.daemons.schedd.requests import job_actions, queries
from roost.daemons.schedd.runs import local_universe
from roost.protocol.core import Received
from roost.protocol.messages import matchmaking, requests
from roost.protocol.messages.common import Refusal
from roost.protocol.transport.framing import frame


def spawned(harness):
    return [action.run.cluster for action in harness.actions if isinstance(action, effects.SpawnLocal)]


@pytest.mark.parametrize(("user", "universe"), [(BOB, 12), (ADA, 7)], ids=["another user's", "a DAG"])
def test_local_jobs_that_may_not_start_keep_no_others_back(user, universe):
    harness = ScheddHarness()
    harness.submit(local_universe.MAX_REFUSALS, JobUniverse=12, Requirements=False)
    harness.submit(user=user, JobUniverse=universe)
    assert spawned(harness) == [2]


def test_local_jobs_of_several_users_start_in_order_of_submission():
    harness = ScheddHarness("START_LOCAL_UNIVERSE = TotalLocalJobsRunning < 1")
    for user in (ADA, ADA, BOB, ADA):
        harness.submit(user=user, JobUniverse=12)
    for job in ("1.0", "2.0", "3.0"):
        harness.act("remove", job, BOB if job == "3.0" else ADA)
        harness.act("force_remove", job, BOB if job == "3.0" else ADA)
    assert spawned(harness) == [1, 2, 3, 4]


def test_jobs_that_max_materialize_holds_back_count_against_the_limit():
    harness = ScheddHarness("MAX_JOBS_PER_OWNER = 10")
    assert harness.submit(8, JobMaterializeLimit=1) == requests.Submitted()
    harness.restart()
    assert "MAX_JOBS_PER_OWNER" in harness.submit(3, JobMaterializeLimit=1).problem
    harness.act("remove", "1.0")
    assert harness.submit(3, JobMaterializeLimit=1) == requests.Submitted()
    harness.act("remove", "1")
    assert harness.submit(7) == requests.Submitted()


def test_the_demand_of_very_many_kinds_of_job_goes_in_several_messages(monkeypatch):
    monkeypatch.setattr(demand, "MAX_NEW_ADS_BYTES", 2000)
    harness = ScheddHarness()
    procs = [{"JobPrio": number} for number in range(200)]
    harness.ask(requests.Submit([requests.ClusterAds(harness.ask(requests.NewClusters()).first, JOB, procs)]))
    harness.wait(10)
    assert max(len(frame(message)) for message in harness.take(matchmaking.Demand)) < 4000
    assert harness.demand() == 200


def test_an_edit_that_would_write_too_much_is_refused(monkeypatch):
    monkeypatch.setattr(job_actions, "MAX_EDIT_BYTES", 5000)
    harness = ScheddHarness()
    harness.submit(10)
    assert isinstance(harness.ask(requests.Edit(EVERYTHING, {"Note": "x" * 1000})), Refusal)
    assert "Note" not in harness.job()


def test_other_job_remove_requirements_of_many_jobs_is_spread_over_steps(monkeypatch):
    monkeypatch.setattr(reconciler, "STEP_COST", 20_000)
    harness = ScheddHarness()
    harness.submit(300, OtherJobRemoveRequirements="=DAGManJobId =?= 1")
    harness.core.step([Received(ADA, requests.Act("remove", EVERYTHING))], harness.now)
    assert harness.core.components.reconciler.is_behind
    harness.core.step([], harness.now)
    assert not harness.core.components.reconciler.is_behind


def test_a_place_in_the_history_that_no_store_could_have_is_refused():
    assert isinstance(ScheddHarness().ask(requests.QueryHistory(EVERYTHING, after=2**63)), Refusal)


def test_whole_ads_of_many_clusters_come_in_pages_that_a_message_can_hold(monkeypatch):
    monkeypatch.setattr(queries, "PAGE_JOBS", 2)
    harness = ScheddHarness()
    for _ in range(3):
        harness.submit()
    first = harness.ask(requests.QueryJobs(EVERYTHING))
    rest = harness.ask(requests.QueryJobs(EVERYTHING, after=first.more_after))
    assert [[cluster.id for cluster in page.clusters] for page in (first, rest)] == [[1, 2], [3]]
