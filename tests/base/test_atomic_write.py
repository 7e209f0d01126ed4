import os

import pytest

from roost.base.atomic_write import replace_file


def test_a_reader_of_the_old_file_keeps_it_and_the_new_has_its_own_mode(tmp_path):
    (path := tmp_path / "secret").write_text("old")
    with path.open() as reader:
        replace_file(path, b"new", 0o600)
        assert (reader.read(), path.read_text(), path.stat().st_mode & 0o777) == ("old", "new", 0o600)
    assert os.listdir(tmp_path) == ["secret"]


def test_a_failure_names_the_file_and_leaves_no_temporary_file(tmp_path):
    (path := tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError) as failure:
        replace_file(path, b"new")
    assert (failure.value.filename, os.listdir(tmp_path)) == (str(path), ["folder"])
