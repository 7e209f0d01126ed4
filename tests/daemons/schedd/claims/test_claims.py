"""Requests for slots, and the jobs that a claim is given."""

import pytest
from schedd_harness import ScheddHarness, job_id

from roost.config import Config
from roost.daemons.schedd import effects
from roost.protocol.addresses import NEGOTIATOR
from roost.protocol.core import Received, Reconfigured
from roost.protocol.messages import claims, matchmaking, requests
from roost.protocol.messages.common import Bundle
from roost.protocol.messages.requests import Edit, Selection


def test_a_claim_gets_each_job_when_the_last_ones_outputs_are_saved():
    harness = ScheddHarness()
    harness.submit(40)
    runs = [harness.match()]
    for _ in range(40):
        (run,) = runs
        harness.exit(run, outputs=Bundle(b"x"))
        assert harness.take(claims.StartRun) == []
        harness.step(effects.OutputsSaved(run))
        runs = [start.run for start in harness.take(claims.StartRun)]
    assert (runs, harness.take(claims.ReleaseClaim)) == ([], [claims.ReleaseClaim("c1")])
    assert harness.events().count("005") == 40


EDITS = {
    "the job starts as edited": ({"Arguments": "new"}, ["new"]),
    "a job that now asks for something else gives the slot back": ({"Requirements": b"TARGET.HasR"}, []),
}


@pytest.mark.parametrize(("values", "started_with"), EDITS.values(), ids=EDITS)
def test_an_edit_between_the_match_and_the_start_is_honoured(values, started_with):
    harness = ScheddHarness()
    harness.submit(Arguments="old")
    harness.step(
        Received(
            NEGOTIATOR, matchmaking.Matches([matchmaking.Match("c", 1, "node.a/main", "s@a", "ada@desk")])
        )
    )
    harness.connect("a")
    harness.ask(Edit(Selection([job_id("1.0")]), values))
    harness.say("a", claims.ClaimGranted("c", {"Name": "s@a"}))
    assert [
        (start.shared | start.own)["Arguments"] for start in harness.take(claims.StartRun)
    ] == started_with
    assert len(harness.take(claims.ReleaseClaim)) == 1 - len(started_with)


def test_a_claim_takes_no_job_once_the_window_has_closed():
    harness = ScheddHarness("TIMEZONE = UTC\nQUEUES = day\nQUEUE_day_DISPATCH_WINDOW = 00:00-08:01")
    harness.submit(40)
    harness.wait(59.9)
    harness.exit(harness.match())
    (last,) = harness.take(claims.StartRun)
    harness.wait(0.2)
    harness.exit(last.run)
    assert (harness.take(claims.StartRun), harness.demand()) == ([], 0)


@pytest.mark.parametrize("limit", ["QUEUES = day\nQUEUE_day_MAX_RUNNING = 1", "MAX_JOBS_RUNNING = 1"])
def test_a_limit_on_running_jobs_sends_its_capacity_and_no_request_again(limit):
    harness = ScheddHarness(limit)
    for priority in range(20):
        harness.submit(JobPrio=priority)
    harness.take(matchmaking.Demand)
    for _ in range(3):
        assert harness.demand() == 1
        run = harness.start()
        assert harness.demand() == 0
        harness.exit(run)
    told = [request for demand in harness.take(matchmaking.Demand) for request in demand.requests]
    assert {(request.id, request.ad) for request in told} == {(1, None), (2, None), (3, None)}


def test_a_match_past_a_queues_limit_is_handed_back_without_a_claim():
    harness = ScheddHarness("QUEUES = day\nQUEUE_day_MAX_RUNNING = 1")
    harness.submit(2)
    harness.start()
    late = matchmaking.Match("late", 1, "node.a/main", "slot1@a", "ada@desk")
    harness.sent.clear()
    harness.step(Received(NEGOTIATOR, matchmaking.Matches([late])))
    (demand,) = [action.message for action in harness.sent]
    assert (demand.closed, [request.count for request in demand.requests]) == (["late"], [1])


def test_a_yielded_claim_takes_no_more_jobs():
    harness = ScheddHarness()
    harness.submit(2)
    run = harness.start()
    harness.step(Received(NEGOTIATOR, matchmaking.Yield(["c1"])))
    assert harness.take(claims.ReleaseClaim) == []
    harness.exit(run)
    assert (harness.take(claims.StartRun), harness.take(claims.ReleaseClaim)) == (
        [],
        [claims.ReleaseClaim("c1")],
    )


def test_a_node_is_sent_a_clusters_ad_again_only_when_that_has_changed():
    settings = "FULL_HOSTNAME = desk\nQUEUES = q\nQUEUE_q_NICE = "
    harness = ScheddHarness(f"{settings}5")
    harness.submit(3, BatchQueue="q")
    first, second = harness.place(), harness.place()
    harness.step(Reconfigured(Config.from_text(f"{settings}19", "SCHEDD")))
    harness.wait(1)
    assert (first.shared["QueueNice"], second.shared, harness.place().shared["QueueNice"]) == (5, None, 19)


def test_jobs_share_a_request_unless_something_that_matters_differs():
    harness = ScheddHarness()
    for _ in range(2):
        harness.submit(3, Requirements="=TARGET.Memory > Need", Need=1)
    harness.ask(requests.Edit(requests.Selection([job_id("1.0")]), {"Note": 5}))
    harness.ask(requests.Edit(requests.Selection([job_id("1.1")]), {"Need": 5}))
    harness.wait(1)
    assert sorted(harness.wanted.values()) == [1, 5]
