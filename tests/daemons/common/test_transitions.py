"""The tables of states, and what an illegal transition reports."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from schedd_harness import EPOCH, ScheddHarness, job_id

from roost.daemons.common import transitions
from roost.daemons.common.transitions import InvalidTransition, TransitionLog
from roost.daemons.schedd import effects
from roost.daemons.schedd import phases as schedd
from roost.daemons.startd.claims import phases as startd
from roost.jobs.status import Status
from roost.protocol.addresses import NEGOTIATOR
from roost.protocol.core import Lost, Received
from roost.protocol.messages import claims, matchmaking
from roost.protocol.messages.common import Bundle, Failure, RunId

TABLES = {
    "job": schedd.JOB_TRANSITIONS,
    "schedd's run": schedd.RUN_TRANSITIONS,
    "schedd's claim": schedd.CLAIM_TRANSITIONS,
    "startd's run": startd.RUN_TRANSITIONS,
    "startd's claim": startd.CLAIM_TRANSITIONS,
}


def reachable(table, start):
    found = {start}
    while new := set().union(*(table[state] for state in found)) - found:
        found |= new
    return found


@pytest.mark.parametrize("table", TABLES.values(), ids=TABLES)
def test_every_state_is_reached_from_the_first_and_leads_to_the_last(table):
    first, *_, last = table
    assert reachable(table, first) == table.keys()
    assert all(last in reachable(table, state) for state in table)


def test_an_illegal_transition_reports_the_story_of_its_own_job():
    harness = ScheddHarness()
    harness.submit(2)
    harness.start()
    harness.act("hold", "1.1")
    harness.wait(1)
    harness.act("remove")
    components = harness.core.components
    with pytest.raises(InvalidTransition) as caught:
        components.lifecycle.requeue(components.queue.get(job_id("1.0")))
    assert str(caught.value).splitlines() == [
        "1800000001.000 job 1.0: REMOVED -> IDLE is not allowed. Before it came:",
        "  1800000000.000 job 1.0: IDLE -> RUNNING",
        "  1800000000.000 run 1.0#1: PREPARING -> SENT",
        "  1800000000.000 run 1.0#1: SENT -> EXECUTING",
        "  1800000001.000 job 1.0: RUNNING -> REMOVED",
    ]


def test_the_log_and_a_story_are_bounded():
    log = TransitionLog()
    for topic in ["early", *["late"] * transitions.MAX_TRANSITIONS_KEPT]:
        log.record(schedd.JOB_TRANSITIONS, Status.IDLE, Status.HELD, 0, topic, "job", topic)
    assert (log.story("early"), len(log.story("late"))) == ([], transitions.MAX_STORY_LINES)


def reports(run):
    ended = {"exit": claims.ProcessExit(1), "started_at": EPOCH}
    return [
        claims.ClaimGranted("c1", {"Name": "slot1@a"}),
        claims.ClaimClosed("c1", "no"),
        claims.NodeState([]),
        claims.NodeState([run]),
        claims.RunStarted(run, EPOCH),
        claims.RunPaused(run, True),
        claims.RunPaused(run, False),
        claims.RunEnded(run, claims.Ending.EXITED, EPOCH, outputs=Bundle(b"x"), **ended),
        claims.RunEnded(run, claims.Ending.FAILED, EPOCH, failure=Failure("no", 6)),
        *(claims.RunEnded(run, ending, EPOCH, **ended) for ending in claims.Ending),
    ]


COMMANDS = ["hold", "release", "remove", "force_remove", "suspend", "continue", "vacate"]
POLICIES = [
    {},
    {"LeaveJobInQueue": True, "ShouldTransferFiles": "YES"},
    {"PeriodicHold": "=NumJobStarts == 1", "PeriodicRelease": True, "OnExitRemove": False},
    {"PeriodicRemove": "=time() > QDate + 4", "PeriodicVacate": "=JobStatus == 7", "LeaveJobInQueue": True},
]
MOVES = st.one_of(
    st.sampled_from(range(len(reports(RunId(1, 0, 1))))),
    st.sampled_from([*COMMANDS, "wait", "files", "yield", "cut off", "restart"]),
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.sampled_from(POLICIES), st.lists(MOVES, min_size=5, max_size=25))
def test_no_order_of_reports_and_commands_makes_an_illegal_transition(policy, moves):
    harness = ScheddHarness()
    harness.submit(**policy)
    harness.connect("a")
    harness.step(
        Received(
            NEGOTIATOR, matchmaking.Matches([matchmaking.Match("c1", 1, "node.a/main", "slot1@a", "ada")])
        )
    )
    for move in [0, *moves]:
        job = harness.core.components.queue.get(job_id("1.0"))
        run = RunId(1, 0, job.last_attempt if job else 1)
        if move in COMMANDS:
            harness.act(move)
        elif move == "wait":
            harness.wait(3)
        elif move == "files" and job and job.run:
            saved = [effects.OutputsSaved(run)] * job.run.saves.count
            harness.step(effects.InputsPacked(run, Bundle()), *saved)
        elif move == "yield":
            harness.step(Received(NEGOTIATOR, matchmaking.Yield(["c1"])))
        elif move == "cut off":
            harness.step(Lost("node.a/main"))
        elif move == "restart":
            harness.restart()
        elif isinstance(move, int):
            harness.say("a", reports(run)[move])
    assert harness.events().count("005") + harness.events().count("009") <= 1
