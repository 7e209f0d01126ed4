"""Holding, removing and editing jobs, and who may."""

import pytest
from schedd_harness import ADA, BOB, EVERYTHING, SHARED, ScheddHarness, ad, job_id

from roost.daemons.schedd.requests.admission import MAX_AD_BYTES
from roost.protocol.messages import requests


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
    expected = requests.Acted([], [(job_id(job), outcome)]) if outcome else requests.Acted([job_id(job)], [])
    assert harness.act(action, job, user) == expected
    assert harness.demand() == bool(outcome)


@pytest.mark.parametrize("name", ["Owner", "procid", "JobStatus", "QueueMaxRuntime", "JobCurrentStartDate"])
def test_what_may_not_be_edited(name):
    harness = ScheddHarness()
    harness.submit()
    assert name.lower() in harness.ask(requests.Edit(EVERYTHING, {name: 1})).problem.lower()


def test_edits_cannot_grow_an_ad_past_its_limit():
    harness = ScheddHarness()
    harness.submit(First="x" * (MAX_AD_BYTES // 2))
    answer = harness.ask(requests.Edit(EVERYTHING, {"Second": "x" * (MAX_AD_BYTES // 2 + 1)}))
    assert "Its largest attribute is Second" in answer.problem
    assert "Second" not in harness.job()


def test_an_edit_cannot_bring_a_job_into_a_queue_that_refuses_its_owner():
    harness = ScheddHarness("QUEUES = open, shut\nDEFAULT_QUEUE = open\nQUEUE_shut_DENY_USERS = ada")
    harness.submit()
    answer = harness.ask(requests.Edit(EVERYTHING, ad({"BatchQueue": "shut"}).to_wire()))
    assert "QUEUE_shut_DENY_USERS" in answer.problem
    assert harness.job()["BatchQueue"] == "open"


def test_a_users_hold_replaces_one_that_policy_could_release():
    harness = ScheddHarness()
    harness.submit(JobStatus=5, HoldReasonCode=15)
    assert harness.act("hold").changed == [job_id("1.0")]
    assert harness.act("hold").unchanged == [(job_id("1.0"), "already_done")]
    assert harness.job()["HoldReasonCode"] == 1
