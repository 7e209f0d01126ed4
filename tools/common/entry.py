"""What every command does around its own work."""

import gc
import io
import os
import sys
from collections.abc import Callable, Iterable

from roost.base.errors import UserError, describe

INTERRUPTED = 130
READER_GONE = 141


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"WARNING: {warning}", file=sys.stderr)


def command(run: Callable[[list[str]], int]) -> Callable[[], int]:
    """Turn `run(arguments) -> exit status` into a console script that never shows a user a traceback."""

    def main() -> int:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            status = run(sys.argv[1:])
            sys.stdout.flush()
        except UserError as error:
            print(f"ERROR: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            return INTERRUPTED
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return READER_GONE
        except OSError as error:
            print(f"ERROR: {describe(error)}", file=sys.stderr)
            return 1
        finally:
            gc.freeze()  # Spares the interpreter a last full collection.
        return status

    return main
