"""Where included text comes from: a file, a command's output, or a file that caches a command's output."""

import os
import time

from roost.base.atomic_write import replace_file
from roost.base.text import BLOCK_CHARS, MAX_FILE_CHARS, read_text

from .functions import MacroError

COMMAND_TIMEOUT_S = 60


class CommandFailed(MacroError):
    def __init__(self, command: str, status: int, output: str) -> None:
        super().__init__(f"`{command.strip()}` ended with status {status}.")
        self.output = output


def is_command(source: str) -> bool:
    return source.endswith("|")


def read_source(source: str, cwd: str | None = None) -> str:
    """The text of a file, or the output of `command |` run in `cwd`. Raises OSError if there is none."""
    return _output_of(source.removesuffix("|"), cwd) if is_command(source) else read_text(source)


def read_cached(source: str, cache: str, cwd: str | None = None) -> str:
    """The text of `cache`, which is filled from the source if it does not exist."""
    cache = os.path.join(cwd or "", cache)
    if not os.path.exists(cache):
        replace_file(cache, read_source(source, cwd).encode())
    return read_text(cache)


def _output_of(command: str, cwd: str | None) -> str:
    import shlex
    import subprocess

    try:
        words = shlex.split(command)
        if not words:
            raise MacroError("there is no command before the |.")
        with subprocess.Popen(words, cwd=cwd, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as child:
            try:
                assert child.stdout
                deadline = time.monotonic() + COMMAND_TIMEOUT_S
                output = _drain(child.stdout.fileno(), deadline).decode("utf-8", errors="replace")
                status = child.wait(deadline - time.monotonic())
            finally:
                child.kill()
    except (TimeoutError, subprocess.TimeoutExpired):
        raise MacroError(f"`{command.strip()}` took over {COMMAND_TIMEOUT_S} seconds.") from None
    except ValueError as error:
        raise MacroError(f"cannot run `{command.strip()}`: {error}.") from None
    if status:
        raise CommandFailed(command, status, output)
    return output


def _drain(pipe: int, deadline: float) -> bytearray:
    import select

    output, poller = bytearray(), select.poll()
    poller.register(pipe, select.POLLIN)
    while (left_s := deadline - time.monotonic()) > 0 and poller.poll(1000 * left_s):
        if not (block := os.read(pipe, BLOCK_CHARS)):
            return output
        output += block
        if len(output) > MAX_FILE_CHARS:
            raise ValueError(f"it prints more than the limit of {MAX_FILE_CHARS:,} characters")
    raise TimeoutError
