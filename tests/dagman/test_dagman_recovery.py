from types import SimpleNamespace

from roost.dagman.recovery import read_history
from roost.jobs.dag.history import History, Verdict, placed
from roost.jobs.events import Code, JobEvent, format_event


def test_the_log_is_read_once_the_schedd_has_finished_it(tmp_path):
    text, log = format_event(placed("a", 0, 7, 1, 0.0)), tmp_path / "nodes.log"
    log.write_text(text[:20])
    pool = SimpleNamespace(await_logs=lambda: log.write_text(text))
    assert list(read_history(pool, str(log)).clusters) == [7]


def test_the_notes_of_format_1_are_read():
    notes = ["DAGMan log format 1 for job j", "DAG Node: a try 2 succeeded with status 0"]
    history = History(JobEvent(Code.GENERIC, 7, 0, 0.0, {"Info": note}) for note in notes)
    assert (history.run, history.nodes["a"].verdict) == ("j", Verdict.SUCCEEDED)
