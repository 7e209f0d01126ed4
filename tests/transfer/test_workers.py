import asyncio
import errno
import os
import threading

import psutil
import pytest
from trees import needs_root, nobody, open_folder, plant

from roost.classads import ClassAd
from roost.jobs.file_transfer import inputs_of, output_destinations_of
from roost.transfer import delivery
from roost.transfer.blob_store import BlobStore, TransferBlobs
from roost.transfer.errors import FileProblem, NeedsWorker
from roost.transfer.packing import gather_inputs
from roost.transfer.user_process import Credentials
from roost.transfer.workers import WorkerPool

LARGE = "x" * 200_000


def wait_for(_, event):
    event.wait()


async def test_work_that_hangs_leaves_other_workers_free_and_is_not_overtaken():
    worker_pool, stuck, free = WorkerPool(2), threading.Event(), threading.Event()
    free.set()
    hung = asyncio.create_task(worker_pool.call(wait_for, None, stuck))
    await asyncio.sleep(0)
    hung.cancel()
    await worker_pool.call(wait_for, None, free)
    assert not hung.done()
    stuck.set()
    with pytest.raises(asyncio.CancelledError):
        await hung


@pytest.fixture
def home():
    with open_folder() as folder:
        plant(folder, {"w/large": LARGE, "secret": "s", "w/link": "-> ../secret"})
        (folder / "secret").chmod(0o600)
        os.chown(folder / "w", *nobody())
        yield folder / "w"


@pytest.fixture
def transfer_blobs(tmp_path):
    return TransferBlobs(BlobStore(str(tmp_path), "test", 0))


@pytest.fixture
def worker_pool():
    return WorkerPool(1, lambda: Credentials(*nobody(), (), (delivery.__name__,)))


def inputs(home, listing):
    return inputs_of(ClassAd({"Iwd": str(home), "TransferInput": listing}), 0)


async def deliver(worker_pool, transfer_blobs, home, bundle, remap):
    destinations = output_destinations_of(
        ClassAd({"Iwd": str(home), "TransferOutputRemaps": f"large={remap}"}), 0
    )
    [problem] = await worker_pool.call(
        delivery.deliver, transfer_blobs, [delivery.OutputTransfer(destinations, bundle, "test")]
    )
    return problem and problem.number


@needs_root
async def test_another_account_moves_large_files_through_a_store_that_it_cannot_read(
    worker_pool, transfer_blobs, home
):
    with pytest.raises(NeedsWorker):
        await worker_pool.call(gather_inputs, None, inputs(home, "large"))
    bundle = await worker_pool.call(gather_inputs, transfer_blobs, inputs(home, "large"))
    assert await deliver(worker_pool, transfer_blobs, home, bundle, "copy") is None
    assert (home / "copy").read_text() == LARGE
    assert (home / "copy").stat().st_uid == nobody()[0]


@needs_root
async def test_no_path_reaches_past_the_account(worker_pool, transfer_blobs, home):
    bundle = await worker_pool.call(gather_inputs, transfer_blobs, inputs(home, "large"))
    stored = transfer_blobs.store.path(bundle.blobs[0])
    for path in (
        "link",
        "../secret",
        stored,
        "/proc/self/environ",
        "/proc/self/mem",
        f"/proc/{os.getpid()}/fd/1",
    ):
        with pytest.raises(FileProblem) as caught:
            await worker_pool.call(gather_inputs, transfer_blobs, inputs(home, path))
        assert caught.value.problem.number == errno.EACCES, path
    for path in ("link", "../secret", "../new"):
        assert await deliver(worker_pool, transfer_blobs, home, bundle, path) == errno.EACCES, path
    assert (home.parent / "secret").read_text() == "s"


@needs_root
async def test_a_worker_that_its_owner_kills_is_replaced(worker_pool, transfer_blobs, home):
    earlier = set(psutil.Process().children())
    first = await worker_pool.call(gather_inputs, transfer_blobs, inputs(home, "large"))
    [worker] = set(psutil.Process().children()) - earlier
    worker.kill()
    worker.wait()
    assert await worker_pool.call(gather_inputs, transfer_blobs, inputs(home, "large")) == first
