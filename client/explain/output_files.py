"""Reading the end of a finished job's stdout and stderr files, safely.

An ad can name anything. So a file is read only if it is this account's own, lies in the job's folder, is
reached through no link, and was last written during the job's last run, by the schedd's record of that run
and not the ad's.
"""

import os
import stat
from contextlib import ExitStack
from pathlib import PurePosixPath

from roost.classads import ClassAd
from roost.jobs import attributes as attr
from roost.jobs.file_transfer import NULL_FILE, is_url, output_destinations_of, stream_names, without_secrets
from roost.protocol.messages.requests import Attempt

from ..pool import Pool
from ..transport.connection import runs_here
from ..transport.identity import user_name

MAX_BYTES = 64 << 10
EARLY_S = 5
LATE_S = 300
"""A file's time may be this far outside the run: clocks differ, and outputs take a while to come back."""

Span = tuple[float, float]


class OutputWithheld(Exception):
    """A job's output file may not be shown. The message says why."""


def owns_files(pool: Pool, job: ClassAd) -> bool:
    """Whether the job's paths are this machine's, and were chosen by this account."""
    is_here = not pool.schedd and runs_here(pool.config, "schedd")
    return is_here and job.get(attr.OWNER) == user_name(pool.config)


def path_of(job: ClassAd, attribute: str, now: float) -> str:
    """The path at which the job's "Out" or "Err" is saved. Empty if it is not saved."""
    named = job.string(attribute, now, "")
    if named in ("", NULL_FILE) or is_url(named):
        return without_secrets(named) if is_url(named) else ""
    sent_as = stream_names(job, now).get(attribute)
    place = output_destinations_of(job, now).place(sent_as) if sent_as else None
    return place.named if place else os.path.join(job.string(attr.IWD, now, "/"), named)


def saved_tail(pool: Pool, job: ClassAd, path: str, attempts: list[Attempt]) -> tuple[int, bytes]:
    """The offset and bytes of the end of a job's output file. Raises OutputWithheld."""
    if not attempts:
        raise OutputWithheld("The job has not run.")
    if not owns_files(pool, job):
        raise OutputWithheld("It is shown only to the job's owner, on the schedd's machine.")
    last = attempts[-1]
    # The pool's clock may have been moved before the run, or after it.
    spans = [(last.started - by - EARLY_S, last.ended - by + LATE_S) for by in (0, pool.clock().offset_s)]
    return read_tail(job.string(attr.IWD, 0, "/"), path, spans)


def read_tail(folder: str, path: str, spans: list[Span]) -> tuple[int, bytes]:
    """The offset and bytes of a file's end. It must be in `folder`, and last written in one of `spans`."""
    file = PurePosixPath(path)
    if not (file.is_absolute() and file.is_relative_to(folder)) or ".." in file.parts or "\0" in path:
        raise OutputWithheld("It is not shown, because it is outside the job's folder.")
    try:
        with ExitStack() as stack:
            handle = _locate(file, stack)
            status = os.fstat(handle)
            _check(status, spans)
            with open(f"/proc/self/fd/{handle}", "rb") as opened:
                return opened.seek(max(status.st_size - MAX_BYTES, 0)), opened.read(
                    min(status.st_size, MAX_BYTES)
                )
    except OSError as error:
        raise OutputWithheld(f"It cannot be read: {error.strerror}.") from None


def _locate(file: PurePosixPath, stack: ExitStack) -> int:
    """An O_PATH descriptor of the file, since really opening a FIFO or a device has side effects."""
    handle = None
    for part in file.parts:
        handle = os.open(part, os.O_PATH | os.O_NOFOLLOW, dir_fd=handle)
        stack.callback(os.close, handle)
        if stat.S_ISLNK(os.fstat(handle).st_mode):
            raise OutputWithheld("It is not shown, because there is a link in its path.")
    assert handle is not None
    return handle


def _check(status: os.stat_result, spans: list[Span]) -> None:
    if not stat.S_ISREG(status.st_mode) or status.st_nlink != 1:
        raise OutputWithheld("It is not shown, because it is not a plain file with one name.")
    if status.st_uid != os.getuid():
        raise OutputWithheld("It is not shown, because it belongs to another account.")
    if status.st_size and not any(start <= status.st_mtime <= end for start, end in spans):
        raise OutputWithheld("It is not shown, because it was not written during this job's last run.")
