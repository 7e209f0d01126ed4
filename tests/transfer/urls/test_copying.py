"""Uploads to file:// URLs and to mapped folders."""

import os

import pytest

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
