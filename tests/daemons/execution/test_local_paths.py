import os

import pytest

from roost.daemons.execution import local_paths


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(local_paths, "_remote_mounts", lambda _: {str(tmp_path / "nfs")})
    (tmp_path / "nfs").mkdir()
    (tmp_path / "small").touch()
    (tmp_path / "link").symlink_to("nfs")
    os.mkfifo(tmp_path / "fifo")
    with (tmp_path / "large").open("wb") as file:
        file.truncate(local_paths.MAX_FILE_BYTES + 1)
    return tmp_path


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("", True),
        ("small", True),
        ("absent", True),
        ("./small", True),
        ("large", False),
        ("fifo", False),
        ("nfs/file", False),
        ("link/file", False),
        ("./nfs/file", False),
    ],
)
def test_which_paths_are_quick_to_open(folder, name, expected):
    assert local_paths.is_quick_to_open(f"{folder}/{name}") is expected


def test_a_file_system_that_is_no_disk_is_not():
    assert not local_paths.is_quick_to_open("/proc/version")
