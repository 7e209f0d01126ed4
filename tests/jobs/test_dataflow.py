import os

import pytest

from roost.classads import ClassAd
from roost.jobs.dataflow import DataflowFiles, dataflow_files, is_up_to_date

AGES = {"old": 1, "new": 2, "also_new": 2, "folder/inner": 3, "folder": 1}


@pytest.mark.parametrize(
    ("inputs", "outputs", "expected"),
    [
        ("old", "new also_new", True),
        ("new", "also_new", False),
        ("old", "new old", False),
        ("old", "new missing", False),
        ("old missing", "new", False),
        ("old", "", False),
        ("folder", "new", False),
    ],
)
def test_outputs_must_all_be_newer_than_all_inputs(tmp_path, inputs, outputs, expected):
    (tmp_path / "folder").mkdir()
    for name, modified in AGES.items():
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (modified, modified))
    paths = (tuple(str(tmp_path / name) for name in names.split()) for names in (inputs, outputs))
    assert is_up_to_date(DataflowFiles(*paths)) is expected


def test_outputs_are_looked_for_where_they_end_up():
    job = {
        "Cmd": "/w/run",
        "Iwd": "/w",
        "TransferOutput": "a,deep/b,/data/c",
        "TransferOutputRemaps": "a=out/a",
    }
    assert set(dataflow_files(ClassAd(job), 0).outputs) == {"/w/out/a", "/w/b", "/data/c"}
