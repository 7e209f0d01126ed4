import pytest
from msgspec import msgpack
from startd_harness import SCHEDD, run_id

from roost.base.errors import UserError
from roost.daemons.startd.claims.saved_results import SavedResults
from roost.daemons.startd.effects import RunKey
from roost.protocol.messages.claims import Ending, RunEnded


def test_the_next_process_finds_what_was_saved_and_not_deleted(tmp_path):
    results, ended = SavedResults(str(tmp_path)), [RunEnded(run_id(n), Ending.EXITED, 1.0) for n in (0, 1)]
    results.record_schedd(SCHEDD)
    for result in ended:
        results.save(SCHEDD, result)
    results.delete(RunKey(SCHEDD, run_id(0)))
    results.close()
    (tmp_path / "results" / "damaged.result").write_bytes(b"\x92")
    again = SavedResults(str(tmp_path))
    assert (again.load(), again.last_schedds()) == ([(SCHEDD, ended[1])], [SCHEDD])


def test_a_newer_format_is_refused_untouched(tmp_path):
    results, newer = SavedResults(str(tmp_path)), tmp_path / "results" / "newer.result"
    newer.write_bytes(msgpack.encode((2, "unknown")))
    with pytest.raises(UserError, match="newer Roost"):
        results.load()
    assert newer.exists()
