"""Which entries of its folder go along with a DAG that is spooled."""

import pytest
from trees import plant

from roost.base.errors import UserError
from roost.jobs.dag.named_files import needed_entries
from roost.jobs.dag.options import DagOptions

BYSTANDERS = {"diary.txt": "", ".ssh/key": "", "w.dag.lock": "", "w.dag.condor.sub": ""}
CASES = {
    "inputs, and folders for outputs": {
        "a.sub": "transfer_input_files = x,./y\nlog = logs/$(JOB)",
        "x": "",
        "y": "",
        "logs/old": "",
    },
    "a macro within a name": {
        "a.sub": "input = $(sample).csv\noutput = $(a).$(b)\n# diary.txt",
        "s1.csv": "",
        "s2.csv": "",
    },
    "a list of items": {"a.sub": "input = $(f)\nqueue f from items", "items": "one\n", "one": ""},
    "a name with a blank": {"a.sub": "executable = my program", "my program": ""},
    "what a script reads": {
        "w.dag": "JOB a a.sub\nSCRIPT PRE a pre $JOB",
        "a.sub": "",
        "pre": "cat <t * ~/.ssh/key",
        "t": "",
    },
    "a node's folder, and its way up": {
        "w.dag": "JOB a a.sub DIR d",
        "d/a.sub": "executable = ../run",
        "run": "",
    },
    "a sub-DAG that names itself": {
        "w.dag": "SUBDAG EXTERNAL s s.dag",
        "s.dag": "JOB a a.sub\nSUBDAG EXTERNAL s s.dag",
        "a.sub": "",
    },
    "a rescue file": {"a.sub": "", "w.dag.rescue001": ""},
}


@pytest.mark.parametrize("files", CASES.values(), ids=CASES)
def test_just_the_named_entries_are_needed(tmp_path, files):
    files = {"w.dag": "JOB a a.sub"} | files
    plant(tmp_path, BYSTANDERS | files)
    assert needed_entries(["w.dag"], DagOptions(), str(tmp_path)) == sorted(
        {name.split("/")[0] for name in files}
    )


def test_full_paths_into_the_folder_are_refused(tmp_path):
    plant(tmp_path, {"w.dag": "JOB a a.sub", "a.sub": f"input = {tmp_path}/x"})
    with pytest.raises(UserError, match=r"a\.sub names files by their full path"):
        needed_entries(["w.dag"], DagOptions(), str(tmp_path))
