"""Inputs from disk to a bundle and into a sandbox, with no daemon."""

import errno
import os

import pytest
from trees import plant, tree

from roost.classads import ClassAd
from roost.jobs.file_transfer import inputs_of
from roost.transfer.blob_store import BlobStore, TransferBlobs
from roost.transfer.errors import FileProblem
from roost.transfer.packing import gather_inputs
from roost.transfer.unpacking import unpack

LARGE = "x" * 100_000
HOME = {"d/a": "1", "d/e/b": "2", "d/none": None, "large": LARGE, "link": "-> d/a", "linked": "-> d/e"}


@pytest.fixture
def transfer_blobs(tmp_path):
    return TransferBlobs(BlobStore(str(tmp_path / "store"), "test", 0))


def stage(tmp_path, transfer_blobs, **attributes):
    home, sandbox = plant(tmp_path / "home", HOME), plant(tmp_path, {"sandbox": None}) / "sandbox"
    os.mkfifo(home / "fifo")
    bundle = gather_inputs(transfer_blobs, inputs_of(ClassAd({"Iwd": str(home)} | attributes), 0))
    unpack(transfer_blobs, bundle, str(sandbox), 1)
    return sandbox


@pytest.mark.parametrize(
    ("listing", "preserve", "expected"),
    [
        ("d", False, {"d/a": "1", "d/e/b": "2", "d/none": None}),
        ("d/", False, {"a": "1", "e/b": "2", "none": None}),
        ("d/e/b,link,large", False, {"b": "2", "link": "1", "large": LARGE}),
        ("linked/", False, {"b": "2"}),
        ("linked", False, {"linked/b": "2"}),
        ("d/e/,d/a", True, {"d/e/b": "2", "d/a": "1"}),
    ],
)
def test_what_reaches_a_sandbox(tmp_path, transfer_blobs, listing, preserve, expected):
    assert (
        tree(stage(tmp_path, transfer_blobs, TransferInput=listing, PreserveRelativePaths=preserve))
        == expected
    )


def test_a_sandbox_gets_a_runnable_copy(tmp_path, transfer_blobs):
    status = (stage(tmp_path, transfer_blobs, Cmd="large") / "large").stat()
    assert (status.st_nlink, status.st_mode & 0o111) == (1, 0o111)


@pytest.mark.parametrize(
    ("attributes", "number", "kind"),
    [
        ({"TransferInput": "absent"}, errno.ENOENT, "file"),
        ({"TransferInput": "fifo"}, errno.EINVAL, "file"),
        ({"TransferInput": "large/"}, errno.ENOTDIR, "file"),
        ({"TransferInput": "a\0b"}, errno.EPERM, "file"),
        ({"TransferInput": "../home/large", "PreserveRelativePaths": True}, errno.EPERM, "file"),
        ({"Cmd": "d"}, errno.EISDIR, "file"),
        ({"TransferInput": "large", "MaxTransferInputMB": 0}, 0, "limit"),
        ({"TransferInput": "large", "Iwd": "/no/such/folder"}, errno.ENOENT, "iwd"),
    ],
)
def test_inputs_that_cannot_be_sent(tmp_path, transfer_blobs, attributes, number, kind):
    with pytest.raises(FileProblem) as caught:
        stage(tmp_path, transfer_blobs, **attributes)
    assert (caught.value.problem.number, caught.value.problem.kind) == (number, kind)
