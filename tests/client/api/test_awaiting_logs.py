"""The schedd's side of the promise that a job's log is whole when a wait returns."""

from schedds import ADA, Bench

from roost.daemons.schedd.effects import LogResult, LogsWritten
from roost.protocol.core import Received
from roost.protocol.messages.common import Done
from roost.protocol.messages.requests import AwaitLogs


def test_the_answer_waits_for_an_event_that_is_committed_but_not_written():
    bench = Bench()
    assert bench.ask(AwaitLogs()) == Done()
    bench.submit(UserLog="/log")
    run = bench.start()
    bench.writes_logs = False
    bench.exit(run)
    bench.step(Received(ADA, AwaitLogs()))
    assert bench.take(Done) == []
    bench.step(LogsWritten("ada", {"/log": LogResult()}))
    assert bench.take(Done) == [Done()]
