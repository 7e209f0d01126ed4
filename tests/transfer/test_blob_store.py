import mmap
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from roost.protocol.messages.common import Blob
from roost.transfer.blob_store import BlobStore, TransferBlobs


def put(transfer_blobs, path):
    with open(path, "rb") as file:
        return transfer_blobs.put(file.fileno())


def test_a_file_that_changes_through_mmap_is_stored_anew(tmp_path):
    transfer_blobs, path = (
        TransferBlobs(BlobStore(str(tmp_path / "store"), "schedd", 1 << 20)),
        tmp_path / "input",
    )
    path.write_text("-----")
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        for content in (b"first", b"other", b"first"):
            memory[:] = content  # Only the first write changes the file's times.
            assert transfer_blobs.read(put(transfer_blobs, path)) == content


def test_content_that_the_store_has_is_not_written_again(tmp_path, monkeypatch):
    store, path = BlobStore(str(tmp_path / "store"), "schedd", 1 << 20), tmp_path / "input"
    path.write_text("first")
    blob = put(TransferBlobs(store), path)
    monkeypatch.delattr(BlobStore, "begin")
    assert put(TransferBlobs(store), path) == blob


@pytest.mark.parametrize("change", [b"", b"x", b"x" * 70_000 + b"y", b"x" * 70_002])
def test_a_file_that_shrinks_grows_or_differs_late_is_stored_anew(tmp_path, change):
    store, path = BlobStore(str(tmp_path / "store"), "schedd", 1 << 20), tmp_path / "input"
    path.write_bytes(b"x" * 70_001)
    first = put(earlier := TransferBlobs(store), path)
    path.write_bytes(change)
    assert (later := TransferBlobs(store)).read(put(later, path)) == change
    earlier.release()
    assert not os.path.exists(store.path(first))


def test_waiting_transfers_share_a_read_but_not_one_that_began_before_them(tmp_path, monkeypatch):
    store, path = BlobStore(str(tmp_path / "store"), "schedd", 1 << 20), tmp_path / "input"
    path.write_text("old")
    arrivals, has_read, may_end = threading.Semaphore(0), threading.Semaphore(0), threading.Event()
    lock, read_in, reads = threading.Lock(), TransferBlobs._read_in, []

    class AnnouncingLock:
        def __enter__(self):
            arrivals.release()
            lock.acquire()

        def __exit__(self, *_):
            lock.release()

    def slow_read_in(*arguments):
        reads.append(blob := read_in(*arguments))
        has_read.release()
        assert may_end.wait(30)
        return blob

    def content():
        return (transfer_blobs := TransferBlobs(store)).read(put(transfer_blobs, path))

    with open(path, "rb") as file:
        store.source(file.fileno()).reading = AnnouncingLock()
    monkeypatch.setattr(TransferBlobs, "_read_in", slow_read_in)
    with ThreadPoolExecutor(4) as threads:
        results = [threads.submit(content)]
        assert has_read.acquire(timeout=30)
        path.write_text("new")
        results += [threads.submit(content) for _ in range(3)]
        assert all(arrivals.acquire(timeout=30) for _ in results)
        may_end.set()
    assert [result.result() for result in results] == [b"old", b"new", b"new", b"new"]
    assert len(reads) == 2


def test_daemons_share_blobs_and_trimming_spares_those_that_any_holds(tmp_path):
    schedd, node = (BlobStore(str(tmp_path), name, max_bytes=0) for name in ("schedd", "node"))
    sent, received = TransferBlobs(schedd), TransferBlobs(node)
    needed, spare = sent.add(b"needed"), sent.add(b"spare")
    assert received.claim(needed)
    sent.release()
    assert [schedd.is_trim_due(), schedd.is_trim_due()] == [True, False]
    schedd.trim()
    assert received.read(needed) == b"needed"
    assert (TransferBlobs(schedd).claim(needed), TransferBlobs(schedd).claim(spare)) == (True, False)


def test_trimming_stops_at_the_size(tmp_path):
    store = BlobStore(str(tmp_path), "schedd", max_bytes=25)
    transfer_blobs = TransferBlobs(store)
    blobs = [transfer_blobs.add(bytes([number]) * 10) for number in range(5)]
    transfer_blobs.release()
    store.trim()
    assert sum(TransferBlobs(store).claim(blob) for blob in blobs) == 2


def test_a_transfer_reaches_only_its_own_blobs(tmp_path):
    store = BlobStore(str(tmp_path), "schedd", 100)
    blob = TransferBlobs(store).add(b"secret")
    with pytest.raises(FileNotFoundError):
        TransferBlobs(store).read(blob)
    assert not TransferBlobs(store).claim(Blob(f"../cache/{blob.digest}", blob.size))
    assert not TransferBlobs(store).claim(blob._replace(size=1))


def test_a_released_transfer_keeps_nothing_more(tmp_path):
    transfer_blobs = TransferBlobs(BlobStore(str(tmp_path), "schedd", 100))
    transfer_blobs.release()
    with pytest.raises(OSError, match="given up"):
        transfer_blobs.add(b"late")
    assert not BlobStore(str(tmp_path), "schedd", 100).was_in_use


def test_a_restart_releases_holds_but_keeps_the_cache_and_a_reboot_does_not(tmp_path):
    earlier_boot = tmp_path / "v1-00000000-0000-0000-0000-000000000000"
    earlier_boot.mkdir()
    blob = TransferBlobs(BlobStore(str(tmp_path), "node", 100)).add(b"output")
    again = BlobStore(str(tmp_path), "node", 100)
    assert again.was_in_use
    assert not os.path.exists(again.path(blob))
    assert TransferBlobs(again).claim(blob)
    assert not earlier_boot.exists()
