"""Cancelling the allocations of a pool that has stopped, for when its provisioner could not."""

import asyncio

from roost.base.errors import UserError

from .commands import Commands
from .store import Records, load_records, save_records


def cancel_leftovers(state_dir: str) -> None:
    """Raises UserError if an engine may still have one. The next provisioner checks on all of them."""
    if (records := load_records(state_dir)).live():
        asyncio.run(_cancel(Commands(state_dir), records))
        for allocation in records.live():
            allocation.phase, allocation.is_cancelled = "ended", True
        save_records(state_dir, records)


async def _cancel(commands: Commands, records: Records) -> None:
    failure = None
    for engine in {each.source.engine for each in records.live()}:
        try:
            if ids := [row.id for row in await commands.list(engine) if row.name.startswith(records.prefix)]:
                await commands.cancel(engine, ids)
        except UserError as error:
            failure = UserError(
                f"The pool has stopped, but {engine.name} may still have its allocations {records.prefix}*.",
                outcome=error.problem,
                hint="Run `roost down` again once it answers. Their nodes also leave by themselves.",
            )
    if failure:
        raise failure
