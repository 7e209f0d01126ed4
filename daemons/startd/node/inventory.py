"""Running a program that describes the machine, without waiting for ever."""

import os
import signal
import subprocess


class InventoryFailed(Exception):
    """An inventory program failed. The text completes a sentence that begins with the program's name."""


class InventoryTimedOut(InventoryFailed):
    pass


def output_of(command: list[str], timeout_s: float) -> str:
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
            process_group=0,
        )
    except OSError as error:
        raise InventoryFailed(f"could not be started: {error.strerror}") from None
    try:
        output, errors = process.communicate(timeout=timeout_s)
    except subprocess.TimeoutExpired:
        # It is not waited for: a process that is stuck in a driver does not die.
        os.killpg(process.pid, signal.SIGKILL)
        raise InventoryTimedOut(f"gave no answer within {timeout_s:g} seconds") from None
    if status := process.returncode:
        ending = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
        raise InventoryFailed(": ".join(filter(None, [ending, excerpt(errors.strip() or output)])))
    return output


def excerpt(output: str) -> str:
    """The start of a program's output, as one printable line."""
    line = " ".join(output.split())[:200]
    return "".join(char if char.isprintable() else "?" for char in line)
