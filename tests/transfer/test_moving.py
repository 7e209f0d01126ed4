"""Files from disk to bundle and back, with no daemon."""

import errno
import os

import pytest
from trees import plant, tree

from roost.classads import ClassAd
from roost.jobs.file_transfer import STDOUT, inputs_of, landing_of
from roost.transfer import fsync
from roost.transfer.blob_store import BlobStore, TransferBlobs
from roost.transfer.delivery import OutputTransfer, deliver
from roost.transfer.errors import FileProblem
from roost.transfer.folders import remove_tree
from roost.transfer.log_append import merge_events, open_log
from roost.transfer.pack_format import EntryKind, Packer
from roost.transfer.packing import gather_inputs
from roost.transfer.unpacking import unpack

LARGE = "x" * 100_000
HOME = {"d/a": "1", "d/e/b": "2", "d/none": None, "large": LARGE, "link": "-> d/a", "linked": "-> d/e"}


@pytest.fixture
def holding(tmp_path):
    return TransferBlobs(BlobStore(str(tmp_path / "store"), "test", 0))


def stage(tmp_path, holding, **attributes):
    home, sandbox = plant(tmp_path / "home", HOME), plant(tmp_path, {"sandbox": None}) / "sandbox"
    os.mkfifo(home / "fifo")
    bundle = gather_inputs(holding, inputs_of(ClassAd({"Iwd": str(home)} | attributes), 0))
    unpack(holding, bundle, str(sandbox), 1)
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
def test_what_reaches_a_sandbox(tmp_path, holding, listing, preserve, expected):
    assert tree(stage(tmp_path, holding, TransferInput=listing, PreserveRelativePaths=preserve)) == expected


def test_a_sandbox_gets_a_runnable_copy(tmp_path, holding):
    status = (stage(tmp_path, holding, Cmd="large") / "large").stat()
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
def test_inputs_that_cannot_be_sent(tmp_path, holding, attributes, number, kind):
    with pytest.raises(FileProblem) as caught:
        stage(tmp_path, holding, **attributes)
    assert (caught.value.problem.number, caught.value.problem.kind) == (number, kind)


def consignment(iwd, files, **attributes):
    packer = Packer(None)
    for name, text in files.items():
        packer.add(EntryKind.FOLDER if text is None else EntryKind.FILE, name, 0o644, (text or "").encode())
    return OutputTransfer(landing_of(ClassAd({"Iwd": str(iwd)} | attributes), 0), packer.finish(), "test")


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
    [problem] = deliver(None, [consignment(tmp_path / "w", files, **attributes)])
    assert (problem and problem.number) == number
    assert tree(tmp_path) == AROUND | changes


def test_places_that_are_refused(tmp_path):
    plant(tmp_path, {"w": None, "open": "old"})
    os.mkfifo(tmp_path / "fifo")
    with open(tmp_path / "open") as file:
        paths = ("../fifo", f"/proc/self/fd/{file.fileno()}", f"{tmp_path}/absent/o")
        problems = deliver(None, [consignment(tmp_path / "w", {STDOUT: "1"}, Out=path) for path in paths])
    assert [problem.number for problem in problems] == [errno.EINVAL, errno.EPERM, errno.ENOENT]
    assert tree(tmp_path) == {"w": None, "open": "old"}


def test_a_deleted_working_folder_fails_only_its_job_and_stays_deleted(tmp_path):
    jobs = [consignment(folder, {STDOUT: "1"}, Out="d/o") for folder in (tmp_path / "gone", tmp_path)]
    assert [problem and problem.number for problem in deliver(None, jobs)] == [errno.ENOENT, None]
    assert tree(tmp_path) == {"d/o": "1"}


def test_an_output_that_cannot_be_synced_does_not_replace_the_old_one(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(fsync.os, "fsync", full)
    [problem] = deliver(None, [consignment(plant(tmp_path, {"a": "old"}), {"a": "new"})])
    assert problem.number == errno.ENOSPC
    assert tree(tmp_path) == {"a": "old"}


def test_a_private_stdout_stays_private(tmp_path):
    (tmp_path / "o").touch(0o600)
    deliver(None, [consignment(tmp_path, {STDOUT: "1"}, Out="o")])
    assert (tmp_path / "o").stat().st_mode & 0o777 == 0o600


def test_a_streamed_file_keeps_its_inode_for_those_who_follow_it(tmp_path):
    with open(plant(tmp_path, {"o": "one\n"}) / "o") as follower:
        follower.read()
        deliver(None, [consignment(tmp_path, {STDOUT: "one\ntwo\n"}, Out="o", StreamOut=True)])
        assert follower.read() == "two\n"


A, B = b"000 a\n...\n", b"005 b\n\tmore\n...\n"


@pytest.mark.parametrize(
    ("before", "events", "after"),
    [
        (b"", [A, B], A + B),
        (A, [A, B], A + B),
        (A + B, [A, B], A + B),
        (A, [A, A], A + A),
        (A + B[:8], [A, B], A + B),
        (b"cut sh", [A], b"cut sh\n999 (the event above was cut short)\n...\n" + A),
    ],
)
def test_a_merge_appends_only_what_a_log_lacks(tmp_path, before, events, after):
    (log := tmp_path / "log").write_bytes(before)
    merge_events(str(log), events)
    assert log.read_bytes() == after


def test_a_log_that_is_a_fifo_is_refused_at_once(tmp_path):
    os.mkfifo(tmp_path / "log")
    with pytest.raises(OSError, match="No such device"), open_log(str(tmp_path / "log"), readable=False):
        pass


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
