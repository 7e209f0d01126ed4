from pathlib import Path

import pytest
from dagman_harness import dag_of, jobs

from roost.jobs.dag.rescue import RescueState, apply_rescue, format_rescue

PAIR = jobs("A B") + "PARENT A CHILD B\n"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_rescue_file_reads_back():
    Path("r").write_text(format_rescue(RescueState(3, ["A", "gone"], ["B"], {"B": (2, 7)}), ["main.dag"], 0))
    apply_rescue(dag := dag_of(PAIR), "r")
    assert [(n.done, n.retries, n.unless_exit) for n in dag.nodes.values()] == [
        (True, 0, None),
        (False, 2, 7),
    ]
    assert dag.warnings == ["r:12: the DAG no longer has the node gone."]
