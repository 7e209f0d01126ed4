"""Requests on more jobs than one slice: others are served meanwhile, and a crash leaves all or nothing."""

from itertools import count

import pytest
from schedd_harness import ADA, BOB, EVERYTHING, JOB, SHARED, ScheddHarness, job_id, queued

from roost.protocol.core import Received
from roost.protocol.messages import requests
from roost.protocol.messages.common import Refusal

JOBS = 7
CLUSTER = requests.Selection([job_id("1")])
CHANGES = {
    "hold": (requests.Act("hold", CLUSTER), {"JobStatus": 5}, "012"),
    "release": (
        requests.Act("release", requests.Selection(constraint="ProcId >= 0")),
        {"JobStatus": 1},
        "013",
    ),
    "remove": (requests.Act("remove", EVERYTHING), {"JobStatus": 3}, "009"),
    "edit": (requests.Edit(CLUSTER, {"Mark": 1}, add_priority=2), {"Mark": 1, "JobPrio": 2}, "033"),
}


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr("roost.daemons.schedd.settings.ScheddSettings.jobs_per_slice", 2)


def submission(harness, last=None):
    first = harness.ask(requests.NewClusters(2)).first
    sizes = {first: [{}] * (JOBS - 1), first + 1: [last or {}]}
    return requests.Submit([requests.ClusterAds(number, JOB, procs) for number, procs in sizes.items()])


def crash_after(harness, request, steps):
    """Returns whether the request had been answered."""
    harness.step(Received(ADA, request))
    for _ in range(steps):
        harness.step()
    answers = harness.take(requests.Submitted | requests.Acted)
    harness.restart()
    return bool(answers)


def test_a_submission_is_all_or_nothing_wherever_the_schedd_crashes():
    sizes = []
    for steps in count():
        harness = ScheddHarness()
        is_answered = crash_after(harness, request := submission(harness), steps)
        sizes.append(len(queued(harness)))
        assert len(list(harness.store._db.execute("SELECT * FROM jobs"))) == sizes[-1]
        assert harness.ask(request) == requests.Submitted()
        assert (len(queued(harness)), harness.events()) == (JOBS, " ".join(["000"] * JOBS))
        assert harness.store.load().factories == {}
        if is_answered:
            break
    assert (sizes == sorted(sizes), set(sizes)) == (True, {0, JOBS})


@pytest.mark.parametrize(("request_", "values", "event"), CHANGES.values(), ids=CHANGES)
def test_a_change_is_all_or_nothing_wherever_the_schedd_crashes(request_, values, event):
    changed = []
    for steps in count():
        harness = ScheddHarness()
        harness.submit(JOBS, JobStatus=5 if event == "013" else 1)
        is_answered = crash_after(harness, request_, steps)
        harness.restart()
        ads = [harness.job(f"1.{proc}").to_wire() for proc in range(JOBS)]
        changed.append(sum(values.items() <= ad.items() for ad in ads))
        assert (harness.events().count(event), harness.store.load().changes) == (changed[-1], [])
        if is_answered:
            break
    assert (changed == sorted(changed), set(changed)) == (True, {0, JOBS})


def test_a_refusal_of_the_last_job_leaves_nothing():
    harness = ScheddHarness("QUEUES = day")
    assert isinstance(harness.ask(submission(harness, last={"JobUniverse": 99})), Refusal)
    assert queued(harness) == []
    harness.submit(JOBS, JobStatus=5)
    harness.act("release", f"3.{JOBS - 1}")
    harness.start()
    assert "while it runs" in harness.ask(requests.Edit(EVERYTHING, {"BatchQueue": "day", "Mark": 1})).problem
    assert "Mark" not in harness.job("3.0")


def test_others_are_answered_meanwhile_and_a_change_to_the_same_jobs_waits():
    harness, later = ScheddHarness(SHARED), "user.ada@desk/2"
    harness.submit(JOBS)
    harness.submit(user=BOB)
    harness.step(Received(ADA, requests.Act("hold", CLUSTER)))
    harness.step(Received(later, requests.Act("release", requests.Selection([job_id(f"1.{JOBS - 1}")]))))
    harness.step(Received(BOB, requests.Act("remove", requests.Selection([job_id("2")]))))
    harness.wait(0)
    answers = [
        (sent.peer, len(sent.message.changed))
        for sent in harness.sent
        if isinstance(sent.message, requests.Acted)
    ]
    assert answers == [(BOB, 1), (ADA, JOBS), (later, 1)]
    harness.sent.clear()
    assert [harness.job(job)["JobStatus"] for job in queued(harness)] == [5] * (JOBS - 1) + [1]


def test_a_submission_that_is_repeated_while_it_goes_on_is_queued_once():
    harness = ScheddHarness()
    request = submission(harness)
    harness.step(Received(ADA, request), Received("user.ada@desk/2", request))
    harness.wait(0)
    assert (len(harness.take(requests.Submitted)), harness.events().count("000")) == (2, JOBS)


def test_submissions_at_the_same_time_stay_within_the_limit_together():
    harness = ScheddHarness(f"MAX_JOBS_PER_OWNER = {JOBS + 3}")
    first, second = submission(harness), submission(harness)
    harness.step(Received(ADA, first), Received("user.ada@desk/2", second))
    harness.wait(0)
    assert (len(harness.take(requests.Submitted)), len(harness.take(Refusal))) == (1, 1)
    assert len(queued(harness)) == JOBS
