"""Running the engines' commands. Each runs in the folder that holds the allocations' scripts and outputs."""

import asyncio
import math
import os
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from roost.base.atomic_write import replace_file
from roost.base.errors import UserError

from .engines import Engine, Listed, filled, read_listing
from .store import Allocation

COMMAND_TIMEOUT_S = 120
DETACH_TIMEOUT_S = 10
QUOTED_LINES = 4
QUOTED_BYTES = 1000
OUTPUTS_KEPT = 100

_SCRIPT, _OUTPUT = ".sh", ".out"


class Commands:
    """Submits, lists and cancels allocations. A method raises UserError with what the engine said."""

    def __init__(self, state_dir: str) -> None:
        self._folder = os.path.join(state_dir, "allocations")
        self._attached: dict[str, asyncio.subprocess.Process] = {}
        """The commands of engines that have no queue, by allocation."""
        os.makedirs(self._folder, mode=0o700, exist_ok=True)

    async def submit(self, allocation: Allocation, script: bytes, tunnel: str) -> None:
        engine, name = allocation.source.engine, allocation.name
        command = filled(engine.submit, _placeholders(allocation) | {"tunnel": tunnel})
        if engine.uses("script"):
            replace_file(self._path(name, _SCRIPT), script, 0o700)
        standard_input = b"" if engine.uses("script") else script
        if engine.state:
            await self._run(engine, command, standard_input)
            return
        with open(self._path(name, _OUTPUT), "wb") as output:  # noqa: ASYNC230
            process = self._attached[name] = await self._start(engine, command, output.fileno())
        _feed(process, standard_input)

    async def list(self, engine: Engine) -> list[Listed]:
        if engine.state:
            return read_listing(await self._run(engine, engine.state))
        self._attached = {name: each for name, each in self._attached.items() if each.returncode is None}
        return [Listed(name, str(process.pid), "") for name, process in self._attached.items()]

    async def cancel(self, engine: Engine, ids: Sequence[str]) -> None:
        if engine.state:
            await self._run(engine, filled(engine.cancel, {"ids": ids}))
        else:
            await asyncio.gather(*(_detach(each) for each in self._attached.values() if str(each.pid) in ids))

    def last_words(self, name: str) -> str:
        """The end of an allocation's output."""
        with suppress(OSError), open(self._path(name, _OUTPUT), "rb") as file:
            file.seek(max(os.fstat(file.fileno()).st_size - QUOTED_BYTES, 0))
            return _quoted(file.read())
        return ""

    def tidy(self, live: Sequence[str]) -> None:
        """Delete the scripts of the allocations that have ended, and all but the latest of their outputs."""
        with os.scandir(self._folder) as entries:
            files = [each for each in entries if os.path.splitext(each.name)[0] not in live]
        outputs = sorted((each for each in files if each.name.endswith(_OUTPUT)), key=_oldest_first)
        for file in (*outputs[:-OUTPUTS_KEPT], *(each for each in files if each.name.endswith(_SCRIPT))):
            os.unlink(file)

    def _path(self, name: str, suffix: str) -> str:
        return os.path.join(self._folder, name + suffix)

    async def _start(self, engine: Engine, command: Sequence[str], output: int) -> asyncio.subprocess.Process:
        """`output` is a descriptor for both streams, or PIPE for a pipe each."""
        program = find_program(engine, command[0])
        try:
            return await asyncio.create_subprocess_exec(
                program,
                *command[1:],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                cwd=self._folder,
                env=_environment(engine),
            )
        except OSError as error:
            raise UserError(f"Cannot run {program}: {error.strerror}.") from None

    async def _run(self, engine: Engine, command: Sequence[str], standard_input: bytes = b"") -> str:
        process = await self._start(engine, command, subprocess.PIPE)
        _feed(process, standard_input).close()
        try:
            async with asyncio.timeout(COMMAND_TIMEOUT_S):
                output, errors = await process.communicate()
        except TimeoutError:
            raise UserError(f"{command[0]} gave no answer within {COMMAND_TIMEOUT_S} seconds.") from None
        finally:
            with suppress(ProcessLookupError):
                process.kill()
        if process.returncode:
            said = _quoted(errors) or _quoted(output) or "nothing"
            raise UserError(f"{command[0]} ended with status {process.returncode}, and said: {said}")
        return output.decode(errors="replace")


def find_program(engine: Engine, name: str) -> str:
    """The program on PATH. Roost's own condor_* commands serve only if the engine names another pool."""
    environment = _environment(engine)
    found = [path for folder in os.get_exec_path(environment) if (path := shutil.which(name, path=folder))]
    usable = [path for path in found if not _is_roosts(path)] or found * ("CONDOR_CONFIG" in environment)
    if not usable:
        present = "only Roost's own" if found else "none"
        raise UserError(
            f"The engine {engine.name} needs {name}, and PATH has {present}.",
            hint="Run the pool on the cluster's login node, or give `roost grow` the option --env PATH=...",
        )
    return usable[0]


def _is_roosts(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return b"roost.tools.launcher" in file.read(2048)
    return False


def _environment(engine: Engine) -> dict[str, str]:
    """The daemon's variables, without those that select and configure this pool."""
    own = {name: value for name, value in os.environ.items() if "CONDOR_" not in name.upper()}
    return own | dict(word.split("=", 1) for word in engine.environment)


def _placeholders(allocation: Allocation) -> dict[str, str | Sequence[str]]:
    source, seconds = allocation.source, allocation.source.walltime_s
    return {
        "name": allocation.name,
        "script": allocation.name + _SCRIPT,
        "output": allocation.name + _OUTPUT,
        "options": source.options,
        "host": allocation.host,
        "cpus": str(source.cpus),
        "memory": str(source.memory_mib),
        "gpus": str(source.gpus or ""),
        "seconds": str(seconds),
        "minutes": str(math.ceil(seconds / 60)),
        "walltime": f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}",
    }


def _feed(process: asyncio.subprocess.Process, data: bytes) -> asyncio.StreamWriter:
    """Write to a command's standard input. If the command has ended, uvloop would raise RuntimeError."""
    assert process.stdin
    if not process.stdin.is_closing():
        process.stdin.write(data)
    return process.stdin


async def _detach(process: asyncio.subprocess.Process) -> None:
    """Close a node's standard input, which makes it leave in good order. Kill the command if it stays."""
    assert process.stdin
    process.stdin.close()
    try:
        await asyncio.wait_for(process.wait(), DETACH_TIMEOUT_S)
    except TimeoutError:
        process.kill()


def _oldest_first(entry: os.DirEntry[str]) -> tuple[int, str]:
    return len(entry.name), entry.name  # The names end in serial numbers.


def _quoted(output: bytes) -> str:
    lines = filter(None, map(str.strip, output[-QUOTED_BYTES:].decode(errors="replace").splitlines()))
    return " | ".join([*lines][-QUOTED_LINES:])
