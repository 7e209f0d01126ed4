from types import SimpleNamespace

import pytest
from dagman_harness import DEFAULT_LIMITS, dag_of, jobs

from roost.dagman import effects as fx
from roost.dagman.core import Dagman
from roost.dagman.shell.nodes_log import NodesLog
from roost.dagman.shell.recovery import adopt, read_history, reset_unfinished
from roost.jobs.dag.files import RunFiles
from roost.jobs.dag.nodes_log import NodeResult, NodesLogState, submitted
from roost.jobs.dag.options import DagOptions
from roost.jobs.events import Code, JobEvent, format_event
from tests.support import nodes_logs as logs


@pytest.fixture
def files(tmp_path):
    return RunFiles(["main.dag"], DagOptions(), str(tmp_path))


def test_the_log_is_read_once_the_schedd_has_finished_it(tmp_path, files):
    (tmp_path / "main.dag.journal").write_text(format_event(submitted("a", 0, 7, 1, 0.0)))
    text, log = logs.terminated(7), tmp_path / "main.dag.nodes.log"
    log.write_text(text[:20])
    pool = SimpleNamespace(await_logs=lambda: log.write_text(text))
    assert read_history(pool, files).clusters[7].exits == {0: 0}


A, POST = logs.submitted(7, "A"), "SCRIPT POST A p"
PASSED, FAILED = A + logs.terminated(7), A + logs.terminated(7, 1)
FACTORY = logs.factory_opened(7) + PASSED
FINAL_RAN = logs.submitted(9, "F") + logs.terminated(9)
ADOPTIONS = {
    "nothing": ("", "", "A 0"),
    "succeeded": ("", PASSED, "B 0"),
    "unfinished": ("", A, "A 0"),
    "removed": ("", A + logs.aborted(7), "A 0"),
    "failed": ("", FAILED, "exit 1"),
    "a retry is left": ("RETRY A 1", FAILED, "A 1"),
    "no retry is left": ("RETRY A 1", FAILED + logs.submitted(8, "A") + logs.terminated(8, 1), "exit 1"),
    "the retry has the same id": ("RETRY A 1", FAILED + PASSED, "B 0"),
    "one of two jobs has ended": ("", A + logs.submitted(7, "A", 1) + logs.terminated(7), "A 0"),
    "both have": ("", A + logs.submitted(7, "A", 1) + logs.terminated(7) + logs.terminated(7, 0, 1), "B 0"),
    "POST has yet to run": (POST, PASSED, "POST"),
    "POST passed a failed job": (POST, FAILED + logs.post_script(7, "A", 0), "B 0"),
    "POST failed": (POST, PASSED + logs.post_script(7, "A", 1), "exit 1"),
    "POST failed with a retry left": (POST + "\nRETRY A 1", PASSED + logs.post_script(7, "A", 1), "A 1"),
    "PRE_SKIP": ("", logs.pre_skip("A"), "B 0"),
    "NOOP": ("", logs.submitted(0, "A", logs.NO_JOB) + logs.terminated(0, 0, logs.NO_JOB), "B 0"),
    "an open factory": ("", FACTORY, "A 0"),
    "a complete factory": ("", FACTORY + logs.factory_closed(7, "Complete"), "B 0"),
    "a removed factory": ("", FACTORY + logs.factory_closed(7, "Incomplete"), "A 0"),
    "FINAL ran after a removal": ("FINAL F n.sub", A + logs.aborted(7) + FINAL_RAN, "A 0"),
    "FINAL ran after a failure": ("FINAL F n.sub", FAILED + FINAL_RAN, "exit 0"),
}


@pytest.mark.parametrize(("more", "log", "expected"), ADOPTIONS.values(), ids=ADOPTIONS)
def test_what_follows_from_htcondors_nodes_log(tmp_path, files, more, log, expected):
    dag = dag_of(jobs("A B") + "PARENT A CHILD B\n" + more, tmp_path)
    (tmp_path / "main.dag.nodes.log").write_text(log)
    pool = SimpleNamespace(await_logs=lambda: None, jobs=lambda *_: [], now=0.0)
    assert read_history(pool, files).is_consistent == (not log)
    history = adopt(pool, NodesLog(files))
    reset_unfinished(history, dag, keep_failures=True, now=0.0)
    steps = []
    for action in Dagman(dag, DEFAULT_LIMITS).step([fx.Begin(history)], 0.0):
        match action:
            case fx.SubmitNode(node, number):
                steps.append(f"{node.name} {number}")
            case fx.RunScript(_, stage):
                steps.append(stage)
            case fx.Finish(exit_code):
                steps.append(f"exit {exit_code}")
    assert steps == [expected]


def test_the_notes_of_format_1_are_read():
    notes = ["DAGMan log format 1 for job j", "DAG Node: a try 2 succeeded with status 0"]
    history = NodesLogState(JobEvent(Code.GENERIC, 7, 0, 0.0, {"Info": note}) for note in notes)
    assert (history.run, history.nodes["a"].verdict) == ("j", NodeResult.SUCCEEDED)
