"""Sending a job's inputs to the schedd's spool, and fetching its outputs from there.

Files of any size go in chunks, one request each, so it works on any connection and in bounded memory.
"""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from roost.base.errors import UserError
from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.file_transfer import output_destinations_of
from roost.jobs.spooling import as_submitted, inputs_to_spool
from roost.protocol.messages import blobs
from roost.protocol.messages.blobs import INTERRUPTED, SPOOL_CHUNK_BYTES
from roost.protocol.messages.common import Blob, Bundle, Done, JobId
from roost.protocol.messages.requests import Selection
from roost.transfer.blob_store import blob_of, chunks_of
from roost.transfer.delivery import Delivery, commit
from roost.transfer.errors import FileOperation, FileProblem
from roost.transfer.log_append import merge_events, split_events
from roost.transfer.pack_format import entries, write_all
from roost.transfer.packing import gather_inputs

from ..pool import Pool, Refused

MAX_ATTEMPTS = 3


def upload_inputs(pool: Pool, jobs: Iterable[ClassAd]) -> None:
    """Spool the inputs of jobs that were submitted held for it, which releases them. Raises UserError."""
    spool = _SpoolBlobs(pool)
    for job in jobs:
        _with_retries(spool, job, _upload, "spool the inputs")


def only_spooled(selection: Selection) -> Selection:
    constraint = f"SUBMIT_Iwd isnt undefined && ({selection.constraint or 'true'})"
    return Selection(selection.ids, selection.owners, constraint)


def fetch_outputs(pool: Pool, job: ClassAd) -> None:
    """Put what a spooled job has made so far where its submit file said. `job` is its whole ad."""
    _with_retries(_SpoolBlobs(pool), job, _fetch, "fetch the outputs")


class _SpoolBlobs:
    """Reads and writes blobs in the schedd's spool. A file that several jobs share is sent once."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.job = JobId(0, 0)
        self.sent: set[Blob] = set()

    def put(self, source: int) -> Blob:
        blob = blob_of(chunks_of(source, SPOOL_CHUNK_BYTES))
        return blob if blob in self.sent else self._send(chunks_of(source, SPOOL_CHUNK_BYTES))

    def add(self, data: bytes) -> Blob:
        if (blob := blob_of([data])) not in self.sent:
            starts = range(0, len(data), SPOOL_CHUNK_BYTES)
            self._send(data[start : start + SPOOL_CHUNK_BYTES] for start in starts)
        return blob

    def read(self, blob: Blob) -> bytes:
        return b"".join(self._receive(blob))

    def copy(self, blob: Blob, target: int) -> None:
        for data in self._receive(blob):
            write_all(target, data)

    def _send(self, chunks: Iterable[bytes]) -> Blob:
        checksum, size = hashlib.sha256(), 0
        for data in chunks:
            self.pool.call("schedd", blobs.PutChunk(self.job, size, data), Done)
            checksum.update(data)
            size += len(data)
        blob = Blob(checksum.hexdigest(), size)
        self.pool.call("schedd", blobs.PutChunk(self.job, size, b"", blob), Done)
        self.sent.add(blob)
        return blob

    def _receive(self, blob: Blob) -> Iterator[bytes]:
        checksum = hashlib.sha256()
        for offset in range(0, blob.size, SPOOL_CHUNK_BYTES):
            data = self.pool.call("schedd", blobs.GetChunk(blob, offset), blobs.Chunk).data
            checksum.update(data)
            yield data
        if checksum.hexdigest() != blob.digest:
            raise ValueError("Its content does not match its checksum")


def _with_retries(
    spool: _SpoolBlobs, job: ClassAd, work: Callable[[_SpoolBlobs, ClassAd], None], what: str
) -> None:
    number = partial(job.integer, now=spool.pool.now, default=0)
    spool.job = JobId(number(attr.CLUSTER_ID), number(attr.PROC_ID))
    for attempt in range(1, MAX_ATTEMPTS + 1):
        try:
            return work(spool, job)
        except FileProblem as error:
            raise UserError(f"Cannot {what} of job {spool.job}: {error}") from None
        except Refused as error:
            if error.problem != INTERRUPTED or attempt == MAX_ATTEMPTS:
                raise
            spool.sent.clear()
    return None


def _upload(spool: _SpoolBlobs, job: ClassAd) -> None:
    files = gather_inputs(spool, inputs_to_spool(job, spool.pool.now))
    spool.pool.call("schedd", blobs.SpoolInputs(spool.job, files), Done)


def _fetch(spool: _SpoolBlobs, job: ClassAd) -> None:
    pool, submitted = spool.pool, as_submitted(job)
    landing = output_destinations_of(submitted, pool.now)
    spooled = pool.call("schedd", blobs.FetchOutputs(spool.job), blobs.SpooledOutputs)
    if "DAG_NodesTotal" in job:  # Its nodes write to folders too.
        tops = {entry.name.partition("/")[0] for entry in entries(spooled.files, spool)}
        landing = landing._replace(listed=frozenset(tops))
    with Delivery(landing, f"{os.getpid()}", spool) as delivery:
        # A job that ran in its spool leaves more there than its outputs.
        delivery.write(entry for entry in entries(spooled.files, spool) if landing.place(entry.name))
        commit([delivery])
    if delivery.problem:
        raise FileProblem(delivery.problem)
    if log := submitted.string(attr.USER_LOG, pool.now, ""):
        _merge_log(spool, spooled.log, os.path.join(landing.iwd, log))
    pool.call("schedd", blobs.OutputsFetched(spool.job), Done)


def _merge_log(spool: _SpoolBlobs, log: Bundle, path: str) -> None:
    """Add the missing events to the user log, which is not replaced because other jobs may share it."""
    with FileOperation("writing to file", path):
        for entry in entries(log, spool):
            text = entry.content if isinstance(entry.content, bytes) else spool.read(entry.content)
            events, _ = split_events(text)
            merge_events(path, events)
