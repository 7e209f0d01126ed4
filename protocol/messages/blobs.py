"""Messages that carry blobs: between daemons' file channels, and between a tool and a schedd's spool."""

from .common import Blob, Bundle, JobId, Message

CHUNK_BYTES = 256 << 10
SPOOL_CHUNK_BYTES = 1 << 20


class WantChunk(Message):
    """Ask a daemon for part of a blob. Repeated in each session until Chunk or NoBlob answers."""

    blob: Blob
    offset: int


class Chunk(Message):
    blob: Blob
    offset: int
    data: bytes


class NoBlob(Message):
    """The sender does not have the blob, or may not give it to this receiver."""

    blob: Blob
    offset: int


class PutChunk(Message):
    """Part of a large input of a job that waits to be spooled. Offset 0 begins a new one.

    The last chunk carries the blob that they all add up to. Answered by Done.
    """

    job: JobId
    offset: int
    data: bytes
    completes: Blob | None = None


class SpoolInputs(Message):
    """Put a job's inputs in its spool and let it run. Its blobs were put on this connection.

    Answered by Done.
    """

    job: JobId
    files: Bundle


class FetchOutputs(Message):
    """Ask for a spooled job's outputs. Answered by SpooledOutputs."""

    job: JobId


class SpooledOutputs(Message):
    files: Bundle
    log: Bundle


class GetChunk(Message):
    """Part of a blob of the connection's last SpooledOutputs. Answered by Chunk."""

    blob: Blob
    offset: int


class OutputsFetched(Message):
    """The outputs are on the user's disk, so the job may leave the queue. Answered by Done."""

    job: JobId


BetweenDaemons = WantChunk | Chunk | NoBlob
SpoolRequest = PutChunk | SpoolInputs | FetchOutputs | GetChunk | OutputsFetched

NOT_YOURS = "Permission denied: only a job's owner may reach its spool."
INTERRUPTED = "The transfer was interrupted."
"""The refusal of a request that continues what the schedd no longer remembers. Start over."""
