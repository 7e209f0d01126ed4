"""Running a runtime's own commands as process trees, so that none outlives the daemon."""

import asyncio
import os
from dataclasses import replace
from tempfile import TemporaryFile
from typing import NamedTuple

from ..limits.interface import Limits
from ..process_trees import ProcessTrees, StartError
from ..spawning import Launch

COMMAND_TIMEOUT_S = 120.0
PULL_TIMEOUT_S = 3600.0
NOT_RUN = -1
_MAX_OUTPUT_BYTES = 65536
_MAX_CAUSE_CHARACTERS = 500


class Completed(NamedTuple):
    status: int
    """NOT_RUN if the command could not start, was killed or timed out."""
    output: str
    errors: str

    @property
    def cause(self) -> str:
        """The end of what the command complained of, as one printable line."""
        line = " ".join(self.errors.split())[-_MAX_CAUSE_CHARACTERS:]
        return "".join(filter(str.isprintable, line)) or f"exit status {self.status}"


async def run_command(
    trees: ProcessTrees, launch: Launch, limits: Limits | None = None, timeout_s: float = COMMAND_TIMEOUT_S
) -> Completed:
    """Run a command to its end and capture its output. Cancelling this kills the command."""
    with TemporaryFile() as output, TemporaryFile() as errors:
        try:
            tree = trees.start(replace(launch, stdout=output.fileno(), stderr=errors.fileno()), None, limits)
            try:
                async with asyncio.timeout(timeout_s):
                    await tree.started()
                    ended = await asyncio.shield(tree.ended())
            finally:
                tree.kill()
                await tree.ended()
        except StartError as error:
            return Completed(NOT_RUN, "", error.failure.reason)
        except TimeoutError:
            return Completed(NOT_RUN, "", f"{launch.argv[0]} did not finish in {timeout_s:g} seconds")
        return Completed(
            NOT_RUN if ended.by_signal else ended.code, _tail(output.fileno()), _tail(errors.fileno())
        )


def _tail(descriptor: int) -> str:
    start = max(os.fstat(descriptor).st_size - _MAX_OUTPUT_BYTES, 0)
    return os.pread(descriptor, _MAX_OUTPUT_BYTES, start).decode(errors="replace")
