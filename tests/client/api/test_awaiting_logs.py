"""The schedd's side of the promise that a job's log is whole when a wait returns."""

from schedd_harness import ADA, ScheddHarness

from roost.daemons.schedd.effects import LogResult, LogsWritten
from roost.protocol.core import Received
from roost.protocol.messages.common import Done
from roost.protocol.messages.requests import AwaitLogs


def test_the_answer_waits_for_an_event_that_is_committed_but_not_written():
    harness = ScheddHarness()
    assert harness.ask(AwaitLogs()) == Done()
    harness.submit(UserLog="/log")
    run = harness.start()
    harness.writes_logs = False
    harness.exit(run)
    harness.step(Received(ADA, AwaitLogs()))
    assert harness.take(Done) == []
    harness.step(LogsWritten("ada", {"/log": LogResult()}))
    assert harness.take(Done) == [Done()]
