"""A run's start and end may wait for the next commit, but nothing that depends on them does."""

import pytest
from schedd_harness import ScheddHarness

from roost.daemons.schedd import effects
from roost.daemons.schedd.storage.records import Commit
from roost.protocol.messages import claims
from roost.protocol.messages.common import Bundle


class Postponing(ScheddHarness):
    commit_delay_s = 0.02

    def commits(self):
        return sum(isinstance(action, Commit) for action in self.actions)


@pytest.fixture
def harness():
    harness = Postponing()
    harness.submit()
    harness.run = harness.match()
    harness.actions.clear()
    harness.say("a", claims.RunStarted(harness.run, harness.now.pool))
    return harness


def test_a_short_jobs_start_end_and_outcome_share_one_commit(harness):
    harness.exit(harness.run, outputs=Bundle(b"pack"))
    assert [type(action) for action in harness.actions] == [effects.SaveOutputs]
    harness.step(effects.OutputsSaved(harness.run, None))
    assert (harness.commits(), harness.events()) == (1, "000 001 005")
    assert harness.take(claims.ReleaseRun) == [claims.ReleaseRun(harness.run)]


def test_a_start_is_committed_after_the_delay_however_many_heartbeats_come(harness):
    for _ in range(3):
        assert harness.events() == "000"
        harness.wait(0.008)
        harness.say("a")
    assert (harness.commits(), harness.events()) == (1, "000 001")


def test_a_start_is_committed_before_a_query_sees_it(harness):
    assert harness.job()["NumJobStarts"] == 1
    assert isinstance(harness.actions[0], Commit)


def test_a_start_that_a_crash_takes_back_is_counted_once(harness):
    harness.restart()
    harness.connect("a", harness.run)
    harness.exit(harness.run)
    assert [code for code in harness.events().split() if code < "010"] == ["000", "001", "005"]
