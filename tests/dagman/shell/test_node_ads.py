import mmap
import os
from types import SimpleNamespace

import pytest

from roost.classads import ClassAd
from roost.config import Config
from roost.dagman.effects import SubmitNode
from roost.dagman.shell.node_ads import NodeAdBuilder
from roost.jobs.dag.options import DagOptions
from roost.jobs.dag.parser import read_dag


@pytest.mark.parametrize("name", ["node.sub", "included.sub"])
def test_a_rewritten_submit_file_is_read_again_though_its_size_and_times_are_the_same(tmp_path, name):
    (tmp_path / "main.dag").write_text("JOB A node.sub\n")
    (tmp_path / "included.sub").write_text("b = old\n")
    (tmp_path / "node.sub").write_text(
        "a = old\ninclude : included.sub\nexecutable = /bin/true\narguments = $(a) $(b)\nqueue\n"
    )
    node = read_dag(["main.dag"], folder=str(tmp_path)).nodes["A"]
    builder = NodeAdBuilder(Config(), DagOptions(), ClassAd(), os.devnull)
    granted = SimpleNamespace(now=0.0, owner="ann", timezone="")

    def arguments():
        return builder.ads(SubmitNode(node, 0, 0, 0), 1, granted).shared["Args"]

    with open(tmp_path / name, "r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        content[4:7] = b"old"  # Only the first write to a mapped page updates the file's times.
        assert arguments() == "old old"
        content[4:7] = b"new"
        assert arguments() == ("new old" if name == "node.sub" else "old new")


@pytest.mark.parametrize(
    ("settings", "flag", "recorded"),
    [("", None, 1), ("", 0, 0), ("DAGMAN_USE_DIRECT_SUBMIT = false", None, 0)],
)
def test_a_node_records_its_dag_s_submit_method(tmp_path, settings, flag, recorded):
    (tmp_path / "main.dag").write_text("JOB A {\nexecutable = /bin/true\n}\n")
    node = read_dag(["main.dag"], folder=str(tmp_path)).nodes["A"]
    builder = NodeAdBuilder(Config.from_text(settings), DagOptions(submit_method=flag), ClassAd(), os.devnull)
    granted = SimpleNamespace(now=0.0, owner="ann", timezone="")
    assert builder.ads(SubmitNode(node, 0, 0, 0), 1, granted).shared["JobSubmitMethod"] == recorded
