"""Which files a job's ad can make the dashboard show."""

import os
import time

import pytest
from prerequisites import need

from roost.client.explain.output_files import MAX_BYTES, OutputWithheld, read_tail


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "job"
    (folder / "logs").mkdir(parents=True)
    for path in (folder / "logs/out", folder / "old", tmp_path / "secret", tmp_path / "job-secret"):
        path.write_text("text")
    os.utime(folder / "old", (1, 1))
    (folder / "link").symlink_to("logs/out")
    (folder / "door").symlink_to(tmp_path)
    (folder / "twin").hardlink_to(tmp_path / "secret")
    os.mkfifo(folder / "fifo")
    return folder


def tail(folder, name):
    return read_tail(str(folder), os.path.join(folder, name), [(time.time() - 100, time.time() + 100)])


def test_only_the_end_of_a_file_is_read(folder):
    assert tail(folder, "./logs/out") == (0, b"text")
    (folder / "big").write_bytes(b"start" + b"x" * MAX_BYTES)
    assert tail(folder, "big") == (5, b"x" * MAX_BYTES)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("../secret", "outside"),
        ("{folder}-secret", "outside"),
        ("out\0", "outside"),
        ("link", "a link"),
        ("door/job-secret", "a link"),
        ("twin", "one name"),
        ("fifo", "plain file"),
        ("logs", "plain file"),
        ("old", "last run"),
        ("missing", "No such file"),
        ("x" * 300, "too long"),
    ],
)
def test_what_is_withheld(folder, name, reason):
    with pytest.raises(OutputWithheld, match=reason):
        tail(folder, name.format(folder=folder))


def test_the_folder_itself_may_not_be_a_link(folder):
    with pytest.raises(OutputWithheld, match="a link"):
        tail(folder / "door", "job-secret")


def test_another_accounts_file_is_withheld(folder):
    need(os.geteuid() == 0, "root, to give a file away")
    os.chown(folder / "logs/out", 1, 1)
    with pytest.raises(OutputWithheld, match="another account"):
        tail(folder, "logs/out")
