"""The schedd's relay of job sessions: who is admitted, the flow control, and each way in which one ends."""

import pytest
from schedd_harness import ADA, ScheddHarness, job_id

from roost.protocol.core import Connected, Lost, Received
from roost.protocol.messages.job_sessions import (
    CloseSession,
    OpenRunSession,
    OpenSession,
    SessionEnded,
    SessionInput,
    SessionOutput,
    SessionProgram,
)

NODE = "node.a/main"
TOOL = ADA + "-session"
OPEN = OpenSession(job_id("1.0"), SessionProgram(b"ls"))
ANSWER = SessionOutput(1, is_answer=True, wants_input=True)


@pytest.fixture
def harness():
    """A schedd with one open session."""
    harness = ScheddHarness("QUEUE_SUPER_USERS = boss")
    harness.submit()
    harness.run = harness.start()
    harness.step(Received(TOOL, OPEN))
    assert harness.take(OpenRunSession) == [OpenRunSession(1, harness.run, OPEN.program)]
    harness.say("a", ANSWER)
    assert harness.take(SessionOutput) == [ANSWER]
    return harness


@pytest.mark.parametrize("user", ["user.bob@desk/1", "user.boss@desk/1"])
def test_only_the_owner_is_admitted(harness, user):
    assert "not yours" in harness.ask(OPEN, user).problem
    assert "no session" in harness.ask(SessionInput(b"rm *\n", session=1), user).problem
    assert harness.take(OpenRunSession | SessionInput) == []


def test_idle_job_may_be_tried_again(harness):
    harness.submit()
    assert harness.ask(OpenSession(job_id("2.0"), OPEN.program)).may_retry


def test_input_goes_to_the_tools_own_session_one_message_at_a_time(harness):
    harness.step(Received(TOOL, SessionInput(b"a", session=9)))
    harness.say("a", SessionOutput(1, is_answer=False, wants_input=True))
    harness.step(Received(TOOL, SessionInput(b"b")))
    assert harness.take(SessionInput | CloseSession) == [SessionInput(b"a", session=1), CloseSession(1)]


def test_another_node_cannot_write_to_the_session(harness):
    harness.connect("b")
    harness.say("b", SessionOutput(1, False, True, b"forged"))
    assert harness.take(SessionOutput) == []


ENDINGS = {
    "tool is lost": (lambda harness: harness.step(Lost(TOOL)), []),
    "node is lost": (lambda harness: harness.step(Lost(NODE)), ["node was lost"]),
    "node restarts": (lambda harness: harness.step(Connected(NODE)), ["node was lost"]),
    "job exits": (lambda harness: harness.exit(harness.run), ["stopped running"]),
}


@pytest.mark.parametrize(("end", "problems"), ENDINGS.values(), ids=ENDINGS)
def test_both_ends_learn_of_an_ending(harness, end, problems):
    end(harness)
    assert harness.take(CloseSession) == [CloseSession(1)]
    for ended, problem in zip(harness.take(SessionEnded), problems, strict=True):
        assert problem in ended.problem
    harness.say("a", ANSWER)
    assert harness.take(SessionOutput) == []
