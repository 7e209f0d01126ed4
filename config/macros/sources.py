"""Where included text comes from: a file, a command's output, or a file that caches a command's output."""

import os

from ..text import read_text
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
        text = read_source(source, cwd)
        with open(partial := f"{cache}.{os.getpid()}", "w", encoding="utf-8") as file:
            file.write(text)
        os.replace(partial, cache)
    return read_text(cache)


def _output_of(command: str, cwd: str | None) -> str:
    import shlex
    import subprocess

    try:
        words = shlex.split(command)
        if not words:
            raise MacroError("there is no command before the |.")
        return subprocess.check_output(
            words,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            timeout=COMMAND_TIMEOUT_S,
            encoding="utf-8",
            errors="replace",
        )
    except subprocess.CalledProcessError as error:
        raise CommandFailed(command, error.returncode, error.output) from None
    except (ValueError, subprocess.TimeoutExpired) as error:
        raise MacroError(f"cannot run `{command.strip()}`: {error}.") from None
