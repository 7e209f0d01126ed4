"""Outputs from a bundle to the paths that a job names, with no daemon."""

import errno
import os

import pytest
from trees import plant, tree

from roost.classads import ClassAd
from roost.jobs.file_transfer import STDOUT, output_destinations_of
from roost.transfer import fsync
from roost.transfer.delivery import OutputTransfer, deliver
from roost.transfer.pack_format import EntryKind, Packer


def output_transfer(iwd, files, **attributes):
    packer = Packer(None)
    for name, text in files.items():
        packer.add(EntryKind.FOLDER if text is None else EntryKind.FILE, name, 0o644, (text or "").encode())
    return OutputTransfer(
        output_destinations_of(ClassAd({"Iwd": str(iwd)} | attributes), 0), packer.finish(), "test"
    )


AROUND = {"w/link": "-> ../far/file", "w/linked": "-> ../far", "w/folder": None, "far/file": "old"}
DELIVERIES = {
    "folders are made": ({"Out": "a/b/o"}, {STDOUT: "1"}, {"w/a/b/o": "1"}, None),
    "an empty folder comes": ({"TransferOutput": "d"}, {"d": None}, {"w/d": None}, None),
    "a link that the ad names is followed": ({"Out": "link"}, {STDOUT: "1"}, {"far/file": "1"}, None),
    "so is a listed folder's": ({"TransferOutput": "linked"}, {"linked/n": "1"}, {"far/n": "1"}, None),
    "a link that the node names is replaced": ({}, {"link": "1"}, {"w/link": "1"}, None),
    "and is no way through": ({"TransferOutput": "d/"}, {"linked/file": "1"}, {}, errno.ENOTDIR),
    "what was not asked for": ({"TransferOutput": "a"}, {"a": "1", "b": "2"}, {"w/a": "1"}, errno.EPERM),
    "one failure spares the rest": ({}, {"folder": "1", "b": "2"}, {"w/b": "2"}, errno.EISDIR),
    "discarded": ({"TransferOutputRemaps": "a=/dev/null"}, {"a": "1"}, {}, None),
    "past the limit": ({"MaxTransferOutputMB": 0}, {"a": "1", "b": ""}, {"w/b": ""}, 0),
}


@pytest.mark.parametrize(("attributes", "files", "changes", "number"), DELIVERIES.values(), ids=DELIVERIES)
def test_delivery(tmp_path, attributes, files, changes, number):
    plant(tmp_path, AROUND)
    [problem] = deliver(None, [output_transfer(tmp_path / "w", files, **attributes)])
    assert (problem and problem.number) == number
    assert tree(tmp_path) == AROUND | changes


def test_places_that_are_refused(tmp_path):
    plant(tmp_path, {"w": None, "open": "old"})
    os.mkfifo(tmp_path / "fifo")
    with open(tmp_path / "open") as file:
        paths = ("../fifo", f"/proc/self/fd/{file.fileno()}", f"{tmp_path}/absent/o")
        problems = deliver(None, [output_transfer(tmp_path / "w", {STDOUT: "1"}, Out=path) for path in paths])
    assert [problem.number for problem in problems] == [errno.EINVAL, errno.EPERM, errno.ENOENT]
    assert tree(tmp_path) == {"w": None, "open": "old"}


def test_a_deleted_working_folder_fails_only_its_job_and_stays_deleted(tmp_path):
    jobs = [output_transfer(folder, {STDOUT: "1"}, Out="d/o") for folder in (tmp_path / "gone", tmp_path)]
    assert [problem and problem.number for problem in deliver(None, jobs)] == [errno.ENOENT, None]
    assert tree(tmp_path) == {"d/o": "1"}


def test_an_output_that_cannot_be_synced_does_not_replace_the_old_one(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(fsync.os, "fsync", full)
    [problem] = deliver(None, [output_transfer(plant(tmp_path, {"a": "old"}), {"a": "new"})])
    assert problem.number == errno.ENOSPC
    assert tree(tmp_path) == {"a": "old"}


def test_a_private_stdout_stays_private(tmp_path):
    (tmp_path / "o").touch(0o600)
    deliver(None, [output_transfer(tmp_path, {STDOUT: "1"}, Out="o")])
    assert (tmp_path / "o").stat().st_mode & 0o777 == 0o600


def test_a_streamed_file_keeps_its_inode_for_those_who_follow_it(tmp_path):
    with open(plant(tmp_path, {"o": "one\n"}) / "o") as follower:
        follower.read()
        deliver(None, [output_transfer(tmp_path, {STDOUT: "one\ntwo\n"}, Out="o", StreamOut=True)])
        assert follower.read() == "two\n"
