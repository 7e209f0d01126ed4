"""A crash cuts an event short, and another owner's event is written first: a reader finds each once."""

import pytest

from roost.daemons.schedd.effects import LogAppend
from roost.daemons.schedd.files.user_log_writer import write_logs
from roost.daemons.schedd.storage.records import LogPosition
from roost.jobs.events import parse_events
from roost.simulation.faults.trial import run_trial

EARLIER, TORN, OTHER = (
    f"005 (00{cluster}.000.000) 2027-03-01 12:00:00 Job terminated.\n"
    "\t(1) Normal termination (return value 0)\n...\n"
    for cluster in (1, 2, 3)
)


def write(path, event, position, uncertain):
    """Append as the schedd does, with a second attempt if the first only gives a position."""
    result = write_logs(None, [{path: LogAppend([event], position, uncertain, False)}])[0][path]
    if result.relocated:
        write_logs(None, [{path: LogAppend([event], result.position, result.uncertain, True)}])


@pytest.mark.parametrize("other_was_pending", [False, True])
def test_a_fragment_of_any_length_is_neither_an_event_nor_part_of_one(tmp_path, other_was_pending):
    log = tmp_path / "jobs.log"
    for size in range(len(TORN)):
        log.write_text(EARLIER + TORN[:size])
        stored = LogPosition(log.stat().st_ino, len(EARLIER))
        write(str(log), OTHER, stored if other_was_pending else LogPosition(), other_was_pending)
        write(str(log), TORN, stored, uncertain=True)
        events = sorted(
            (event.cluster, event.details["ReturnValue"]) for event in parse_events(log.read_text())
        )
        assert events == [(1, 0), (2, 0), (3, 0)], size


def test_a_fault_run_in_which_two_owners_recover_one_log():
    assert run_trial(110, ("failing logs", "a log is changed", "crash point", "crash")).failure is None
