"""Merging events into a user log."""

import os

import pytest

from roost.transfer.log_append import merge_events, open_log

A, B = b"000 a\n...\n", b"005 b\n\tmore\n...\n"


@pytest.mark.parametrize(
    ("before", "events", "after"),
    [
        (b"", [A, B], A + B),
        (A, [A, B], A + B),
        (A + B, [A, B], A + B),
        (A, [A, A], A + A),
        (A + B[:8], [A, B], A + B),
        (b"cut sh", [A], b"cut sh\n999 (the event above was cut short)\n...\n" + A),
    ],
)
def test_a_merge_appends_only_what_a_log_lacks(tmp_path, before, events, after):
    (log := tmp_path / "log").write_bytes(before)
    merge_events(str(log), events)
    assert log.read_bytes() == after


def test_a_log_that_is_a_fifo_is_refused_at_once(tmp_path):
    os.mkfifo(tmp_path / "log")
    with pytest.raises(OSError, match="No such device"), open_log(str(tmp_path / "log"), readable=False):
        pass
