"""Uploads to file:// URLs and to mapped folders."""

import errno
import os

import pytest

from roost.transfer.errors import FileProblem
from roost.transfer.urls import copying
from roost.transfer.urls.schemes import MappedFolder


@pytest.fixture(params=["file", "mapped"])
def remote(request, tmp_path):
    """A URL for the file `stored`."""
    if request.param == "file":
        return copying.Remote(f"file://{tmp_path}/stored")
    return copying.Remote("osdf:///lab/stored", MappedFolder("osdf:///lab", str(tmp_path)))


def test_an_upload_replaces_a_longer_file(remote, tmp_path):
    (tmp_path / "stored").write_text("an earlier result")
    (tmp_path / "output").write_text("result")
    assert copying.upload(None, remote, str(tmp_path / "output")) == 6
    assert (tmp_path / "stored").read_text() == "result"


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_output_that_is_a_link_to_its_destination_keeps_its_content(remote, tmp_path, link):
    (tmp_path / "stored").write_text("result")
    link(tmp_path / "stored", tmp_path / "output")
    assert copying.upload(None, remote, str(tmp_path / "output")) == 6
    assert (tmp_path / "stored").read_text() == "result"


@pytest.mark.parametrize("earlier", [{}, {"stored": "an earlier result"}])
def test_a_failed_upload_leaves_the_folder_as_it_was(remote, tmp_path, monkeypatch, earlier):
    def fill_the_disk(target, chunk):
        os.write(target, chunk[:2])
        raise OSError(errno.ENOSPC, "No space left on device")

    files = {"output": "result", **earlier}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(copying, "write_all", fill_the_disk)
    with pytest.raises(FileProblem, match="No space left"):
        copying.upload(None, remote, str(tmp_path / "output"))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_an_upload_keeps_its_destinations_link_and_mode(remote, tmp_path):
    (tmp_path / "private").touch(0o600)
    (tmp_path / "stored").symlink_to("private")
    (tmp_path / "output").write_text("result")
    copying.upload(None, remote, str(tmp_path / "output"))
    assert (tmp_path / "stored").is_symlink()
    assert (tmp_path / "private").read_text() == "result"
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600


def test_an_upload_does_not_replace_a_fifo(remote, tmp_path):
    os.mkfifo(tmp_path / "stored")
    (tmp_path / "output").write_text("result")
    with pytest.raises(FileProblem, match="uploading to"):
        copying.upload(None, remote, str(tmp_path / "output"))
    assert (tmp_path / "stored").is_fifo()
