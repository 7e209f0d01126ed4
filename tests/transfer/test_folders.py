"""Removing a folder that a job has written."""

import os

from trees import plant, tree

from roost.transfer.folders import remove_tree


def test_removing_a_tree_deeper_than_any_path_follows_no_link(tmp_path):
    plant(tmp_path, {"keep/file": "1", "box/link": "-> ../keep"})
    folder = os.open(tmp_path / "box", os.O_RDONLY)
    for _ in range(2500):
        os.mkdir("d", dir_fd=folder)
        folder, parent = os.open("d", os.O_RDONLY, dir_fd=folder), folder
        os.fchmod(parent, 0)
        os.close(parent)
    os.close(folder)
    remove_tree(str(tmp_path / "box"))
    assert tree(tmp_path) == {"keep/file": "1"}
