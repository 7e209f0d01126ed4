"""A temporary pool's watchdog: starts the pool, and deletes it if its owner dies first, even by SIGKILL.

`python -m roost.client.api.temporary_watchdog ROOT FOLDER [SITE]`. Standard input is a pidfd of the owner.
Standard output gets one line, when the pool is ready or has failed to start.
"""

import os
import select
import shutil
import sys
from contextlib import suppress

from roost.base.errors import UserError
from roost.daemons.master.control import MasterStatus, encode_answer

from ..admin.personal_pool import PersonalPool


def pool_dir(root: str) -> str:
    return os.path.join(root, "pool")


def stop_and_delete(root: str) -> None:
    PersonalPool(pool_dir(root)).stop()
    shutil.rmtree(root, ignore_errors=True)


def _start_and_watch_owner(root: str, folder: str, site: str | None = None) -> None:
    answer: MasterStatus | UserError
    try:
        answer = PersonalPool(pool_dir(root)).start(folder, like=site, fork=True)
    except UserError as error:
        answer = error
    with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb") as pipe:
        pipe.write(encode_answer(answer))
    select.select([sys.stdin], [], [])
    stop_and_delete(root)


if __name__ == "__main__":
    _start_and_watch_owner(*sys.argv[1:])
