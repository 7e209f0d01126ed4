"""Symbolic links in folders that are sent, and links that a sender should not have sent."""

import errno
import os
import random
from contextlib import suppress

import pytest
from trees import plant, tree

from roost.classads import ClassAd
from roost.daemons.schedd.files import checkpoints
from roost.jobs.file_transfer import inputs_of, output_destinations_of
from roost.transfer.blob_store import BlobStore, TransferBlobs
from roost.transfer.delivery import OutputTransfer, deliver
from roost.transfer.errors import FileProblem
from roost.transfer.pack_format import EntryKind, Packer, with_state
from roost.transfer.packing import gather_inputs
from roost.transfer.unpacking import unpack


@pytest.fixture
def transfer_blobs(tmp_path):
    return TransferBlobs(BlobStore(str(tmp_path / "store"), "test", 0))


def gather(transfer_blobs, home, files, listing="d"):
    files = {name: text.replace("HOME", str(home)) for name, text in files.items()}
    return gather_inputs(
        transfer_blobs, inputs_of(ClassAd({"Iwd": str(plant(home, files)), "TransferInput": listing}), 0)
    )


def bundle(*entries):
    packer = Packer(None)
    for name, text in entries:
        kind = EntryKind.LINK if text.startswith("-> ") else EntryKind.FILE
        packer.add(kind, name, 0o644, text.removeprefix("-> ").encode())
    return packer.finish()


def deliver_to(iwd, files, transfer_blobs=None, **attributes):
    destinations = output_destinations_of(ClassAd({"Iwd": str(iwd)} | attributes), 0)
    return deliver(transfer_blobs, [OutputTransfer(destinations, files, "test")])[0]


# What is sent, and what differs in what arrives.
LINKS = {
    "to a subfolder": ({"d/lib/f": "1", "d/lib64": "-> lib"}, {}),
    "absolute": ({"d/lib/f": "1", "d/e/l": "-> HOME/d/lib"}, {"d/e/l": "-> ../lib"}),
    "to its own folder": ({"d/self": "-> .", "d/e/up": "-> .."}, {}),
    "to each other's folders": ({"d/a/l": "-> ../b", "d/b/l": "-> ../a"}, {}),
    "to itself": ({"d/l": "-> l"}, {}),
    "dangling": ({"d/l": "-> later/on"}, {}),
    "to a file": ({"far": "1", "d/l": "-> ../far"}, {"far": None, "d/l": "1"}),
    "out, twice, and back": (
        {"far/f": "1", "far/back": "-> ../d", "d/a": "-> ../far", "d/b": "-> ../far"},
        {"far/f": None, "far/back": None, "d/a": None, "d/a/f": "1", "d/a/back": "-> ..", "d/b": "-> a"},
    ),
}


@pytest.mark.parametrize("named", [{"ContainerImage": "d"}, {"SingularityImage": "./d/"}])
def test_the_links_of_an_image_lead_to_its_own_files(tmp_path, transfer_blobs, named):
    links = {"d/bin/sh": "-> box", "d/bin/awk": "-> /bin/sh", "d/var/run": "-> /run", "d/up": "-> ../../etc"}
    home = plant(tmp_path / "home", {"d/bin/box": "1", **links})
    os.mkfifo(home / "d/pipe")
    job = ClassAd({"Iwd": str(home), "TransferInput": "d"} | named)
    plant(tmp_path, {"sandbox": None})
    unpack(transfer_blobs, gather_inputs(transfer_blobs, inputs_of(job, 0)), f"{tmp_path}/sandbox", 1)
    relative = {"d/bin/awk": "-> sh", "d/var/run": "-> ../run", "d/up": "-> etc"}
    assert tree(tmp_path / "sandbox") == {"d/bin/box": "1"} | links | relative


@pytest.mark.parametrize(("files", "changes"), LINKS.values(), ids=LINKS)
def test_links_reach_a_sandbox_the_submitter_and_a_later_run(tmp_path, transfer_blobs, files, changes):
    expected = {name: text for name, text in (files | changes).items() if text}
    sent = gather(transfer_blobs, tmp_path / "home", files)
    plant(tmp_path, dict.fromkeys(("sandbox", "iwd", "later")))
    unpack(transfer_blobs, sent, f"{tmp_path}/sandbox", 1)
    for _ in range(2):
        assert deliver_to(tmp_path / "iwd", sent, transfer_blobs, TransferOutput="d") is None
    checkpoints.save(transfer_blobs, f"{tmp_path}/state", sent)
    unpack(
        transfer_blobs,
        with_state(sent, checkpoints.load(transfer_blobs, f"{tmp_path}/state")),
        f"{tmp_path}/later",
        1,
    )
    assert [tree(tmp_path / name) for name in ("sandbox", "iwd", "later")] == [expected] * 3


@pytest.mark.parametrize(
    ("target", "number"),
    [("..", errno.ELOOP), ("/", errno.ELOOP), ("../absent", errno.ENOENT), ("/dev/null", errno.EINVAL)],
)
def test_a_link_that_cannot_be_sent_is_named(tmp_path, transfer_blobs, target, number):
    with pytest.raises(FileProblem, match="home/d/l: ") as caught:
        gather(transfer_blobs, tmp_path / "home", {"d/l": f"-> {target}"})
    assert caught.value.problem.number == number


def test_a_checkpoint_may_swap_a_link_and_a_folder(tmp_path, transfer_blobs):
    inputs = gather(transfer_blobs, tmp_path / "before", {"d/a/f": "1", "d/b": "-> a"})
    after = {"d/b/g": "2", "d/a": "-> b"}
    sandbox = plant(tmp_path, {"sandbox": None}) / "sandbox"
    unpack(
        transfer_blobs, with_state(inputs, gather(transfer_blobs, tmp_path / "after", after)), str(sandbox), 1
    )
    assert tree(sandbox) == after


@pytest.mark.parametrize(
    ("name", "target", "listing"),
    [
        ("d/l", "../private", "d"),
        ("d/l", "/", "d"),
        ("d/l", "e/../..", "d"),
        ("d/l", "mine/x", "d"),
        ("d", "private", "d"),
        ("l", "private", None),
    ],
)
def test_an_output_link_stays_within_its_folder(tmp_path, name, target, listing):
    before = {"private/x": "1", "d/mine": "-> ../private"}
    attributes = {"TransferOutput": listing} if listing else {}
    assert deliver_to(plant(tmp_path, before), bundle((name, f"-> {target}")), **attributes)
    assert tree(tmp_path) == before


def test_no_sequence_of_links_and_files_leaves_the_folder(tmp_path):
    pick = random.Random(1)

    def path(parts):
        return "/".join(pick.choices(parts, k=pick.randint(1, 3)))

    links = 0
    for number in range(300):
        top = plant(tmp_path / str(number), {"up/up/a": None})
        folder = top / "up/up/a"
        entries = [
            (path("ab"), pick.choice(["1", "-> .", f"-> {path(['..', '..', 'a', 'b'])}"])) for _ in range(8)
        ]
        for entry in entries:
            with suppress(FileProblem):
                unpack(None, bundle(entry), str(folder), 1)
        for name, text in tree(top).items():
            links += (text or "").startswith("-> ")
            assert f"{os.path.realpath(top / name)}/".startswith(f"{folder}/"), entries
    assert links > 100
