"""condor_submit -interactive, once the job is queued: the shell, and the waits before and after it."""

import sys
from contextlib import suppress

from roost.base.errors import UserError
from roost.client.jobs.sessions import await_run_end, open_when_running
from roost.client.pool import Pool
from roost.protocol.messages.common import JobId
from roost.protocol.messages.requests import Selection

from . import terminal


def run_shell(pool: Pool, cluster: int, is_spooled: bool) -> int:
    """Give the user a shell in the job, wait for its outputs, and return the shell's exit status.

    A job that never got its shell is removed. One that did ends when its connection does, and its outputs
    come back.
    """
    job, program = JobId(cluster, 0), terminal.program_for()
    terminal.raise_on_signals()
    try:
        session = open_when_running(pool, job, program, terminal.say_waiting)
    except UserError as error:
        with suppress(UserError):
            if pool.act("remove", Selection([job]), "condor_submit -interactive could not connect").changed:
                error.outcome, error.hint = f"Job {job} was removed.", ""
        raise
    ended = terminal.attach(session, program)
    if ended.ends_job:
        await_run_end(pool, job)
        if is_spooled:
            print(f"To fetch the job's outputs: condor_transfer_data {job}", file=sys.stderr)
    return ended.status or 0
