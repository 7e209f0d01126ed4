"""condor_tail: the end of a running job's output, from its sandbox."""

import sys
import time

from roost.base.errors import UserError
from roost.client.jobs.ids import job_id
from roost.client.pool import Pool, Refused
from roost.jobs import attributes as attr
from roost.jobs.status import ACTIVE, Status
from roost.protocol.messages.common import JobId
from roost.protocol.messages.requests import Peek, Selection

from ..common import job_selection
from ..common.entry import command
from ..common.options import VERSION_FLAG, Flag, Options, Parser

DEFAULT_BYTES = 1024
POLL_S = 0.25

PARSER = Parser(
    "condor_tail [options] CLUSTER[.PROC] [FILE]...\n"
    "Show the end of a running job's standard output, or of files in its sandbox.",
    Flag("f|ollow", help="Go on showing what is added, until the run ends"),
    Flag("a|uto-retry", help="Wait for a job that has not started"),
    Flag("m|axbytes", "N", f"Start this far from the end (default {DEFAULT_BYTES})"),
    Flag("s|tderr", help="Show standard error in place of standard output"),
    Flag("no|-stdout", help="Leave out standard output"),
    *job_selection.SCHEDD_FLAGS,
    VERSION_FLAG,
)


def run(arguments: list[str]) -> int:
    options = PARSER.parse(arguments)
    if not options.words or not (named := job_id(options.words[0])):
        raise PARSER.error("condor_tail needs a job's id, such as 12.0.")
    job = JobId(named.cluster, max(named.proc, 0))
    requests = _requests(job, options)
    with job_selection.open_pool(options) as pool:
        _await_run(pool, job, wait_for_start="auto-retry" in options)
        _show(pool, requests)
        while "follow" in options and _show_more(pool, job, requests):
            pass
    return 0


def _requests(job: JobId, options: Options) -> list[Peek]:
    size, files = options.count("maxbytes") or DEFAULT_BYTES, options.words[1:]
    streams = ["Err"] if "stderr" in options else [] if files or "no-stdout" in options else ["Out"]
    if not streams and not files:
        raise PARSER.error("With -no-stdout, name a file or give -stderr.")
    return [Peek(job, name, name in streams, max_bytes=size) for name in streams + files]


def _status(pool: Pool, job: JobId) -> int | None:
    return next((ad[attr.JOB_STATUS] for ad in pool.jobs(Selection([job]), [attr.JOB_STATUS])), None)


def _await_run(pool: Pool, job: JobId, wait_for_start: bool) -> None:
    while (status := _status(pool, job)) in (Status.IDLE, Status.HELD) and wait_for_start:
        time.sleep(POLL_S)
    if status is None:
        raise UserError(f"Job {job} not found", hint="A finished job's output is in its output file.")
    if status not in ACTIVE:
        raise UserError(f"Job {job} is not running.", hint="To wait until it starts, add -auto-retry.")


def _show(pool: Pool, requests: list[Peek]) -> int:
    """Print a part of each file and move its request past that. Returns the number of bytes."""
    shown = 0
    for request in requests:
        part = pool.peek(request)
        request.offset = part.offset + len(part.data)
        shown += sys.stdout.buffer.write(part.data)
    sys.stdout.buffer.flush()
    return shown


def _show_more(pool: Pool, job: JobId, requests: list[Peek]) -> bool:
    """Print what the files have gained. Returns False once the run is over."""
    try:
        if _show(pool, requests):
            return True
    except Refused:
        pass  # The sandbox goes a moment before the job's status changes.
    time.sleep(POLL_S)
    return _status(pool, job) in ACTIVE


main = command(run)
