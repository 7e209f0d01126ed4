import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.jobs.file_transfer import is_name
from roost.protocol.messages.common import Bundle
from roost.transfer import pack_format
from roost.transfer.blob_store import BlobStore, TransferBlobs
from roost.transfer.errors import FileProblem, NeedsWorker
from roost.transfer.pack_format import EntryKind, PackEntry, Packer, entries

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
names = (
    st.binary(min_size=1, max_size=12).map(lambda name: name.decode(errors="surrogateescape")).filter(is_name)
)


@quick
@given(st.lists(st.tuples(names, st.integers(0, 0o777), st.binary(max_size=50)), max_size=8))
def test_names_of_any_bytes_come_back(files):
    packer = Packer(None)
    for file in files:
        packer.add(EntryKind.FILE, *file)
    assert list(entries(packer.finish(), None)) == [PackEntry(EntryKind.FILE, *file) for file in files]


@quick
@given(st.data())
def test_a_damaged_pack_is_refused_or_gives_safe_names(data):
    sound = bytearray(msgpack.packb((0, b"a./.b", 0o644, b"text")) + msgpack.packb((0, b"c", 0, ("d", 1))))
    for _ in range(data.draw(st.integers(1, 3))):
        sound[data.draw(st.integers(0, len(sound) - 1))] = data.draw(st.integers(0, 255) | st.just(ord(".")))
    try:
        read = list(entries(Bundle(bytes(sound)), None))
    except (FileProblem, NeedsWorker):
        return
    assert all(is_name(entry.name) for entry in read if entry.kind != EntryKind.RESTORED)


@pytest.mark.parametrize("name", [b"../x", b"/etc/x", b"a/../../x", b"a//b", b"", b".", b"a\0b", b"x" * 5000])
def test_a_name_that_leaves_its_folder_is_refused(name):
    with pytest.raises(FileProblem, match="not a name within a folder"):
        list(entries(Bundle(msgpack.packb((0, name, 0o644, b""))), None))


def test_many_files_travel_in_parts(tmp_path):
    transfer_blobs = TransferBlobs(BlobStore(str(tmp_path), "a", 0))
    packer = Packer(transfer_blobs)
    for number in range(3000):
        packer.add(EntryKind.FILE, str(number), 0o644, b"x" * 1000)
    bundle = packer.finish()
    assert len(bundle.pack) < pack_format.INLINE_BYTES
    assert [blob.size <= pack_format.MAX_PART_BYTES for blob in bundle.blobs] == [True] * 3
    assert [entry.name for entry in entries(bundle, transfer_blobs)] == list(map(str, range(3000)))


def test_inline_packing_stops_at_the_inline_size():
    with pytest.raises(NeedsWorker):
        Packer(None).add(EntryKind.FILE, "a", 0o644, bytes(pack_format.INLINE_BYTES))


def test_too_many_files_are_refused(monkeypatch):
    monkeypatch.setattr(pack_format, "MAX_FILES", 1)
    packer = Packer(None)
    packer.add(EntryKind.FILE, "a", 0)
    with pytest.raises(OSError, match="may have 1 files"):
        packer.add(EntryKind.FILE, "b", 0)
