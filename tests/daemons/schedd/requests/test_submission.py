"""Submitting jobs: cluster ids, refusals and the answer."""

import pytest
from schedd_harness import ADA, BOB, JOB, SHARED, ScheddHarness, queued

from roost.daemons.schedd.requests.admission import MAX_AD_BYTES
from roost.protocol.core import Received
from roost.protocol.messages import requests
from roost.protocol.messages.common import Refusal


def test_waiting_for_spooled_files_is_not_counted_as_a_hold():
    harness = ScheddHarness()
    harness.submit(JobStatus=5, HoldReasonCode=16)
    assert "NumHolds" not in harness.job()


def test_a_repeated_submit_makes_one_cluster_even_across_a_restart():
    harness = ScheddHarness()
    request = requests.Submit([requests.ClusterAds(harness.ask(requests.NewClusters()).first, JOB, [{}])])
    assert harness.ask(request) == requests.Submitted()
    harness.act("remove")
    harness.restart()
    assert harness.ask(request) == requests.Submitted()
    assert (queued(harness), harness.ask(requests.NewClusters()).first) == ([], 2)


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
        requests.Submit(
            [requests.ClusterAds(harness.ask(requests.NewClusters()).first, JOB, [{}, second_job])]
        )
    )
    assert named in answer.problem
    assert (queued(harness), harness.log) == ([], [])


def test_a_cluster_id_serves_only_the_user_who_got_it():
    harness = ScheddHarness(SHARED)
    cluster = harness.ask(requests.NewClusters()).first
    assert isinstance(harness.ask(requests.Submit([requests.ClusterAds(cluster, JOB, [{}])]), BOB), Refusal)


def test_the_answer_to_a_submit_waits_for_its_events():
    harness = ScheddHarness()
    request = requests.Submit([requests.ClusterAds(harness.ask(requests.NewClusters()).first, JOB, [{}])])
    harness.writes_logs = False
    harness.step(Received(ADA, request))
    assert harness.take(requests.Submitted) == []
